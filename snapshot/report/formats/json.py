"""Render changes as JSON."""

import math

from snapshot.report.change import Change
from snapshot.report.ranking import Diff
from snapshot.report.records import json_array


def json_report(diff: Diff) -> str:
    return json_array(map(_record, diff.changes)) + "\n"


def _record(change: Change) -> dict[str, object]:
    """Return the JSON object for one change. Other programs rely on these keys."""
    weight = change.weight
    return {
        **change.record,
        "change": change.kind,
        "suspicious": bool(change.flags),
        "within_tolerance": weight.passed if weight else None,
        "max_error": _finite(weight.max_error if weight else None),
        "not_updated": change.not_updated,
        "leaves": [
            {"path": path, "change": kind, "within_tolerance": passed, "max_error": _finite(error)}
            for path, kind, passed, _, error in (weight.leaves if weight else ())
        ],
    }


def _finite(error: float | None) -> float | None:
    return error if error is not None and math.isfinite(error) else None
