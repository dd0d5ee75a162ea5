"""Identify the CPU. Its id names the kernels in use, not the chip."""

import os
import platform
import re
import subprocess
import sys
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from pathlib import Path

from snapshot.hardware.ids import X86_LEVELS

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
    return "avx512bf16" if features.get("AVX512BF16") else "avx512"


def _onednn_cap(isa: str) -> str:
    if isa in ("SSE41", "AVX"):
        return "sse4"
    if isa.startswith("AVX2"):
        return "avx2"
    if isa in ("AVX512_CORE", "AVX512_CORE_VNNI"):
        return "avx512"
    return "avx512bf16" if isa.startswith(("AVX512", "AVX10")) and "AMX" not in isa else "amx"
