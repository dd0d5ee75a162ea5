"""The former name of `Project`, until its last user has switched."""

from snapshot.project.project import Project


class Lookup(Project):
    def _list_hardware(self, file: str) -> list[str]:
        own = type(self).recorded_hardware is not Project.recorded_hardware
        return self.recorded_hardware(file) if own else super()._list_hardware(file)
