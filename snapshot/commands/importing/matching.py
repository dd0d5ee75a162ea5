"""Find the tests that files are imported for, and decide which file becomes which golden."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import NamedTuple

import pytest

from snapshot.commands.importing.fit import Misfit, fitted
from snapshot.errors import OptionError, SnapshotError
from snapshot.files.formats import unmarked
from snapshot.hardware.devices import Device
from snapshot.output import warn
from snapshot.project.node_ids import axis_value, is_under, paths_meant, split_node, without_parameters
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


def collect(root: Path, given: str | None) -> list[Target]:
    """Return the tests below a path or a node id that the user gave, or else those that pytest finds by itself."""
    collector, arguments = _Collector(), [] if given is None else [_located(root, given)]
    with redirect_stdout(io.StringIO()) as output:
        code = pytest.main(["--collect-only", "-qq", "--color=no", *arguments], plugins=[collector])
    if code not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
        warn(*visible_lines(output.getvalue()).rstrip().splitlines()[-20:])
        if not collector.items:
            raise OptionError("pytest cannot collect the tests, so nothing is imported")
    return list(map(_target, collector.items))


def _located(root: Path, given: str) -> str:
    file, test = split_node(given)
    paths = [root / path for path in paths_meant(file, root).values()]
    if not (path := next((one for one in paths if one.exists()), None)):
        raise OptionError(f"the project has no {file}; name a test like tests/test_model.py::test_layer")
    return f"{path}::{test}" if test else str(path)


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
        tests = [(path, without_parameters(test)) for path, test in tests]
    warn(f"running {counted(len(targets), 'test')}, to see what is checked")
    with observed([f"{path}::{test}" for path, test in dict.fromkeys(tests)]) as run:
        if run.code:
            warn(run.tail(10))
        for value in run.values:
            checked[value.node].append(value)
        yield checked


def targets_named(targets: Sequence[Target], test: str, dtype: str) -> list[Target]:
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


class References:
    """The files below a folder that may be references."""

    def __init__(self, folder: Path, skipped: Sequence[Path]) -> None:
        """`skipped` are folders to leave out, such as that of the goldens."""
        top = folder.resolve()
        self.files = [
            path
            for path in sorted(top.rglob("*"))
            if path.is_file() and path.suffix not in (".py", ".pyc")
            if not any(part.startswith(".") for part in path.relative_to(top).parts)
            if not any(path.is_relative_to(one.resolve()) for one in skipped)
        ]
        self._by_folder: dict[Path, dict[str, list[Path]]] = {}  # And then by the name without its suffix.
        for path in self.files:
            self._by_folder.setdefault(path.parent, {}).setdefault(unmarked(path).stem, []).append(path)

    def may_serve(self, target: Target) -> bool:
        return target.has_fixture and bool(self._folders(target))

    def named_after(self, target: Target, checks: Sequence[Pending]) -> list[Path]:
        stems = [*_stems(target), *(check.golden.key.name for check in checks)]
        return [path for stem in stems for path in self._named(target, [stem])]

    def pairs(self, target: Target, checks: Sequence[Pending]) -> list[tuple[Path, Pending]]:
        """Pair files with a test's checks: by the check's name, or else by the test's name and the file's form."""
        by_name = [(check, self._named(target, [check.golden.key.name])) for check in checks]
        files = [path for path in self._named(target, _stems(target)) if not any(path in own for _, own in by_name)]
        pairs = [(path, check) for check, own in by_name for path in own or files]
        pairs = [pair for pair in pairs if _has_no_rival(pair, pairs) or _fits(*pair)]
        return [pair for pair in pairs if _has_no_rival(pair, pairs)]

    def _named(self, target: Target, stems: Sequence[str]) -> list[Path]:
        """Return the files that have the first of these names that any has. They differ only in their suffix."""
        folders = self._folders(target)
        return next((folder[stem] for stem in stems for folder in folders if stem in folder), [])

    def _folders(self, target: Target) -> list[dict[str, list[Path]]]:
        """Return the files of the folders where pytest-regressions and pytest-arraydiff keep a test's references."""
        module = target.path.resolve()
        usual = module.with_suffix(""), module.with_name("reference")
        return [self._by_folder[folder] for folder in usual if folder in self._by_folder]


def _stems(target: Target) -> list[str]:
    """Return pytest-regressions' names with and without the class, then pytest-arraydiff's for one case and for all."""
    regressions = re.sub(r"\W", "_", target.name)
    arraydiff = re.sub(r"[\[\]]", "_", target.name).removesuffix("_")
    with_class = [f"{target.cls}_{regressions}"] if target.cls else []
    return [*with_class, regressions, arraydiff, without_parameters(target.name)]


def _has_no_rival(pair: tuple[Path, Pending], pairs: Sequence[tuple[Path, Pending]]) -> bool:
    """Return whether no other pair has the same file or the same check."""
    return sum(path == pair[0] or check is pair[1] for path, check in pairs) == 1


def _fits(path: Path, check: Pending) -> bool:
    with suppress(Misfit, SnapshotError):
        fitted(path, check.golden.value, check.golden.options)
        return True
    return False
