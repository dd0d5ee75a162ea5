"""Count false alarms and missed bugs on a corpus of drifts and planted bugs, beside two other tools.

    python benchmarks/verdicts.py CORPUS.npz

The corpus has one array for each key `kernels|workload|dtype|variant`. The variant is `clean` or a bug's name.
All bugs ran under one kernel set, whose clean arrays are the goldens. benchmarks/corpus.py records such a file.
Every verdict of golden-snapshot and pytest-regressions comes from a real pytest process.

Only arrays that differ from the golden count, and each test in half precision also has a float32 golden. A drift is
judged by a calibration that did not see its kernel set. A bug counts as missed if any of the calibrations misses it.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

# Each case has a test and a golden of its own, so that one run judges them all.
TESTS = """
import json, os
import ml_dtypes, numpy as np, pytest

SETTINGS = json.load(open("settings.json"))
CORPUS = np.load(SETTINGS["corpus"])
each_case = pytest.mark.parametrize("case", SETTINGS["cases"], ids=range(len(SETTINGS["cases"])))

def array(case):
    kernels, workload, dtype, variant = case
    if "KERNELS" in os.environ:
        kernels, variant = os.environ["KERNELS"], "clean"
    return CORPUS["|".join([kernels, workload, dtype, variant])]

@each_case
def test_ours(golden_snapshot, case):
    if case[2] in ("float16", "bfloat16"):  # A test in half precision usually runs in float32 too.
        golden_snapshot.check(CORPUS[f"{SETTINGS['home']}|{case[1]}|float32|clean"], name="out", dtype="float32")
    golden_snapshot.check(array(case).astype(getattr(ml_dtypes, case[2], case[2])), name="out", dtype=case[2])

@each_case
def test_theirs(ndarrays_regression, case):
    ndarrays_regression.check({"out": array(case)})
