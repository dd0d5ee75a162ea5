"""Find the tests that files are imported for, and decide which file becomes which golden."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import NamedTuple

import pytest

from snapshot.commands.importing.fit import Fitted, Misfit
from snapshot.errors import OptionError, SnapshotError
from snapshot.hardware.devices import Device
from snapshot.output import warn
from snapshot.project.node_ids import axis_value, is_under, split_node, without_parameters
from snapshot.runs.items import Identity, declared_device, identity_of, parameters_of
from snapshot.runs.observe import observed
from snapshot.store.pending import Pending
from snapshot.text import counted, first_few, visible_lines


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


class References:
    """The files below a folder that may be references."""

    def __init__(self, folder: Path, targets: Sequence[Target], skipped: Sequence[Path]) -> None:
        """`skipped` are folders to leave out, such as that of the goldens."""
        top = folder.resolve()
        self.files = [
            path
            for path in sorted(top.rglob("*"))
            if path.is_file() and path.suffix not in (".py", ".pyc")
            if not any(part.startswith(".") for part in path.relative_to(top).parts)
            if not any(path.is_relative_to(one.resolve()) for one in skipped)
        ]
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        for path in self.files:
            self._by_stem[path.stem].append(path)
        self._homes = {module: homes_of(module) for module in {target.path for target in targets}}
        self._any_home = {home for homes in self._homes.values() for home in homes}
        self._modules: dict[str, set[Path]] = defaultdict(set)  # The test files that have a test for each stem.
        for target in targets:
            for stem in _stems(target):
                self._modules[stem].add(target.path)

    def of_test(self, target: Target) -> list[Path]:
        """Return the files that are named after a test. Several differ in their suffix, or lie in unusual folders."""
        for stem in _stems(target):
            if found := self.of_name(target, stem):
                return found
            elsewhere = [path for path in self._by_stem.get(stem, ()) if path.parent not in self._any_home]
            if elsewhere and len(self._modules[stem]) == 1:  # There, a name must not fit the tests of two files.
                return elsewhere
        return []

    def of_name(self, target: Target, name: str) -> list[Path]:
        """Return the files that a `basename` or a `filename` option would lead to."""
        for home in self._homes[target.path]:
            if found := [path for path in self._by_stem.get(name, ()) if path.parent == home]:
                return found
        return []


def homes_of(module: Path) -> tuple[Path, Path]:
    """Return where pytest-regressions and pytest-arraydiff keep the references of a test file."""
    module = module.resolve()
    return module.with_suffix(""), module.with_name("reference")


def _stems(target: Target) -> list[str]:
    """Return pytest-regressions' names with and without the class, then pytest-arraydiff's for one case and for all."""
    regressions = re.sub(r"\W", "_", target.name)
    arraydiff = re.sub(r"[\[\]]", "_", target.name).removesuffix("_")
    with_class = [f"{target.cls}_{regressions}"] if target.cls else []
    return [*with_class, regressions, arraydiff, without_parameters(target.name)]


class Match(NamedTuple):
    path: Path
    target: Target
    check: Pending | None  # What the test checks. It is None if the test did not run here.


def tests_named(targets: Sequence[Target], test: str, dtype: str) -> list[Target]:
    """Return the tests that the part of a node id after its file names. They must all have the same goldens."""
    exact = [one for one in targets if test in (split_node(one.identity.node)[1], one.identity.id)]
    named = exact or [one for one in targets if not test or is_under(split_node(one.identity.node)[1], test)]
    fitting = [one for one in named if not dtype or one.dtype in ("", dtype)]
    if len({(one.identity.id, one.dtype) for one in fitting}) == 1:
        return fitting
    choices = first_few([split_node(one.identity.node)[1] for one in fitting or named or targets], 20)
    if not fitting:
        raise OptionError(f"no test fits {test!r}{f' in {dtype}' if named else ''}; the file has {choices or 'none'}")
    how = "give --dtype, or name one" if len({one.identity.id for one in fitting}) == 1 else "name one"
    raise OptionError(f"several tests fit; {how} of {choices}")


def check_named(checks: Sequence[Pending], name: str | None, dtype: str) -> Pending:
    """Return the one check that the options choose. `checks` is not empty."""
    named = [one for one in checks if name in (None, one.golden.key.name)]
    fitting = [one for one in named if not dtype or one.golden.dtype == dtype]
    fitting = fitting or [one for one in named if not one.golden.key.dtype]
    if len({one.golden.key for one in fitting}) == 1:
        return fitting[0]
    choices = dict.fromkeys(
        f"--name {one.golden.key.name!r}" + (f" --dtype {one.golden.key.dtype}" if one.golden.key.dtype else "")
        for one in checks
    )
    problem = "has several checks" if fitting else "has no such check"
    raise OptionError(f"{checks[0].node} {problem}; import with {' or '.join(choices)}")


def folder_matches(references: References, target: Target, checks: Sequence[Pending]) -> Iterator[Match]:
    """Pair the checks of one test with files: by the check's name, or else by the test's name and the file's form."""
    files = references.of_test(target)
    if not checks and len(files) == 1:
        yield Match(files[0], target, None)
    by_name = [(one, references.of_name(target, one.golden.key.name)) for one in checks]
    files = [path for path in files if not any(path in own for _, own in by_name)]
    pairs = [(one, path) for one, own in by_name for path in own or files]
    pairs = [pair for pair in pairs if _is_alone(pair, pairs) or _fits(*pair)]
    yield from (Match(path, target, one) for one, path in pairs if _is_alone((one, path), pairs))


def _is_alone(pair: tuple[Pending, Path], pairs: Sequence[tuple[Pending, Path]]) -> bool:
    return sum(one is pair[0] or path == pair[1] for one, path in pairs) == 1


def _fits(check: Pending, path: Path) -> bool:
    with suppress(Misfit, SnapshotError):
        return bool(Fitted(path, check.golden.value))
    return False
