"""Make steps of the gradients in one run: that of each step's output, and that of each parameter."""

from collections.abc import Callable
from contextlib import suppress

from snapshot.errors import SnapshotError
from snapshot.trace.modules import PrecisionOf
from snapshot.trace.run import Call, TraceRun
from snapshot.values.dtypes import coarser
from snapshot.values.steps import GRAD


class Gradients:
    """Each method takes a gradient, and returns the one that the backward pass goes on with."""

    def __init__(self, run: TraceRun, precision: Callable[[], str]) -> None:
        """`precision` returns what the frameworks have seen the run compute in."""
        self._run = run
        self._precision_of: PrecisionOf = lambda _: coarser(run.precision, precision())
        self._seen: set[tuple[str, int]] = set()

    def of_parameter(self, name: str, gradient: object) -> object:
        return self._take(Call(f"{name}.{GRAD}", "output", self._precision_of, "parameter"), gradient, None)

    def of_output(self, name: str, calls: list[int], position: int, gradient: object, device: str | None) -> object:
        """`position` is the array's in the output, and `calls` are the step's calls from one place in the program.

        Compiled code, such as a scan, makes many calls from one place, and its backward pass meets them in reverse.
        """
        name = f"{name}.{GRAD}" + (f"[{position}]" if position else "")
        number = calls.pop() if len(calls) > 1 else next(iter(calls), 0)
        if not number or (name, number) in self._seen:  # A second pass through the same call is no step.
            return gradient
        self._seen.add((name, number))
        return self._take(Call(name, "output", self._precision_of, "gradient", number=number), gradient, device)

    def _take(self, call: Call, gradient: object, device: str | None) -> object:
        with suppress(SnapshotError):  # A backward pass may not pass an error on. The run raises it at its end.
            return self._run.step(call, gradient, device)
        return gradient
