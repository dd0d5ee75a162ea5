"""Carry out `snapshot diff A B`, which needs no project."""

from collections.abc import Mapping
from pathlib import Path

from snapshot.compare.options import Layer, parse_options
from snapshot.compare.tolerance import Policy
from snapshot.config import Config
from snapshot.errors import OptionError
from snapshot.files.formats import read_value
from snapshot.project import Project
from snapshot.review.change import compared
from snapshot.review.diff import write_report
from snapshot.review.ranking import Sides
from snapshot.store.model import Golden, Key, Place
from snapshot.values.dtypes import dtype_name


class _NoProject(Project):
    """Takes the tolerance from the command line alone."""

    def __init__(self, policy: Policy) -> None:
        super().__init__(Config(Path.cwd()))
        self._policy = policy

    def recorded_policy(self, *_: object, **__: object) -> Policy:
        return self._policy


def diff_files(
    first: Path, second: Path, tolerance: Mapping[str, object], dtype: str | None, form: str | None, output: Path | None
) -> bool:
    """Report how `second` differs from `first`, and return whether that is outside the tolerance."""
    if output and output.exists() and (output.samefile(first) or output.samefile(second)):
        raise OptionError("--output is one of the files to compare; name another")
    key = Key("", "", dtype_name(dtype) if dtype else "")
    project = _NoProject(Policy((Layer(parse_options(tolerance), "the command line"),), key.dtype))
    old, new = (Golden(key, read_value(path)) for path in (first, second))
    is_same = old.value.digest == new.value.digest
    comparisons = [] if is_same else [compared(project, "changed", Place(str(second), ""), old, new)]
    sides = Sides(str(first), str(second), {"changed": "different", "removed": "removed", "added": "added"})
    diff = write_report(sides, comparisons, form, output)
    return any(change.weight and not change.weight.passed for change in diff.changes)
