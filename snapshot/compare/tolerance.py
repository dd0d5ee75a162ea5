"""Choose the tolerance for a leaf."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple, TypedDict

from snapshot.compare.defaults import (
    StepBound,
    are_whole,
    check_default,
    choice_default,
    gradient_default,
    held_dtype,
    parameter_scale,
    reference_default,
    step_default,
)
from snapshot.compare.options import OptionSet
from snapshot.compare.paths import names_some_items, path_matches, selects
from snapshot.values.dtypes import COMPLEX_PARTS, FLOATS, coarser
from snapshot.values.statistics import Deviation, finite_count, scale_of
from snapshot.values.steps import RESULT, step_of
from snapshot.values.stored_form import Array
from snapshot.values.tree import Leaf
from snapshot.values.views import fits_mask

# torch.testing's (rtol, atol). It compares the dtypes that it does not list exactly.
_TORCH = {"float16": (1e-3, 1e-5), "bfloat16": (1.6e-2, 1e-5), "float32": (1.3e-6, 1e-5), "float64": (1e-7, 1e-7)}
# A log-probability's error comes from the size of the logits, not its own, so its default is absolute.
_LOGPROB_ATOL = {"float16": 0.02, "bfloat16": 0.1}
_LOGPROB_ATOL_FULL = 1e-3
_CANCELLED = 4.0  # In multiples of the bound on a gradient's RMS error.

ANY_ERROR = sys.float_info.max  # The atol of a tolerance that bounds only the RMS error.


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
    on_same_setup: "Tolerance | None" = None  # What would hold on the golden's own setup, if that is narrower.
    # The dtype that the numbers count as computed in. It is set only for the default and for calibration, under which
    # an element must also stand the evidence of the rest of its array. slices.py and witnesses.py weigh that.
    precision: str = ""
    held: str = ""  # The narrowest dtype that holds the numbers of both sides.
    is_repeated: bool = False  # Whether it is for one of a series of steps in a trace, but not for its first call.
    # For a flat leaf that stands for rows and columns, this returns each element's index along those axes.
    places: Callable[[], Array | None] | None = None
    absolute_rms: float | None = None  # A bound on the root mean square of |actual - golden|, which `rms=` gives.
    rel_rms: float | None = None  # The same, as a share of the root mean square of the golden.
    dtype: str = ""  # The dtype whose steps `ulps` counts, if that is not the array's own.
    up_to: str | None = None
    last_places: Leaf | None = None  # For numbers in text: how far each may move in any case, since it was rounded.
    is_for_ids: bool = False  # Whether it is tight because both sides hold only whole numbers.
    is_for_scalars: bool = False  # Whether each element is a number of its own, which the others say nothing about.
    absent: int = 0  # The elements that only stand in for nulls. They count for neither `outliers` nor `rms=`.

    @property
    def least_move(self) -> float:
        """The error that is never evidence: a step between subnormals, or their flush to zero by an accelerator.

        In a gradient any element may be a sum that cancels, so there it is also the noise of a typical one.
        """
        held = FLOATS[self.held]
        noise = _CANCELLED * self.rms * self.scale if self.rms and self.step and self.step.may_cancel else 0.0
        return max(noise, held.smallest * (held.eps if held.smallest > FLOATS["float32"].smallest else 1))

    @property
    def measured_noise(self) -> float:
        """The largest error that calibration has seen."""
        return self.calibrated.measured.largest if self.calibrated and self.calibrated.measured else 0.0

    def with_scale(self, scale: float) -> "Tolerance":
        narrower = self.on_same_setup and self.on_same_setup.with_scale(scale)
        return self._replace(scale=scale, atol=self.rtol * scale, on_same_setup=narrower)

    @property
    def typical(self) -> "Tolerance":
        """What an ordinary element may move by. That is far less than `atol` where an RMS does the bounding."""
        if self.step and self.rms:
            return self._replace(rtol=self.rms, atol=self.rms * self.scale)
        if self.atol != ANY_ERROR:
            return self
        return self._replace(atol=self.absolute_rms or (self.rel_rms or 0.0) * self.scale)


class _Shared(TypedDict):
    """What a float leaf's tolerance has, wherever its bounds come from."""

    outliers: int | float
    dtype: str
    up_to: str | None


