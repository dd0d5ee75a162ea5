"""The former name of `Project`, until its last user has switched."""

from snapshot.project.project import Project


class Lookup(Project):
    pass
