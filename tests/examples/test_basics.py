"""The main job, with numpy alone. The goldens are in goldens/tests/examples/test_basics."""

from pathlib import Path

import numpy as np
import pytest

from snapshot import matrix

DATA = Path(__file__).parents[2] / "data"

# Needed only where another test may have started a GPU, since numpy's arrays do not say where they came from.
pytestmark = pytest.mark.golden(device="cpu")


def causal_attention(tokens):
    scores = tokens @ tokens.T / tokens.dtype.type(tokens.shape[1] ** 0.5)
    scores[np.triu_indices(len(tokens), 1)] = -1e9
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    weights /= weights.sum(axis=1, keepdims=True)
    return {"scores": scores, "weights": weights, "out": weights @ tokens}


@matrix(dtype=["float32", "float64"])
def test_attention(snapshot, dtype):
    tokens = np.loadtxt(DATA / "tokens.csv", delimiter=",", dtype=dtype)
    snapshot.check(causal_attention(tokens), name="attention")


def test_spectrum(snapshot):
    seconds, volts = np.loadtxt(DATA / "signal.csv", delimiter=",", skiprows=1, unpack=True)
    spectrum = np.fft.rfft(volts)
    hertz = np.fft.rfftfreq(len(volts), seconds[1] - seconds[0])
    peaks = hertz[np.argsort(-np.abs(spectrum))[:2]]

    assert spectrum == snapshot(name="spectrum", atol=1e-9)
    assert f"peaks at {peaks[0]:g} and {peaks[1]:g} Hz" == snapshot(name="summary")


def test_two_ways_to_smooth(snapshot):
    """A name used twice: both ways must match the one golden."""
    x = snapshot.rng.random(200, dtype=np.float32)
    snapshot.check(np.convolve(x, np.full(5, 0.2, np.float32), "valid"), name="smoothed")
    snapshot.check(np.lib.stride_tricks.sliding_window_view(x, 5).mean(axis=1), name="smoothed")