@dataclass
class Policy:
    """Everything that decides the tolerances of one golden."""

    option_sets: tuple[OptionSet, ...] = ()  # The first set that has an option wins.
    dtype: str = ""  # The dtype in the golden's key.
    calibration: Callable[[Leaf], Calibrated | None] | None = None  # Called only if no set gives a bound.
    preset: OptionSet | None = None  # The project's preset, which replaces the default.
    # Finds the leaf at the same path in the float32 golden of the same name, but only on another setup.
    float32_leaf: Callable[[str], Leaf | None] | None = None
    traced_dtype: str = ""  # The half precision that a trace's steps are held in, if they are.
    ran_in: str = ""  # The precision of this run's step, where it counts beside that of the golden's.
    is_reference: bool = False  # Whether the golden is another test's, which other code computed.

    def named_dtype(self, golden: Leaf) -> str:
        """Return the coarsest dtype that a float leaf, its key or its step names."""
        step = step_of(golden.path)
        return reduce(coarser, (golden.kind, self.dtype, step.precision if step else "", self.ran_in))

    def ignores(self, leaf: Leaf) -> bool:
        return any(
            path_matches(pattern, leaf.path) and selects(option_set, leaf.path, leaf.kind, self.dtype)
            for option_set in self.option_sets
            for pattern in option_set.options.ignore or ()
        )

    def needs_items(self, column: Leaf) -> bool:
        """Return whether the options say something else about a column of dicts than about each of its numbers."""
        if any(self.option(column, name) for name in ("outliers", "rms", "rel_rms", "where")):
            return True
        patterns = (pattern for one in self.option_sets for pattern in (one.path, *(one.options.ignore or ())))
        is_flipped = self.option(column, "up_to") not in (None, "row_order")
        return is_flipped or any(names_some_items(pattern, column) for pattern in patterns if pattern)

    def sketches(self, leaf: Leaf) -> bool:
        """Return whether the options ask for a sketch of this leaf."""
        asked = self.option(leaf, "sketch") or False
        return asked if isinstance(asked, bool) else any(path_matches(pattern, leaf.path) for pattern in asked)

    def mask_for(self, leaf: Leaf) -> Leaf | None:
        """Return the mask that `where` gives an array, if it fits."""
        mask: Leaf | None = self.option(leaf, "where")
        return mask if mask and fits_mask(leaf, mask) else None

    def option(self, leaf: Leaf, name: str) -> Any:
        """Return an option from the first set that has it for this leaf, or None."""
        having = (one for one in self.option_sets if getattr(one.options, name) is not None)
        found = next((one for one in having if selects(one, leaf.path, leaf.kind, self.dtype)), None)
        return found and getattr(found.options, name)

    def ignored_lines(self, leaf: Leaf) -> list[str]:
        return [pattern for one in self._sets_for(leaf) for pattern in one.options.ignore_lines or ()]

    def for_floats(self, golden: Leaf, actual: Leaf | None = None, *, is_of_scalars: bool = False) -> Tolerance:
        option_sets, named = self._sets_for(golden), self.named_dtype(golden)
        option_set, outliers = _deciding_set(option_sets)
        shared: _Shared = {"outliers": outliers, "dtype": named, "up_to": _flips(option_sets)}
        if option_set and not option_set.options.preset:
            return _from_set(option_set, outliers, golden)._replace(**shared)
        if (preset := option_set or self.preset) and preset.options.preset == "torch":
            rtol, atol = _TORCH.get(COMPLEX_PARTS.get(named, named), (0.0, 0.0))
            source = f"torch's preset for {named}, from {preset.source}"
            plain = Tolerance(source, rtol, atol, scale=scale_of(golden, golden.kind), **shared)
        else:
            plain = self._default([actual, golden] if actual else [golden], shared)
        calibrated = None if plain.is_for_ids else self._calibration(golden, option_set)
        if is_of_scalars and plain.precision and not plain.step and not (calibrated and calibrated.measured):
            # A scalar is its own scale, so that |golden| + scale is twice its size.
            own = plain._replace(rtol=2 * (plain.rms or plain.rtol), rms=None, is_for_scalars=True)
            return own.with_scale(FLOATS[plain.held].smallest)
        return _calibrated(plain, calibrated, _widened)

    def _default(self, sides: list[Leaf], shared: _Shared) -> Tolerance:
        golden, named = sides[-1], shared["dtype"]
        # A Python float in a trace, such as loss.item(), may have come from a tensor like those of its steps.
        shown = sides[:1] if self.is_reference and named != golden.kind else sides  # A reference may be finer.
        held = held_dtype(shown, (self.traced_dtype if golden.kind == named == "float64" else "") or named)
        # A test's dtype parameter or a model's dtype says nothing about the timestamps or metrics beside its tensors.
        is_double = FLOATS[held].eps < FLOATS["float32"].eps
        is_stated = is_double and any(one.options.dtype for one in self.option_sets)
        dtype = held if is_double and not is_stated else coarser(held, named)
        if len(sides) > 1 and FLOATS[dtype].eps <= FLOATS["bfloat16"].eps and are_whole(sides):
            one_ulp = FLOATS[held if held in (named, self.traced_dtype) else golden.kind].eps
            return Tolerance("whole numbers count as ids, and are exact", one_ulp, is_for_ids=True, **shared)
        scale = scale_of(golden, held)
        place = step_of(golden.path)
        if place and place.kind == "choice":
            source, (rtol, rms, step) = (
                f"the default for a router in {dtype}",
                choice_default(dtype, finite_count(golden)),
            )
        elif place and (place.is_backward or (place.kind == "gradient" and golden.shape)):
            source = f"the default for a gradient in {dtype}"
            rtol, rms, step = gradient_default(dtype, finite_count(golden), is_reference=self.is_reference)
            scale = scale if place.is_backward and place.kind == "gradient" else parameter_scale(golden, scale)
        elif self.is_reference and dtype in ("float16", "bfloat16"):
            source = f"the default against a reference in {dtype}"
            rtol, rms, step = reference_default(dtype, finite_count(golden), is_step=bool(place))
        elif place:
            source = f"the default for a trace in {dtype}"
            rtol, rms, step = step_default(dtype, finite_count(golden), is_result=place.name == RESULT)
        else:
            source, (rtol, rms, step) = f"the default for {dtype}", check_default(dtype)
            # A step of float8 is 12% or 25%. A result that is held in a wider dtype may take one only here and there.
            is_widened = dtype != golden.kind and rtol > FLOATS["bfloat16"].eps
            rms = rtol / 4 if is_widened and not shared["outliers"] else None
        return Tolerance(
            source,
            rtol,
            atol=rtol * scale,
            rms=rms,
            step=step,
            scale=scale,
            precision=dtype,
            held=held,
            is_repeated=place is not None and (place.identity[1] > 1 or place.series != place.name),
            **shared,
        )

    def for_logprobs(self, golden: Leaf) -> Tolerance:
        option_set, outliers = _deciding_set(self._sets_for(golden))
        if option_set and not option_set.options.preset:
            return _from_set(option_set, outliers, golden)
        plain = Tolerance("the default for log-probabilities", atol=self.logprob_noise, outliers=outliers)
        calibrated = self._calibration(golden, option_set)
        return _calibrated(plain, calibrated, lambda one, bound, _: one._replace(atol=bound.largest))

    def _calibration(self, golden: Leaf, option_set: OptionSet | None) -> Calibrated | None:
        return self.calibration(golden) if self.calibration and not option_set else None

    def precise_golden(self, golden: Leaf, tolerance: Tolerance) -> Leaf | None:
        """Return the float32 twin of a half-precision leaf, where it may widen the default."""
        is_default = not tolerance.step and not (tolerance.calibrated and tolerance.calibrated.bound)
        if not (is_default and self.float32_leaf and tolerance.precision == self.dtype in ("float16", "bfloat16")):
            return None
        twin = self.float32_leaf(golden.path)
        return twin if twin and twin.kind in FLOATS and twin.shape == golden.shape else None

    def for_integers(self, golden: Leaf, *, beside_floats: bool) -> Tolerance:
        """Return the tolerance for integers. What may have been meant for floats never applies."""

        def is_meant(option_set: OptionSet) -> bool:
            names_it = option_set.path is not None and "*" not in option_set.path
            if option_set.is_rule:  # A rule's rms for one path is most likely meant for a picture.
                return "int" in (option_set.dtype or "") or (names_it and option_set.options.bounds_rms)
            return not beside_floats or names_it

        option_sets = self._sets_for(golden)
        option_set, outliers = _deciding_set(
            [one for one in option_sets if one.options.exact is not None or is_meant(one)]
        )
        up_to = _flips([one for one in option_sets if not beside_floats or is_meant(one)])
        exact = Tolerance("integers are exact", outliers=outliers, up_to=up_to)
        if option_set is None or not (option_set.is_rule or is_meant(option_set)):
            return exact
        given = option_set.options
        rms, rel_rms = (None, None) if golden.kind == "bigint" else (given.rms, given.rel_rms)
        atol = ANY_ERROR if (rms or rel_rms) and given.atol is None else given.atol
        return exact._replace(source=option_set.source, atol=atol, absolute_rms=rms, rel_rms=rel_rms) if atol else exact

    def near_tie(self, generation: Leaf) -> float | None:
        for option_set in self._sets_for(generation):
            if option_set.options.near_tie is not None or option_set.options.exact:
                return option_set.options.near_tie
        return None

    @property
    def logprob_noise(self) -> float:
        if self.dtype in FLOATS and FLOATS[self.dtype].eps > FLOATS["bfloat16"].eps:
            return _LOGPROB_ATOL["bfloat16"]
        return _LOGPROB_ATOL.get(self.dtype, _LOGPROB_ATOL_FULL)

    def _sets_for(self, leaf: Leaf) -> list[OptionSet]:
        return [option_set for option_set in self.option_sets if selects(option_set, leaf.path, leaf.kind, self.dtype)]


