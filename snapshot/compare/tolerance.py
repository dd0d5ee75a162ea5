"""Choose the tolerance for a leaf."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

from snapshot.compare.options import Layer
from snapshot.compare.paths import path_matches, selects
from snapshot.compare.step_bound import StepBound, step_default
from snapshot.values.deviation import Deviation, finite_count
from snapshot.values.dtypes import COMPLEX_PARTS, FLOATS, coarser
from snapshot.values.statistics import scale_of
from snapshot.values.steps import step_of
from snapshot.values.stored_form import Array
from snapshot.values.tree import Leaf

# torch.testing's (rtol, atol). It compares the dtypes that it does not list exactly.
_TORCH = {"float16": (1e-3, 1e-5), "bfloat16": (1.6e-2, 1e-5), "float32": (1.3e-6, 1e-5), "float64": (1e-7, 1e-7)}
# A log-probability's error comes from the size of the logits, not its own, so its default is absolute.
_LOGPROB_ATOL = {"float16": 0.02, "bfloat16": 0.1}
_LOGPROB_ATOL_FULL = 1e-3

# Quick checks work in an array's own precision, so they tighten each bound by more than float32's rounding error.
MARGIN = 1 - 1e-5
TINY = 1e-37  # Below this, float32 rounds coarsely.


class Calibrated(NamedTuple):
    """What tolerances.toml holds for one array on the running setup."""

    origin: str  # The file that it was read from.
    bound: Deviation | None = None  # None if the golden has been recorded again since the calibration.
    same_setup: bool = False
    measured: Deviation | None = None  # None if there was no noise.
    under: str = ""  # The run with the largest error.
    on_same_setup: "Calibrated | None" = None  # What would hold on the golden's own setup, if this is another.

    @property
    def source(self) -> str:
        return f"calibrated for {'the same' if self.same_setup else 'another'} setup in {self.origin}"


class PartBound(NamedTuple):
    """An element must also be within rtol * (|golden| + cap). compare/parts.py explains the caps."""

    rtol: float
    # Whether a slice that holds a zero caps nothing, as a ReLU's channel that is nearly dead should not.
    spares_zeros: bool = False
    # For a flat leaf that stands for rows and columns, this returns each element's index along those axes.
    places: Callable[[], Array | None] | None = None


# Where the tolerance is wider than the default, a small part may still not move by a large share of its own size.
LOOSE_PARTS = PartBound(0.25, spares_zeros=True)
ANY_ERROR = sys.float_info.max  # The atol of a tolerance that bounds only the RMS error.


class Tolerance(NamedTuple):
    """An element passes if |actual - golden| <= atol + rtol*|golden|, or within `ulps`."""

    source: str
    rtol: float = 0.0
    atol: float = 0.0
    ulps: int | None = None
    exact: bool = False  # An exact tolerance also tells 0.0 from -0.0.
    outliers: int | float = 0
    rms: float | None = None  # A further bound, on the root mean square of |actual - golden| / (|golden| + scale).
    scale: float = 0.0
    calibrated: Calibrated | None = None
    step: StepBound | None = None  # Set for a step of a trace, unless the user gave its tolerance.
    is_default: bool = False  # Whether it is the default for a value that is not a trace.
    on_same_setup: "Tolerance | None" = None  # What would hold on the golden's own setup, if that is narrower.
    parts: PartBound | None = None
    absolute_rms: float | None = None  # A bound on the root mean square of |actual - golden|, which `rms=` gives.
    dtype: str = ""  # The dtype whose steps `ulps` counts, if that is not the array's own.
    up_to: str | None = None
    absent: int = 0  # The elements that only stand in for nulls. They count for neither `outliers` nor `rms=`.

    @property
    def typical(self) -> "Tolerance":
        """What an ordinary element may move by. That is far less than `atol` where an RMS does the bounding."""
        if self.step and self.rms:
            return self._replace(rtol=self.rms, atol=self.rms * self.scale)
        return self._replace(atol=self.absolute_rms or 0.0) if self.atol == ANY_ERROR else self


@dataclass
class Policy:
    """Everything that decides the tolerances of one golden."""

    layers: tuple[Layer, ...] = ()  # The first layer that sets an option wins.
    dtype: str = ""  # The dtype in the golden's key.
    calibration: Callable[[Leaf], Calibrated | None] | None = None  # Called only if no layer sets a bound.
    preset: Layer | None = None  # The project's preset, which replaces the default.
    # Finds the leaf at the same path in the float32 golden of the same name, but only on another setup.
    float32_leaf: Callable[[str], Leaf | None] | None = None

    def dtype_of(self, golden: Leaf) -> str:
        """Return the dtype that a float leaf was computed in."""
        step = step_of(golden.path)
        return coarser(coarser(golden.kind, self.dtype), step.precision if step else "")

    def ignores(self, leaf: Leaf) -> bool:
        return any(
            path_matches(pattern, leaf.path) and selects(layer, leaf.path, leaf.kind, self.dtype)
            for layer in self.layers
            for pattern in layer.options.ignore or ()
        )

    def for_floats(self, golden: Leaf) -> Tolerance:
        layers, dtype = self._layers_for(golden), self.dtype_of(golden)
        layer, outliers = _deciding_layer(layers)
        if layer and not layer.options.preset:
            return _from_layer(layer, outliers)._replace(dtype=dtype, up_to=_flips(layers))
        scale = scale_of(golden)
        preset = layer or self.preset
        is_torch = preset is not None and preset.options.preset == "torch"
        plain = partial(Tolerance, outliers=outliers, scale=scale, dtype=dtype, up_to=_flips(layers))
        if preset and is_torch:
            rtol, atol = _TORCH.get(COMPLEX_PARTS.get(dtype, dtype), (0.0, 0.0))
            default = plain(f"torch's preset for {dtype}, from {preset.source}", rtol, atol)
        elif step_of(golden.path):
            (rtol, rms), step = step_default(dtype, finite_count(golden))
            # In a model's activations and in half precision, a small channel carries the noise of the large ones.
            parts = LOOSE_PARTS if step.factor is None and len(golden.shape) <= 2 else None
            default = plain(f"the default for a trace in {dtype}", rtol, rtol * scale, rms=rms, step=step, parts=parts)
        else:
            rtol = default_rtol(dtype)
            # A step of float8 is 12% or 25%. A result that is held in a wider dtype may take one only here and there.
            rms = rtol / 4 if rtol > FLOATS["bfloat16"].eps and dtype != golden.kind and not outliers else None
            default = plain(
                f"the default for {dtype}", rtol, rtol * scale, rms=rms, is_default=True, parts=PartBound(rtol)
            )

        def with_bound(bound: Deviation, measured: Deviation | None) -> Tolerance:
            if is_torch:  # Whatever passes torch's preset must still pass after calibration.
                return default._replace(rtol=max(rtol, bound.largest), atol=max(atol, bound.largest * scale))
            return default._replace(
                rtol=bound.largest,
                atol=bound.largest * scale,
                rms=None if outliers and not default.step else bound.rms,  # An allowed outlier may be of any size.
                step=default.step and default.step.with_noise(measured),
                parts=default.parts and LOOSE_PARTS._replace(rtol=max(LOOSE_PARTS.rtol, bound.largest)),
                is_default=False,
            )

        return _calibrated(default, self._calibration(golden, layer), with_bound)

    def for_logprobs(self, golden: Leaf) -> Tolerance:
        layer, outliers = _deciding_layer(self._layers_for(golden))
        if layer and not layer.options.preset:
            return _from_layer(layer, outliers)
        plain = Tolerance("the default for log-probabilities", atol=self.logprob_noise, outliers=outliers)
        return _calibrated(plain, self._calibration(golden, layer), lambda bound, _: plain._replace(atol=bound.largest))

    def _calibration(self, golden: Leaf, layer: Layer | None) -> Calibrated | None:
        return self.calibration(golden) if self.calibration and not layer else None

    def precise_golden(self, golden: Leaf, tolerance: Tolerance) -> Leaf | None:
        """Return the float32 twin of a half-precision leaf, where it may widen the default."""
        if not (tolerance.is_default and self.float32_leaf and self.dtype in ("float16", "bfloat16")):
            return None
        twin = self.float32_leaf(golden.path)
        return twin if twin and twin.kind in FLOATS and twin.shape == golden.shape else None

    def for_integers(self, golden: Leaf, *, beside_floats: bool) -> Tolerance:
        """Return the tolerance for integers. What may have been meant for floats never applies."""

        def is_meant(layer: Layer) -> bool:
            names_it = layer.path is not None and "*" not in layer.path
            if layer.is_rule:  # A rule's rms for one path is most likely meant for a picture.
                return "int" in (layer.dtype or "") or (names_it and layer.options.rms is not None)
            return not beside_floats or names_it

        layers = self._layers_for(golden)
        layer, outliers = _deciding_layer([one for one in layers if one.options.exact is not None or is_meant(one)])
        up_to = _flips([one for one in layers if not beside_floats or is_meant(one)])
        exact = Tolerance("integers are exact", outliers=outliers, up_to=up_to)
        if layer is None or not (layer.is_rule or is_meant(layer)):
            return exact
        rms = None if golden.kind == "bigint" else layer.options.rms
        atol = ANY_ERROR if rms and layer.options.atol is None else layer.options.atol
        return exact._replace(source=layer.source, atol=atol, absolute_rms=rms) if atol else exact

    def near_tie(self, generation: Leaf) -> float | None:
        for layer in self._layers_for(generation):
            if layer.options.near_tie is not None or layer.options.exact:
                return layer.options.near_tie
        return None

    @property
    def logprob_noise(self) -> float:
        if self.dtype in FLOATS and FLOATS[self.dtype].eps > FLOATS["bfloat16"].eps:
            return _LOGPROB_ATOL["bfloat16"]
        return _LOGPROB_ATOL.get(self.dtype, _LOGPROB_ATOL_FULL)

    def _layers_for(self, leaf: Leaf) -> list[Layer]:
        return [layer for layer in self.layers if selects(layer, leaf.path, leaf.kind, self.dtype)]


def _calibrated(
    plain: Tolerance, calibrated: Calibrated | None, with_bound: Callable[[Deviation, Deviation | None], Tolerance]
) -> Tolerance:
    if not calibrated or not calibrated.bound:
        return plain._replace(calibrated=calibrated) if calibrated else plain
    narrower = _calibrated(plain, calibrated.on_same_setup, with_bound) if calibrated.on_same_setup else None
    widened = with_bound(calibrated.bound, calibrated.measured)
    return widened._replace(source=calibrated.source, calibrated=calibrated, on_same_setup=narrower)


def _deciding_layer(layers: list[Layer]) -> tuple[Layer | None, int | float]:
    """Return the first layer that sets a bound, and the outliers that it or an earlier layer allows."""
    outliers = None
    inexact = False
    for layer in layers:
        if inexact and layer.options.exact:
            continue
        inexact = inexact or layer.options.exact is False
        outliers = layer.options.outliers if outliers is None else outliers
        if layer.options.sets_bound:
            return layer, outliers or 0
    return None, outliers or 0


def _from_layer(layer: Layer, outliers: int | float) -> Tolerance:
    given = layer.options
    is_rms_alone = given.rms and (given.rtol, given.atol, given.ulps) == (None, None, None)
    atol = ANY_ERROR if is_rms_alone else given.atol or 0.0
    return Tolerance(
        layer.source, given.rtol or 0.0, atol, given.ulps, bool(given.exact), outliers, absolute_rms=given.rms
    )


def _flips(layers: list[Layer]) -> str | None:
    return next((layer.options.up_to for layer in layers if layer.options.up_to), None)


@cache
def default_rtol(dtype: str) -> float:
    return _default_steps(dtype) * FLOATS[dtype].eps


def _default_steps(dtype: str) -> float:
    """Return the default rtol as a multiple of the dtype's eps.

    Full precision accumulates rounding errors, while half precision is rounded once, at the end.
    """
    bits = FLOATS[dtype].mantissa_bits
    if bits > FLOATS["float32"].mantissa_bits:
        # float64 accumulates as many steps as float32, but solvers use it, and their errors grow with the condition
        # number. This is still strict: one rounding to float32 on the way is some 100,000 times as large.
        return 1024.0
    if bits > FLOATS["float16"].mantissa_bits:
        return 256.0
    if bits >= FLOATS["bfloat16"].mantissa_bits:
        return 1.0
    return 0.5 if dtype.startswith("float8") and bits else 0.0
