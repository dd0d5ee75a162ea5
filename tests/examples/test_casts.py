"""A saturating cast of ragged batches, for each pair of input and output dtype."""

import ml_dtypes
import numpy as np

from snapshot import matrix

DTYPES = [np.float32, ml_dtypes.bfloat16, np.int32, np.uint8]
EDGES = [0.0, -0.0, 0.5, 1.5, 2.5, -2.5, 255.5, 449.0, 65520.0, 2.0**31, 1e-7, np.inf, -np.inf, np.nan]


def cast(sample, dtype):
    """Round to the nearest, ties to even, and clamp. A plain astype leaves what is out of range to the CPU."""
    numbers = sample.astype(np.float64)
    if np.issubdtype(dtype, np.integer):
        limits = np.iinfo(dtype)
        numbers = np.rint(np.nan_to_num(numbers, nan=0.0))
    else:
        limits = ml_dtypes.finfo(dtype)
        numbers = numbers.astype(np.float32)  # whether a cast from float64 rounds once or twice is not promised
    return np.clip(numbers, float(limits.min), float(limits.max)).astype(dtype)


def ragged_batch(rng, dtype):
    samples = [rng.integers(-1200, 1200, shape) / 4 for shape in [(3,), (0,), (2, 5)]]
    return [cast(sample, dtype) for sample in [*samples, np.array(EDGES)]]


@matrix(source=DTYPES, dtype=[*DTYPES, ml_dtypes.float8_e4m3fn])
def test_cast(snapshot, source, dtype):
    batch = ragged_batch(snapshot.rng, source)
    snapshot.check([cast(sample, dtype) for sample in batch], name="out", inputs={"x": batch}, exact=True)
