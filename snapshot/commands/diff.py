"""`snapshot diff`: show how goldens have changed, or how two files differ."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

from snapshot.accept.artifacts import values_in
from snapshot.commands.options import refuse_among_goldens, selection_options
from snapshot.compare.differences import ArrayDifference
from snapshot.compare.options import Layer, parse_options
from snapshot.compare.suspicious import suspicions
from snapshot.compare.tolerance import Policy
from snapshot.compare.verdict import compare
from snapshot.errors import OptionError
from snapshot.files.floats import common_floats, in_floats_of, widened
from snapshot.files.formats import WITHOUT_DTYPES, read_value
from snapshot.git.repository import CommitLookup, Repository, Revision, find_repository
from snapshot.git.run import GitError
from snapshot.git.setup import warn_if_ignored
from snapshot.hardware.ids import parse_id
from snapshot.output import warn
from snapshot.project.config import find_config
from snapshot.project.project import Project
from snapshot.project.selection import Selection
from snapshot.report.change import Comparison, compared
from snapshot.report.formats.write import FORMATS, write_report
from snapshot.report.phrases import some
from snapshot.report.ranking import Sides
from snapshot.report.records import golden_record
from snapshot.report.weight import ChangedLeaf
from snapshot.review.sources import across_comparisons, across_sides, pending_comparisons, revision_comparisons
from snapshot.store.model import Golden, Key, Place, all_stores
from snapshot.store.pending import read_pending
from snapshot.text import counted
from snapshot.values.dtypes import FLOATS, dtype_name
from snapshot.values.tree import Value, in_own_order, value_of


class Against(NamedTuple):
    """What to compare. With nothing set, it is the working tree against HEAD."""

    base: str | None = None
    pending: bool = False
    across: tuple[str, str] | None = None
    head: str | None = None  # The revision that takes the place of the working tree.
    artifacts: Sequence[Path] = ()  # The folders and zip files that take the place of the pending folder.


def show_diff(project: Project, against: Against, selection: Selection, form: str | None, output: Path | None) -> bool:
    """Write the report to `output`, or else to stdout, and return whether there is any change."""
    with ExitStack() as stack:
        sides, comparisons = _compare(project, selection, against, stack)
        if selection:
            sides = replace(sides, scope=", for the selected goldens only")
        diff = write_report(sides, comparisons, form, output)
    if selection.hardware and not diff.changes:
        _warn_of_unknown_hardware(project, selection)
    return bool(diff.changes)


def _compare(
    project: Project, selection: Selection, against: Against, stack: ExitStack
) -> tuple[Sides, Iterator[Comparison]]:
    base, pending, across, head, artifacts = against
    if pending:
        values = values_in(artifacts, stack) if artifacts else read_pending(project.config.pending)
        sides = Sides("the goldens", "the pending values", scope="" if values else ": nothing is pending")
        return sides, pending_comparisons(project, values, selection)
    if across:
        first, second = map(parse_id, across)
        return across_sides(first, second), across_comparisons(project, first, second, selection)
    repository = find_repository(project.config.goldens, "--pending and --across work without one")
    if base is not None and head is not None:
        lookup = CommitLookup(project.config, head)
        start = _branch_point(repository, base, head)
        revision = Revision(repository, project.config.goldens, start, lookup.commit)
        sides = Sides(f"{base} at {start[:10]}", f"{head} at {lookup.commit.id!s:.10}")
        return sides, revision_comparisons(Project(project.config, lookup), revision, selection)
    if base is None:
        commit = repository.head()
        old = "HEAD" if commit else "an empty repository"
    else:
        commit = repository.merge_base(base)
        old = f"{base} at {commit[:10]}"
    revision = Revision(repository, project.config.goldens, commit)
    if revision.changed:
        warn_if_ignored(repository, project.config.goldens)
    return Sides(old, "the working tree"), revision_comparisons(project, revision, selection)


def _branch_point(repository: Repository, base: str, head: str) -> str:
    """Return the commit where `head` branched off from `base`, or `base` itself if `head` is an older state of it."""
    first, second = repository.commit(base), repository.commit(head)
    if not (shared := repository.ask("merge-base", first, second)):
        raise GitError(f"{base!r} and {head!r} have no commit in common; if this clone is shallow, fetch the rest")
    return first if shared == second else shared


def _warn_of_unknown_hardware(project: Project, selection: Selection) -> None:
    """Warn if --hardware matches no store, since a misspelt id would look like hardware without changes."""
    known = sorted({path.stem for path in all_stores(project.config.goldens)})
    if known and not any(map(selection.takes_hardware, known)):
        warn(f"warning: --hardware fits no store; there are goldens for {', '.join(known)}")


# Measuring every error of an array takes twenty times as long as its verdict, so only this many elements are measured.
_MEASURED = 1 << 22


def diff_files(
    first: Path, second: Path, tolerance: Mapping[str, object], dtype: str | None, form: str | None, output: Path | None
) -> bool:
    """Report how `second` differs from `first`, and return whether that is outside the tolerance."""
    if output and output.exists() and (output.samefile(first) or output.samefile(second)):
        raise OptionError("--output is one of the files to compare; name another")
    key = Key("", "", dtype_name(dtype) if dtype else "")
    policy = Policy((Layer(parse_options(tolerance)._replace(dtype=key.dtype or None), "the command line"),), key.dtype)
    before, after = read_value(first), read_value(second)
    before, after = (
        in_floats_of(after, before) if first.suffix.lower() in WITHOUT_DTYPES else before,
        in_floats_of(before, after) if second.suffix.lower() in WITHOUT_DTYPES else after,
    )
    if wider := common_floats(before, after):
        if key.dtype in FLOATS:
            before, after = widened(before, wider), widened(after, wider)
        else:
            warn("the files hold floats of different dtypes; to compare their numbers, give the coarser one as --dtype")
    old, new = Golden(key, before), Golden(key, after)
    is_same = old.value.digest == new.value.digest
    comparisons = [] if is_same else [_compared(policy, Place(str(second), ""), old, new)]
    sides = Sides(str(first), str(second), {"changed": "different", "removed": "removed", "added": "added"})
    diff = write_report(sides, comparisons, form, output)
    return any(change.weight and not change.weight.passed for change in diff.changes)


def _compared(policy: Policy, place: Place, old: Golden, new: Golden) -> Comparison:
    """Give every array its verdict, and describe in full the first that fails and those with the largest errors."""
    differences = compare(old.value, new.value, policy).differences
    arrays = [one for one in differences if isinstance(one, ArrayDifference) and one.golden.kind in FLOATS]
    if sum(one.golden.length for one in arrays) <= _MEASURED or len(arrays) <= 2:
        return compared(lambda *_: policy, "changed", place, old, new)
    errors = {one.path: _largest_error(one) for one in arrays}
    order = {leaf.path: at for at, leaf in enumerate(in_own_order(old.value.leaves))}
    first = min((one for one in arrays if not one.passed), key=lambda one: order[one.path], default=None)
    room, brief = _MEASURED, []
    for at, one in enumerate(sorted(arrays, key=lambda one: -errors[one.path])):
        room -= one.golden.length
        if room < 0 and at and one is not first:
            brief.append(one)
    notes = tuple(
        f"also {words} tolerance, by up to {errors[group[0].path]:.3g}: {counted(len(group), 'array')}, "
        + some([one.path for one in group])
        for passed, words in ((False, "outside"), (True, "within"))
        if (group := [one for one in brief if one.passed == passed])
    )
    shown = replace(new, value=_without(brief, new.value))
    comparison = compared(lambda *_: policy, "changed", place, old, shown, notes=notes)
    flags = suspicions(old.value, _without([one for one in brief if one.passed], new.value))
    weight = comparison.change.weight
    assert weight
    # Only the verdict of these is known, not by how much.
    unmeasured = [ChangedLeaf(one.path, "changed", one.passed, math.nan, errors[one.path]) for one in brief]
    leaves = sorted([*weight.leaves, *unmeasured], key=lambda leaf: order.get(leaf.path, len(order)))
    change = replace(comparison.change, flags=tuple(flags), record=golden_record(place, new))
    return replace(comparison, new=new, change=replace(change, weight=replace(weight, leaves=tuple(leaves))))


def _largest_error(difference: ArrayDifference) -> float:
    """Return the largest finite error, in the arrays' own precision."""
    largest = 0.0
    with np.errstate(all="ignore"):
        for golden, actual in zip(difference.golden.numbers(), difference.actual.numbers(), strict=True):
            errors = np.abs(actual - golden)
            top = errors.max()
            largest = max(largest, float(top if np.isfinite(top) else errors[np.isfinite(errors)].max(initial=0)))
    return largest


