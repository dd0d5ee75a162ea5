"""An old and a new node id, and what becomes of the ids under the old one."""

from contextlib import suppress
from dataclasses import dataclass, replace

from snapshot.errors import OptionError
from snapshot.hardware.devices import parse_device
from snapshot.text import visible
from snapshot.values.dtypes import dtype_name


@dataclass(frozen=True)
class Rename:
    old_path: str  # a test file or a folder, from the project's root
    old_test: str  # a class, a function or a test with its parameters; empty for all
    new_path: str
    new_test: str

    def file(self, file: str) -> str | None:
        """What a test file becomes; None if it is not concerned."""
        if file == self.old_path:
            return self.new_path
        if self.old_test or not file.startswith(f"{self.old_path}/"):
            return None
        if self.new_path.startswith(f"{self.old_path}/") and file.startswith(f"{self.new_path}/"):
            return None  # it has arrived
        return self.new_path + file.removeprefix(self.old_path)

    def test(self, test: str) -> str | None:
        """What a test id in such a file becomes."""
        if not self.old_test:
            return test
        if self.old_test in (test, visible(test)):
            return self.new_test
        if "[" in self.old_test + self.new_test or not _is_under(test, self.old_test):
            return None
        if (
            self.old_path == self.new_path
            and self.new_test.startswith(f"{self.old_test}::")
            and _is_under(test, self.new_test)
        ):
            return None  # it has arrived
        return self.new_test + test.removeprefix(self.old_test)

    def without_axes(self) -> "Rename":
        """For node ids as pytest prints them, with a device and a dtype that goldens' ids lack."""
        return replace(self, old_test=_without_axes(self.old_test), new_test=_without_axes(self.new_test))


def _is_under(test: str, prefix: str) -> bool:
    return test == prefix or test.startswith((f"{prefix}::", f"{prefix}["))


def _without_axes(test: str) -> str:
    function, bracket, parameters = test.partition("[")
    if not bracket:
        return test
    kept = [word for word in parameters.removesuffix("]").split("-") if not _is_axis(word)]
    return f"{function}[{'-'.join(kept)}]" if kept else function


def _is_axis(word: str) -> bool:
    for parse in (parse_device, dtype_name):
        with suppress(OptionError):
            return bool(parse(word))
    return False
