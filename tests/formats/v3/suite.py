"""The tests that recorded the files in this folder. They use everything that format 3 adds.

All their arithmetic is exact, so every machine computes the same bits.
"""

import collections
import dataclasses
import os

import numpy as np
import pytest

N = int(os.environ.get("N", 1))

Size = collections.namedtuple("Size", "width height")


@dataclasses.dataclass
class Box:
    size: Size
    label: str


def test_records(snapshot):
    snapshot.check([Box(Size(2.5, 4 * N), "a"), np.tri(600, dtype=np.float32)], name="out")


def test_many_records(snapshot):
    snapshot.check([{"step": at, "loss": at / 8, "is_best": at % 3 == 0} for at in range(1200)], name="out")


def test_sketches(snapshot):
    counts = np.arange(40_000).reshape(200, 200) * 7919 % 1009
    floats = np.float32(counts / 64 - 8)
    floats[3, 5], floats[4, 6] = np.nan, -np.inf
    floats[100, 100] *= N
    snapshot.check({"floats": floats, "counts": counts, "small": floats[0]}, name="out", sketch=True)


def test_options(snapshot, tmp_path):
    log = f"process {os.getpid() * (N - 1)}\nH 0.757160\nO {0.11779 * N:.6f}\n"
    snapshot.check(log, name="log", numbers=True, ignore_lines=["^process"], up_to="row_order")
    snapshot.check(np.float32([1.5, 2.5, N]), name="masked", rel_rms=0.02, where=np.array([True, True, False]))
    snapshot.check(tmp_path / "out.dat", name="path")


def test_torch(snapshot):
    torch = pytest.importorskip("torch")

    class Router(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.scores = torch.nn.Linear(4, 4, bias=False)

        def forward(self, x):
            return self.scores(x).topk(2).values * 0.5

    model = torch.nn.Sequential(Router())

    def train():
        weights = torch.tensor([[1, 0, 2, 0], [0, 3, 0, 1], [5, 0, 0, 4], [0, 0, 9, 8]]) / 4
        model.load_state_dict({"0.scores.weight": weights})
        optimizer = torch.optim.SGD(model.parameters(), lr=N / 16, momentum=0.5)
        for _ in range(2):
            optimizer.zero_grad()
            model(torch.arange(1.0, 9).reshape(2, 4) / 8).sum().backward()
            optimizer.step()
            snapshot.tap_state(model, optimizer)

    snapshot.trace(train, model, name="run", backward=True)
