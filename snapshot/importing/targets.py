"""Find the tests that files are imported for, and learn what each checks by running it."""

import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import pytest

from snapshot.errors import OptionError
from snapshot.hardware.devices import Device
from snapshot.node_ids import axis_value, split_node
from snapshot.output import warn
from snapshot.runs.items import Identity, declared_device, identity_of, parameters_of
from snapshot.runs.observe import observed
from snapshot.store.pending import Pending
from snapshot.text import counted, visible_lines


class Target(NamedTuple):
    """A collected test."""

    identity: Identity
    path: Path
    name: str  # With its parameters, and without its classes.
    cls: str
    dtype: str  # What its marker or its parameter gives, or empty.
    device: Device | None
    has_fixture: bool


class _Collector:
    def __init__(self) -> None:
        self.items: list[pytest.Item] = []

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self.items.append(item)


def collect(argument: str | None) -> list[Target]:
    """Return the tests below a path, or those that pytest finds by itself."""
    collector = _Collector()
    with redirect_stdout(io.StringIO()) as output:
        code = pytest.main(["--collect-only", "-qq", "--color=no", *filter(None, [argument])], plugins=[collector])
    if code not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
        warn(*visible_lines(output.getvalue()).rstrip().splitlines()[-20:])
        if not collector.items:
            raise OptionError("pytest cannot collect the tests, so nothing is imported")
    return list(map(_target, collector.items))


def _target(item: pytest.Item) -> Target:
    given = [marker.kwargs.get("dtype") for marker in item.iter_markers("golden")] + [parameters_of(item).get("dtype")]
    dtype = next((axis_value("dtype", one) for one in given if one is not None), None)
    cls = item.parent.name if isinstance(item.parent, pytest.Class) else ""
    has_fixture = not {"snapshot", "golden_snapshot"}.isdisjoint(getattr(item, "fixturenames", ()))
    return Target(identity_of(item), item.path, item.name, cls, str(dtype or ""), declared_device(item), has_fixture)


@contextmanager
def checked_by(targets: Sequence[Target]) -> Iterator[dict[str, list[Pending]]]:
    """Run the tests, and yield the values that each checked, by node id. One that fails or is skipped has none."""
    checked: dict[str, list[Pending]] = defaultdict(list)
    if not targets:
        yield checked
        return
    tests = [(one.path, split_node(one.identity.node)[1]) for one in targets]
    if len(tests) > 100:  # A command line has only so much room.
        tests = [(path, test.partition("[")[0]) for path, test in tests]
    warn(f"running {counted(len(targets), 'test')}, to see what is checked")
    with observed([f"{path}::{test}" for path, test in dict.fromkeys(tests)]) as run:
        if run.code:
            warn(run.tail(10))
        for value in run.values:
            checked[value.node].append(value)
        yield checked
