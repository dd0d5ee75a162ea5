"""The time and memory that large tables, sparse matrices and lists take. Prints a table of docs/measurements.md.

pip install . --group benchmarks --group values && python benchmarks/values.py
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

SUITE = """
import json, os, resource, sys, time
import numpy as np, pandas as pd, pytest, scipy.sparse

N, FACTOR = 1_000_000, float(os.environ["FACTOR"])
rng = np.random.default_rng(0)

def frame():
    words = np.array(["fig", "pear", "plum"], object)[rng.integers(3, size=N)]
    return pd.DataFrame({"id": np.arange(N), "x": rng.random(N) * FACTOR, "y": rng.random(N), "word": words})

def matrix():
    return scipy.sparse.csr_array((rng.random(3 * N) * FACTOR, rng.integers(N, size=(2, 3 * N))), (N, N))

def texts():
    return [f"word {number}" for number in range(99_000)]

def mixed():
    return [number if number % 2 else number / 7 * FACTOR for number in range(99_000)]

VALUE = globals()[os.environ["VALUE"]]()

@pytest.fixture
def clock():
    start = time.process_time()
    yield
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (20 if sys.platform == "darwin" else 10)
    with open("cost.json", "w") as out:
        json.dump([time.process_time() - start, peak], out)

def test_ours(clock, golden_snapshot):
    golden_snapshot.check(VALUE, name=os.environ["VALUE"])

def test_peer(clock, dataframe_regression):
    dataframe_regression.check(VALUE)
"""
DRIFT = 1 + 1e-14  # It changes nearly every float, within both tools' tolerance.
TITLES = {
    "frame": "a frame of a million rows: two floats, an integer and a text",
    "matrix": "a million by a million sparse matrix with 3 million entries",
    "texts": "a list of 99,000 texts",
    "mixed": "a list of 99,000 integers and floats",
}


def cost(folder: Path, test: str, value: str, *options: str, factor: float = 1) -> tuple[float, int]:
    """Return the CPU seconds from the start of the test to its end, and the peak MiB of the process."""
    command = [sys.executable, "-m", "pytest", "-q", f"test_values.py::{test}", *options]
    # Without its cache, pytest would rewrite the modules of both plugins in every run.
    environment = {**os.environ, "VALUE": value, "FACTOR": repr(factor), "PYTHONDONTWRITEBYTECODE": ""}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    seconds, peak = json.loads((folder / "cost.json").read_text())
    return seconds, peak


def costs(folder: Path, test: str, value: str, record: str) -> list[tuple[float, int]]:
    return [cost(folder, test, value, record), cost(folder, test, value), cost(folder, test, value, factor=DRIFT)]


def row(title: str, found: list[tuple[float, int]]) -> str:
    times = " | ".join(f"{seconds:.2f} s" for seconds, _ in found)
    return f"| {title} | {times} | {max(peak for _, peak in found):,} MiB |"


def main() -> None:
    print("| value | recording | unchanged | drifted | peak memory |\n| --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "pyproject.toml").write_text(
            "[tool.snapshot]\nstrict = false  # One test checks each value in turn.\n"
        )
        (folder / "test_values.py").write_text(SUITE)
        ours = {value: costs(folder, "test_ours", value, "--goldens-update") for value in TITLES}
        peer = costs(folder, "test_peer", "frame", "--regen-all")
    for value, title in TITLES.items():
        print(row(title, ours[value]))
    print(row("the frame with pytest-regressions' `dataframe_regression`", peer))
    ratios = [theirs / seconds for (theirs, _), (seconds, _) in zip(peer, ours["frame"], strict=True)]
    print("\nThe frame is {:.0f}, {:.0f} and {:.0f} times as fast.".format(*ratios))


if __name__ == "__main__":
    main()
