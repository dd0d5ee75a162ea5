"""Time the reports on a pull request with many changes: writing each format, and opening the page in Chromium.

    pip install ".[html]" --group browser && python benchmarks/report.py [--changes 1000]

The changes are matrices, curves, pictures, stacks of layers and texts in equal shares. Every change is drawn. Each
format is written by a whole `snapshot diff` process, and is set against the JSON report, which only compares.
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TEST = """
import os

import numpy as np
import pytest

BUG = float(os.environ["BUG"])
each = pytest.mark.parametrize("n", range(int(os.environ["EACH"])))


@each
def test_matrix(snapshot, n):
    was, noise = np.random.default_rng(n).normal(size=(2, 32, 64)).astype("float32")
    snapshot.check(was + 1e-3 * BUG * noise)


@each
def test_curve(snapshot, n):
    steps = np.arange(200)
    snapshot.check(np.exp(-steps / (50 + n)) + 1e-3 * BUG * np.maximum(0, steps - 24))


@each
def test_picture(snapshot, n):
    rows, columns = np.mgrid[:96, :128]
    disc = (rows - 48) ** 2 + (columns - 40 - 20 * BUG) ** 2 < 100 + n
    snapshot.check(np.where(disc[..., None], [255, 200, 40], [10, 20, 90]).astype("uint8"))


@each
def test_stack(snapshot, n):
    layers = np.random.default_rng(n).normal(size=(6, 8, 32)).astype("float32")
    snapshot.check({f"block{k}": layer * (1 + 0.01 * BUG * (k >= 3)) for k, layer in enumerate(layers)})


@each
def test_text(snapshot, n):
    words = np.random.default_rng(n).integers(1000, size=100)
    words[50] += BUG
    snapshot.check(" ".join(f"word{word}" for word in words))
"""
TESTS = TEST.count("def test_")
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now() / 1000))))"


def timed(root, *arguments, expect=0, **variables):
    """Return the seconds that a Python process takes, on the clock and on the CPU."""
    before, start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    command = [sys.executable, "-m", *arguments]
    done = subprocess.run(command, cwd=root, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode != expect:
        sys.exit(done.stdout[-3000:] + done.stderr)
    return time.perf_counter() - start, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def opened(path, changes):
    """Return the seconds until the page is painted with its filters working, and its main thread's CPU seconds."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE).new_page()
        page.set_content("<p>A browser that is in use has loaded its fonts.</p>")
        page.evaluate(PAINTED)
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable")
        page.goto(path.as_uri())
        seconds = page.evaluate(PAINTED)
        metrics = {one["name"]: one["value"] for one in session.send("Performance.getMetrics")["metrics"]}
        if page.inner_text("#shown") != f"{changes:,} of {changes:,}" or page.get_by_text("are left out").count():
            sys.exit("the page does not show every change in full")
        return seconds, metrics["ThreadTime"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--changes", type=int, default=1000)
    each = parser.parse_args().changes // TESTS
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        (root / "pyproject.toml").write_text('[tool.pytest.ini_options]\naddopts = "-p no:randomly -p no:syrupy"\n')
        (root / "test_many.py").write_text(TEST)
        for bug, hardware in enumerate(("cpu-x86_64-avx2", "cpu-x86_64-avx512")):
            timed(root, "snapshot", "update", "-q", "--all", BUG=str(bug), EACH=str(each), SNAPSHOT_HARDWARE=hardware)
        sides = "--across", "cpu-x86_64-avx2", "cpu-x86_64-avx512"
        print(f"| {each * TESTS:,} changes | clock | CPU | CPU against JSON | size |\n| --- | --- | --- | --- | --- |")
        costs = {}
        for name in ("json", "md", "html"):
            path = root / f"report.{name}"
            clock, costs[name] = timed(root, "snapshot", "diff", *sides, "--output", path.name)
            against, size = costs[name] / costs["json"], path.stat().st_size / 1000
            print(f"| writing .{name} | {clock:.1f} s | {costs[name]:.1f} s | {against:.1f} times | {size:,.0f} kB |")
        clock, cpu = opened(path, each * TESTS)
        print(f"| opening .html | {clock:.2f} s | {cpu:.2f} s | | |")


if __name__ == "__main__":
    main()
