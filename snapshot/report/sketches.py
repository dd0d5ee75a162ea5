"""Describe what the sums of two sketches show. Their samples are described like any other array."""

from snapshot.compare.differences import Sketched
from snapshot.compare.explain import Terms
from snapshot.values.describe import form_of
from snapshot.values.dtypes import FLOATS


def sketch_text(sketch: Sketched, terms: Terms, verb: str = "changed") -> str:
    seen = f"; seen {sketch.place}" if sketch.place else ""
    return f"a sketch of {form_of(sketch.golden)} {verb}: {_size_text(sketch, terms)}{seen}"


def _size_text(sketch: Sketched, terms: Terms) -> str:
    was, now = sketch.golden.statistics, sketch.actual.statistics
    if sketch.golden.kind not in FLOATS or not (was and now):
        return f"elements differ by about {sketch.error:.2g}" if sketch.error else "elements differ"
    if sketch.cause == "not finite":
        counts = (f"{side.nans:,} and {side.infinities:,}" for side in (was, now))
        return f"its NaNs and infinities are not the same; {terms.both('has', *counts)}"
    if sketch.cause == "scale":
        return f"the typical size of its elements changed from {was.scale:.3g} to {now.scale:.3g}"
    if sketch.cause == "small":
        return "small numbers moved too far for their size, and the others show no noise that explains it"
    if sketch.cause == "rms":
        return (
            f"its sums show an RMS error of at most {sketch.most_rms:.3g}, which is {sketch.ratio:.3g} times the bound"
        )
    single = f", and some elements are off by about {sketch.error:.2g}" if sketch.error else ""
    too_fine = "; its sums cannot show that it is within this tolerance, so it must be equal" * (
        sketch.cause == "unequal"
    )
    return f"the RMS error is about {sketch.rms:.2g} of the elements' size{single}{too_fine}"
