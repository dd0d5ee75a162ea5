"""Pass a small array that is well within its tolerance, in a few calls of numpy.

On hardware that borrows goldens nearly every value is like that, and a full comparison would spend its time on
bookkeeping. The screen only ever passes what the full comparison passes, and leaves everything else to it.
"""

import numpy as np

from snapshot.compare.parts import caps_exceed
from snapshot.compare.tolerance import MARGIN, TINY, Policy, Tolerance
from snapshot.values.stored_form import Array
from snapshot.values.tree import BLOCK, Value

_KINDS = frozenset({"bfloat16", "float16", "float32", "float64"})
# A container of any other kind gives its children a meaning that changes how they are compared.
_PLAIN_CONTAINERS = frozenset({"mapping", "ordered", "sequence", "none"})


def passes_screen(golden: Value, actual: Value, policy: Policy) -> bool:
    """Return whether a value passes. False decides nothing."""
    if len(golden.leaves) != len(actual.leaves):
        return False
    for was, now in zip(golden.leaves, actual.leaves, strict=True):
        if was.path != now.path or was.kind != now.kind or was.shape != now.shape:
            return False
        if not was.digest and was.kind not in _PLAIN_CONTAINERS:
            return False
        if was.digest != now.digest:
            if was.kind not in _KINDS or not 0 < was.length <= BLOCK:
                return False
            (numbers,) = was.numbers()
            if not _is_well_within(numbers, now.numbers_at(0, now.length), was.shape, policy.for_floats(was)):
                return False
    return True


def _is_well_within(golden: Array, actual: Array, shape: tuple[int, ...], tolerance: Tolerance) -> bool:
    """Return whether two flat arrays pass, on any setup and without outliers. False decides nothing."""
    if tolerance.exact or tolerance.up_to or tolerance.rms is not None or tolerance.absolute_rms is not None:
        return False
    parts = tolerance.parts
    rtol = min(tolerance.rtol, parts.rtol if parts else 1.0, 1.0) * MARGIN
    with np.errstate(all="ignore"):
        sizes, errors = np.abs(golden), np.abs(actual - golden)
        if rtol > TINY:
            errors -= sizes * rtol
    excess = float(errors[errors.argmax()])  # What the errors need beyond rtol. A NaN wins.
    if not excess < 0:
        excess += TINY
        if not excess < tolerance.atol * MARGIN:
            return False
        if parts and not (rtol > TINY and caps_exceed(sizes, shape, excess / rtol)):
            return False
    return not tolerance.on_same_setup or _is_well_within(golden, actual, shape, tolerance.on_same_setup)
