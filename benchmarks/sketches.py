"""What sketches save, and what they still see. Every verdict comes from a real pytest process.

    python benchmarks/sketches.py size logits speed
    python benchmarks/sketches.py --corpus CORPUS.npz

`size` and `logits` need torch, transformers and distilgpt2. The corpus is one for verdicts.py.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from suites import NOTHING, NUMPY, OURS, Suite
from verdicts import AWAY, Corpus, Replay

OTHER_KERNELS = {"ATEN_CPU_CAPABILITY": "default", "MKL_CBWR": "COMPATIBLE", "ONEDNN_MAX_CPU_ISA": "SSE41"}
DTYPES = "float32", "float16", "bfloat16"
SHARES = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 100, 1000]

MODEL = """
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

NAME = "distilbert/distilgpt2"
TEXT = "Rain fell on the old stone bridge, and the river rose until the miller had to carry his sacks upstairs. "

def logits(dtype, start=0):
    tokens = AutoTokenizer.from_pretrained(NAME)(TEXT * 8, return_tensors="pt").input_ids[:, start : start + 128]
    with torch.no_grad():
        return AutoModelForCausalLM.from_pretrained(NAME, dtype=getattr(torch, dtype))(tokens).logits[0]
"""
TWENTY = """
import pytest
from model import logits

@pytest.mark.parametrize("start", range(20))
def test_logits(golden_snapshot, start):
    golden_snapshot.check(logits("float32", start), sketch=True)
"""
SAVE = f"""
import sys, numpy, model
for dtype in {DTYPES}:
    numpy.save(f"{{sys.argv[1]}}-{{dtype}}.npy", model.logits(dtype).float().numpy())
"""
# The element that changes is not in the sketch's sample.
CHANGED = f"""
import os, ml_dtypes, numpy as np, pytest

SCALED = [f"{{part}} {{share}}" for part in ("element", "row") for share in {SHARES}]

@pytest.mark.golden(id="logits")
@pytest.mark.parametrize("change", ["none"] if "RECORD" in os.environ else ["none", "swap", "nan", *SCALED])
@pytest.mark.parametrize("dtype", {DTYPES})
def test_logits(golden_snapshot, dtype, change):
    logits = np.load(f"{{os.environ['KERNELS']}}-{{dtype}}.npy")
    part, _, share = change.partition(" ")
    if part == "swap":
        logits[[70, 71]] = logits[[71, 70]]
    elif part == "nan":
        logits[70, 12345] = np.nan
    elif share:
        logits[(70, 12345) if part == "element" else 70] *= 1 + float(share)
    golden_snapshot.check(logits.astype(getattr(ml_dtypes, dtype, dtype)), sketch=True)
