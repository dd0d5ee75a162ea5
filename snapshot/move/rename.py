"""An old and a new node id, and what becomes of the ids under the old one."""

from dataclasses import dataclass, replace

from snapshot.node_ids import FiledId, filed_ids, is_under
from snapshot.text import visible


@dataclass(frozen=True)
class Rename:
    old_path: str  # a test file or a folder, from the project's root
    old_test: str  # a class, a function or a test with its parameters; empty for all
    new_path: str
    new_test: str
    is_exact: bool = False  # It names one test, and nothing under it, even where the ids have no parameters.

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
        if self.is_exact or "[" in self.new_test or not is_under(test, self.old_test):
            return None
        if (
            self.old_path == self.new_path
            and self.new_test.startswith(f"{self.old_test}::")
            and is_under(test, self.new_test)
        ):
            return None  # it has arrived
        return self.new_test + test.removeprefix(self.old_test)


def with_filed_ids(rename: Rename, old: FiledId) -> Rename:
    """Turn a rename between node ids as pytest prints them into one between the ids that goldens are filed under.

    The new id loses as many words as the old one did, and the very same words if it has them.
    """

    def distance(new: FiledId) -> tuple[int, int]:
        return -len(set(new.left_out) & set(old.left_out)), abs(len(new.left_out) - len(old.left_out))

    new = min(filed_ids(rename.new_test), key=distance)
    return replace(rename, old_test=old.test, new_test=new.test, is_exact="[" in rename.old_test)
