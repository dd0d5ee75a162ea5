"""Realistic values, the honest noise that they come with, and the changes that a bug makes to them.

Each family is a function of a random generator, a length and a `Kernel`. It draws the same inputs whatever the kernel,
so two kernels give results that differ only by rounding.
"""

from itertools import pairwise
from typing import NamedTuple

import ml_dtypes
import numpy as np

DTYPES = {"float64": np.float64, "float32": np.float32, "float16": np.float16, "bfloat16": ml_dtypes.bfloat16}
LENGTHS = {"short": 7, "long": 400}
KERNELS = ("forward", "backward", "pairwise", "in blocks", "shuffled", "shuffled again")  # The first gives the goldens.


class Kernel:
    """Arithmetic as one back end does it. Like real ones, it computes half precision in float32 and then rounds."""

    def __init__(self, name, dtype):
        self.name, self.dtype = name, DTYPES[dtype]
        self.work = np.float64 if dtype == "float64" else np.float32

    def __call__(self, x):
        """Round as a stored tensor is."""
        return np.asarray(x).astype(self.work).astype(self.dtype).astype(self.work)

    def sum(self, terms):
        """Add up along the first axis."""
        terms = np.asarray(terms, self.work)
        if self.name == "pairwise":
            return np.ascontiguousarray(np.moveaxis(terms, 0, -1)).sum(-1)
        if self.name.startswith("shuffled"):
            terms = np.random.default_rng(len(self.name)).permutation(terms)
        if self.name == "in blocks" and len(terms) > 2:
            edges = np.linspace(0, len(terms), min(5, len(terms))).astype(int)
            terms = np.array([terms[start:stop].cumsum(0)[-1] for start, stop in pairwise(edges)])
        return (terms[::-1] if self.name == "backward" else terms).cumsum(0)[-1]

    def matmul(self, x, w):
        return self.sum(self(x).T[:, :, None] * self(w)[:, None, :])

    def exp(self, x):
        x = np.asarray(x, self.work)
        if self.name == "backward":
            return np.exp2(x * self.work(np.log2(np.e)))
        return np.exp(x.astype(np.longdouble)).astype(self.work) if self.name == "pairwise" else np.exp(x)

    def tanh(self, x):
        return np.tanh(x) if self.name in ("forward", "pairwise") else 1 - 2 / (self.exp(2 * np.minimum(x, 40)) + 1)


def linear(rng, rows, columns, k, inner=48):
    return k.matmul(rng.normal(size=(rows, inner)), rng.normal(size=(inner, columns)) / np.sqrt(inner))


def around(rng, shape, k):
    """Return numbers between about 0.4 and 1.6 that are sums of many terms."""
    return k.sum(k(rng.uniform(0, 1 / 6, (12, *shape))))


def activations(rng, n, k):
    return linear(rng, n, 24, k)


def two_layers(rng, n, k):
    x = k(linear(rng, n, 32, k))
    gelu = x * (1 + k.tanh(k.work(0.8) * (x + k.work(0.045) * x**3))) / 2
    return x + k(k.matmul(gelu, rng.normal(size=(32, 32)) / 4))


def updated_weights(rng, n, k):
    gradient = k(k.matmul(k(np.tanh(linear(rng, n, 16, k))), rng.normal(size=(16, 24))))
    return k(rng.normal(size=(n, 24)) / 5) - k.work(0.01) * gradient


def gelu(rng, n, k):
    x = 2 * linear(rng, n, 16, k)
    return x * (1 + k.tanh(k.work(0.8) * (x + k.work(0.045) * x**3))) / 2


def uneven_rows(rng, n, k):
    return linear(rng, n, 16, k) * k(10 ** rng.uniform(-1.5, 1.5, (n, 1)))


def mostly_zero(rng, n, k):
    return np.maximum(linear(rng, n, 48, k) - 1.75, 0)


def sparse(rng, n, k):
    return linear(rng, n, 24, k) * (rng.random((n, 24)) < 0.15)


