"""A chaotic simulation, traced step by step. The goldens are in goldens/tests/examples/test_simulation."""

import numpy as np
import pytest

pytestmark = pytest.mark.golden(device="cpu")


def lorenz96(x, forcing=8.0):
    return (np.roll(x, -1) - np.roll(x, 2)) * np.roll(x, 1) - x + forcing


def runge_kutta(x, dt=0.05):
    k1 = lorenz96(x)
    k2 = lorenz96(x + dt / 2 * k1)
    k3 = lorenz96(x + dt / 2 * k2)
    k4 = lorenz96(x + dt * k3)
    return x + dt * (np.array([1, 2, 2, 1], x.dtype) @ np.array([k1, k2, k3, k4])) / 6


def test_weather(snapshot):
    """One rounding error grows as large as the state within these steps, so its end could not be checked alone."""

    def run():
        state = 8 + snapshot.rng.random(40, dtype=np.float32)
        for _ in range(200):
            state = snapshot.tap(runge_kutta(state), "state")
        return state

    snapshot.trace(run, name="weather")
