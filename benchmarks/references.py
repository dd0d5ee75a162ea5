"""Count the false alarms and missed bugs of `against`, where one float32 golden judges every variant.

    python benchmarks/references.py [MODEL ...]

The references are recorded with this CPU's own kernels. The variants run on others, under the id of another back end.
Only the quantised model is given a tolerance. This file is also the suite that those pytest processes run. It needs
torch and transformers.
"""

import argparse
import copy
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from contextlib import ExitStack
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from models import BUGS, load, plant

CHOSEN_ON = ("minilm", "distilgpt2", "dinov2", "smollm2", "distilbert", "vit")
HELD_OUT = ("roberta", "flan-t5", "gpt2")
NAMES = os.environ.get("REFERENCE_MODELS", "").split() or [*CHOSEN_ON, *HELD_OUT]
KERNELS = {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_CBWR": "COMPATIBLE"}
DTYPES = ("float32", "bfloat16", "float16")
CASES = [
    (name, dtype, attention, variant)
    for name in NAMES
    for dtype in DTYPES
    for attention in ("fused", "eager")
    for variant in ("clean", *(BUGS if (attention == "eager") == (dtype == "float32") else ()))
]


def trace(snapshot, model, inputs, **options):
    with torch.no_grad():
        snapshot.trace(lambda: model(**inputs)[0], model, **options)


@pytest.mark.parametrize("name", NAMES)
def test_reference_model(snapshot, name):
    trace(snapshot, *load(name, "float32")[:2])


@pytest.mark.parametrize("case", CASES, ids="|".join)
def test_model(snapshot, record_property, case):
    name, dtype, attention, variant = case
    model, inputs, blocks = load(name, dtype, None if attention == "fused" else attention)
    inputs = dict(inputs)
    with ExitStack() as undo:
        if variant != "clean":
            record_property("blame", plant(variant, model, inputs, blocks, dtype, undo))
        trace(snapshot, model, inputs, against=f"test_reference_model[{name}]")


@pytest.mark.skipif("minilm" not in NAMES, reason="it uses MiniLM")
@pytest.mark.parametrize("coarse", ["", "encoder.layer.3"], ids=["int8", "one layer at int4"])
def test_quantised(snapshot, record_property, coarse):
    model, inputs, _ = load("minilm", "float32", "sdpa")
    model = copy.deepcopy(model)
    for name, module in model.named_modules():
        if isinstance(module, torch.nn.Linear):
            levels = 7 if coarse and name.startswith(coarse) else 127
            step = module.weight.data.abs().amax(1, keepdim=True) / levels
            module.weight.data = (module.weight.data / step).round() * step
    record_property("blame", coarse)
    trace(snapshot, model, inputs, against="test_reference_model[minilm]", rel_rms=0.02)


def left_padded(attention):
    model, inputs, _ = load("distilgpt2", "float32", attention)
    return model, {name: tensor.flip(1) for name, tensor in inputs.items()}


def test_reference_padded(snapshot):
    trace(snapshot, *left_padded("sdpa"))


@pytest.mark.parametrize("has_mask", [True, False], ids=["with where", "without where"])
def test_padded(snapshot, record_property, has_mask):
    model, inputs = left_padded("eager")
    record_property("blame", "" if has_mask else "transformer.h.0")
    trace(
        snapshot, model, inputs, against="test_reference_padded", where=inputs["attention_mask"] if has_mask else None
    )


def slow_attention(q, k, v):
    weights = np.exp(q @ k.T / np.sqrt(q.shape[1]))
    return weights / weights.sum(1, keepdims=True) @ v


def slow_norm(x, weight, bias):
    return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5) * weight[0] + bias[0]


