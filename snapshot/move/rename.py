"""Map the files and test ids under an old node id to those under a new one."""

from dataclasses import dataclass, replace

from snapshot.node_ids import FiledId, filed_ids, is_under
from snapshot.text import visible


@dataclass(frozen=True)
class Rename:
    old_path: str  # A test file or a folder, relative to the project's root.
    old_test: str  # A class, a function or a test with its parameters. Empty means every test.
    new_path: str
    new_test: str
    is_exact: bool = False  # Whether it names one test and nothing under it, even if the ids have no parameters.

    def file(self, file: str) -> str | None:
        """Return the new path of a test file, or None if the rename does not affect it."""
        if file == self.old_path:
            return self.new_path
        if self.old_test or not file.startswith(f"{self.old_path}/"):
            return None
        if self.new_path.startswith(f"{self.old_path}/") and file.startswith(f"{self.new_path}/"):
            return None  # It is already under the new name.
        return self.new_path + file.removeprefix(self.old_path)

    def test(self, test: str) -> str | None:
        """Return the new id of a test in an affected file, or None if the rename does not affect it."""
        if not self.old_test:
            return test
        if self.old_test in (test, visible(test)):
            return self.new_test
        if self.is_exact or "[" in self.new_test or not is_under(test, self.old_test):
            return None
        if (
            self.old_path == self.new_path
            and self.new_test.startswith(f"{self.old_test}::")
            and is_under(test, self.new_test)
        ):
            return None  # It is already under the new name.
        return self.new_test + test.removeprefix(self.old_test)


def with_filed_ids(rename: Rename, old: FiledId) -> Rename:
    """Turn a rename between node ids as pytest prints them into one between the ids that goldens are filed under.

    The new id loses as many words as the old one did, and the very same words if it has them.
    """

    def distance(new: FiledId) -> tuple[int, int]:
        return -len(set(new.left_out) & set(old.left_out)), abs(len(new.left_out) - len(old.left_out))

    new = min(filed_ids(rename.new_test), key=distance)
    return replace(rename, old_test=old.test, new_test=new.test, is_exact="[" in rename.old_test)
