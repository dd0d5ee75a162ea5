"""What many leaves and many failing checks cost, as ratios of the CPU time of whole processes in one run.

pip install . && python benchmarks/leaves.py
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

SUITE = """
import os
import numpy as np

NUMBERS = np.random.default_rng(0).random((30_000, 3))
NUMBERS[{"none": slice(0), "one": (20_000, 1), "all": slice(None)}[os.environ["CHANGE"]]] *= 1.01

def test_array(golden_snapshot):
    golden_snapshot.check(NUMBERS)

def test_dicts(golden_snapshot):
    golden_snapshot.check([{"loss": a, "score": b, "weight": c} for a, b, c in NUMBERS.tolist()])

def test_checks(golden_snapshot):
    for row in NUMBERS.reshape(10_000, 9):
        golden_snapshot.check(row)
"""


def seconds(folder: Path, change: str, code: int, *arguments: str) -> float:
    # Without its cache, pytest would rewrite the plugin's modules in every run.
    environment = {**os.environ, "CHANGE": change, "PYTHONDONTWRITEBYTECODE": "", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(
        [sys.executable, "-m", *arguments], cwd=folder, env=environment, capture_output=True, text=True
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode != code:
        sys.exit(done.stdout + done.stderr)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def costs(test: str, changes: dict[str, str]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        folder, pytest = Path(name), ("pytest", "-q", "-p", "snapshot.plugin.hooks", "-k", test)
        (folder / "pyproject.toml").write_text("[tool.snapshot]\n")
        (folder / "test_it.py").write_text(SUITE)
        found = {"record": seconds(folder, "none", 0, *pytest, "--goldens-update")}
        found["pass"] = seconds(folder, "none", 0, *pytest)
        for change, words in changes.items():
            found[f"fail, {words}"] = seconds(folder, change, 1, *pytest)
            if test != "test_checks":
                found[f"diff, {words}"] = seconds(folder, change, 1, "snapshot", "diff", "--pending", "--exit-code")
        found["listing"] = sum(path.stat().st_size for path in folder.glob("goldens/*/*.txt"))
    return found


def least(rounds: int, test: str, changes: dict[str, str]) -> dict[str, float]:
    runs = [costs(test, changes) for _ in range(rounds)]
    return {name: min(run[name] for run in runs) for name in runs[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    changes = {"one": "one number changed", "all": "all changed"}
    array, dicts = (least(rounds, test, changes) for test in ("test_array", "test_dicts"))
    print(f"The listing of the dicts has {dicts.pop('listing'):,} bytes.\n")
    print("| | 30,000 dicts | one array | ratio |\n| --- | --- | --- | --- |")
    for name, cost in dicts.items():
        print(f"| {name} | {cost:.2f} s | {array[name]:.2f} s | {cost / array[name]:.1f} |", flush=True)
    checks = least(rounds, "test_checks", {"all": "all changed"})
    failing, passing = checks["fail, all changed"], checks["pass"]
    print(f"\n10,000 checks take {failing:.2f} s to fail and {passing:.2f} s to pass: {failing / passing:.1f} times.")


if __name__ == "__main__":
    main()
