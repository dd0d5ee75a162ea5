"""Which hardware a run files its goldens under, and whose it borrows."""

import platform

import pytest
from numpy._core._multiarray_umath import __cpu_dispatch__

from snapshot.hardware.probes import cpu_id
from support import commands, fake_gpu
from support.fake_gpu import B200, H100, H200, MI300

TWO_CHECKS = """
    def test_it(snapshot):
        snapshot.check(np.float32([1, 2]), name="steady")
        snapshot.check(np.float32([1, float(os.environ.get("X", 2))]), name="moving")
"""


@pytest.fixture
def gpu_project(project):
    fake_gpu.install(project)
    project.configure('device = "cuda"')
    project.test("    import torch" + TWO_CHECKS)
    project.update(**H100)
    return project


def recorded(project):
    return sorted((hardware, name) for _, _, name, _, hardware in commands.recorded(project))


def test_newer_hardware_borrows_and_records_only_what_fails(gpu_project):
    before = gpu_project.files()
    gpu_project.pytest(**B200).expect(0, "goldens on cuda-sm100-b200: 2 passed; 2 borrowed from cuda-sm90-h100")
    gpu_project.pytest(**B200, X=3).expect(1, "on cuda-sm100-b200 (borrowed from cuda-sm90-h100)")
    gpu_project.update(**B200, X=3)
    assert recorded(gpu_project) == [
        ("cuda-sm100-b200", "moving"),
        ("cuda-sm90-h100", "moving"),
        ("cuda-sm90-h100", "steady"),
    ]
    assert before.items() <= gpu_project.files().items()
    gpu_project.pytest(**B200, X=3).expect(0, "2 passed; 1 borrowed")
    gpu_project.update(**H100, X=4).expect(0, "may now be stale: cuda-sm100-b200 (1)")


def test_rocm_does_not_borrow_from_cuda(gpu_project):
    gpu_project.pytest(**MI300).expect(1, "no golden on rocm-gfx942", "it has one on cuda-sm90-h100")
    gpu_project.configure('device = "cuda"\nfallback = { rocm = "cuda" }')
    gpu_project.pytest(**MI300).expect(0, "2 borrowed from cuda-sm90-h100")


def test_two_models_of_one_compute_capability_are_separate(gpu_project):
    gpu_project.update("--all", **H200)
    assert {hardware for hardware, _ in recorded(gpu_project)} == {"cuda-sm90-h100", "cuda-sm90-h200"}


def test_borrowing_can_be_turned_off(gpu_project):
    gpu_project.configure('device = "cuda"\nborrow = false')
    gpu_project.pytest(**H200).expect(1, "no golden on cuda-sm90-h200")


def test_text_from_a_gpu_is_not_filed_under_the_cpu(project):
    fake_gpu.install(project)
    project.test("import torch\ndef test_it(snapshot): snapshot.check('a story')")
    project.snapshot("update", **H100).expect(1, "not recorded under the CPU", 'set device="cuda"')
    project.pytest(**H100).expect(1, "nothing is recorded")
    assert project.listed() == project.pending() == []
    project.update(**H100, SNAPSHOT_DEVICE="cuda")
    assert recorded(project) == [("cuda-sm90-h100", "#1")]


def test_the_first_device_that_is_set_decides(project):
    fake_gpu.install(project)
    project.configure('device = "cpu"')
    project.test("""
        import torch
        @pytest.mark.parametrize("device", ["cpu"])
        def test_it(snapshot, device):
            snapshot.check(1, name="option", device="cuda:0")
            snapshot.check(1, name="parameter")
        def test_other(snapshot):
            snapshot.check(1, name="variable")
    """)
    project.update(**H100, SNAPSHOT_DEVICE="cuda", hardware="CUDA-sm80-A100")
    assert recorded(project) == [(cpu_id(), "parameter"), ("cuda-sm80-a100", "option"), ("cuda-sm80-a100", "variable")]


def test_a_device_that_is_not_there_is_named(project):
    fake_gpu.install(project)
    project.test("import torch\ndef test_it(snapshot): snapshot.check(1, device='cuda:3')")
    project.pytest(**H100).expect(1, "no cuda:3 device was found")


def test_runners_with_and_without_avx512_share_goldens(project):
    project.test(TWO_CHECKS)
    project.update(hardware="cpu-x86_64-avx512")
    project.pytest(hardware="cpu-x86_64-avx2", X=2.000001).expect(0, "2 borrowed from cpu-x86_64-avx512")


@pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64"), reason="levels exist on x86-64 only")
def test_real_drift_between_numpy_kernels_passes_by_borrowing(project):
    project.test("def test_it(snapshot): snapshot.check(np.exp(np.sin(np.linspace(-9, 9, 9999, dtype='f4'))))")
    project.update(hardware="cpu-x86_64-avx512")
    dispatched = " ".join(__cpu_dispatch__)
    project.pytest(NPY_DISABLE_CPU_FEATURES=dispatched).expect(0, "on cpu-x86_64-sse4: 1 passed; 1 borrowed")


def test_a_failure_names_tf32_and_library_versions(gpu_project):
    gpu_project.write("transformers-0.1.dist-info/METADATA", "Name: transformers\nVersion: 0.1\n")
    gpu_project.update(**H100, X=3)
    gpu_project.write("transformers-0.1.dist-info/METADATA", "Name: transformers\nVersion: 0.2\n")
    gpu_project.pytest(**H100, FAKE_TF32=1).expect(
        1, "recorded without TF32 in torch's matmul, now on", "recorded with transformers 0.1, now 0.2"
    )


def test_a_rule_can_demand_equal_bits_on_the_same_setup(project):
    project.configure('[[tool.snapshot.tolerance]]\nsetup = "same"\nexact = true')
    project.test(TWO_CHECKS)
    project.update(MKL_NUM_THREADS=2)
    project.pytest(MKL_NUM_THREADS=2, X=2.000001).expect(1, "exact=True (pyproject.toml, rule 1)")
    project.pytest(MKL_NUM_THREADS=1, X=2.000001).expect(0)
