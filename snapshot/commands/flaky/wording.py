"""Put the findings of `snapshot flaky` into lines for a terminal."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from snapshot.commands.flaky.search import Finding, RunResult, Study, StudySubject, verdict_between
from snapshot.compare.explain import explain
from snapshot.project.node_ids import file_of
from snapshot.report.differences import differences_lines
from snapshot.text import command_line, counted, visible

_IN_FULL = 20
_DETAIL_LINES = 10
_NAMED = 4


def study_lines(study: Study, root: Path) -> Iterator[str]:
    for number, finding in enumerate(study.findings):
        yield visible(f"{_kind(finding)}: {_subject(finding.subject)}")
        lines = [_cause(finding)]
        if number < _IN_FULL:
            lines += [*_evidence(finding), _next_step(finding, root)]
        yield from (f"  {visible(line)}" for line in lines)
    for finding in study.moved[:_IN_FULL]:
        verdict = verdict_between(finding.subject, finding.first, finding.second)
        yield visible(f"stable, but not bit for bit: {_subject(finding.subject)}")
        yield f"  {next(differences_lines(explain(verdict.differences)))}"
    for node in study.broken:
        yield visible(f"not judged: {node} {_outcome(study.results[node], 'in every run')}")
    yield _summary(study)


def _kind(finding: Finding) -> str:
    return "order-dependent" if finding.culprits else "nondeterministic"


def _subject(subject: StudySubject) -> str:
    return " ".join(filter(None, [subject.node, subject.name, subject.dtype and f"[{subject.dtype}]"]))


def _cause(finding: Finding) -> str:
    if not finding.culprits:
        return "it varies from run to run, and no other test accounts for that"
    if finding.effect == "imports":
        return f"it changes when {_joined([*dict.fromkeys(map(file_of, finding.culprits))])} is imported"
    if finding.effect == "steadies":
        what = "it is random alone, and repeats only"
    elif _passes(finding.subject, finding.second) and not _passes(finding.subject, finding.first):
        what = "it passes only"
    else:
        what = "it changes"
    leaves = "leaves" if len(finding.culprits) == 1 else "leave"
    state = f", which {leaves} {_joined(finding.changed)} changed" if finding.changed else ""
    return f"{what} after {_joined(finding.culprits)}{state}"


def _passes(subject: StudySubject, result: RunResult) -> bool:
    checked = result.checks.get(subject)
    return result.outcome == "passed" and (checked is None or set(checked.statuses) == {"passed"})


def _evidence(finding: Finding) -> Iterator[str]:
    subject, results = finding.subject, (finding.first, finding.second)
    sides = ("without that", "with it") if finding.culprits else ("in one run", "in another")
    if finding.first.outcome != finding.second.outcome:
        yield from (f"it {_outcome(result, side)}" for result, side in zip(results, sides, strict=True))
    elif failures := verdict_between(subject, *results).failures:
        yield f"{sides[0]} (shown as the golden) and {sides[1]}:"
        yield from (f"  {line}" for line in islice(differences_lines(explain(failures)), _DETAIL_LINES))
    else:
        yield from (f"{side}: {_uses(subject, result)}" for result, side in zip(results, sides, strict=True))


def _uses(subject: StudySubject, result: RunResult) -> str:
    if subject not in result.checks:
        return "it is not checked"
    words = ["matches" if status == "passed" else "does not match" for status in result.checks[subject].statuses]
    return f"it {', then '.join(words)} its golden"


def _outcome(result: RunResult, when: str) -> str:
    outcome = "was skipped" if result.outcome == "skipped" else result.outcome
    return f"{outcome} {when}" + (f": {result.error[:200]}" if result.error else "")


def _next_step(finding: Finding, root: Path) -> str:
    if not finding.culprits:
        return "seed what it draws from (snapshot.rng is seeded), or give harmless noise a tolerance"
    nodes = [*finding.culprits, finding.subject.node]
    here = [os.path.relpath(root / file_of(node)) + node.removeprefix(file_of(node)) for node in nodes]
    return f"to see it: {command_line('pytest', *here)}"


def _joined(names: Sequence[str]) -> str:
    if len(names) > _NAMED:
        return f"{', '.join(names[:_NAMED])} and {len(names) - _NAMED:,} more"
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _summary(study: Study) -> str:
    found = {finding.subject for finding in study.findings}
    rest = [
        checked
        for node, result in study.results.items()
        for subject, checked in result.checks.items()
        if not found & {subject, StudySubject(node)}
    ]
    stable = sum(checked.value is not None for checked in rest)
    kinds = Counter(map(_kind, study.findings))
    parts = [
        f"{counted(stable, 'golden')} stable" + (f" ({len(study.moved):,} not bit for bit)" if study.moved else ""),
        *(f"{kinds[kind]:,} {kind}" for kind in ("nondeterministic", "order-dependent")),
        *([f"{len(rest) - stable:,} not compared"] if len(rest) > stable else []),
    ]
    skipped = sum(result.outcome == "skipped" for result in study.results.values())
    tests = counted(len(study.results), "test") + (f" ({skipped:,} skipped)" if skipped else "")
    return f"{tests} in {counted(study.runs, 'run')}: {', '.join(parts)}"
