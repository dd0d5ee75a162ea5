"""Map the files and test ids under an old node id to those under a new one."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from snapshot.errors import OptionError
from snapshot.node_ids import FiledId, filed_ids, is_under, parameter_words
from snapshot.text import visible


@dataclass(frozen=True)
class Rename:
    old_path: str  # A test file or a folder, relative to the project's root.
    old_test: str  # A class, a function or a test with its parameters. Empty means every test.
    new_path: str
    new_test: str
    is_exact: bool = False  # OLD was typed with parameters, so the other cases of its function stay.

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
    """Turn a rename between node ids as pytest prints them into one between the ids that goldens are filed under."""
    old_words, new_words = parameter_words(rename.old_test), parameter_words(rename.new_test)
    readings = filed_ids(rename.new_test)
    if len(old_words) == len(new_words):  # The device and the dtype stand where they stood.
        readings = [new for new in readings if new.left_out <= old.left_out]
    else:  # A word that was a plain parameter stays one.
        plain = set(parameter_words(old.test))
        readings = [new for new in readings if plain.isdisjoint(new_words[at] for at in new.left_out)]
    most = max(len(new.left_out) for new in readings)
    new_test = only_id(rename.new_test, (new for new in readings if len(new.left_out) == most))
    return replace(rename, old_test=old.test, new_test=new_test, is_exact=bool(old_words))


def only_id(typed: str, readings: Iterable[FiledId]) -> str:
    """Return the test id that all the readings give, and refuse to guess if they give several."""
    first, *others = sorted({reading.test for reading in readings})
    if others:
        choices = " or ".join([first, *others])
        raise OptionError(f"{typed} may stand for {choices}; write the one that you mean, without device and dtype")
    return first
