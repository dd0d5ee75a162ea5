"""Put tolerances into words."""

import math
from collections.abc import Iterator

from snapshot.compare.defaults import check_default, is_narrow
from snapshot.compare.differences import LARGEST_MARGIN, RMS_MARGIN, ArrayDifference, Motion, Rounding, Ties
from snapshot.compare.explain import OF_A_CHECK, Terms
from snapshot.compare.measure import Measured, rounded_up
from snapshot.compare.options import Options
from snapshot.compare.slices import Slice
from snapshot.compare.tolerance import ANY_ERROR, Calibrated, Tolerance
from snapshot.text import counted, share_text, visible
from snapshot.values.dtypes import FLOATS
from snapshot.values.statistics import Deviation, statistics_of


def tolerance_text(tolerance: Tolerance, *, with_figures: bool = True) -> str:
    """Return a tolerance and its source, like "rtol=0.016 atol=1e-05 (pyproject.toml, rule 2)"."""
    if not with_figures:
        return visible(f"tolerance ({_source_text(tolerance)})")
    given = {"rtol": tolerance.rtol, "atol": tolerance.atol, "rms": tolerance.rms or tolerance.absolute_rms}
    given["rel_rms"] = tolerance.rel_rms
    if tolerance.held and tolerance.scale == FLOATS[tolerance.held].smallest:  # The golden has no typical size.
        del given["atol"]
    bounds = [f"{name}={bound:.3g}" for name, bound in given.items() if bound and bound != ANY_ERROR]
    if tolerance.ulps is not None:
        bounds.append(f"ulps={tolerance.ulps}")
    if tolerance.is_for_ids:
        bounds = []
    words = bounds or ["exact=True" if tolerance.exact else "a tolerance of 0"]
    if tolerance.last_places:
        words.append("or 1 in the last of five or more digits")
    if tolerance.up_to:
        words.append(f'up_to="{tolerance.up_to}"')
    if tolerance.outliers:
        words.append(f"outliers={tolerance.outliers}")
    return visible(f"{' '.join(words)} ({_source_text(tolerance)})")


def _source_text(tolerance: Tolerance) -> str:
    return tolerance.source + (f"; {_calibration_text(tolerance.calibrated)}" if tolerance.calibrated else "")


def _calibration_text(calibrated: Calibrated) -> str:
    if calibrated.bound is None:
        return f"{calibrated.origin} is for an earlier golden, so run `snapshot calibrate` again"
    if calibrated.measured is None:
        return "no noise was measured"
    return f"the noise measured was {_deviation_text(calibrated.measured)}, most from {calibrated.under}"


def _deviation_text(deviation: Deviation) -> str:
    """Return a deviation as text, like "0.075 with RMS 0.011"."""
    return f"{deviation.largest:.3g}" + ("" if deviation.rms is None else f" with RMS {deviation.rms:.3g}")


def rms_lines(difference: ArrayDifference, measured: Measured, terms: Terms) -> Iterator[str]:
    """Yield a line if the errors together exceed their bound."""
    tolerance = difference.tolerance
    if tolerance.rel_rms is not None and difference.pair.relative_rms < math.inf:
        error, allowed = map(share_text, (difference.pair.relative_rms, tolerance.rel_rms))
        yield f"the RMS error is {error} of {terms.the_old}'s RMS, allowed {allowed}"
    if not (overall := measured.overall):
        return
    if overall.rms and tolerance.absolute_rms is not None:
        yield f"the RMS error is {overall.rms:.3g}, allowed {tolerance.absolute_rms:.3g}"
    if tolerance.rms is not None and overall.rms > tolerance.rms:
        yield (
            f"together the errors are too large: their RMS is {overall.rms:.3g} of |{terms.old}| + scale, "
            f"above rms={tolerance.rms:.3g}"
        )


def evidence_lines(difference: ArrayDifference, measured: Measured) -> Iterator[str]:
    """Say why a default failed if its figures do not show that, and what harmless cause has the same effect."""
    tolerance, float32 = difference.tolerance, FLOATS["float32"].eps
    if difference.passed or difference.motion or not tolerance.precision or measured.not_finite:
        return
    if measured.is_capped:
        yield (
            "whole numbers count as ids, and are exact" if tolerance.is_for_scalars else _slice_text(measured.in_slice)
        )
    statistics = statistics_of(difference.golden)
    largest = max(abs(statistics.low or 0.0), abs(statistics.high or 0.0)) if statistics else 0.0
    share = (measured.max_error or 0.0) / largest if largest else 0.0
    if atol := residue_atol(difference, measured):
        yield f"this may be rounding residue of larger numbers; if so, it would pass with atol={atol:g}"
    elif FLOATS[tolerance.precision].eps < float32 and not measured.is_capped and float32 / 128 < share < 16 * float32:
        yield 'this is as small as the noise of float32; if it was computed in that, pass dtype="float32"'


def residue_atol(difference: ArrayDifference, measured: Measured) -> float | None:
    """If what fails may be left over from a cancellation, return an atol with room for other kernels."""
    precision, statistics = difference.tolerance.precision, statistics_of(difference.golden)
    if (
        not (precision and statistics and measured.max_error and measured.outside)
        or difference.passed
        or measured.not_finite
    ):
        return None
    if measured.is_capped and measured.outside == 1:  # Lone residue passes, unless the other elements speak against it.
        return None
    # The numbers that cancelled may be gone, so they are taken to be of size 1 unless the array has larger ones.
    size, worst = max(1.0, statistics.high or 0.0), measured.worst[0]
    noise = check_default("float32" if is_narrow(precision) else precision).largest
    is_tiny = measured.max_error < noise * size and abs(worst.golden) < math.sqrt(noise) * size
    was_zeroed = measured.is_capped and not any(one.actual for one in measured.worst)
    return rounded_up(4 * measured.max_error, 1) if is_tiny and not was_zeroed else None


def _slice_text(found: Slice | None) -> str:
    if found is None:
        return "a small number moved too far for its size, and the other elements show no noise that explains it"
    index = ", ".join(":" if at is None else str(at) for at in found.place)
    where = f"[{index}]" if any(at is not None for at in found.place) else "the array"
    if found.cause == "variation":
        return f"{where} varies by only {found.high - found.low:.3g} near {found.high:.6g}, so it is judged by that"
    if found.cause == "swamped":
        return f"most of {where} moved by more than a quarter of its size"
    return f"{where} reaches only {found.high:.3g}, so it is judged at that size"


def not_finite_text(measured: Measured) -> str:
    return f"a NaN or an infinity on one side in {counted(measured.not_finite, 'element')}"


def step_text(difference: ArrayDifference, measured: Measured, terms: Terms) -> str:
    """Return how a step of a trace stands against its bounds, like "RMS error 1.4 eps, allowed 0.9 (...)"."""
    tolerance, overall = difference.tolerance, measured.overall
    assert tolerance.step and overall and tolerance.rms is not None
    parts = [not_finite_text(measured)] if measured.not_finite else []
    if difference.motion:
        parts.append(motion_text(difference.motion, tolerance, terms))
    is_too_large = overall.ratio > 1 and overall.rms > tolerance.rms
    # The RMS leaves out errors that are not finite, which may be all of them.
    if is_too_large or not (difference.motion or measured.is_capped or (measured.outside and not overall.rms)):
        parts.append(_error_text("RMS error", overall.rms, tolerance.rms, tolerance))
    if overall.ratio > 1 and not is_too_large:
        if (most := overall.allowed_factor) and abs(overall.factor) > most:
            parts.append(f"but it is {_factor_text(overall.factor, most, terms)}")
        elif tolerance.step.median and overall.beyond_median > 0.5:
            allowed = share_text(tolerance.step.median)
            parts.append(f"but {overall.beyond_median:.0%} of its elements moved by more than {allowed}, and half may")
        else:
            parts.append(f"but it has been rounded to less than {tolerance.precision}")
    if beyond := measured.outside - measured.not_finite:
        parts.append(f"{counted(beyond, 'element')} outside tolerance")
    return visible(f"{'; '.join(parts)} ({_source_text(tolerance)})")


def motion_text(motion: Motion, tolerance: Tolerance, terms: Terms = OF_A_CHECK) -> str:
    """Return what is wrong with a step's calls, like "state moves 0% as far as its golden"."""
    calls = f" over {motion.calls:,} calls" if motion.calls > 1 else ""
    if motion.factor:
        return f"{motion.name} is {_factor_text(motion.factor, motion.allowed, terms, calls)}"
    if motion.share is None:
        error = _error_text("mean error", motion.mean, motion.allowed, tolerance)
        return f"{motion.name} errs the same way{calls}: {error}"
    backwards = ", but backwards" if round(100 * motion.share) < 0 else ""
    name = f"an element of {motion.name}" if motion.is_partial else motion.name
    other = "its golden" if terms.old == "golden" else f"that of {terms.the_old}"
    return f"{name} moves {abs(motion.share):,.0%} as far as {other}{calls}{backwards}"


def ties_text(ties: Ties) -> str:
    differing = f"another choice in {ties.differing:,} of {counted(ties.rows, 'row')}"
    return f"{differing}; {ties.clear:,} of them not at a near tie" if ties.clear else f"{differing}, at a near tie"


def _factor_text(excess: float, allowed: float, terms: Terms, when: str = "") -> str:
    digits = max(4, 2 - math.floor(math.log10(abs(excess))))
    return f"{1 + excess:.{digits}g} times {terms.the_old}{when}, allowed 1 +- {allowed:.2g}"


def _error_text(name: str, error: float, allowed: float, tolerance: Tolerance) -> str:
    """The bounds of float64 lie far above its eps, so there the figures are plain shares."""
    eps = FLOATS[tolerance.precision].eps
    if eps < FLOATS["float32"].eps:
        return f"{name} {error:.3g}, allowed {allowed:.3g}"
    figures = [f"{one:,.0f}" if 100 <= one < 1e6 else f"{one:.3g}" for one in (error / eps, allowed / eps)]
    return f"{name} {figures[0]} eps, allowed {figures[1]}"


def rounding_text(rounding: Rounding) -> str:
    verb = "which passes" if rounding.passed else "which fails"
    return (
        f"it is {rounding.rms:.3g} times as far from the float32 golden as this golden is, and {rounding.largest:.3g} "
        f"times at its largest, {verb}: another setup is allowed {RMS_MARGIN:g} and {LARGEST_MARGIN:g} times"
    )


def times_text(ratio: float) -> str:
    """Return a multiple like "0.03x", "1.4x" or "2,500x"."""
    return f"{float(f'{ratio:.2g}'):,.0f}x" if ratio >= 10 else f"{ratio:.1f}x" if ratio >= 1 else f"{ratio:.2g}x"


def ratio_text(ratio: float) -> str:
    """Say how far a failure is outside its tolerance, like "50x tolerance". A huge multiple would say nothing."""
    if not 1 < ratio < math.inf:
        return "outside tolerance"
    return f"{times_text(max(ratio, 1.1))} tolerance" if ratio < 100_000 else "far outside tolerance"


def options_text(options: Options) -> str:
    """Return the options as they are typed in a call."""
    return ", ".join(f"{name}={given!r}".removesuffix(".0") for name, given in options.given().items())