def _calibrated(
    plain: Tolerance,
    calibrated: Calibrated | None,
    widen: Callable[[Tolerance, Deviation, Deviation | None], Tolerance],
) -> Tolerance:
    if not calibrated or not calibrated.bound:
        return plain._replace(calibrated=calibrated) if calibrated else plain
    narrower = _calibrated(plain, calibrated.on_same_setup, widen) if calibrated.on_same_setup else None
    widened = widen(plain, calibrated.bound, calibrated.measured)
    return widened._replace(source=calibrated.source, calibrated=calibrated, on_same_setup=narrower)


def _widened(plain: Tolerance, bound: Deviation, measured: Deviation | None) -> Tolerance:
    """Return a default or a preset with room for calibrated noise."""
    rtol, atol = max(plain.rtol, bound.largest), max(plain.atol, bound.largest * plain.scale)
    if not plain.precision:  # Whatever passes torch's preset must still pass.
        return plain._replace(rtol=rtol, atol=atol)
    if step := plain.step:
        # A factor of 1 + x gives an RMS error of about x / 2.
        step = StepBound(max(step.factor, 3 * (measured.rms or 0.0))) if measured else step
    # An allowed outlier may be of any size.
    has_rms = bound.rms is not None and (step or not plain.outliers)
    rms = max(bound.rms or 0.0, plain.rms or plain.rtol / 4) if has_rms else None
    return plain._replace(rtol=rtol, atol=atol, rms=rms, step=step)


