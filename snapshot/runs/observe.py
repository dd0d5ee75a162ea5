"""Run pytest in a process of its own, and read back every value that its tests checked."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from snapshot.errors import SnapshotError
from snapshot.store.pending import Pending, read_pending
from snapshot.text import visible_lines


@dataclass(frozen=True)
class Observation:
    """The result of a pytest run in which a mismatch with a golden fails no test.

    A test that fails for another reason, or is skipped, leaves no value.
    """

    values: list[Pending]
    code: int  # pytest's exit code. It is negative if a signal ended the process.
    output: str

    def tail(self, lines: int = 30) -> str:
        """Return the end of the output, made safe to print in a terminal."""
        return visible_lines("\n".join(self.output.rstrip().splitlines()[-lines:]))

    def error(self, problem: str) -> SnapshotError:
        """Return the error for a run that is of no use. `problem` says what pytest did, like "found no tests"."""
        return SnapshotError(f"pytest {problem}; check its arguments and its output:\n{self.tail()}")


@contextmanager
def observed(arguments: Sequence[str], environment: Mapping[str, str] | None = None) -> Iterator[Observation]:
    """Run pytest with `environment` added to this process's. The values can be read until the context ends."""
    with tempfile.TemporaryDirectory(prefix="snapshot-observe-") as scratch:
        options = f"--goldens-observe={scratch}", "--color=no"
        done = subprocess.run(
            [sys.executable, "-m", "pytest", *options, *arguments],
            env={**os.environ, "PYTHONIOENCODING": "utf-8", **(environment or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )
        yield Observation(read_pending(Path(scratch)), done.returncode, done.stdout)
