"""The environment variables of each run: the user's, or those that make this CPU compute as other CPUs do."""

import os
import re
import shlex
from collections.abc import Iterable, Mapping
from importlib import import_module, metadata

from snapshot.errors import OptionError
from snapshot.hardware.ids import X86_LEVELS
from snapshot.hardware.probes import cores, cpu_id

Variables = dict[str, dict[str, str]]  # The variables of each run, by the run's name.

# The variables that limit torch's own kernels, oneDNN, MKL and OpenBLAS to each level, where the library has it.
_X86 = {
    "avx512bf16": {"ONEDNN_MAX_CPU_ISA": "AVX512_CORE_BF16", "MKL_ENABLE_INSTRUCTIONS": "AVX512_E2"},
    "avx512": {"ONEDNN_MAX_CPU_ISA": "AVX512_CORE", "MKL_ENABLE_INSTRUCTIONS": "AVX512"},
    "avx2": {
        "ATEN_CPU_CAPABILITY": "avx2",
        "ONEDNN_MAX_CPU_ISA": "AVX2",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
        "OPENBLAS_CORETYPE": "Haswell",
    },
    "sse4": {
        "ATEN_CPU_CAPABILITY": "default",
        "ONEDNN_MAX_CPU_ISA": "SSE41",
        "MKL_CBWR": "COMPATIBLE",
        "OPENBLAS_CORETYPE": "Nehalem",
    },
}
_ARM = {"ATEN_CPU_CAPABILITY": "default", "ONEDNN_MAX_CPU_ISA": "ADVANCED_SIMD", "OPENBLAS_CORETYPE": "ARMV8"}
_NUMPY_ABOVE = {"avx2": "AVX512|X86_V4", "sse4": "AVX|FMA|F16C|X86_V[34]"}
_XLA = {"avx2": "AVX2", "sse4": "SSE4_2"}
# XLA ends the process on a flag that it does not know. These releases know --xla_cpu_max_isa.
_XLA_SINCE = {"jaxlib": (0, 5), "tensorflow": (2, 19), "tensorflow-cpu": (2, 19), "torch-xla": (2, 7)}
_THREADS = (
    *("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"),
    *("PJRT_NPROC", "TF_NUM_INTRAOP_THREADS"),  # jax and TensorFlow read none of those above.
)


def parse_setting(text: str) -> tuple[str, dict[str, str]]:
    """Parse one --env option into a run's name and its variables. The name does not depend on their order."""
    words = shlex.shlex(text, posix=True)
    # A backslash is part of a path, not an escape.
    words.whitespace_split, words.commenters, words.escape = True, "", ""
    try:
        pairs = [word.partition("=") for word in words]
    except ValueError:
        pairs = []
    if not pairs or not all(name and equals for name, equals, _ in pairs):
        raise OptionError(f'--env takes variables like "A=1 B=2", not {text!r}')
    variables = {name: setting for name, _, setting in pairs}
    return " ".join(f"{name}={shlex.quote(setting)}" for name, setting in sorted(variables.items())), variables


def other_settings() -> Variables:
    """Return the runs that are made without --env: this CPU's lower kernel sets, and other thread counts."""
    numpy = import_module("numpy._core._multiarray_umath")
    active = [feature for feature in numpy.__cpu_dispatch__ if numpy.__cpu_features__.get(feature)]
    return kernel_sets(cpu_id(), active, os.environ, xla=_can_cap_xla()) | thread_counts(cores(), os.environ)


def kernel_sets(cpu: str, numpy_features: Iterable[str], environment: Mapping[str, str], *, xla: bool) -> Variables:
    """Return a run for each instruction set below the one in use. Kernels for a higher one would crash."""
    features = list(numpy_features)
    if not cpu.startswith("cpu-x86_64-"):
        variables = _ARM if cpu == "cpu-arm64" else {"ATEN_CPU_CAPABILITY": "default"}
        return {"generic kernels": variables | _numpy_disabling(features, environment)}
    found = {}
    # A CPU at the lowest level still gets a run at that level, since MKL and OpenBLAS may be choosing other kernels.
    for level in reversed(X86_LEVELS[: X86_LEVELS.index(cpu.rpartition("-")[2]) or 1]):
        variables = dict(_X86[level])
        if level in _NUMPY_ABOVE:
            variables |= _numpy_disabling(
                [name for name in features if re.match(_NUMPY_ABOVE[level], name)], environment
            )
        if xla and level in _XLA:
            variables["XLA_FLAGS"] = f"{environment.get('XLA_FLAGS', '')} --xla_cpu_max_isa={_XLA[level]}".strip()
        found[f"{level} kernels"] = variables
    return found


def thread_counts(cores: int, environment: Mapping[str, str]) -> Variables:
    now = environment.get("OMP_NUM_THREADS") or str(cores)
    return {
        f"{count} thread{'s' * (count > 1)}": dict.fromkeys(_THREADS, str(count))
        for count in sorted({1, 2, cores})
        if str(count) != now
    }


def _numpy_disabling(features: list[str], environment: Mapping[str, str]) -> dict[str, str]:
    if not features or environment.get("NPY_ENABLE_CPU_FEATURES"):  # numpy refuses to have both variables set.
        return {}
    return {"NPY_DISABLE_CPU_FEATURES": " ".join([environment.get("NPY_DISABLE_CPU_FEATURES", ""), *features]).strip()}


def _can_cap_xla() -> bool:
    known = []
    for library, since in _XLA_SINCE.items():
        try:
            known.append(tuple(map(int, re.findall(r"\d+", metadata.version(library))[:2])) >= since)
        except metadata.PackageNotFoundError:
            continue
    return bool(known) and all(known)
