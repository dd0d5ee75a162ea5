"""Run pytest in a process of its own, and read back every value that its tests checked."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from snapshot.store.pending import Pending, read_pending
from snapshot.text import visible, visible_lines


@dataclass(frozen=True)
class Observation:
    """A mismatch fails no test here. A test that fails for another reason, or is skipped, leaves no value."""

    values: list[Pending]
    code: int  # pytest's; negative if a signal ended it
    output: str

    def tail(self, lines: int = 30) -> str:
        """The end of the output, fit for a terminal."""
        return visible_lines("\n".join(self.output.rstrip().splitlines()[-lines:]))


@contextmanager
def observed(arguments: Sequence[str], environment: Mapping[str, str] | None = None) -> Iterator[Observation]:
    """`environment` is added to this process's. The values can be read until the context ends."""
    with tempfile.TemporaryDirectory(prefix="snapshot-observe-") as scratch:
        options = "-p", "snapshot.plugin.observed", f"--goldens-observe={scratch}", "--color=no"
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


@contextmanager
def progress(total: int | None = None) -> Iterator[Callable[[str], None]]:
    """Gives a function to call with the name of each step as it starts. Silent unless stderr is a terminal."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), BarColumn(20), MofNCompleteColumn(), TimeElapsedColumn()
    name = TextColumn("{task.description}", markup=False)
    with Progress(*columns, name, console=Console(stderr=True), transient=True, redirect_stdout=False) as display:
        task = display.add_task("", total=total, completed=-1, visible=False)
        yield lambda step: display.update(task, description=visible(step), advance=1, visible=True, refresh=True)
