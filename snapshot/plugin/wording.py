"""Gather from a check what the words of its failure need."""

import sys
from contextlib import suppress

import pytest

from snapshot.compare.explain import explain
from snapshot.compare.verdict import Verdict
from snapshot.errors import UnsupportedValueError
from snapshot.plugin.check import Check
from snapshot.plugin.options import Settings
from snapshot.report import failure
from snapshot.report.accounts import Account
from snapshot.report.provenance import provenance_lines, tf32_lines
from snapshot.report.traces import TraceWords
from snapshot.runs.items import line_text
from snapshot.values.flatten import flatten
from snapshot.values.steps import is_trace
from snapshot.values.tree import Value


def heading_of(check: Check, config: pytest.Config) -> failure.Heading:
    line = line_text(config, *check.line)
    return failure.Heading(line, check.key, check.home.hardware, check.value.label, config.getoption("verbose", 0))


def mismatch(check: Check, verdict: Verdict, heading: failure.Heading, *, in_detail: bool) -> Account:
    """Say how a value differs from its golden. The details read it again, so an update goes without them."""
    assert check.golden and check.owner
    golden, modules = check.golden.value, check.traced and check.traced.tracer.modules
    is_traced = check.traced and is_trace(golden)
    trace = TraceWords(golden, explain(verdict.failures), heading.verbosity) if is_traced else None
    if not in_detail:
        return heading.account([failure.differs(heading, check.owner, trace)], check.owner)
    inputs = _inputs(check.settings)
    if trace:
        has_parts = bool(modules and modules.has_untraced_parts(trace.first.name))
        account = failure.of_trace(heading, check.owner, trace, inputs, has_untraced_parts=has_parts)
        may_convolve = bool(modules and modules.has_convolution(trace.first.name))
    else:
        shown = explain(verdict.differences)
        account = failure.of_value(heading, check.owner, (golden, check.value), shown, inputs)
        diagnosis = next(one for one in shown if not one.difference.passed).diagnosis
        may_convolve = "torch" in sys.modules and bool(diagnosis and diagnosis.kind == "noise")
    setup = list(provenance_lines(check.golden.provenance, check.provenance))
    if may_convolve and (check.key.dtype or check.value.label) == "float32" and not check.is_same_setup():
        setup += tf32_lines([(check.hardware.id, check.provenance), (check.owner, check.golden.provenance)])
    account += failure.indented(setup)
    return account


def _inputs(settings: Settings) -> dict[str, Value]:
    found = {}
    for name, obj in (settings.inputs or {}).items():
        with suppress(UnsupportedValueError):  # Inputs are only shown, and must not hide the failure.
            found[name] = flatten(obj)[0]
    return found
