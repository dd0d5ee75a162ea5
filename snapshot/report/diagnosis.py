"""Write the "looks like" line of an array that has changed."""

import math

from snapshot.compare.diagnosis import Diagnosis, Region
from snapshot.text import counted


def diagnosis_text(diagnosis: Diagnosis) -> str:
    lies = "nearly all of the error is in" if diagnosis.kind == "concentrated" else "confined to"
    parts = [_kind_text(diagnosis), diagnosis.region and f"{lies} {_region_text(diagnosis.region)}"]
    return ", ".join(part for part in parts if part)


def _kind_text(diagnosis: Diagnosis) -> str:
    amount = diagnosis.amount
    match diagnosis.kind:
        case "transposed":
            moved = [axis for place, axis in enumerate(diagnosis.axes) if axis != place]
            if len(moved) > 2:
                return f"transposed, to the order of axes {diagnosis.axes}"
            return f"transposed, axes {moved[1]} and {moved[0]} swapped"
        case "reshaped":
            return "reshaped, the same numbers in the same order"
        case "permuted":
            return "permuted, the same numbers in another order"
        case "shifted":
            return f"shifted by one along axis {diagnosis.axes[0]}, towards the {'end' if amount == 1 else 'start'}"
        case "scaled":
            # A factor near 1 needs the digits that tell it from 1.
            return f"scaled by {_number(amount, 4 - min(0, math.ceil(math.log10(abs(amount - 1) or 1))))}"
        case "offset":
            return f"offset by {_number(amount, 4)}"
        case "negated":
            return "sign flipped" + (" in some elements" if diagnosis.partly else "")
        case "conjugated":
            return "conjugated, the sign of the imaginary part flipped"
        case "zeroed":
            return "zeros" if diagnosis.partly else "all zeros"
        case "rounded":
            return f"rounded to a lower precision, that of {diagnosis.precision}"
        case "nonfinite":
            counts = ("NaN", diagnosis.nans), ("infinity", diagnosis.infinities)
            return " and ".join(f"new {name} in {counted(count, 'element')}" for name, count in counts if count)
        case "noise":
            like = f", as much as inputs in {diagnosis.precision} would give" if diagnosis.precision else ""
            return f"noise everywhere, about {amount.real:.1g} of the numbers' size{like}"
        case "confined" | "concentrated":
            return ""


def _number(number: complex, digits: int) -> str:
    if abs(number.imag) <= abs(number) * 10.0**-digits:
        return f"{number.real:.{digits}g}"
    return f"{number:.{digits}g}"


def _region_text(region: Region) -> str:
    shape = region.shape
    if len(region.spans) > 1:
        spans = (region.spans.get(axis) for axis in range(len(shape)))
        return f"[{', '.join(':' if not s else str(s[0]) if s[0] == s[1] else f'{s[0]}:' for s in spans)}]"
    ((axis, (low, high)),) = region.spans.items()
    noun = "element" if len(shape) == 1 else {1: "column", 2: "row"}.get(len(shape) - axis)
    if low < high:
        return f"the tail, the last {high - low + 1:,} {f'{noun}s' if noun else f'indices of axis {axis}'}"
    place = f"{noun} {low}" if noun else f"index {low} of axis {axis}"
    return f"the last {noun} ({place})" if noun and high == shape[axis] - 1 else place
