"""Trace simulations and training runs of 10 to 10,000 steps, on other kernels and with their update spoiled.

    python benchmarks/motion.py [STEPS ...]

Every verdict comes from a real pytest process, with no options. The spoiled updates run on other kernels too. It needs
torch. Most of the rates are so low that one step is near its tolerance or below it. AdamW stops at 1,000 steps, since
its state would exceed a trace's 100,000 leaves.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

from traces import KERNELS

SIMULATIONS = ("heat", "heat on a fine grid", "orbits", "relaxation", "decay")
OTHER = KERNELS["sse4"] | {"NPY_DISABLE_CPU_FEATURES": "X86_V3,X86_V4,AVX512_ICL,AVX512_SPR"}
VARIANTS = {
    "other kernels": OTHER,
    "other kernels and another order": OTHER | {"REORDER": "1"},
    **{name: OTHER | {"UPDATE": update} for name, update in (("removed", "0"), ("negated", "-1"), ("halved", "0.5"))},
}


def cases_of(lengths):
    simulations = [(name, dtype) for name in SIMULATIONS for dtype in ("float32", "float64")]
    trainings = [(name, dtype) for name in ("SGD", "AdamW") for dtype in ("float32", "bfloat16")] + [("SGD", "float16")]
    # AdamW's weights and state are 22 leaves a step, and a trace may have 100,000.
    return [(*run, steps) for steps in lengths for run in simulations + trainings if run[0] != "AdamW" or steps < 4000]


def failures(root, cases, *arguments, **variables):
    """Return each case's failure from the step that it names on, or None."""
    command = [sys.executable, "-m", "pytest", "-p", "no:randomly", "--junitxml=out.xml", *arguments]
    variables["CASES"] = json.dumps(cases)
    done = subprocess.run(command, cwd=root, env=os.environ | variables, capture_output=True, text=True)
    problems = [next(iter(test), None) for test in ElementTree.parse(root / "out.xml").iter("testcase")]
    if any(problem is not None and "first differs at " not in problem.text for problem in problems):
        sys.exit(done.stdout + done.stderr)
    return [None if problem is None else problem.text.partition("first differs at ")[2] for problem in problems]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("steps", nargs="*", type=int, default=[10, 100, 1000, 10_000])
    cases, notes = cases_of(parser.parse_args().steps), []
    print("| variant | runs | failed | of those, first on their motion |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        (root / "pytest.ini").touch()
        shutil.copy(Path(__file__).with_name("runs.py"), root / "test_runs.py")
        failures(root, cases, "--goldens-update")
        for variant, variables in VARIANTS.items():
            counts = Counter()
            for case, message in zip(cases, failures(root, cases, **variables), strict=True):
                failure = message and message.splitlines()[1].strip()
                counts.update(failed=bool(failure), motion="as far as its golden" in (failure or ""))
                if bool(failure) != ("UPDATE" in variables):
                    notes.append(f"{', '.join(map(str, case))} steps, {variant}: {failure or 'missed'}")
            print(f"| {variant} | {len(cases)} | {counts['failed']} | {counts['motion']} |", flush=True)
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()