def probabilities(rng, n, k):
    logits = 3 * linear(rng, n, 20, k)
    weights = k.exp(logits - logits.max(1, keepdims=True))
    return weights / k.sum(weights.T)[:, None]


def p_values(rng, n, k):
    deepest = {np.float64: 150, np.float16: 7}.get(k.dtype, 50)
    return k.exp(-around(rng, (n,), k) * k(rng.uniform(0, deepest, n)))


def masked_scores(rng, n, k):
    mask = -999 if k.dtype == np.float16 else -1e9
    return np.where(rng.random((n, 12)) < 0.4, k(mask), linear(rng, n, 12, k) / 10)


def boxes(rng, n, k):
    centres, sides = around(rng, (n, 2), k) * k(rng.uniform(50, 800, (n, 2))), k.exp(4 + linear(rng, n, 2, k) / 2)
    scores = 1 / (1 + k.exp(1 - linear(rng, n, 1, k)))
    return np.hstack([centres - sides / 2, centres + sides / 2, scores])


def table(rng, n, k):
    units = [300, 2e4, 1e-3, 1.2, 0.05] if k.dtype == np.float16 else [300, 1e5, 1e-9, 1.2, 2e-4]
    return around(rng, (n, 5), k) * k(units)


def table_with_a_mask(rng, n, k):
    values = around(rng, (n, 4), k) * k([500, 40, 2000, 1e-3])
    values[::3, 3] = -1e4 if k.dtype == np.float16 else -1e9
    return values


def large_then_small(rng, n, k):
    small = 1e-3 if k.dtype == np.float16 else 1e-6
    return np.concatenate([linear(rng, n, 6, k).ravel(), k(small) * linear(rng, n, 4, k).ravel()])


def metrics(rng, n, k):
    sizes = [2, 150, 0.99, {np.float64: 1e-80, np.float16: 2e-4}.get(k.dtype, 1e-20), 1.3, 0.02, 30]
    return around(rng, (n,), k) * k(np.resize(sizes, n))


def waves(rng, n, k, count=12):
    phases = np.linspace(0, 2 * np.pi, n) * np.arange(1, count + 1)[:, None] + rng.uniform(0, 7, (count, 1))
    return k(np.sin(phases) / np.arange(1, count + 1)[:, None] ** 2)


def field(rng, n, k):
    return k.sum(waves(rng, 8 * n, k))


def field_on_an_offset(rng, n, k):
    offset = {np.float64: 6e6, np.float32: 101325}.get(k.dtype, 30)
    return k.sum([np.full(8 * n, offset), *2 * waves(rng, 8 * n, k)])


def residuals(rng, n, k):
    x, w = rng.normal(size=(4 * n, 24)), rng.normal(size=(24, 1)) / 5
    return (k(x @ w + rng.normal(size=(4 * n, 1)) / 10) - k.matmul(x, w)).ravel()


def exact_zeros_in_theory(rng, n, k):
    """Forces in a symmetric arrangement: a few cancel, and leave only rounding residue."""
    terms = k(rng.normal(size=(12, 3 * n)))
    cancels = np.arange(3 * n) % 7 == 3
    terms[6:, cancels] = -terms[:6, cancels]
    return k.sum(terms).reshape(n, 3)


def scalar(rng, n, k):
    return k.sum(linear(rng, n, 8, k).ravel() ** 2) / (8 * n)


def loss_curve(rng, n, k):
    return k.exp(-np.linspace(0, 9, 2 * n)) * around(rng, (2 * n,), k) * 4


def trajectory(rng, n, k):
    state, steps = k(rng.normal(size=(1, 6))), []
    turn = np.linalg.qr(rng.normal(size=(6, 6)))[0].round(4) * 0.98
    for _ in range(n):
        steps.append(state := k.sum(state.T * k(turn))[None])
    return np.vstack(steps)


FAMILIES = {
    family.__name__.replace("_", " "): family
    for family in (
        *(activations, two_layers, gelu, uneven_rows, mostly_zero, sparse, probabilities, p_values, masked_scores),
        *(boxes, table, table_with_a_mask, large_then_small, metrics, field, field_on_an_offset, residuals),
        *(updated_weights, exact_zeros_in_theory, scalar, loss_curve, trajectory),
    )
}
CHANGES = ("zero", "scale", "negate", "shift", "swap", "stale")
EXTENTS = ("element", "run", "row", "column", "all")


