"""The `Adapter` for jax."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np


def owns(obj: object) -> bool:
    return isinstance(obj, sys.modules["jax"].Array)


def nbytes(array: Any) -> int:
    return int(array.size * array.dtype.itemsize)


def device(array: Any) -> str | None:
    return accelerator(min(array.devices(), key=lambda device: device.id))


def accelerator(device: Any) -> str | None:
    return None if device.platform == "cpu" else f"{device.platform}:{device.local_hardware_id or 0}"


def to_host(array: Any) -> object:
    jax = sys.modules["jax"]
    with jax.transfer_guard("allow"):
        return np.asarray(jax.random.key_data(array) if is_key(array) else array)


def is_key(array: Any) -> bool:
    dtypes = sys.modules["jax"].dtypes
    return bool(dtypes.issubdtype(array.dtype, dtypes.prng_key))


def memory(array: Any) -> None:
    """Return nothing, because jax's arrays are immutable."""


def with_numbers(array: Any, numbers: Any) -> object:
    jax = sys.modules["jax"]
    place = array.sharding if array._committed else None  # jax 0.4.30 has no public name for it.
    set_mesh = getattr(jax, "set_mesh", nullcontext)  # An older jax has no current mesh, which would place the result.
    with jax.transfer_guard("allow"), set_mesh(None), jax.default_device(next(iter(array.devices()))):
        if is_key(array):
            return jax.device_put(jax.random.wrap_key_data(numbers, impl=jax.random.key_impl(array)), place)
        result = jax.device_put(numbers.astype(array.dtype), place)
        # A weak type decides the dtypes of later results, and only an update keeps it.
        return jax.device_put(array.at[...].set(result), place) if array.weak_type else result


def compiler(array: Any) -> str | None:
    return "jax.jit, jax.grad or another transformation" if isinstance(array, sys.modules["jax"].core.Tracer) else None


def seeded(seed: int) -> AbstractContextManager[None]:
    """Do nothing, because jax has no global generator."""
    return nullcontext()
