"""A 256 MiB tensor on an NVIDIA GPU: the check, beside its copy to the host and beside np.load with assert_allclose."""

import tempfile
from pathlib import Path

from suites import OURS, Suite

TEST = """
import os, time
import numpy as np
import torch

def test_it(snapshot):
    torch.manual_seed(0)
    tensor = torch.rand(64 << 20, device="cuda") * float(os.environ.get("FACTOR", 1))
    if "RECORD" in os.environ:
        np.save("golden.npy", tensor.cpu().numpy())
        return snapshot.check(tensor, name="out")
    ways = {
        "check": lambda: snapshot.check(tensor, name="out"),
        "copy alone": tensor.cpu,
        "np.load + assert_allclose": lambda: np.testing.assert_allclose(tensor.cpu(), np.load("golden.npy"), 1e-5),
    }
    times = []
    for way in ways.values():
        torch.cuda.synchronize()
        start = time.perf_counter()
        way()
        times.append(time.perf_counter() - start)
    with open("times", "a") as out:
        print(*times, file=out)
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        suite = Suite(Path(folder, "suite"), OURS, 0, 0, 0)
        (suite.folder / "test_it.py").write_text(TEST)
        suite.record()
        print("| work | check | the copy alone | copy, np.load and assert_allclose |\n| --- | --- | --- | --- |")
        for work, factor in (("identical", 1), ("drifted within tolerance", 1 + 2e-6)):
            for _ in range(3):
                suite.pytest(FACTOR=factor)
            rounds = [map(float, line.split()) for line in (suite.folder / "times").read_text().splitlines()[-3:]]
            print(f"| {work} |", *(f"{min(times) * 1000:,.0f} ms |" for times in zip(*rounds, strict=True)))


if __name__ == "__main__":
    main()