functional = torch.nn.functional
# Each has a slow path in numpy, and a fast one in torch.
OPERATIONS = {
    "matmul": (lambda a, b, _: a @ b.T, lambda a, b, _: a @ b.T),
    "attention": (slow_attention, lambda *qkv: functional.scaled_dot_product_attention(*(x[None] for x in qkv))[0]),
    "norm": (slow_norm, lambda x, weight, bias: functional.layer_norm(x, x.shape[1:], weight[0], bias[0])),
    "softmax": (lambda x, *_: np.exp(x) / np.exp(x).sum(1, keepdims=True), lambda x, *_: x.softmax(1)),
    "mlp": (lambda x, a, b: np.maximum(x @ a.T, 0) @ b, lambda x, a, b: (x @ a.T).relu() @ b),
    "silu": (lambda x, y, _: x / (1 + np.exp(-x)) * y, lambda x, y, _: functional.silu(x) * y),
}
OPERANDS = np.random.default_rng(0).normal(size=(3, 96, 64))


@pytest.mark.parametrize("operation", OPERATIONS)
def test_reference_check(snapshot, operation):
    snapshot.check(OPERATIONS[operation][0](*OPERANDS))


@pytest.mark.parametrize("factor", [1, 1.02], ids=["clean", "scaled"])
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("operation", OPERATIONS)
def test_check(snapshot, record_property, operation, dtype, factor):
    record_property("blame", "" if factor == 1 else "the value")
    result = OPERATIONS[operation][1](*torch.tensor(OPERANDS).to(getattr(torch, dtype))) * factor
    snapshot.check(result, against="test_reference_check")


def run(root, *arguments, **variables):
    command = [sys.executable, "-m", "pytest", "-p", "no:randomly", "-p", "no:syrupy", "--junitxml=out.xml", *arguments]
    variables["PYTHONPATH"] = str(Path(__file__).parent.absolute())
    done = subprocess.run(command, cwd=root, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode > ("--goldens-update" not in arguments):
        sys.exit(done.stdout + done.stderr)
    return done.stdout


def outcomes(root):
    """Yield each test's function and case, whether it has a bug, how it ended, and its failure."""
    for test in ElementTree.parse(root / "out.xml").iter("testcase"):
        if test.find("skipped") is None:
            function, _, case = test.get("name").removesuffix("]").partition("[")
            blame = next((one.get("value") for one in test.iterfind("properties/property")), "")
            failure = next((one.text for one in test if one.tag in ("failure", "error")), "")
            if failure and " differs " not in failure:
                sys.exit(f"{test.get('name')} broke:\n{failure}")
            worst = re.search(r"the worst step is (.+?),", failure) if function == "test_quantised" else None
            named = worst or re.search(r"first differs at (.+?),", failure)
            is_named = (named[1] if named else "the value") == blame
            yield function, case, bool(blame), "passed" if not failure else "named" if is_named else "failed", failure


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", help="names from models.py")
    os.environ["REFERENCE_MODELS"] = " ".join(parser.parse_args().models)
    counts, notes = defaultdict(Counter), []
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        (root / "pytest.ini").touch()
        shutil.copy(__file__, root / "test_against.py")
        run(root, "--goldens-update", "-k", "test_reference")
        output = run(root, "-v", "-k", "not test_reference", SNAPSHOT_HARDWARE="cuda-sm90-other", **KERNELS)
        for function, case, has_bug, outcome, failure in outcomes(root):
            if function == "test_model":
                name, _, _, variant = case.split("|")
                row = variant, "chosen on" if name in CHOSEN_ON else "held out"
            else:
                row = f"{function.removeprefix('test_')}, {case.rpartition('-')[2]}", ""
            counts[row].update(["runs", outcome])
            if outcome != ("named" if has_bug else "passed"):
                notes.append(f"{function}[{case}]: {' '.join(failure.splitlines()[:3]) or 'missed'}")
    print("| variant | models | runs | failed | of those, at the right step |\n| --- | --- | --- | --- | --- |")
    for (variant, group), count in sorted(counts.items()):
        print(f"| {variant} | {group} | {count['runs']} | {count['named'] + count['failed']} | {count['named']} |")
    print("\nThe step that comes nearest to its bound, in each run without a bug:")
    for case, rows in re.findall(r"\[(\S+\|clean|int8)\]: .*\n((?:  .*\n)+)", output):
        nearest = max(re.findall(r"(\S+) +(\S+%) +([\d.]+)x", rows), key=lambda row: float(row[2]), default=None)
        print(f"  {case}:", "{} errs by {}, {} of its bound".format(*nearest) if nearest else "identical")
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()
