"""The setup that a golden was recorded under.

It must not depend on what earlier tests imported. So versions are those of the installed packages, and threads come
from the environment. A math flag is recorded only when it differs from its default. Before an import, only the
environment can make it differ.
"""

import os
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from importlib import metadata

from snapshot.hardware.devices import Hardware
from snapshot.hardware.ids import backend_of
from snapshot.hardware.probes import cores, cpu_name, loaded_probes

Provenance = Mapping[str, str]

_LIBRARIES = (
    *("numpy", "scipy", "torch", "triton", "transformers"),
    *("jax", "jaxlib", "tensorflow", "tensorflow-cpu"),
)
_VARIABLES = (
    *("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"),
    *("ATEN_CPU_CAPABILITY", "ONEDNN_MAX_CPU_ISA", "ONEDNN_DEFAULT_FPMATH_MODE", "TF_ENABLE_ONEDNN_OPTS"),
    *("MKL_CBWR", "MKL_ENABLE_INSTRUCTIONS", "NPY_DISABLE_CPU_FEATURES", "OPENBLAS_CORETYPE"),
    *("DNNL_MAX_CPU_ISA", "DNNL_DEFAULT_FPMATH_MODE", "NPY_ENABLE_CPU_FEATURES"),
    *("PJRT_NPROC", "TF_NUM_INTRAOP_THREADS"),
    *("NVIDIA_TF32_OVERRIDE", "CUBLAS_WORKSPACE_CONFIG"),
)


def provenance(hardware: Hardware) -> Provenance:
    found = {"system": sys.platform, **_versions()}
    if hardware.name:
        found["device"] = hardware.name
    elif backend_of(hardware.id) == "cpu":
        found |= {"device": cpu_name(), "threads": str(cores())}
    found |= {name: setting for name in _VARIABLES if (setting := os.environ.get(name))}
    # Flags that hold a path, such as where to dump, change no result and would name the machine.
    if xla := sorted(flag for flag in os.environ.get("XLA_FLAGS", "").split() if os.sep not in flag):
        found["XLA_FLAGS"] = " ".join(xla)
    found |= _flags_at_import()
    for probe in loaded_probes():
        found |= probe.flags()
    return dict(sorted(found.items()))


def is_from_other_device(recorded: Provenance, here: Iterable[Hardware]) -> bool:
    """Whether a golden was recorded on a device that is not among these. All CPUs count as one device."""
    return "imported" not in recorded and _device_in(recorded) not in map(_device_in, map(provenance, here))


def differences(recorded: Provenance, now: Provenance) -> list[tuple[str, str | None, str | None]]:
    names = sorted({*recorded, *now})
    return [(name, recorded.get(name), now.get(name)) for name in names if recorded.get(name) != now.get(name)]


def _device_in(setup: Provenance) -> str:
    """Only the provenance of a CPU has threads."""
    return "cpu" if "threads" in setup else setup.get("device", "")


def _flags_at_import() -> dict[str, str]:
    """Return the flags that frameworks which are not imported yet will take from the environment."""
    found = {}
    if not sys.modules.get("jax"):
        if os.environ.get("JAX_ENABLE_X64", "").lower() in ("y", "yes", "t", "true", "on", "1"):
            found["jax_enable_x64"] = "True"
        if precision := os.environ.get("JAX_DEFAULT_MATMUL_PRECISION"):
            found["jax_default_matmul_precision"] = precision
    if not sys.modules.get("torch") and os.environ.get("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE") == "1":
        found["TF32 in torch's matmul"] = "on"
    return found


@cache
def _versions() -> dict[str, str]:
    found = {}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[library] = metadata.version(library)
    return found
