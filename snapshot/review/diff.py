"""Carry out `snapshot diff`."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from snapshot.accept.artifacts import values_in
from snapshot.git.repository import Repository, find_repository
from snapshot.git.revision import CommitLookup, Revision
from snapshot.git.setup import warn_if_ignored
from snapshot.hardware.ids import parse_id
from snapshot.output import warn
from snapshot.project import Project
from snapshot.review.change import Comparison
from snapshot.review.formats.write import write_report
from snapshot.review.ranking import Sides
from snapshot.review.sources.across import across_comparisons, across_sides
from snapshot.review.sources.pending import pending_comparisons
from snapshot.review.sources.revision import revision_comparisons
from snapshot.runs.git import GitError
from snapshot.selection import Selection
from snapshot.store.model import all_stores
from snapshot.store.pending import read_pending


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
