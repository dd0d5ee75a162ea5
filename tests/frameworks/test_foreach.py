"""torch's operations on lists of tensors: the fused and the looped path match one golden."""

import numpy as np
import pytest

from snapshot import matrix

torch = pytest.importorskip("torch")

OPERANDS = {"add": 2, "sub": 2, "mul": 2, "div": 2, "maximum": 2, "neg": 1, "abs": 1}
SHAPES = [(0,), (5,), (2, 19)]  # the last fills vector registers and leaves a tail


def tensor(rng, shape, device, dtype):
    """Eighths, which every float dtype here holds exactly. None is zero, whose sign no operation promises."""
    numbers = rng.integers(1, 64, shape) * rng.choice([-1, 1], shape)
    if dtype == torch.bool:
        numbers = numbers > 0
    elif dtype.is_complex:
        # No infinity: kernels may turn a complex one into NaN or keep it.
        numbers = (numbers + 1j * rng.integers(1, 64, shape)) / 8
        numbers[rng.random(shape) < 0.1] = complex(np.nan, np.nan)
    elif dtype.is_floating_point:
        numbers = np.where(rng.random(shape) < 0.2, rng.choice([np.inf, -np.inf, np.nan], shape), numbers / 8)
    return torch.from_numpy(numbers).to(dtype).to(device)


def strided(tensors):
    """The same numbers with gaps between them, which sends a GPU down its slow path."""
    return [torch.stack([one, one], dim=-1)[..., 0] for one in tensors]


@matrix(
    device=["cpu", "cuda"],
    dtype=[torch.float32, torch.bfloat16, torch.complex64, torch.int32, torch.bool],
    op=list(OPERANDS),
)
def test_foreach(snapshot, device, dtype, op):
    lists = [[tensor(snapshot.rng, shape, device, dtype) for shape in SHAPES] for _ in range(OPERANDS[op])]
    inputs = dict(zip("ab", lists, strict=False))
    fused, single = getattr(torch, f"_foreach_{op}"), getattr(torch, op)

    result = snapshot.call(lambda: fused(*lists), name="out", inputs=inputs, raises=(RuntimeError, TypeError))
    if not isinstance(result, Exception):  # each path words its refusal in its own way
        snapshot.check(fused(*map(strided, lists)), name="out", inputs=inputs)
        snapshot.check(list(map(single, *lists)), name="out", inputs=inputs)
