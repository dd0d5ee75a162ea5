"""Remember the checks of a test that were refused. The test may catch the error, or never see it, and must fail."""

import os
import sys
import threading
from pathlib import Path
from typing import NamedTuple

import pytest

from snapshot.errors import OptionError, SnapshotError
from snapshot.plugin.strays import STRAYS
from snapshot.runs.items import line_text, node_of
from snapshot.text import visible

IN_CHILD = "a check in a child process cannot fail the test; send the value back and check it there"

Line = tuple[str, int]  # A file and the number of a line in it.

_PLUGIN_FOLDER = str(Path(__file__).parent)


class _Refusal(NamedTuple):
    error: BaseException
    message: str


class Refusals:
    """As a context manager, it notes the refusal that its block raises."""

    def __init__(self, item: pytest.Item) -> None:
        self.has_any = False
        self.has_ended = False  # Whether it is too late for a check to fail the test.
        self._item = item
        self._strays = item.config.stash[STRAYS]
        self._strays.watch()
        self._process = os.getpid()
        self._thread = threading.get_ident()
        self._noted: list[_Refusal] = []

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, SnapshotError):
            self.note(error)

    def note(self, error: BaseException) -> None:
        self.has_any = True
        where = "" if threading.get_ident() == self._thread else " in another thread"
        line = line_text(self._item.config, *calling_line())
        message = visible(f"{line}: a check{where} was refused: {error}")
        if os.getpid() != self._process:
            self._strays.note_from_child(self._item.nodeid, message)
        elif self.has_ended:
            self._strays.note_late(self._item.nodeid, message)
        elif not any(refusal.error is error for refusal in self._noted):
            self._noted.append(_Refusal(error, message))

    def forget(self, error: BaseException | None) -> None:
        """Leave out an error that has reached pytest, which shows it."""
        self._noted = [refusal for refusal in self._noted if refusal.error is not error]

    def take(self) -> list[str]:
        """Return the messages that no report has shown yet."""
        noted, self._noted = self._noted, []
        from_child = self._strays.take_from_child(self._item.nodeid)
        return [*dict.fromkeys(refusal.message for refusal in noted), *filter(None, [from_child])]

    def refuse_out_of_reach(self) -> None:
        """Refuse a check whose verdict would not reach the test."""
        if os.getpid() != self._process:
            raise OptionError(IN_CHILD)
        if self.has_ended:
            raise OptionError(
                f"this snapshot belongs to {node_of(self._item)}, which has ended; "
                "use the running test's, and let a test wait for its threads"
            )
        hypothesis = sys.modules.get("hypothesis")
        if hypothesis and hypothesis.currently_in_test_context():
            raise OptionError(
                "a check under Hypothesis's @given would compare every example with one golden; "
                "use fixed inputs, such as snapshot.rng or pytest.mark.parametrize"
            )


def calling_line() -> Line:
    """Return the file and the number of the nearest line outside the plugin."""
    frame = sys._getframe(2)
    while frame.f_back and frame.f_code.co_filename.startswith(_PLUGIN_FOLDER):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno
