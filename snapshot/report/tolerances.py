"""Put tolerances into words."""

from collections.abc import Iterator

from snapshot.compare.arrays import Measured
from snapshot.compare.options import Options
from snapshot.compare.parts import Part
from snapshot.compare.rounding import LARGEST_MARGIN, RMS_MARGIN, Rounding
from snapshot.compare.tolerance import ANY_ERROR, Calibrated, Tolerance
from snapshot.store.model import Golden
from snapshot.text import counted, visible
from snapshot.values.deviation import Deviation


def tolerance_text(tolerance: Tolerance) -> str:
    """Return a tolerance and its source, like "rtol=0.016 atol=1e-05 (pyproject.toml, rule 2)"."""
    given = {"rtol": tolerance.rtol, "atol": tolerance.atol, "rms": tolerance.rms or tolerance.absolute_rms}
    bounds = [f"{name}={bound:.3g}" for name, bound in given.items() if bound and bound != ANY_ERROR]
    if tolerance.ulps is not None:
        bounds.append(f"ulps={tolerance.ulps}")
    words = bounds or ["exact=True" if tolerance.exact else "a tolerance of 0"]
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
    return f"the noise measured was {deviation_text(calibrated.measured)}, most from {calibrated.under}"


def deviation_text(deviation: Deviation) -> str:
    """Return a deviation as text, like "0.075 with RMS 0.011"."""
    return f"{deviation.largest:.3g}" + ("" if deviation.rms is None else f" with RMS {deviation.rms:.3g}")


def rms_lines(tolerance: Tolerance, measured: Measured) -> Iterator[str]:
    """Yield a line if the errors together exceed their bound, or if a small part of the array set the bound."""
    if part := measured.part:
        yield _part_text(part)
    if measured.overall and measured.overall.absolute_rms and tolerance.absolute_rms is not None:
        yield f"the RMS error is {measured.overall.absolute_rms:.3g}, allowed {tolerance.absolute_rms:.3g}"
    if measured.overall and tolerance.rms is not None and measured.overall.rms > tolerance.rms:
        yield (
            f"together the errors are too large: their RMS is {measured.overall.rms:.3g} of |golden| + scale, "
            f"above rms={tolerance.rms:.3g}"
        )


def _part_text(part: Part) -> str:
    if part.place is None:
        where = f"half of the array is no larger than {part.size:.3g}"
    else:
        where = f"[{', '.join(':' if at is None else str(at) for at in part.place)}] reaches only {part.size:.3g}"
    return f"{where}, so it is judged at that size; if it is only rounding residue, give the check an atol"


def not_finite_text(measured: Measured) -> str:
    return f"a NaN or an infinity on one side in {counted(measured.not_finite, 'element')}"


def step_text(tolerance: Tolerance, measured: Measured) -> str:
    """Return how a step of a trace stands against its bounds, like "RMS error 1.4 eps, allowed 0.9 (...)"."""
    step, overall = tolerance.step, measured.overall
    assert step and overall and tolerance.rms is not None

    def in_eps(figure: float) -> str:
        return f"{figure / step.eps:,.0f}" if 100 <= figure / step.eps < 1e6 else f"{figure / step.eps:.3g}"

    parts = [not_finite_text(measured)] if measured.not_finite else []
    if overall.rms or not measured.outside:  # It leaves out errors that are not finite, which may be all of them.
        parts.append(f"RMS error {in_eps(overall.rms)} eps, allowed {in_eps(tolerance.rms)}")
    if overall.rms <= tolerance.rms:
        if step.factor is not None and abs(overall.factor) > step.factor:
            parts.append(f"but it is {1 + overall.factor:.4g} times the golden, allowed 1 +- {step.factor:.2g}")
        elif overall.lost_bits:
            parts.append(f"but it has been rounded to less than {step.dtype}")
    if beyond := measured.outside - measured.not_finite:
        parts.append(f"{counted(beyond, 'element')} beyond {in_eps(tolerance.rtol)} eps")
    return visible(f"{'; '.join(parts)} ({_source_text(tolerance)})")


def rounding_text(rounding: Rounding) -> str:
    verb = "which passes" if rounding.passed else "which fails"
    return (
        f"it is {rounding.rms:.3g} times as far from the float32 golden as this golden is, and {rounding.largest:.3g} "
        f"times at its largest, {verb}: another setup is allowed {RMS_MARGIN:g} and {LARGEST_MARGIN:g} times"
    )


def options_text(options: Options) -> str:
    """Return the options as they are typed in a call."""
    return ", ".join(f"{name}={given!r}".removesuffix(".0") for name, given in options.given().items())


def recorded_options_text(golden: Golden) -> str:
    """Return the options of the call and the markers that a golden was recorded with."""
    return ", ".join(f"{name}={given!r}" for layer in golden.options for name, given in layer.items())
