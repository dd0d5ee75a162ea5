"""Count how often a failing trace names the right inner module, or the right step's backward pass.

    python benchmarks/inside.py samples [MODEL ...]
    python benchmarks/inside.py backward [MODEL ...]
    python benchmarks/inside.py kinks

The goldens are recorded with this CPU's own kernels, and another process replays them on others. It calls the tracer
itself, since a failing test would also record a pending value each time. It needs torch and transformers.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from contextlib import ExitStack, closing, nullcontext
from functools import partial
from pathlib import Path

import numpy as np
import torch
import transformers
from models import LOWER, change_output, load
from torch import nn
from torch.utils.checkpoint import checkpoint

from snapshot.compare.tolerance import Policy
from snapshot.compare.verdict import TraceComparison
from snapshot.report.finding import Finding
from snapshot.store.model import Golden, Key, Place
from snapshot.store.reader import Store
from snapshot.store.spool import Spool
from snapshot.store.writer import write_store
from snapshot.trace.run import TraceRun
from snapshot.trace.tracer import Tracer

KERNELS = {"ATEN_CPU_CAPABILITY": "default", "ONEDNN_MAX_CPU_ISA": "AVX512_CORE", "MKL_CBWR": "COMPATIBLE"}
DTYPES = ("float32", "bfloat16")
NAMES = {
    "samples": ("minilm", "distilgpt2", "dinov2", "smollm2", "distilbert", "t5"),
    "backward": ("relu", "minilm", "distilgpt2", "dinov2"),
    "kinks": tuple(f"relu-{seed}" for seed in range(100)),
}
KEY = Key("test", "trace", "")


def relu_network(seed, dtype):
    rng = np.random.default_rng(seed)
    layers = [(nn.LayerNorm(128), nn.Linear(128, 256), nn.Linear(256, 256), nn.Linear(256, 128)) for _ in range(4)]
    model = nn.Sequential(*(nn.Sequential(norm, a, nn.ReLU(), b, nn.ReLU(), c) for norm, a, b, c in layers))
    for linear in (one for one in model.modules() if isinstance(one, nn.Linear)):
        for parameter in linear.parameters():  # torch's own generator differs between kernels.
            parameter.data = torch.tensor(rng.normal(size=parameter.shape) / linear.in_features**0.5)
    batch = torch.tensor(rng.normal(size=(2, 16, 128))).to(getattr(torch, dtype)).requires_grad_()
    return model.to(batch.dtype), lambda: model(batch), list(model.named_children())


def network(name, dtype):
    """Return the model, a function that runs it, and its blocks by name."""
    if name.startswith("relu"):
        return relu_network(int(name.partition("-")[2] or 0), dtype)
    model, inputs, blocks = load(name, dtype)
    cache = {"use_cache": False} if model.can_generate() else {}
    body = model if model.config.is_encoder_decoder else model.base_model  # The logits would take most of the time.
    return model, lambda: body(**inputs, **cache)[0], blocks


def training(forward):
    output = forward()
    target = torch.tensor(np.random.default_rng(1).normal(size=output.shape)).float()
    loss = (output - target).square().mean()
    loss.backward()
    return loss.detach()


def trace(mode, model, forward, spool, comparison=None):
    model.zero_grad()
    fn = torch.no_grad()(forward) if mode == "samples" else partial(training, forward)
    tracer = Tracer(fn, model, None, nullcontext, backward=mode != "samples")
    return tracer.run(TraceRun(spool, lambda _: comparison, None))


def forward_faults(blocks, dtype):
    """Yield the kind of each fault, the module to be named, and a function that plants it in an ExitStack."""
    limit = torch.finfo(LOWER[dtype]).max
    changes = {
        "scaled by 2%": lambda x: x * 1.02,
        "scaled by 10%": lambda x: x * 1.1,
        "cast to less": lambda x: x.float().clamp(-limit, limit).to(LOWER[dtype]).to(x.dtype),
        "a token zeroed": lambda x: x.index_fill(1, torch.tensor([2]), 0),
    }
    name, block = blocks[len(blocks) // 2]
    for inner, module in block.named_modules(prefix=name):
        if not any(module.children()):
            for kind, change in changes.items():
                yield kind, inner, lambda undo, one=module, how=change: undo.enter_context(change_output(one, how))


class Wrong(torch.autograd.Function):
    @staticmethod
    def forward(context, x, change):
        context.change = change
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        return context.change(gradient), None


def backward_faults(blocks, _):
    """The faults are in one branch inside a block, where the residual path dilutes them."""

    def plant(module, change, undo):
        undo.enter_context(module.register_forward_pre_hook(lambda _, given: Wrong.apply(given[0], change)))

    def drop_term(norm, undo):
        def hook(norm, given, output):  # The norm's backward pass takes the variance for a constant.
            x = given[0].float()
            scaled = (x - x.mean(-1, keepdim=True)) * (x.var(-1, False, keepdim=True) + norm.eps).rsqrt().detach()
            wrong = (scaled * norm.weight + norm.bias).to(output.dtype)
            return output.detach() + (wrong - wrong.detach())

        undo.enter_context(norm.register_forward_hook(hook))

    for name, block in blocks[1], blocks[-2]:
        *_, last = (one for one in block.modules() if getattr(one, "weight", torch.ones(1)).ndim > 1)
        norm = next(one for one in block.modules() if isinstance(one, nn.LayerNorm))
        yield "scaled by 5%", name, partial(plant, last, lambda gradient: gradient * 1.05)
        yield "a missed token", name, partial(plant, last, lambda one: one.index_fill(1, torch.tensor([2]), 0))
        yield "a dropped term", name, partial(drop_term, norm)


def checkpointed(blocks, undo, *, reentrant):
    def forward(own, *arguments, **keywords):
        return checkpoint(partial(own, **keywords), *arguments, use_reentrant=reentrant)

    for _, block in blocks:
        block._call_impl = partial(forward, block._call_impl)  # The hooks run inside it, as in transformers.
        undo.callback(delattr, block, "_call_impl")


def record(mode, name, dtype, path):
    model, forward, _ = network(name, dtype)
    with closing(Spool()) as spool:
        value = trace(mode, model, forward, spool)
        sizes = []
        for stored in [value._replace(samples=())] * (mode == "samples") + [value]:
            with path.open("w+b") as out:
                write_store(out, Place("test_it.py", "cpu-x86_64"), [Golden(KEY, stored)])
            sizes.append(path.stat().st_size)
    if mode == "samples":
        print(f"{name} in {dtype}: {len(value.samples)} samples add {(sizes[1] - sizes[0]) / 1000:.0f} kB", flush=True)


def replay(mode, name, dtype, path):
    """Yield each case's kind, the name that it should give, and the finding if it fails."""
    model, forward, blocks = network(name, dtype)
    cases = [("no fault", "", lambda _: None)]
    if mode != "kinks":
        cases += (forward_faults if mode == "samples" else backward_faults)(blocks, dtype)
    runs = [(*case, None) for case in cases]
    if mode == "backward":  # Each fault runs with one of the two kinds of checkpoint.
        runs += [(*cases[0], True), *((*case, bool(number % 2)) for number, case in enumerate(cases))]
    with Store.open(path) as store:
        golden = store.golden(KEY).value
        for kind, blame, plant, reentrant in runs:
            with ExitStack() as undo:
                plant(undo)
                if reentrant is not None:
                    checkpointed(blocks, undo, reentrant=reentrant)
                comparison = TraceComparison(golden, Policy())
                trace(mode, model, forward, undo.enter_context(closing(Spool())), comparison)
                failures = comparison.verdict().failures
                yield kind, blame, Finding(golden, None, failures) if failures else None


