"""The blockwise verdict against a slow one in exact arithmetic, which shares no code with it."""

import json
import math
import re
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from snapshot.compare.explain import Explained
from snapshot.compare.options import OptionSet, parse_options
from snapshot.compare.tolerance import Policy
from snapshot.compare.verdict import compare
from snapshot.values.tree import BLOCK
from support.strategies import COMPLEX_DTYPES, INTEGER_DTYPES, REAL_DTYPES, WIDEST, quick
from support.values import report, value

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def exactly(number):
    """A Fraction, or a float for NaN and the infinities."""
    with np.errstate(invalid="ignore"):
        wide = number if isinstance(number, np.longdouble) else np.float64(number)
    return Fraction(*wide.as_integer_ratio()) if np.isfinite(wide) else math.nan if np.isnan(wide) else float(wide)


def parts(number):
    return (number.real, number.imag) if isinstance(number, np.complexfloating) else (number,)


def ordinal(number):
    """How many numbers of its dtype lie between zero and it, by counting binades."""
    info, size = ml_dtypes.finfo(number.dtype), abs(exactly(number))
    lowest = exactly(info.smallest_normal)
    binade = max(0, math.floor(size / lowest).bit_length() - 1)
    steps = binade * 2**info.nmant + size / (lowest * 2**binade) * 2**info.nmant
    return steps if exactly(number) >= 0 else -steps


def is_inside(error, size, rtol, atol):
    """Whether sqrt(error) <= atol + rtol*sqrt(size), with a root that is exact wherever it is rational."""
    root = Fraction(math.isqrt(size.numerator * size.denominator << 10_000), size.denominator << 5_000)
    return error <= atol**2 + 2 * atol * rtol * root + rtol**2 * size


def element_verdict(golden, actual, rtol, atol, ulps, exact):
    """passes, outside, or never: a NaN or an infinity that has no match."""
    pairs = list(zip(parts(golden), parts(actual), strict=True))
    numbers = [(exactly(g), exactly(a)) for g, a in pairs]
    if all(g == a or (g != g and a != a) for g, a in numbers):
        zeros = [(g, a) for g, a in pairs if exactly(g) == 0]
        if not exact or all(math.copysign(1, g) == math.copysign(1, a) for g, a in zeros):
            return "passes"
    if any(isinstance(number, float) for pair in numbers for number in pair):
        return "never"
    if ulps and all(abs(ordinal(g) - ordinal(a)) <= ulps for g, a in pairs):
        return "passes"
    error, size = sum((a - g) ** 2 for g, a in numbers), sum(g**2 for g, _ in numbers)
    return "passes" if not exact and is_inside(error, size, Fraction(rtol), Fraction(atol)) else "outside"


def slow_verdicts(golden, actual, rtol=0.0, atol=0.0, ulps=None, exact=False):
    return [element_verdict(g, a, rtol, atol, ulps, exact) for g, a in zip(golden, actual, strict=True)]


def verdict(golden, actual, options):
    return compare(
        value(golden), value(actual), Policy((OptionSet(parse_options(options), "the call"),) if options else ())
    )


def cast(number, dtype):
    with np.errstate(all="ignore"):
        return np.array(number, np.longdouble).astype(dtype if dtype.type in WIDEST else np.float64).astype(dtype)[()]


def stepped(number, steps):
    with np.errstate(all="ignore"):
        if number.dtype.type not in WIDEST:
            unsigned = f"u{number.itemsize}"
            code = (int(np.array(number).view(unsigned)) + steps) % 2 ** ml_dtypes.finfo(number.dtype).bits
            return np.array(code, unsigned).view(number.dtype)[()]
        for _ in range(abs(steps)):
            number = np.nextafter(number, np.longdouble(steps * np.inf))
        return number


def reals(dtype):
    info = ml_dtypes.finfo(dtype)
    edges = [info.max, info.smallest_normal, info.smallest_subnormal, 0, 1, 2, 3, 4, np.inf, np.nan]
    numbers = st.floats(-8, 8) | st.sampled_from([np.longdouble(edge) for edge in edges]) | st.floats()
    return st.builds(
        lambda number, sign, steps: stepped(cast(number * sign, dtype), steps),
        numbers,
        st.sampled_from([1, -1]),
        st.sampled_from([0, 0, 0, -1, 1, -3]),
    )


amounts = (
    st.sampled_from([0.0, 1e-3, 0.1, 0.5, 1.0, 2.0, 2.0**-23, 2.0**-52, 5e-324, 2.0**-149, 1e-40, 3e38, 1.7e308])
    | st.floats(0, 1)
    | st.floats(0, allow_infinity=False)
)
bounds = st.just({"exact": True}) | st.fixed_dictionaries(
    {"atol": st.just(0.0) | amounts},
    optional={"rtol": amounts, "ulps": st.integers(0, 4) | st.sampled_from([2**23, 2**52 - 1, 2**52])},
)


