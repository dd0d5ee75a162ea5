"""The screen passes plain drift, and nothing that the full comparison would fail or remark on."""

import io
from collections import Counter

import ml_dtypes
import numpy as np
import pytest

from snapshot.compare.options import Layer, parse_options
from snapshot.compare.screen import passes_screen
from snapshot.compare.tolerance import Calibrated, Policy, Tolerance, default_rtol
from snapshot.compare.verdict import compare
from snapshot.errors import StoreError
from snapshot.store.reader import Store
from snapshot.values.deviation import Deviation
from support.values import golden, store_bytes, value

DTYPES = [np.dtype(one) for one in (np.float32, np.float64, np.float16, ml_dtypes.bfloat16)]
SHAPES = [(), (1,), (2,), (9,), (64,), (8, 2), (16, 3), (2, 12), (2, 3, 8), (3, 2, 4, 4)]
NUMBERS = np.linspace(1, 2, 24, dtype=np.float32)
DRIFTED = NUMBERS * np.float32(1 + 1e-6)


def opened(data):
    return Store(io.BytesIO(data), "a store")


def screened(store, now, policy=None):
    return passes_screen(store.goldens()[0].value, value(now), policy or Policy())


def awkward_numbers(rng, dtype):
    """An array of any magnitude, perhaps with a small part, zeros, or an element that is not finite."""
    limits = ml_dtypes.finfo(dtype)
    magnitude = rng.choice([1, 1, 1, 1e-3, 1e3, float(limits.tiny), float(limits.tiny) * 1e3, float(limits.max) / 4])
    numbers = np.array(rng.normal(size=SHAPES[rng.integers(len(SHAPES))]) * magnitude)
    if numbers.ndim and rng.random() < 0.5:
        np.moveaxis(numbers, rng.integers(numbers.ndim), 0)[0] *= rng.choice([0, 1e-6, 1e-3, 0.1])
    if rng.random() < 0.3:
        numbers[rng.random(numbers.shape) < rng.random()] *= rng.choice([0, 1e-4])
    if rng.random() < 0.1:
        numbers.flat[0] = rng.choice([np.nan, np.inf, -np.inf, -1e9])
    return numbers.astype(dtype)


def some_policy(rng, rtol, scale):
    if rng.random() < 0.4:
        return Policy()
    if rng.random() < 0.4:
        same, other = (Deviation(rtol * times, rng.choice([None, rtol / 10])) for times in (rng.choice([0.1, 1]), 4))
        own = Calibrated("a file", same, same_setup=True)
        return Policy(calibration=lambda _: Calibrated("a file", other, on_same_setup=own))
    choices = [{"rtol": rtol}, {"atol": rtol * scale}, {"rtol": rtol, "atol": rtol * scale}, {"rtol": 3.0}]
    choices += [{"ulps": 2}, {"exact": True}, {"preset": "torch"}, {"rms": rtol * scale}, {"outliers": 1}]
    return Policy((Layer(parse_options(choices[rng.integers(len(choices))]), "the call"),))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_it_passes_only_what_the_full_comparison_passes(dtype):
    rng, rtol, seen = np.random.default_rng(0), default_rtol(dtype.name), Counter()
    for _ in range(60):
        with np.errstate(all="ignore"):
            was = awkward_numbers(rng, dtype)
        store = opened(store_bytes([golden(was)]))
        recorded = store.goldens()[0].value
        scale = recorded.leaves[0].statistics.scale or 1.0
        for _ in range(25):
            with np.errstate(all="ignore"):
                exact = was.astype(np.float64)
                bound = rtol * (np.abs(exact) * rng.choice([0, 1, 1]) + scale * rng.choice([0, 1e-3, 1, 1]))
                moves = rng.choice([-1, 1], was.shape) * (rng.random(was.shape) < rng.choice([0.1, 1]))
                now = np.array(exact + moves * bound * rng.choice([0.01, 0.3, 0.9, 0.9999, 1.0001, 1.1, 3]), dtype)
            if rng.random() < 0.05:
                now.flat[-1] = rng.choice([np.nan, np.inf])
            policy = some_policy(rng, rtol, scale)
            verdict, passed = compare(recorded, value(now), policy), screened(store, now, policy)
            assert not passed or (verdict.passed and not verdict.needs_other_setup), (was, now, policy)
            seen[passed, verdict.passed] += 1
    assert seen[True, True] > 100
    assert seen[False, False] > 100


def test_it_passes_drift_inside_plain_containers():
    store = opened(store_bytes([golden({"a": [NUMBERS, None], "steps": 3})]))
    assert screened(store, {"steps": 3, "a": [DRIFTED, None]})


@pytest.mark.parametrize(
    "now",
    [
        {"b": DRIFTED, "steps": 3},
        {"a": DRIFTED, "steps": 4},
        {"a": DRIFTED, "steps": 3.0},
        {"a": DRIFTED},
        {"a": DRIFTED, "steps": 3, "z": None},
        {"a": DRIFTED.reshape(4, 6), "steps": 3},
        {"a": DRIFTED[:12], "steps": 3},
        {"a": DRIFTED.astype(np.float64), "steps": 3},
        [DRIFTED, 3],
    ],
)
def test_it_leaves_any_other_change_to_the_full_comparison(now):
    assert not screened(opened(store_bytes([golden({"a": NUMBERS, "steps": 3})])), now)


def test_it_does_not_pass_a_golden_whose_data_was_changed():
    data = store_bytes([golden(NUMBERS)])
    assert screened(opened(data), DRIFTED)
    assert data.count(NUMBERS.tobytes()) == 1
    with pytest.raises(StoreError, match="does not match its digest"):
        screened(opened(data.replace(NUMBERS.tobytes(), DRIFTED.tobytes())), DRIFTED)


def test_every_part_of_a_tolerance_has_been_considered():
    """A new field that tightens a bound must stop the screen, or be applied by it."""
    applied = {"rtol", "atol", "parts", "on_same_setup"}
    stopping = {"exact", "up_to", "rms", "absolute_rms"}
    harmless = {"source", "ulps", "outliers", "scale", "calibrated", "step", "is_default", "dtype", "absent"}
    assert set(Tolerance._fields) == applied | stopping | harmless
