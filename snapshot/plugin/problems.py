"""Gather the facts that the message of each problem needs. The plugin calls report/ from here alone."""

import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress

from snapshot.compare.differences import Difference
from snapshot.compare.explain import Terms
from snapshot.compare.verdict import Verdict
from snapshot.errors import StoreError, UnsupportedValueError
from snapshot.plugin.model import Check, Found, Problem
from snapshot.plugin.run import Run
from snapshot.project.config import Rule
from snapshot.report import failures
from snapshot.report.finding import Finding
from snapshot.report.goldens import provenance_lines, tf32_lines
from snapshot.report.steps import overall_lines, step_table, unshared_lines
from snapshot.store.listing import title
from snapshot.store.model import Golden, Place
from snapshot.text import visible
from snapshot.values.flatten import flatten
from snapshot.values.tree import Value


def missing(run: Run, check: Check, value: Value, known: Sequence[Rule]) -> Problem:
    message = failures.missing(_heading(check, value), run.project.owners(check.place.file, check.key))
    notes = [] if run.mode.mismatch_passes else _imported_under_another_key(run, check)
    notes += [failures.known_but_missing(entry.option_set.source) for entry in known[-1:]]
    move = None if run.mode.observes else run.moves.move_for(check.home, check.key, value.digest)
    return Problem(message.extended(notes), "unusable" if known else "missing", move)


def differs(run: Run, found: Found, value: Value, verdict: Verdict) -> Problem:
    terms = Terms("reference") if found.reference else Terms()
    check, finding = found.check, Finding(verdict.golden or found.golden.value, value, verdict.differences, terms)
    heading = _heading(check, value)._replace(reference=_reference_text(found, verdict, finding))
    if run.mode.mismatch_passes:  # The details read the value again, so an update goes without them.
        message = failures.differs(heading, found.owner, finding, in_detail=False)
    elif check.failed_before >= failures.EXAMINED_ON_A_LINE and check.verbosity <= 0:
        message = failures.unexamined(heading, finding)
    else:
        notes = [*overall_lines(verdict.steps), *_notes(found, value, finding)]
        message = failures.differs(heading, found.owner, finding, _inputs(check), notes)
        message = message.extended([] if found.reference else _imported_in_another_form(found, value))
    if check.may_be_renumbered and not found.is_borrowed:
        return Problem(message.extended([failures.RENUMBERED]))
    return Problem(message, "differs")


def step_notes(found: Found, verdict: Verdict) -> list[str]:
    check = found.check
    heading = f"{check.node}: {check.key.name}" + (f" against {found.reference}" if found.reference else "")
    table = step_table(heading, verdict.steps, check.verbosity) if verdict.steps and check.verbosity > 0 else []
    return [*table, *unshared_lines(heading, verdict)]


def broken_off(check: Check, golden: Value, differences: Sequence[Difference]) -> Problem:
    return Problem(failures.broken_off(_heading(check, golden), Finding(golden, None, differences)))


def disagreement(
    check: Check, value: Value, first: Check, original: Value | None = None, differences: Sequence[Difference] = ()
) -> Problem:
    finding = Finding(original, value, differences) if original and differences else None
    return Problem(failures.disagreement(_heading(check, value), first.line, finding))


def not_reproduced(check: Check, value: Value, second: Value, differences: Sequence[Difference]) -> Problem:
    return Problem(failures.not_reproduced(_heading(check, value), Finding(value, second, differences)))


def not_repeatable(check: Check, free_run: Value, differences: Sequence[Difference] = ()) -> Problem:
    finding = Finding(free_run, None, differences) if differences else None
    return Problem(failures.not_repeatable(_heading(check, free_run), finding))


def no_device(check: Check, value: Value, accelerator: str) -> Problem:
    return Problem(failures.no_device(_heading(check, value), accelerator))


def unusable(check: Check, value: Value, error: StoreError) -> Problem:
    return Problem(failures.unusable(_heading(check, value), error))


def unfinished(check: Check, value: Value) -> Problem:
    return Problem(failures.unfinished(_heading(check, value)))


def never_compared(line: str) -> Problem:
    return Problem(failures.never_compared(line))


def refused(text: str) -> Problem:
    return Problem(failures.refused(text))


def large_and_used_twice(check: Check) -> str:
    return failures.large_and_used_twice(check.key.name)


def known_divergence(entry: Rule) -> str:
    return failures.known(entry.option_set.source, entry.reason)


def other_setup(found: Found) -> list[str]:
    lender = [f"recorded on {found.owner}"] if found.is_borrowed else []
    return [*lender, *provenance_lines(found.golden.provenance, found.provenance_now)]


def move_command(move: Sequence[str]) -> str:
    return failures.move_command(*move)


def failure_text(problems: Sequence[Problem], node: str, why_not_recorded: str | None, verbosity: int) -> str:
    moves = [problem.move for problem in problems if problem.move]
    return failures.failure_text([problem.message for problem in problems], node, why_not_recorded, moves, verbosity)


def _heading(check: Check, value: Value) -> failures.Heading:
    return failures.Heading(check.line, check.key, check.home.hardware, value.label, check.verbosity)


def _reference_text(found: Found, verdict: Verdict, finding: Finding) -> str:
    """Name a reference, and its own name for the step that fails first, like "layers.3 of test_old [float32]"."""
    first = finding.steps and finding.steps.first
    other = next((one.counterpart for one in verdict.steps if one.step == first), None)
    return f"{other.title} of {found.reference}" if other else found.reference


def _inputs(check: Check) -> dict[str, Value]:
    found = {}
    for name, obj in (check.settings.inputs or {}).items():
        with suppress(UnsupportedValueError):  # Inputs are only shown, and must not hide the failure.
            found[name] = flatten(obj)[0]
    return found


def _notes(found: Found, value: Value, finding: Finding) -> Iterator[str]:
    check, recorded = found.check, found.golden.provenance
    if not found.place:
        return
    yield from provenance_lines(recorded, found.provenance_now)
    # A step of a trace knows whether it ran in TF32.
    may_convolve = not finding.steps and "torch" in sys.modules and finding.is_noise
    if may_convolve and (check.key.dtype or value.label) == "float32" and not found.is_same_setup():
        yield from tf32_lines([(check.hardware.id, found.provenance_now), (found.owner, recorded)])


# A file that was imported while its test could not run may have got the wrong key or form.


def _imported_under_another_key(run: Run, check: Check) -> list[str]:
    for owner in run.project.order_for(check.place):
        with suppress(StoreError):
            for key in run.project.keys_of(Place(check.place.file, owner), check.key.test):
                is_near = key.name == check.key.name or key.dtype == check.key.dtype
                store = run.project.find(check.place, key) if is_near else None
                if store and "imported" in (golden := store.golden(key)).provenance:
                    advice = _import_again(golden, check)
                    return [f"  a file was imported as {title(key)}; if it is for this check, {advice}"]
    return []


def _imported_in_another_form(found: Found, value: Value) -> list[str]:
    if "imported" not in found.golden.provenance or _form(found.golden.value) == _form(value):
        return []
    advice = _import_again(found.golden, found.check)
    return [f"  to give the file the dtypes and the form of this check, {advice} --force"]


def _form(value: Value) -> list[object]:
    return [(leaf.path, leaf.kind, leaf.shape) for leaf in value.leaves]


def _import_again(golden: Golden, check: Check) -> str:
    dtype = ["--dtype", check.key.dtype] if check.key.dtype else []
    words = ["snapshot", "import", golden.provenance["imported"], check.node, "--name", check.key.name, *dtype]
    return visible(f"run here: {shlex.join(words)}")