"""
# The corpus has only small arrays, which stay whole. The usual sample is a third of one, so 64 are tried too.
FORCING = "from snapshot.values import sketches\nsketches.LARGEST_WHOLE, sketches.SAMPLED = 0, {}\n"


def python(folder, *arguments, codes=(0,), **variables):
    variables |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": "-p golden_snapshot"}
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode not in codes:
        sys.exit(done.stdout[-3000:] + done.stderr[-3000:])


def write(folder, **modules):
    (folder / "pytest.ini").touch()
    for name, text in modules.items():
        (folder / f"{name}.py").write_text(text)


def size(folder):
    write(folder, model=MODEL, test_twenty=TWENTY)
    python(folder, "-m", "snapshot", "update")
    stored = sum(path.stat().st_size for path in folder.glob("goldens/*/*"))
    print(f"twenty tests of 128 x 50,257 logits: {stored / 1e6:.2f} MB, and {20 * 128 * 50257 * 4 / 1e6:.0f} MB whole")


def logits(folder):
    write(folder, model=MODEL, save=SAVE, test_changed=CHANGED)
    python(folder, "save.py", "home")
    python(folder, "save.py", "away", **OTHER_KERNELS)
    python(folder, "-m", "snapshot", "update", KERNELS="home", RECORD="1", SNAPSHOT_HARDWARE="cpu-home")
    print("| dtype | kernels | elements that moved | unchanged | swap | NaN | one element | one row |")
    print("|" + " --- |" * 8)
    for kernels in ("home", "away"):
        variables = {"KERNELS": kernels, "SNAPSHOT_HARDWARE": f"cpu-{kernels}"}
        python(folder, "-m", "pytest", "--junitxml=results.xml", codes=(1,), **variables)
        tests = ElementTree.parse(folder / "results.xml").iter("testcase")
        problems = {test.get("name"): test[0].text for test in tests if len(test)}
        if broken := [text for text in problems.values() if "differs from its golden" not in text]:
            sys.exit(broken[0])
        for dtype in DTYPES:
            failing = {name[:-1].partition(f"[{dtype}-")[2] for name in problems}
            moved = np.mean(np.load(folder / f"home-{dtype}.npy") != np.load(folder / f"{kernels}-{dtype}.npy"))
            cells = ["fails" if change in failing else "passes" for change in ("none", "swap", "nan")]
            cells += [smallest_seen(part, failing) for part in ("element", "row")]
            print(f"| {dtype} | {kernels} | {moved:.0%} | {' | '.join(cells)} |", flush=True)


def smallest_seen(part, failing):
    """Return the smallest change from which on all are seen."""
    missed = [at for at, share in enumerate(SHARES) if f"{part} {share}" not in failing]
    seen = SHARES[max(missed, default=-1) + 1 :]
    return f"{seen[0]:,.1%}" if seen else "none"


def speed(folder):
    sketching = replace(OURS, title="sketch", check=OURS.check.replace("name=name", "name=name, sketch=True"))
    suites = [Suite(folder / str(at), tool, 1, 1, 64 << 20) for at, tool in enumerate([NOTHING, sketching, NUMPY])]
    costs = {suite: [] for suite in suites}
    for suite in suites:
        suite.record()
    for suite in suites * 5:
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        mib = suite.pytest(NOISE=1e-6).mib
        costs[suite].append((sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, mib))
    base, ours, peer = (np.array([min(np.array(one)[:, 0]), max(np.array(one)[:, 1])]) for one in costs.values())
    for title, (seconds, mib) in ("its sketch", ours - base), (NUMPY.title, peer - base):
        print(f"a drifted 256 MiB array against {title}: {seconds:.2f} s of CPU and {mib:,.0f} MiB added")
    print(f"the sketch takes {(ours - base)[0] / (peer - base)[0]:.2f} times as long")


def verdicts(folder, corpus):
    print("| stored | setup | false alarms | missed bugs |\n| --- | --- | --- | --- |")
    for stored, sampled in ("whole", 1024), ("sketched", 1024), ("sketched with a sample of 64", 64):
        rule = "" if stored == "whole" else "[[tool.snapshot.tolerance]]\nsketch = true\n"
        (root := folder / stored).mkdir()
        (root / "conftest.py").write_text(FORCING.format(sampled))
        replay = Replay(corpus, root)
        replay.configure(rule)
        replay.run("snapshot", "update", KERNELS=corpus.home)
        if any("a sketch" in path.read_text() for path in root.glob("goldens/*/*.txt")) != bool(rule):
            sys.exit(f"the corpus was not stored {stored}")
        for setup, failing in ("other", replay.failing(hardware=AWAY)), ("same", replay.failing()):
            alarms = f"{len(failing.intersection(corpus.drifts))} of {len(corpus.drifts)}" if setup == "other" else ""
            print(f"| {stored} | {setup} | {alarms} | {len(set(corpus.bugs) - failing)} of {len(corpus.bugs)} |")


def main():
    parts = {part.__name__: part for part in (size, logits, speed)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}")
    parser.add_argument("--corpus", type=Path)
    arguments = parser.parse_args()
    if not (arguments.parts or arguments.corpus) or not parts.keys() >= set(arguments.parts):
        parser.error(f"give --corpus, or some of {', '.join(parts)}")
    for name in arguments.parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))
    if arguments.corpus:
        with tempfile.TemporaryDirectory() as folder:
            verdicts(Path(folder), Corpus(arguments.corpus))


if __name__ == "__main__":
    main()