class Subject(NamedTuple):
    """One golden."""

    family: str
    length: str
    dtype: str
    seed: int

    def value(self, kernel=KERNELS[0], other_inputs=False):
        rng = np.random.default_rng([self.seed, other_inputs])
        with np.errstate(all="ignore"):
            found = FAMILIES[self.family](rng, LENGTHS[self.length], Kernel(kernel, self.dtype))
            return np.asarray(found).astype(DTYPES[self.dtype])


def chosen(golden, extent, rng):
    """Return the flat positions that a change affects, or None. Half of the time, it is the smallest numbers."""
    sizes, positions = np.abs(golden.astype(np.float64)), np.arange(golden.size).reshape(golden.shape)
    if extent == "all":
        return positions.ravel()
    if not sizes.any() or not golden.ndim or (golden.ndim == 1 and extent in ("row", "column")):
        return None
    if extent == "element":
        options = np.flatnonzero(sizes)[:, None]
    elif extent == "run":
        width = max(3, golden.size // 8)
        options = np.arange(0, golden.size - width + 1, max(1, width // 2))[:, None] + np.arange(width)
    else:
        options = positions if extent == "row" else positions.T
    typical = np.median(sizes.ravel()[options], axis=1)
    return options[typical.argmin() if rng.random() < 0.5 else rng.integers(len(options))]


def changed(array, stale, at, change, rng):
    """Return the array with a change at the flat positions `at`. `stale` is the result for other inputs."""
    flat = array.astype(np.float64).ravel()
    part = flat[at]
    flat[at] = {
        "zero": lambda: 0,
        "scale": lambda: part * rng.choice([0.5, 0.7, 1.3, 2]),
        "negate": lambda: -part,
        "shift": lambda: part + np.median(np.abs(part)) * rng.choice([-0.5, 1]),
        "swap": lambda: part[::-1] if at.size > 1 else flat[at - 1],
        "stale": lambda: stale.astype(np.float64).ravel()[at],
    }[change]()
    with np.errstate(over="ignore"):
        return flat.reshape(array.shape).astype(array.dtype)


def cases(subject):
    """Yield the name and the value of each noise and each change, and whether it must pass.

    A change counts if it moves some number by more than a quarter, and by 16 times that number's own noise. The noise
    is what the other kernels do to the number, and at least one ULP.
    """
    golden, stale = subject.value(), subject.value(other_inputs=True)
    noisy = {kernel: subject.value(kernel) for kernel in KERNELS[1:]}
    wide, info = golden.astype(np.float64).ravel(), ml_dtypes.finfo(golden.dtype)
    moves = [np.abs(one.astype(np.float64).ravel() - wide) for one in noisy.values()]
    # Accelerators flush what is below float32's normal numbers to zero.
    least = float(info.smallest_subnormal if subject.dtype == "float16" else info.smallest_normal)
    noise = np.maximum(np.max(moves, axis=0), np.maximum(float(info.eps) * np.abs(wide), least))
    for kernel, value in noisy.items():
        if value.tobytes() != golden.tobytes():
            yield ("noise", kernel, ""), value, True
    rng = np.random.default_rng(subject.seed)
    for change, extent in ((change, extent) for change in CHANGES for extent in EXTENTS):
        if (at := chosen(golden, extent, rng)) is None:
            continue
        seed, on_top = rng.integers(2**32), noisy[rng.choice(KERNELS[1:])]
        alone, with_noise = (changed(one, stale, at, change, np.random.default_rng(seed)) for one in (golden, on_top))
        for name, value in (("alone", alone), ("on top of noise", with_noise)):
            move = np.abs(value.astype(np.float64).ravel() - wide)[at]
            if ((move > np.abs(wide[at]) / 4) & (move > 16 * noise[at])).any():
                yield (change, extent, name), value, False
