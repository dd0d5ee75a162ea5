"""Ask the CPU and the frameworks which kernels, accelerators and math flags are in use. No framework is imported."""

import os
import platform
import re
import subprocess
import sys
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from snapshot.hardware.ids import X86_LEVELS, cuda_id, named_id, rocm_id

_MACHINES = {"amd64": "x86_64", "aarch64": "arm64"}
_ATEN_CAPS = {"default": "sse4", "avx2": "avx2"}


def cpu_id() -> str:
    machine = re.sub(r"[^a-z0-9]", "_", platform.machine().lower())
    machine = _MACHINES.get(machine, machine)
    if machine != "x86_64":
        return f"cpu-{machine}"
    features = import_module("numpy._core._multiarray_umath").__cpu_features__
    return f"cpu-x86_64-{x86_level(features, os.environ)}"


def x86_level(features: Mapping[str, bool], environment: Mapping[str, str]) -> str:
    aten = environment.get("ATEN_CPU_CAPABILITY", "").lower()
    onednn = environment.get("ONEDNN_MAX_CPU_ISA", environment.get("DNNL_MAX_CPU_ISA", "")).upper()
    return min(_numpy_level(features), _ATEN_CAPS.get(aten, "amx"), _onednn_cap(onednn), key=X86_LEVELS.index)


