"""An int8 linear layer. Its integer kernel and its float reference round differently, and share one golden.

The rules in pyproject.toml allow one step in int8 and four ULP in float32.
"""

from typing import NamedTuple

import numpy as np

from snapshot import matrix

X_SCALE, X_ZERO = np.float32(0.021), 3
OUT_SCALE, OUT_ZERO = np.float32(0.09), -5
SHIFT = 16  # bits after the point in the kernel's multiplier


class Layer(NamedTuple):
    weights: np.ndarray  # int8, a row for each channel
    scales: np.ndarray  # float32, for all channels or for each


def reference(x, layer):
    sums = (x.astype(np.int32) - X_ZERO) @ layer.weights.T.astype(np.int32)
    real = sums.astype(np.float32) * X_SCALE * layer.scales
    return {"quantised": saturated(np.rint(real / OUT_SCALE) + OUT_ZERO), "real": real}


def kernel(x, layer):
    weights = layer.weights.astype(np.int32)
    sums = x.astype(np.int32) @ weights.T - X_ZERO * weights.sum(axis=1)
    scales = X_SCALE * layer.scales
    multiplier = np.rint(scales / OUT_SCALE * 2**SHIFT).astype(np.int64)
    steps = (sums * multiplier + 2 ** (SHIFT - 1)) >> SHIFT
    return {"quantised": saturated(steps + OUT_ZERO), "real": sums.astype(np.float32) * scales}


def saturated(steps):
    return np.clip(steps, -128, 127).astype(np.int8)


@matrix(scheme=["per_tensor", "per_channel"])
def test_linear(snapshot, scheme):
    rng = snapshot.rng
    x = rng.integers(-128, 128, (8, 64), dtype=np.int8)
    scales = rng.integers(20, 90, 16 if scheme == "per_channel" else 1) / 10_000
    layer = Layer(rng.integers(-127, 128, (16, 64), dtype=np.int8), scales.astype(np.float32))

    snapshot.check(reference(x, layer), name="out")
    snapshot.check(kernel(x, layer), name="out")
