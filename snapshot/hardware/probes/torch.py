"""Accelerators and math flags as torch reports them."""

import sys
from typing import Any

from snapshot.hardware.cpu import cpu_name
from snapshot.hardware.devices import Device, Hardware
from snapshot.hardware.ids import cuda_id, named_id, rocm_id

# The switches under torch.backends, with their defaults.
_SWITCHES = {
    "cuda.matmul.allow_fp16_reduced_precision_reduction": True,
    "cuda.matmul.allow_bf16_reduced_precision_reduction": True,
    "cuda.matmul.allow_fp16_accumulation": False,
    "cudnn.benchmark": False,
    "cudnn.deterministic": False,
    "cudnn.enabled": True,
    "mkldnn.enabled": True,
}


def identify(backend: str, number: int | None) -> Hardware | None:
    torch = sys.modules["torch"]
    if backend == "mps":
        return Hardware(named_id("mps", cpu_name()), cpu_name()) if _call("backends.mps.is_available") else None
    if backend not in ("xpu", "rocm" if _get("version.hip") else "cuda"):
        return None
    module = getattr(torch, "xpu" if backend == "xpu" else "cuda", None)
    if not module or not module.is_available() or (number and number >= module.device_count()):
        return None
    found = module.get_device_properties(module.current_device() if number is None else number)
    if backend == "cuda":
        return Hardware(cuda_id(found.major, found.minor, found.name), found.name)
    return Hardware(rocm_id(found.gcnArchName) if backend == "rocm" else named_id("xpu", found.name), found.name)


def started() -> Device | None:
    for kind in ("cuda", "xpu"):
        if _call(f"{kind}.is_initialized"):
            return Device(kind)
    if _call("backends.mps.is_available") and _call("mps.current_allocated_memory"):
        return Device("mps")
    return None


def flags() -> dict[str, str]:
    found = {
        f"torch.backends.{name}": str(now)
        for name, default in _SWITCHES.items()
        if (now := _get(f"backends.{name}")) not in (None, default)
    }
    if _uses_tf32("cuda.matmul", "cuda.matmul"):
        found["TF32 in torch's matmul"] = "on"
    if _uses_tf32("cudnn.conv", "cudnn") is False:
        found["TF32 in torch's convolutions"] = "off"
    if (precision := _get("backends.mkldnn.matmul.fp32_precision")) not in (None, "none", "ieee"):
        found["torch.backends.mkldnn.matmul.fp32_precision"] = precision
    if _call("are_deterministic_algorithms_enabled"):
        found["torch's deterministic algorithms"] = "on"
    return found


def _uses_tf32(new: str, old: str) -> bool | None:
    # Once fp32_precision has been set, reading allow_tf32 can raise.
    precision = _get(f"backends.{new}.fp32_precision")
    allowed: bool | None = _get(f"backends.{old}.allow_tf32") if precision is None else precision == "tf32"
    return allowed


def _get(dotted: str) -> Any:
    """Return the attribute of torch at a dotted path, or None if this version of torch lacks it."""
    found: Any = sys.modules["torch"]
    for name in dotted.split("."):
        found = getattr(found, name, None)
    return found


def _call(dotted: str) -> Any:
    function = _get(dotted)
    return function and function()
