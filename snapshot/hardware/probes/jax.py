"""Accelerators and math flags as jax reports them."""

import sys

from snapshot.hardware.devices import Device, Hardware, parse_device
from snapshot.hardware.ids import cuda_id, named_id, rocm_id


def identify(backend: str, number: int | None) -> Hardware | None:
    try:
        devices = sys.modules["jax"].local_devices(backend=backend)
        # An array names its device by the machine's number for it. With one process for each GPU, that is no index.
        numbered = [one for one in devices if number is not None and one.local_hardware_id == number]
        device = numbered[0] if numbered else devices[number or 0]
    except (RuntimeError, IndexError):
        return None
    name = device.device_kind
    if backend == "cuda":
        major, minor = device.compute_capability.split(".")
        return Hardware(cuda_id(major, minor, name), name)
    return Hardware(rocm_id(device.compute_capability) if backend == "rocm" else named_id(backend, name), name)


def started() -> Device | None:
    # jax has no public way to ask without starting its back ends.
    bridge = sys.modules.get("jax._src.xla_bridge")
    if not bridge or not bridge.backends_are_initialized():
        return None
    device = sys.modules["jax"].local_devices()[0]
    return None if device.platform == "cpu" else parse_device(device)


def flags() -> dict[str, str]:
    config = sys.modules["jax"].config
    names = ("jax_default_matmul_precision", "jax_enable_x64")
    return {name: str(now) for name in names if (now := getattr(config, name))}