@st.composite
def float_cases(draw, dtypes):
    """Most actual values lie within a few steps of the golden or of the edge of the tolerance."""
    dtype, options = draw(st.sampled_from(dtypes)), draw(bounds)
    part = np.zeros((), dtype).real.dtype
    width = dtype.itemsize // part.itemsize
    goldens, actuals = [], []
    for _ in range(draw(st.integers(1, 3))):
        golden = [draw(reals(part)) for _ in range(width)]
        direction = draw(st.sampled_from([(0, 0), (1, 0), (-1, 0), (1, 0), (0.6, 0.8), (0, -1), None]))
        with np.errstate(all="ignore"):
            size = np.hypot(np.longdouble(golden[0]), np.longdouble(golden[1]) if width > 1 else 0)
            reach = options.get("atol", 0) + options.get("rtol", 0) * size
            for number, share in zip(golden, direction or (0, 0), strict=False):
                moved = cast(np.longdouble(number) + share * reach, part) if share else number
                actuals.append(stepped(moved, draw(st.integers(-2, 2))) if direction else draw(reals(part)))
        goldens += golden
    return np.array(goldens, part).view(dtype), np.array(actuals, part).view(dtype), options


def across_a_border(array, before):
    """With equal elements round it, so that the first block ends after `before` of its own."""
    return np.concatenate([np.ones(BLOCK - before, array.dtype), array, np.ones(2, array.dtype)])


@pytest.mark.parametrize(
    "dtypes", [REAL_DTYPES[:4], REAL_DTYPES[4:], COMPLEX_DTYPES], ids=["wide", "narrow", "complex"]
)
@quick(400)
@given(data=st.data())
def test_floats(dtypes, data):
    golden, actual, options = data.draw(float_cases(dtypes))
    expected = slow_verdicts(golden, actual, **options)
    outliers = 0 if "exact" in options else data.draw(st.sampled_from([0, 0, 1, 2]))
    if (before := data.draw(st.sampled_from([None, None, None, 0, 1, 2]))) is not None:
        golden, actual = across_a_border(golden, before), across_a_border(actual, before)
    found = verdict(golden, actual, {**options, "outliers": outliers})
    with np.errstate(invalid="ignore"):
        finite = int(np.isfinite(golden.astype(np.clongdouble if golden.dtype.kind == "c" else np.longdouble)).sum())
    allowed = min(outliers, max(finite - 1, 0))  # They never excuse every element.
    assert found.passed == ("never" not in expected and expected.count("outside") <= allowed)
    for difference in found.differences:
        assert Explained(difference).measured.outside == len(expected) - expected.count("passes")


@quick(200)
@given(float_cases(REAL_DTYPES + COMPLEX_DTYPES))
def test_the_default_passes_nothing_that_is_outside_its_bound(case):
    golden, actual, _ = case
    for difference in verdict(golden, actual, {}).differences:
        expected = slow_verdicts(golden, actual, difference.tolerance.rtol, difference.tolerance.atol)
        assert difference.passed <= (set(expected) == {"passes"})
        assert difference.passed == (Explained(difference).measured.ratio <= 1)  # The report agrees with the verdict.


@st.composite
def integer_cases(draw):
    dtype = draw(st.sampled_from([*INTEGER_DTYPES, None]))
    low, high = (-(2**100), 2**100) if dtype is None else (ml_dtypes.iinfo(dtype).min, ml_dtypes.iinfo(dtype).max)
    atol = draw(st.sampled_from([0, 0.9, 1, 2.5, 255, 2.0**53, 2.0**63, 2.0**64, 1e30]))
    anywhere = st.integers(low, high) | st.sampled_from([low, high])
    golden = draw(st.lists(anywhere, min_size=1, max_size=3))
    moves = st.builds(lambda side, off: side * int(atol) + off, st.integers(-1, 1), st.integers(-1, 1))
    actual = [draw(anywhere | moves.map(lambda move, g=g: min(high, max(low, g + move)))) for g in golden]
    outside = sum(abs(g - a) > Fraction(atol) for g, a in zip(golden, actual, strict=True))
    if dtype is None:
        return [*golden, high], [*actual, high], atol, outside
    return np.array(golden, dtype), np.array(actual, dtype), atol, outside


@quick(300)
@given(integer_cases(), st.integers(0, 1))
def test_integers(case, outliers):
    golden, actual, atol, outside = case
    found = verdict(golden, actual, {"atol": atol, "rtol": 0.5, "ulps": 9, "outliers": outliers})
    assert found.passed == (outside <= min(outliers, len(golden) - 1))


@quick(100)
@given(st.integers(1, 200), st.integers(0, 50), st.integers(0, 99), st.integers(-1, 1))
def test_a_share_of_outliers_is_of_the_finite_elements(finite, nans, percent, more):
    allowed = finite * percent // 100
    golden = np.array([1.0] * finite + [np.nan] * nans)
    actual = golden.copy()
    actual[: max(0, allowed + more)] = 2
    assert verdict(golden, actual, {"atol": 0.5, "outliers": percent / 100}).passed == (more < 1)


@quick(200)
@given(float_cases(REAL_DTYPES[:5] + COMPLEX_DTYPES) | integer_cases().map(lambda case: (*case[:2], {"atol": 0})))
def test_each_tolerance_that_a_failure_suggests_passes(case):
    golden, actual, options = case
    text = report(golden, actual, **options)
    ways = re.findall(r"(\w+)=([\d.e+-]+)", "".join(re.findall(r"would pass with .*", text)))
    assume(ways)
    for name, amount in ways:
        assert verdict(golden, actual, {name: json.loads(amount)}).passed, text