"""
EXACT = '[[tool.snapshot.tolerance]]\nsetup = "same"\nexact = true\n'
HOME, AWAY = "cpu-home", "cpu-away"


class Case(NamedTuple):
    kernels: str
    workload: str
    dtype: str
    variant: str

    @property
    def is_bug(self):
        return self.variant != "clean"

    def __str__(self):
        return f"{self.workload} {self.dtype} {self.variant if self.is_bug else self.kernels}"


class Corpus:
    def __init__(self, path):
        self.path = path.resolve()
        with np.load(path) as file:
            self.arrays = {Case(*key.split("|")): array for key, array in file.items()}
        (self.home,) = {case.kernels for case in self.arrays if case.is_bug}
        self.others = sorted({case.kernels for case in self.arrays} - {self.home})
        self.cases = [
            case for case, array in self.arrays.items() if not np.array_equal(array, self.golden(case), equal_nan=True)
        ]
        self.bugs = [case for case in self.cases if case.is_bug]
        self.drifts = [case for case in self.cases if not case.is_bug]

    def golden(self, case):
        return self.arrays[case._replace(kernels=self.home, variant="clean")]


class Replay:
    def __init__(self, corpus, root):
        self.corpus, self.root = corpus, root
        (root / "settings.json").write_text(
            json.dumps({"corpus": str(corpus.path), "cases": corpus.cases, "home": corpus.home})
        )
        (root / "test_corpus.py").write_text(TESTS)
        self.configure("")

    def configure(self, rules):
        (self.root / "pyproject.toml").write_text(f"[tool.pytest.ini_options]\n{rules}")

    def run(self, *arguments, hardware=HOME, plugins="-p golden_snapshot -k ours", codes=(0,), **variables):
        variables |= {"SNAPSHOT_HARDWARE": hardware, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": plugins}
        command = [sys.executable, "-m", *arguments]
        done = subprocess.run(command, cwd=self.root, env=os.environ | variables, capture_output=True, text=True)
        if done.returncode not in codes:
            sys.exit(f"{' '.join(arguments)} exited with {done.returncode}:\n{done.stdout}{done.stderr}")

    def failing(self, sign="differs from its golden", **options):
        """The cases that fail. `sign` tells a verdict from a broken test."""
        self.run("pytest", "--junitxml=results.xml", codes=(0, 1), **options)
        failing = set()
        for case, test in zip(
            self.corpus.cases, ElementTree.parse(self.root / "results.xml").iter("testcase"), strict=True
        ):
            for problem in test:
                if sign not in problem.text:
                    sys.exit(f"{case} broke:\n{problem.text}")
                failing.add(case)
        return failing

    def calibrate(self, kernel_sets):
        (self.root / "goldens/test_corpus/tolerances.toml").unlink(missing_ok=True)
        runs = [f"--env=SNAPSHOT_HARDWARE={AWAY} KERNELS='{kernels}'" for kernels in kernel_sets] or ["--env=NONE=1"]
        self.run("snapshot", "calibrate", *runs, codes=(0, 1), KERNELS=self.corpus.home)


def torch_failing(corpus):
    import torch

    failing = set()
    for case in corpus.cases:
        pair = (torch.from_numpy(side) for side in (corpus.arrays[case], corpus.golden(case)))
        try:
            torch.testing.assert_close(*(side.to(getattr(torch, case.dtype)) for side in pair), equal_nan=True)
        except AssertionError:
            failing.add(case)
    return failing


def rows(corpus, replay):
    """Each is a name, the cases that it is judged on, and those that failed."""
    if find_spec("pytest_regressions"):
        plugins = "-p pytest_regressions.plugin -p pytest_datadir.plugin -k theirs"
        replay.run("pytest", "--regen-all", plugins=plugins, KERNELS=corpus.home)
        yield "pytest-regressions' default", corpus.cases, replay.failing("not sufficiently close", plugins=plugins)
    else:
        print("pytest-regressions is not installed, so its row is left out", file=sys.stderr)
    if find_spec("torch"):
        yield "torch.testing's default", corpus.cases, torch_failing(corpus)
    else:
        print("torch is not installed, so its row is left out", file=sys.stderr)

    replay.run("snapshot", "update", KERNELS=corpus.home)
    default = replay.failing(hardware=AWAY)
    yield "default, float32", [case for case in corpus.cases if case.dtype == "float32"], default
    yield "default, on another setup", corpus.cases, default
    yield "default, on the same setup", corpus.bugs, replay.failing()

    # A drift is judged without its own kernel set. A bug counts as caught only if every calibration catches it.
    alarms, caught = set(), set(corpus.bugs)
    for left_out in [*corpus.others, None]:
        replay.calibrate([kernels for kernels in corpus.others if kernels != left_out])
        failing = replay.failing(hardware=AWAY)
        alarms |= {case for case in failing if case.kernels == left_out}
        caught &= failing
    yield "calibrated, on another setup", corpus.cases, alarms | caught
    yield "calibrated, on the same setup", corpus.bugs, replay.failing()
    replay.configure(EXACT)
    yield 'the same, with setup = "same" and exact = true', corpus.bugs, replay.failing()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    path = parser.parse_args().corpus
    try:
        corpus = Corpus(path)
    except (OSError, ValueError, TypeError, KeyError) as error:
        parser.error(f"{path} is not a corpus as --help describes it: {error}")
    remaining = []
    print("| rule | false alarms | missed bugs |\n| --- | --- | --- |")
    with tempfile.TemporaryDirectory() as scratch:
        for name, cases, failing in rows(corpus, Replay(corpus, Path(scratch))):
            drifts, bugs = ([case for case in cases if case.is_bug == is_bug] for is_bug in (False, True))
            alarms, missed = [case for case in drifts if case in failing], [c for c in bugs if c not in failing]
            counts = [
                f"{len(some)} of {len(all_)}" if all_ else "" for some, all_ in [(alarms, drifts), (missed, bugs)]
            ]
            print(f"| {name} | {' | '.join(counts)} |", flush=True)
            if not name.startswith(("pytest", "torch")):
                remaining += [(f"{name}: false alarms", alarms), (f"{name}: missed bugs", missed)]
    for title, cases in remaining:
        if cases:
            print(f"\n{title}", *cases, sep="\n  ")


if __name__ == "__main__":
    main()
