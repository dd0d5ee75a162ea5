"""Simulations and training runs for benchmarks/motion.py. Each taps its state after every step.

`UPDATE` multiplies each update, so 0 removes it, -1 negates it and 0.5 halves it. `REORDER` computes the same step in
another order, as another compiler may.
"""

import json
import os
from functools import partial

import numpy as np
import pytest

UPDATE, REORDER = float(os.environ.get("UPDATE", 1)), "REORDER" in os.environ


def heat(tap, steps, dtype, points=64):
    """Diffusion on a large offset, where each step is a few eps of the state."""
    state = (300 + 10 * np.sin(np.linspace(0, 2 * np.pi, points, endpoint=False))).astype(dtype)
    rate = np.dtype(dtype).type(0.02 * UPDATE)
    for _ in range(steps):
        left, right = np.roll(state, 1), np.roll(state, -1)
        state = (1 - 2 * rate) * state + rate * (left + right) if REORDER else state + rate * (left - 2 * state + right)
        state = tap(state, "state")


def orbits(tap, steps, dtype):
    """Eight bodies under gravity. Their energy is conserved, so it moves only by rounding and by the method's error."""
    rng = np.random.default_rng(0)
    place, speed = rng.normal(size=(2, 8, 3)).astype(dtype)
    tick = np.dtype(dtype).type((1e-5 if dtype == "float32" else 1e-10) * UPDATE)
    order = slice(None, None, -1 if REORDER else 1)
    for _ in range(steps):
        apart = place[order][None] - place[:, None]
        distance = np.sqrt((apart**2).sum(-1, keepdims=True) + 0.1)
        speed = speed + tick * (apart / distance**3).sum(1)
        place, speed = tap((place + tick * speed, speed), "bodies")
        tap((speed[order] ** 2).sum() / 2 - (1 / distance).sum() / 2, "energy")


def relaxation(tap, steps, dtype):
    """An iteration that soon comes to rest, and then moves only by rounding."""
    rng = np.random.default_rng(0)
    weights, bias = (rng.normal(size=(48, 48)) / 12).astype(dtype), rng.normal(size=48).astype(dtype)
    state, order = np.zeros(48, dtype), slice(None, None, -1 if REORDER else 1)
    for _ in range(steps):
        target = np.tanh(np.ascontiguousarray(weights[:, order]) @ state[order].copy() + bias)
        state = tap(state + UPDATE / 2 * (target - state), "state")


def decay(tap, steps, dtype):
    """One number that falls very slowly."""
    state = np.dtype(dtype).type(2.5)
    rate = np.dtype(dtype).type((4e-6 if dtype == "float32" else 1e-11) * UPDATE)
    for _ in range(steps):
        state = tap(state * np.exp(-rate) if REORDER else state - rate * state, "state")


def training(tap, steps, dtype, optimizer):
    import torch

    rng = np.random.default_rng(0)

    def draw(*shape, size=1.0):
        return torch.tensor(rng.normal(size=shape) * size).to(getattr(torch, dtype))

    model = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.Tanh(), torch.nn.Linear(32, 4))
    model.to(getattr(torch, dtype)).load_state_dict(
        {k: draw(*v.shape, size=0.2) for k, v in model.state_dict().items()}
    )
    rate = {"SGD": 1e-2 if dtype != "float32" else 1e-5, "AdamW": 1e-3 if dtype != "float32" else 1e-6}[optimizer]
    stepper = getattr(torch.optim, optimizer)(model.parameters(), lr=rate)
    stepper.param_groups[0]["lr"] *= UPDATE
    teacher = draw(16, 4, size=0.3)
    for _ in range(steps):
        x = draw(32, 16).flip(0) if REORDER else draw(32, 16)
        stepper.zero_grad()
        torch.nn.functional.mse_loss(model(x), x @ teacher).backward()
        stepper.step()
        model.load_state_dict(tap(model.state_dict(), "weights"))
        if state := stepper.state_dict()["state"]:
            stepper.load_state_dict(stepper.state_dict() | {"state": tap(state, "optimizer")})


RUNS = {
    "heat": heat,
    "heat on a fine grid": partial(heat, points=160),
    "orbits": orbits,
    "relaxation": relaxation,
    "decay": decay,
    "SGD": partial(training, optimizer="SGD"),
    "AdamW": partial(training, optimizer="AdamW"),
}


@pytest.mark.parametrize("case", json.loads(os.environ.get("CASES", "[]")), ids="{0[0]}, {0[1]}, {0[2]} steps".format)
def test_run(golden_snapshot, case):
    name, dtype, steps = case
    golden_snapshot.trace(lambda: RUNS[name](golden_snapshot.tap, steps, dtype))
