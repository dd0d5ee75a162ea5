"""Accelerators and math flags as torch reports them."""

import re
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
    "mkldnn.deterministic": False,
    "cuda.flash_sdp_enabled": True,
    "cuda.mem_efficient_sdp_enabled": True,
    "cuda.math_sdp_enabled": True,
    "cuda.fp16_bf16_reduction_math_sdp_allowed": False,
    "mha.get_fastpath_enabled": True,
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
    version = tuple(map(int, re.findall(r"\d+", _get("__version__") or "")[:2]))
    found = {}
    for name, default in (_SWITCHES | {"cuda.cudnn_sdp_enabled": version >= (2, 5)}).items():
        switch = _get(f"backends.{name}")
        if (now := switch() if callable(switch) else switch) not in (None, default):
            found[f"torch.backends.{name}"] = str(now)
    if _uses_tf32("cuda.matmul", "cuda.matmul"):
        found["TF32 in torch's matmul"] = "on"
    if (in_convolutions := _uses_tf32("cudnn.conv", "cudnn")) is False:
        found["TF32 in torch's convolutions"] = "off"
    if (in_rnns := _uses_tf32("cudnn.rnn", "cudnn")) != in_convolutions:
        found["TF32 in torch's RNNs"] = "on" if in_rnns else "off"
    for operation in ("matmul", "conv", "rnn"):
        if (precision := _get(f"backends.mkldnn.{operation}.fp32_precision")) not in (None, "none", "ieee"):
            found[f"torch.backends.mkldnn.{operation}.fp32_precision"] = precision
    # Before fp32_precision, this was the switch for bfloat16 in oneDNN. Since then, reading it can raise.
    if _get("backends.mkldnn.matmul") is None and _call("get_float32_matmul_precision") == "medium":
        found["torch's float32 matmul precision"] = "medium"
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
        try:
            found = getattr(found, name)
        except (AttributeError, AssertionError):  # torch 2.1 raises the latter for a switch that it lacks.
            return None
    return found


def _call(dotted: str) -> Any:
    function = _get(dotted)
    return function and function()