def _without(differences: list[ArrayDifference], actual: Value) -> Value:
    """Return the value with the golden's leaves in the place of these differences."""
    goldens = {one.path: one.golden for one in differences}
    return value_of([goldens.get(leaf.path, leaf) for leaf in actual.leaves])


@click.command("diff")
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path), metavar="[A B]")
@click.option("--base", metavar="REV", help="Compare with where HEAD branched off from REV, as a pull request does.")
@click.option("--head", metavar="REV", help="With --base, take this revision in place of HEAD and the working tree.")
@click.option(
    "--pending",
    is_flag=True,
    help="Compare pending values with the goldens that they would replace. Folders and zip files may follow.",
)
@click.option("--across", nargs=2, metavar="HW1 HW2", help="Compare the goldens of two kinds of hardware.")
@selection_options
@click.option("--rtol", type=float, help="For two files: the relative tolerance.")
@click.option("--atol", type=float, help="For two files: the absolute tolerance.")
@click.option("--ulps", type=int, help="For two files: the tolerance in units of the last place.")
@click.option("--dtype", help="For two files: the dtype that they were computed in, which sets the default tolerance.")
@click.option(
    "--format",
    "form",
    type=click.Choice(list(FORMATS.values())),
    help="By default text, or what the name of --output ends in.",
)
@click.option(
    "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write the report to this file; - is stdout."
)
@click.option("--exit-code", is_flag=True, help="Exit with 1 if a golden changed, or two files are outside tolerance.")
def command(
    paths: tuple[Path, ...],
    base: str | None,
    head: str | None,
    pending: bool,
    across: tuple[str, str] | None,
    keywords: tuple[str, ...],
    hardware: tuple[str, ...],
    dtype: str | None,
    form: str | None,
    output: Path | None,
    exit_code: bool,
    **tolerance: float | None,
) -> None:
    """Show how the goldens in the working tree differ from those in HEAD, or how the file B differs from A.

    Suspicious changes come first, then the largest against their tolerance.

    \b
    Examples:
      snapshot diff --base main --format html --output report.html
      snapshot diff --pending h100.zip -k logits
      snapshot diff --across cpu-x86_64-avx2 cuda-sm90-h100
      snapshot diff old.safetensors new.safetensors --rtol 1e-3
    """
    if (base is not None) + pending + bool(across) > 1:
        raise click.UsageError("give only one of --base, --pending and --across")
    if head is not None and base is None:
        raise click.UsageError("--head goes with --base")
    if across and hardware:
        raise click.UsageError("--across names the hardware; leave out --hardware")
    output = None if output == Path("-") else output
    if paths and not pending:
        if len(paths) != 2 or base is not None or across or keywords or hardware:
            raise click.UsageError(
                "give two files without --base, --across, -k or --hardware; artifacts need --pending"
            )
        has_changes = diff_files(paths[0], paths[1], tolerance, dtype, form, output)
    elif any(given is not None for given in (dtype, *tolerance.values())):
        raise click.UsageError(
            "--rtol, --atol, --ulps and --dtype go with two files; a golden has its test's tolerance"
        )
    else:
        config = find_config()
        refuse_among_goldens(config, output)
        against = Against(base, pending, across, head, paths)
        has_changes = show_diff(Project(config), against, Selection(keywords, hardware, config.root), form, output)
    raise SystemExit(1 if exit_code and has_changes else 0)
