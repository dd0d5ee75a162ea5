"""Record a corpus for verdicts.py on this CPU: small operations under several kernel sets, and with planted bugs.

    python benchmarks/corpus.py CORPUS.npz

It needs torch. Each kernel set takes effect at import, so each has a process of its own.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

HOME = "native"
KERNELS = {
    HOME: {},
    "one-thread": {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
    "plain-aten": {"ATEN_CPU_CAPABILITY": "default"},
    "plain-blas": {"MKL_CBWR": "COMPATIBLE", "ONEDNN_MAX_CPU_ISA": "SSE41"},
    "plain": {"ATEN_CPU_CAPABILITY": "default", "MKL_CBWR": "COMPATIBLE", "ONEDNN_MAX_CPU_ISA": "SSE41"},
}
# The mantissa bits of an input that the low-precision bug keeps.
KEPT_BITS = {"float64": 23, "float32": 10, "float16": 7, "bfloat16": 4}


def workloads(dtype):
    """Functions of one input, which the bugs spoil."""
    import torch
    from torch.nn import functional

    rng = np.random.default_rng(0)

    def draw(*shape, size=1.0):
        return torch.tensor(rng.standard_normal(shape) * size).to(dtype)

    layers = [draw(128, 128, size=0.09) for _ in range(16)]
    keys, values, columns = draw(1, 4, 48, 32), draw(1, 4, 48, 32), draw(4096, 32)
    filters, stream, square = draw(8, 16, 3, 3), draw(16, 128), draw(96, 96)
    lstm = torch.nn.LSTM(128, 64, 2).requires_grad_(False)
    for parameter in lstm.parameters():
        parameter.data = draw(*parameter.shape, size=0.1)

    def deep(first):
        x = stream
        for weights in [first, *layers[1:]]:
            x = functional.layer_norm(x + functional.gelu(x @ weights), (128,))
        return x

    def gradient(first):
        first = first.clone().requires_grad_()
        deep(first)[:, :5].square().mean().backward()
        return first.grad

    found = {
        "long-matmul": (lambda x: x @ columns, draw(32, 4096)),
        "conv": (lambda x: functional.conv2d(x, filters), draw(2, 16, 16, 16)),
        "attention": (lambda x: functional.scaled_dot_product_attention(x, keys, values), draw(1, 4, 48, 32)),
        "log-softmax": (lambda x: functional.log_softmax(x, -1), draw(8, 512, size=3)),
        "resize": (lambda x: functional.interpolate(x, scale_factor=1.7, mode="bicubic"), draw(1, 4, 16, 16)),
        "lstm": (lambda x: lstm(x)[0], draw(16, 128)),
        "deep": (deep, layers[0]),
        "deep-six-numbers": (lambda x: deep(x)[0, :6], layers[0]),
        "gradient": (gradient, layers[0]),
    }
    if dtype.itemsize >= 4:
        found |= {
            "inverse": (torch.linalg.inv, square),
            "singular-values": (torch.linalg.svdvals, square),
            "matrix-exp": (lambda x: torch.matrix_exp(x / 10), square),
        }
    return found


def variants(x, dtype):
    import torch

    mantissa, exponent = torch.frexp(x.double())
    steps = 2 ** (KEPT_BITS[dtype] + 1)
    spoiled = x.clone()
    spoiled.view(-1)[-1] = 0
    return {
        "scaled": x * 1.05,
        "last-input-lost": spoiled,
        "low-precision": torch.ldexp((mantissa * steps).round() / steps, exponent).to(x.dtype),
    }


def record(kernels, path):
    import torch

    arrays = {}
    for dtype in KEPT_BITS:
        for name, (function, x) in workloads(getattr(torch, dtype)).items():
            for variant, given in ({"clean": x} | (variants(x, dtype) if kernels == HOME else {})).items():
                result = function(given)
                arrays[f"{kernels}|{name}|{dtype}|{variant}"] = (
                    result if dtype == "float64" else result.float()
                ).numpy()
    np.savez(path, **arrays)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--kernels", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.kernels:
        record(arguments.kernels, arguments.corpus)
        return
    arrays = {}
    with tempfile.TemporaryDirectory() as scratch:
        for kernels, variables in KERNELS.items():
            part = Path(scratch, f"{kernels}.npz")
            subprocess.run(
                [sys.executable, __file__, part, "--kernels", kernels], env=os.environ | variables, check=True
            )
            with np.load(part) as file:
                arrays |= file
    np.savez(arguments.corpus, **arrays)


if __name__ == "__main__":
    main()