def judge(mode, names, folder):
    counts = defaultdict(Counter)
    for name in names:
        for dtype in DTYPES:
            for kind, blame, finding in replay(mode, name, dtype, folder / f"{name}-{dtype}.h5"):
                is_named = bool(finding) and finding.steps.cause[1] == blame != ""
                counts[dtype, kind].update(runs=1, failed=bool(finding), named=is_named)
                if (finding or (blame and mode != "samples")) and not is_named:
                    said = [finding.steps.origin, *finding.steps.first_lines({})] if finding else ["it passes"]
                    print(f"{name} in {dtype}, {kind} {blame}: {'; '.join(said)[:400]}", flush=True)
    print("| dtype | fault | runs | failed | of those, named rightly |\n| --- | --- | --- | --- | --- |")
    for (dtype, kind), count in sorted(counts.items()):
        print(f"| {dtype} | {kind} | {count['runs']} | {count['failed']} | {count['named']} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("mode", choices=NAMES)
    parser.add_argument("models", nargs="*", help='names from models.py, or "relu"')
    parser.add_argument("--goldens", type=Path, help="replay the goldens in this folder")
    given = parser.parse_args()
    names = given.models or NAMES[given.mode]
    transformers.logging.disable_progress_bar()
    if given.goldens:
        return judge(given.mode, names, given.goldens)
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            for dtype in DTYPES:
                record(given.mode, name, dtype, Path(folder, f"{name}-{dtype}.h5"))
        command = [sys.executable, *sys.argv, "--goldens", folder]
        return subprocess.run(command, env=KERNELS | os.environ).returncode


if __name__ == "__main__":
    sys.exit(main())