@cache
def cpu_name() -> str:
    if sys.platform == "darwin":
        return subprocess.check_output(["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip()
    if sys.platform == "linux":
        found = re.search(r"^(?:model name|CPU part)\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
        return found[1] if found else platform.machine()
    return platform.processor()


def cores() -> int:
    """Return the number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _numpy_level(features: Mapping[str, bool]) -> str:
    # Since 2.4, numpy switches kernels by groups, and a disabled group leaves its members' flags set.
    if not features.get("X86_V3", features.get("AVX2")):
        return "sse4"
    if not features.get("X86_V4", features.get("AVX512_SKX")):
        return "avx2"
    if features.get("AVX512_SPR"):  # numpy has no flag for AMX, which came with Sapphire Rapids.
        return "amx"
    return "avx512bf16" if features.get("AVX512BF16") else "avx512"  # Old versions of numpy lack this flag.


def _onednn_cap(isa: str) -> str:
    if isa in ("SSE41", "AVX"):
        return "sse4"
    if isa.startswith("AVX2"):
        return "avx2"
    if isa in ("AVX512_CORE", "AVX512_CORE_VNNI"):
        return "avx512"
    return "avx512bf16" if isa.startswith(("AVX512", "AVX10")) and "AMX" not in isa else "amx"


# The switches under torch.backends, with their defaults.
_TORCH_SWITCHES = {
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


class Identity(NamedTuple):
    id: str
    name: str  # As the driver reports it.


class Probe(Protocol):
    def identify(self, backend: str, number: int | None) -> Identity | None:
        """Return the hardware behind a device, or None if the framework has no such device."""

    def started(self) -> str | None:
        """Return an accelerator that the framework has begun to use, like cuda or gpu:1. This must not start one."""

    def flags(self) -> dict[str, str]:
        """Return the math flags that are not at their default. Any other would make provenance depend on imports."""


class _Torch:
    def identify(self, backend: str, number: int | None) -> Identity | None:
        torch = sys.modules["torch"]
        if backend == "mps":
            is_there = _call_torch("backends.mps.is_available")
            return Identity(named_id("mps", cpu_name()), cpu_name()) if is_there else None
        if backend not in ("xpu", "rocm" if _of_torch("version.hip") else "cuda"):
            return None
        module = getattr(torch, "xpu" if backend == "xpu" else "cuda", None)
        if not module or not module.is_available() or (number and number >= module.device_count()):
            return None
        found = module.get_device_properties(module.current_device() if number is None else number)
        if backend == "cuda":
            return Identity(cuda_id(found.major, found.minor, found.name), found.name)
        return Identity(rocm_id(found.gcnArchName) if backend == "rocm" else named_id("xpu", found.name), found.name)

    def started(self) -> str | None:
        for kind in ("cuda", "xpu"):
            if _call_torch(f"{kind}.is_initialized"):
                return kind
        if _call_torch("backends.mps.is_available") and _call_torch("mps.current_allocated_memory"):
            return "mps"
        return None

    def flags(self) -> dict[str, str]:
        version = tuple(map(int, re.findall(r"\d+", _of_torch("__version__") or "")[:2]))
        found = {}
        for name, default in (_TORCH_SWITCHES | {"cuda.cudnn_sdp_enabled": version >= (2, 5)}).items():
            switch = _of_torch(f"backends.{name}")
            if (now := switch() if callable(switch) else switch) not in (None, default):
                found[f"torch.backends.{name}"] = str(now)
        if allows_tf32("cuda", "matmul"):
            found["TF32 in torch's matmul"] = "on"
        if (in_convolutions := allows_tf32("cudnn", "conv")) is False:
            found["TF32 in torch's convolutions"] = "off"
        if (in_rnns := allows_tf32("cudnn", "rnn")) != in_convolutions:
            found["TF32 in torch's RNNs"] = "on" if in_rnns else "off"
        for operation in ("matmul", "conv", "rnn"):
            if (precision := _of_torch(f"backends.mkldnn.{operation}.fp32_precision")) not in (None, "none", "ieee"):
                found[f"torch.backends.mkldnn.{operation}.fp32_precision"] = precision
        # Before fp32_precision, this was the switch for bfloat16 in oneDNN. Since then, reading it can raise.
        if _of_torch("backends.mkldnn.matmul") is None and _call_torch("get_float32_matmul_precision") == "medium":
            found["torch's float32 matmul precision"] = "medium"
        if _call_torch("are_deterministic_algorithms_enabled"):
            found["torch's deterministic algorithms"] = "on"
        return found


def allows_tf32(library: str, operation: str) -> bool | None:
    """Return torch's flag for a library like cudnn and an operation like conv, or None if it has none."""
    old = "cuda.matmul" if library == "cuda" else library
    # Once fp32_precision has been set, reading allow_tf32 can raise.
    precision = _of_torch(f"backends.{library}.{operation}.fp32_precision")
    allowed: bool | None = _of_torch(f"backends.{old}.allow_tf32") if precision is None else precision == "tf32"
    return allowed


def _of_torch(dotted: str) -> Any:
    """Return the attribute of torch at a dotted path, or None if this version of torch lacks it."""
    found: Any = sys.modules["torch"]
    for name in dotted.split("."):
        try:
            found = getattr(found, name)
        except (AttributeError, AssertionError):  # torch 2.1 raises the latter for a switch that it lacks.
            return None
    return found


def _call_torch(dotted: str) -> Any:
    function = _of_torch(dotted)
    return function and function()


class _Jax:
    def identify(self, backend: str, number: int | None) -> Identity | None:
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
            return Identity(cuda_id(major, minor, name), name)
        return Identity(rocm_id(device.compute_capability) if backend == "rocm" else named_id(backend, name), name)

    def started(self) -> str | None:
        # jax has no public way to ask without starting its back ends.
        bridge = sys.modules.get("jax._src.xla_bridge")
        if not bridge or not bridge.backends_are_initialized():
            return None
        device = sys.modules["jax"].local_devices()[0]
        return None if device.platform == "cpu" else f"{device.platform}:{device.local_hardware_id or 0}"

    def flags(self) -> dict[str, str]:
        config = sys.modules["jax"].config
        names = ("jax_default_matmul_precision", "jax_enable_x64")
        return {name: str(now) for name in names if (now := getattr(config, name))}


class _TensorFlow:
    def identify(self, backend: str, number: int | None) -> Identity | None:
        tf = sys.modules["tensorflow"]
        gpu = "rocm" if tf.test.is_built_with_rocm() else "mps" if sys.platform == "darwin" else "cuda"
        kind = {gpu: "GPU", "tpu": "TPU", "xpu": "XPU"}.get(backend)
        devices = tf.config.get_visible_devices(kind)[number or 0 :] if kind else []
        if not devices:
            return None
        details = tf.config.experimental.get_device_details(devices[0])
        name = cpu_name() if backend == "mps" else details.get("device_name", "")
        if backend == "cuda":
            major, minor = details["compute_capability"]
            return Identity(cuda_id(major, minor, name), name)
        return Identity(named_id(backend, name), name)

    def started(self) -> str | None:
        # TensorFlow has no public way to ask without starting its devices.
        context = sys.modules["tensorflow.python.eager.context"].context_safe()
        if not context or not context._initialized:
            return None
        kinds = (device.device_type.lower() for device in context.list_logical_devices())
        return next((kind for kind in kinds if kind != "cpu"), None)

    def flags(self) -> dict[str, str]:
        enabled = sys.modules["tensorflow"].config.experimental.tensor_float_32_execution_enabled()
        return {} if enabled else {"TF32 in TensorFlow": "off"}


PROBES: dict[str, Probe] = {"torch": _Torch(), "jax": _Jax(), "tensorflow": _TensorFlow()}  # By the module's name.


def loaded_probes() -> list[Probe]:
    """Return the probes of the frameworks that have been imported."""
    return [probe for name, probe in PROBES.items() if sys.modules.get(name)]
