"""Read jax arrays."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np


def owns(obj: object) -> bool:
    return isinstance(obj, sys.modules["jax"].Array)


def nbytes(array: Any) -> int:
    return int(array.size * array.dtype.itemsize)


def device(array: Any) -> str | None:
    first = min(array.devices(), key=lambda device: device.id)
    return None if first.platform == "cpu" else f"{first.platform}:{first.local_hardware_id or 0}"


def to_host(array: Any) -> object:
    jax = sys.modules["jax"]
    if jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key):
        array = jax.random.key_data(array)
    return np.asarray(array)


def like(array: Any, numbers: Any) -> object:
    jax = sys.modules["jax"]
    if jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key):
        result = jax.random.wrap_key_data(numbers, impl=jax.random.key_impl(array))
    else:
        result = array.at[...].set(numbers.astype(array.dtype))  # It keeps a weak type, which decides later dtypes.
    return jax.device_put(result, array.sharding) if array.committed else result


def compiler(array: Any) -> str | None:
    return "jax.jit, jax.grad or another transformation" if isinstance(array, sys.modules["jax"].core.Tracer) else None


def seeded(seed: int) -> AbstractContextManager[None]:
    """Do nothing, because jax has no global generator."""
    return nullcontext()
