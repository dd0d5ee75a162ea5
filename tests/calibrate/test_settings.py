import pytest

from snapshot.commands.calibrate.settings import kernel_sets, thread_counts
from snapshot.hardware.devices import Hardware
from snapshot.hardware.ids import X86_LEVELS
from snapshot.hardware.probes import x86_level
from snapshot.hardware.provenance import provenance

NEWEST = dict.fromkeys(["X86_V3", "X86_V4", "AVX512_SPR"], True)


@pytest.mark.parametrize("level", X86_LEVELS)
def test_each_lower_level_has_a_set_that_gives_its_id(level):
    sets = kernel_sets(f"cpu-x86_64-{level}", [], {}, xla=False)
    lower = X86_LEVELS[: X86_LEVELS.index(level)] or ["sse4"]
    assert {name: x86_level(NEWEST, variables) for name, variables in sets.items()} == {
        f"{name} kernels": name for name in lower
    }


def test_variables_that_hold_lists_are_extended():
    environment = {"NPY_DISABLE_CPU_FEATURES": "AVX512_SPR", "XLA_FLAGS": "--mine"}
    sets = kernel_sets("cpu-x86_64-avx512", ["SSE42", "AVX2", "FMA3", "AVX512F"], environment, xla=True)
    assert sets["avx2 kernels"]["NPY_DISABLE_CPU_FEATURES"] == "AVX512_SPR AVX512F"
    assert sets["sse4 kernels"]["NPY_DISABLE_CPU_FEATURES"] == "AVX512_SPR AVX2 FMA3 AVX512F"
    assert sets["sse4 kernels"]["XLA_FLAGS"] == "--mine --xla_cpu_max_isa=SSE4_2"


def test_arm_gets_no_x86_kernels():
    (variables,) = kernel_sets("cpu-arm64", ["SVE"], {}, xla=True).values()
    assert (variables["OPENBLAS_CORETYPE"], variables["NPY_DISABLE_CPU_FEATURES"]) == ("ARMV8", "SVE")
    assert "XLA_FLAGS" not in variables


def test_thread_counts_leave_out_the_one_in_use():
    assert list(thread_counts(8, {})) == ["1 thread", "2 threads"]
    assert list(thread_counts(8, {"OMP_NUM_THREADS": "1"})) == ["2 threads", "8 threads"]
    assert list(thread_counts(1, {})) == ["2 threads"]


def test_every_variable_that_chooses_kernels_or_threads_makes_another_setup(monkeypatch):
    runs = kernel_sets("cpu-x86_64-amx", ["AVX2"], {}, xla=True) | thread_counts(8, {})
    names = {"DNNL_MAX_CPU_ISA", "NPY_ENABLE_CPU_FEATURES"}.union(*runs.values())
    for name in names:
        monkeypatch.setenv(name, "1")
    assert names <= set(provenance(Hardware("cpu-arm64")))