def _deciding_set(option_sets: list[OptionSet]) -> tuple[OptionSet | None, int | float]:
    """Return the first set that gives a bound, and the outliers that it or an earlier one allows."""
    outliers = None
    inexact = False
    for option_set in option_sets:
        if inexact and option_set.options.exact:
            continue
        inexact = inexact or option_set.options.exact is False
        outliers = option_set.options.outliers if outliers is None else outliers
        if option_set.options.sets_bound:
            return option_set, outliers or 0
    return None, outliers or 0


def _from_set(option_set: OptionSet, outliers: int | float, golden: Leaf) -> Tolerance:
    given = option_set.options
    is_rms_alone = (given.rms or given.rel_rms) and (given.rtol, given.atol, given.ulps) == (None, None, None)
    atol = ANY_ERROR if is_rms_alone else given.atol or 0.0
    tolerance = Tolerance(option_set.source, given.rtol or 0.0, atol, given.ulps, bool(given.exact), outliers)
    scale = scale_of(golden, golden.kind) if given.rel_rms else 0.0
    return tolerance._replace(absolute_rms=given.rms, rel_rms=given.rel_rms, scale=scale)


def _flips(option_sets: list[OptionSet]) -> str | None:
    return next((option_set.options.up_to for option_set in option_sets if option_set.options.up_to), None)
