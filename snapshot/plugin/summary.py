"""End a run, in the process that started it: accept its values if it is an update, and print a summary."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import chain
from typing import Any, NamedTuple

import pytest

from snapshot.accept.update import finish_update
from snapshot.hardware.ids import plain_id
from snapshot.plugin.problems import move_command
from snapshot.plugin.run import Run
from snapshot.project.roots import second_roots
from snapshot.runs.evidence import RunEvidence, is_pruning, unused_lines
from snapshot.runs.outcome import Outcome
from snapshot.runs.unused import count_unused
from snapshot.text import Styled, counted, listed, matches, visible


class Summary(NamedTuple):
    lines: list[str]
    problems: list[str]  # Why values were not written or not accepted.
    are_errors: bool  # Whether those fail the run, as they do if a mismatch failed no test.

    def write(self, terminal: Any) -> None:
        for line in self.lines:
            terminal.write_line(visible(line), yellow=isinstance(line, Styled))
        label = "error" if self.are_errors else "warning: values are not pending"
        for line in listed([f"{label}: {problem}" for problem in self.problems]):
            terminal.write_line(visible(line), red=self.are_errors, yellow=not self.are_errors)


def conclude(run: Run, session: pytest.Session, evidence: RunEvidence) -> Summary:
    outcomes = list(evidence.outcomes.values())
    lines: list[str] = []
    problems = list(dict.fromkeys(problem for outcome in outcomes for problem in outcome.problems))
    try:
        if outcomes:
            files = dict.fromkeys(outcome.file for outcome in outcomes)
            lines += [Styled(line, "caution") for line in second_roots(run.config.root, files)]
            lines += [line for outcome in outcomes for line in outcome.step_notes]
            lines += _check_lines(outcomes, is_update=run.mode.mismatch_passes)
            if cycle := _cycle_of_references(outcomes):
                lines.append(Styled(f"error: a cycle of references, in which no test records: {cycle}", "alarm"))
                session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
            if not is_pruning(session.config) and (unused := sorted(chain.from_iterable(evidence.unused().values()))):
                lines += unused_lines(unused)
            value_lines, unaccepted = _settle(run, outcomes, is_interrupted=evidence.is_interrupted)
            lines += value_lines
            problems += unaccepted
        if evidence.is_full():
            lines += count_unused(evidence, run.project)
            lines += _idle_rule_lines(run, outcomes)
    except KeyboardInterrupt:
        lines.append("interrupted: each store is whole, old or new; run this again")
        session.exitstatus = pytest.ExitCode.INTERRUPTED
    if problems and run.mode.mismatch_passes and session.exitstatus == pytest.ExitCode.OK:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
    return Summary(lines, problems, are_errors=run.mode.mismatch_passes)


def _settle(run: Run, outcomes: list[Outcome], *, is_interrupted: bool) -> tuple[list[str], list[str]]:
    """Accept the run's values, or say that they are pending. Return the lines to print, and the problems."""
    lines: list[str] = []
    problems: list[str] = []
    if run.mode.accepts:
        run.project.close()  # Windows does not replace a file that is open.
        lines, problems = finish_update(run.project, outcomes, stopped=is_interrupted)
    elif (left := sum(outcome.value_count for outcome in outcomes)) and not run.mode.observes:
        lines.append(
            f"{counted(left, 'value')} pending: see `snapshot diff --pending`, "
            "then `snapshot accept`, `snapshot reject` or `snapshot review`"
        )
    if run.mode.mismatch_passes:
        lines += listed([note for outcome in outcomes for note in outcome.size_notes])
    return lines, problems


def _idle_rule_lines(run: Run, outcomes: list[Outcome]) -> list[str]:
    """Name the rules that matched nothing, such as one with a misspelt path, unless their hardware did not run."""
    matched = {source for outcome in outcomes for source in outcome.matched_rules}
    hardware = {use.hardware for outcome in outcomes for use in outcome.uses}
    hardware |= set(map(plain_id, hardware))
    idle = [
        rule.option_set.source
        for rule in run.config.rules
        if rule.option_set.source not in matched and any(matches(rule.hardware, one) for one in hardware)
    ]
    return [Styled(f"matched no check in this run: {'; '.join(idle)}", "caution")] if idle else []


def _cycle_of_references(outcomes: list[Outcome]) -> str:
    """Only the whole run shows one. A test that names itself means another dtype or device, and its check says so."""
    references: dict[tuple[str, ...], set[tuple[str, ...]]] = defaultdict(set)
    uses = [((outcome.file, outcome.test, use.name), use) for outcome in outcomes for use in outcome.uses]
    recording = {own for own, use in uses if not use.reference}
    for own, use in uses:
        if use.reference and own not in recording and (other := (*use.reference[:2], use.name)) != own:
            references[*own, use.dtype].add((*other, use.reference[2]))
    try:
        TopologicalSorter(references).prepare()
    except CycleError as cycle:
        return " -> ".join(f"{file}::{test}" for file, test, *_ in reversed(cycle.args[1]))
    return ""


def _check_lines(outcomes: list[Outcome], *, is_update: bool) -> Iterator[str]:
    uses = [use for outcome in outcomes for use in outcome.uses]
    if not uses:
        return
    statuses = Counter(use.status for use in uses)
    words = {
        "passed": "passed",
        "differs": "differed",
        "missing": "new" if is_update else "missing",
        "known": "known to diverge",
        "unusable": "unreadable",
        "unjudged": "not judged",
    }
    counts = ", ".join(f"{count:,} {words[status]}" for status, count in sorted(statuses.items(), reverse=True))
    lenders = Counter(use.owner for use in uses if use.owner not in (None, use.hardware) and not use.reference)
    borrowed = "".join(f"; {count:,} borrowed from {owner}" for owner, count in lenders.most_common())
    yield f"goldens on {', '.join(sorted({use.hardware for use in uses}))}: {counts}{borrowed}"
    if is_update and statuses["unjudged"]:
        yield "an update does not judge checks against a reference, and they record nothing; run pytest to judge them"
    if widened := [reasons for outcome in outcomes for reasons in outcome.other_setups]:
        yield f"{counted(len(widened), 'check')} passed only by the wider bound for another setup; the goldens were"
        yield from listed([f"  {reason}" for reason in dict.fromkeys(chain.from_iterable(widened))], 8)
    yield from listed(
        [
            Styled(
                f"stale known divergence ({source}): {outcome.node} matches its goldens; narrow or remove the entry",
                "caution",
            )
            for outcome in outcomes
            for source in outcome.stale
        ]
    )
    if moves := list(dict.fromkeys(tuple(move) for outcome in outcomes for move in outcome.moves)):
        yield "tests that are gone have the same goldens; if they were renamed, bring other hardware along:"
        yield from listed([f"  {move_command(move)}" for move in moves])
