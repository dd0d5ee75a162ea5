"""Carry out `snapshot log`."""

import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import PurePosixPath

from snapshot.errors import OptionError
from snapshot.git.repository import find_repository
from snapshot.history.commits import Editions, commits
from snapshot.history.trails import Trail, TrailEntry, Trails
from snapshot.node_ids import file_of, paths_meant
from snapshot.output import progress, say, warn
from snapshot.project import Project
from snapshot.report.records import golden_record, json_array
from snapshot.review.change import Change
from snapshot.review.phrases import cut, summary_text, verdict_text
from snapshot.selection import Selection
from snapshot.store.listing import full_title
from snapshot.store.model import Recorded
from snapshot.text import Styled, counted, visible
from snapshot.values.describe import form_of


def log(project: Project, selection: Selection, test: str | None, name: str | None, *, as_json: bool) -> None:
    config = project.config
    repository = find_repository(config.goldens, "the history of goldens comes from git")
    of_test = Selection((test,) if test else (), root=config.root)
    # A node id names the folder of its stores. Any other text may fit a golden in any store.
    is_node = test and re.fullmatch(r"\S+\.py::\S+", test)
    files = set(paths_meant(file_of(is_node[0]), config.root).values()) if is_node else set()

    def may_hold(path: PurePosixPath) -> bool:
        return selection.takes_hardware(path.stem) and (not files or f"{path.parent}.py" in files)

    def selects(found: Recorded) -> bool:
        return name in (None, found.golden.key.name) and selection.takes(*found) and of_test.takes(*found)

    history = commits(repository, config.goldens) if repository.head() else []
    with (
        closing(Trails(project, may_hold, selects)) as trails,
        closing(Editions(repository)) as editions,
        progress(len(history)) as step,
    ):
        for commit in history:
            step(commit.subject)
            trails.add(commit, editions)
    if repository.is_shallow():
        warn("warning: this clone is shallow, so older commits are missing; fetch them with `git fetch --unshallow`")
    if not trails.all:
        raise OptionError("no committed golden fits; `snapshot list` shows what is recorded")
    ordered = sorted(
        trails.all, key=lambda trail: (trail.latest.place.file, trail.latest.golden.key, trail.latest.place)
    )
    if as_json:
        say(json_array(_record(entry) for trail in ordered for entry in trail.entries))
    else:
        say(*(line for trail in ordered for line in _lines(trail)))


def _record(entry: TrailEntry) -> dict[str, object]:
    """Return the JSON object for one golden in one commit. Other programs rely on these keys."""
    found = entry.after or entry.before
    assert found
    return {**golden_record(*found), **({} if entry.after else {"digest": None}), "commit": entry.commit.id}


def _lines(trail: Trail) -> Iterator[str]:
    yield Styled(full_title(trail.latest.place, trail.latest.golden.key), "heading")
    for entry in trail.entries:
        commit = entry.commit
        yield f"  {commit.id[:10]} {commit.date} {visible(cut(commit.subject, 72))}"
        yield f"    {_what_happened(entry)}"
    moves, crept = trail.moves, trail.creep()
    if len(moves) > len(crept) and len(moves) > 1:
        yield f"  in all, over {counted(len(moves), 'change')}: {_distance(moves[-1].total)}"
    if crept:
        steps = f"{len(crept):,} small steps, from {crept[-1].commit.id[:10]} on"
        yield Styled(f"  crept in {steps}: {_distance(crept[-1].total)}", "caution")


def _what_happened(entry: TrailEntry) -> str:
    if entry.step:
        return _distance(entry.step)
    if not entry.after:
        return "removed"
    if entry.before:
        return visible(f"renamed from {entry.before.place.file}::{entry.before.golden.key.test}")
    return f"added: {form_of(entry.after.golden.value.leaves[0])}"


def _distance(change: Change | None) -> str:
    assert change
    return f"{summary_text(change)} ({verdict_text(change)})"
