"""What a passing trace costs, beside the same work without one.

    python benchmarks/trace_cost.py

Each figure is taken inside a real pytest process, as the quickest of several rounds. It needs torch and transformers.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from traces import KERNELS

TESTS = """
import json, os, time, tracemalloc
import numpy as np, pytest

ROUNDS = 1 if "RECORD" in os.environ else 9

def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start

def note(name, *figures):
    with open("figures.jsonl", "a") as out:
        print(json.dumps([name, *figures]), file=out)

@pytest.mark.parametrize("head", ["AutoModel", "AutoModelForCausalLM"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_forward(golden_snapshot, head, dtype):
    import torch, transformers
    model = getattr(transformers, head).from_pretrained("distilbert/distilgpt2", dtype=getattr(torch, dtype)).eval()
    tokens = torch.arange(1000, 1128)[None]
    forward = torch.no_grad()(lambda: model(tokens)[0])
    pairs = []
    while len(pairs) < ROUNDS and sum(map(sum, pairs)) < 5:  # Emulated bfloat16 is very slow.
        pairs.append((seconds(forward), seconds(lambda: golden_snapshot.trace(forward, model, name="out"))))
    note(f"{dtype}, {'with' if 'LM' in head else 'without'} its 50,257 logits", *map(min, zip(*pairs)))

def run(snapshot, taps, size):
    state = np.linspace(0.1, 0.8, size)
    for _ in range(taps):
        state = snapshot.tap(3.9 * state * (1 - state) * float(os.environ.get("DRIFT", 1)), "state")

@pytest.mark.parametrize("taps", [1000, 10_000])
def test_taps(golden_snapshot, taps):
    trace = lambda: golden_snapshot.trace(lambda: run(golden_snapshot, taps, 50), name="out")
    note(taps, min(seconds(trace) for _ in range(min(ROUNDS, 3))))

def test_memory(golden_snapshot):
    tracemalloc.start()
    golden_snapshot.trace(lambda: run(golden_snapshot, 100, 1 << 19))
    note("memory", tracemalloc.get_traced_memory()[1] / 2**20)
"""


def figures(root, *arguments, **variables):
    (root / "figures.jsonl").unlink(missing_ok=True)
    command = [sys.executable, "-m", "pytest", "-p", "no:randomly", *arguments]
    done = subprocess.run(command, cwd=root, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return {name: rest for name, *rest in map(json.loads, (root / "figures.jsonl").read_text().splitlines())}


def main():
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        (root / "pytest.ini").touch()
        (root / "test_cost.py").write_text(TESTS)
        figures(root, "--goldens-update", RECORD="1")
        same, other = figures(root), figures(root, DRIFT=repr(1 + 2e-16), **KERNELS["avx512 without bfloat16"])
    print("| work | identical | other kernels |\n| --- | --- | --- |")
    for name in (name for name in same if "logits" in str(name)):
        cells = [f"{traced / plain - 1:+.0%} on {plain * 1000:.0f} ms" for plain, traced in (same[name], other[name])]
        print(f"| distilgpt2 on 128 tokens in {name} | {' | '.join(cells)} |")
    cells = [f"{one[10_000][0] / one[1000][0]:.1f} times, {one[10_000][0]:.2f} s" for one in (same, other)]
    print(f"| 10,000 taps against 1,000 | {' | '.join(cells)} |")
    cells = [f"{one['memory'][0]:.0f} MiB" for one in (same, other)]
    print(f"| peak memory of 100 taps of 4 MiB, the simulation's own included | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
