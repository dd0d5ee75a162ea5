"""Decide which file becomes which golden."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from snapshot.errors import OptionError, SnapshotError
from snapshot.importing.elements import Misfit
from snapshot.importing.fit import Fitted
from snapshot.importing.naming import References
from snapshot.importing.targets import Target
from snapshot.node_ids import is_under, split_node
from snapshot.store.pending import Pending
from snapshot.text import first_few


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
