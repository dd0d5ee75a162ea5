"""Detection and values on a real NVIDIA GPU. Without one, tests/hardware covers the same with a fake."""

import re
import subprocess

import pytest

from support.optional import require
from support.traces import failures

require("torch")

import torch  # noqa: E402

pytestmark = pytest.mark.skipif(not torch.cuda.is_available() or bool(torch.version.hip), reason="no NVIDIA GPU")


@pytest.fixture(scope="module")
def gpu_id():
    query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    return re.compile(rf"cuda-sm{subprocess.check_output(query, text=True).split()[0].replace('.', '')}-\w+")


def test_a_tensor_names_its_gpu_and_a_copy_on_the_host_must_be_told(project, gpu_id):
    project.test("""
        import torch
        def test_held(snapshot):
            for dtype in (torch.float32, torch.bfloat16, torch.float8_e4m3fn, torch.complex64):
                snapshot.check({"out": torch.arange(6.0, device="cuda").reshape(2, 3).to(dtype).T}, dtype=dtype)
        def test_copied(snapshot):
            snapshot.check(torch.ones(3, device="cuda").cpu())
    """)
    project.snapshot("update").expect(1, "not recorded under the CPU", "4 added")
    project.update(SNAPSHOT_DEVICE="cuda").expect(0, "1 added")
    (hardware,) = {golden["hardware"] for golden in project.listed()}
    assert gpu_id.fullmatch(hardware)


def test_tf32_fails_and_is_named(project):
    project.test("""
        import torch
        def test_it(snapshot):
            if "TF32" in os.environ:
                torch.backends.cuda.matmul.allow_tf32 = True
            x = torch.tensor(snapshot.rng.normal(size=(256, 256)), dtype=torch.float32, device="cuda")
            snapshot.check(x @ x)
    """)
    project.update()
    project.pytest(TF32=1).expect(1, "recorded without TF32 in torch's matmul, now on")


@pytest.mark.skipif(torch.cuda.is_available() and torch.cuda.get_device_capability()[0] < 8, reason="no TF32")
def test_a_trace_in_tf32_passes_against_the_cpu_and_only_its_products_are_loosened(project):
    project.test("""
        import torch
        from torch import nn

        def trace(snapshot, device, scaled=None, **options):
            torch.manual_seed(0)
            model = nn.Sequential(nn.LayerNorm(256), nn.Conv1d(256, 256, 3, padding=1), nn.Linear(256, 256)).to(device)
            x = torch.tensor(snapshot.rng.normal(size=(4, 256, 256)), dtype=torch.float32, device=device)
            if scaled:
                model[scaled[0]].register_forward_hook(lambda _, __, out: out * scaled[1])
            snapshot.trace(lambda: model(x), model, name="out", **options)

        def test_cpu(snapshot):
            trace(snapshot, "cpu")

        @pytest.mark.parametrize("case", ["clean", "norm", "linear"])
        def test_gpu(snapshot, case):
            torch.backends.cuda.matmul.allow_tf32 = True
            trace(snapshot, "cuda", {"norm": (0, 1.0001), "linear": (2, 1.01)}.get(case), against="test_cpu")
    """)
    project.update("-k", "test_cpu")
    found = failures(project.pytest().expect(1, "2 failed, 2 passed"))
    assert "the default for a trace in float32" in found["test_gpu[norm]"]
    assert "the default for a trace in TF32" in found["test_gpu[linear]"]


def test_generate_seeds_the_gpu_and_restores_it(project):
    project.test("""
        import torch
        def test_it(snapshot):
            torch.cuda.init()
            before = torch.cuda.get_rng_state()
            snapshot.generate(lambda seed: str(torch.rand(4, device="cuda").tolist()), seed=1, device="cuda")
            assert torch.equal(before, torch.cuda.get_rng_state())
    """)
    project.update()
    project.pytest().expect(0)


def test_jax_and_torch_agree_on_the_id(project):
    require("jax")
    project.test("""
        import importlib
        def test_it(snapshot):
            module = importlib.import_module(os.environ["MODULE"])
            ones = module.ones(3, device="cuda") if module.__name__ == "torch" else module.ones(3)
            if "cuda" not in str(ones.device):
                pytest.skip("jax was built without CUDA")
            snapshot.check(ones, name="held")
        def test_text(snapshot):
            snapshot.check("text", device=os.environ.get("DEVICE"))
    """)
    project.update(MODULE="torch", DEVICE="cuda")
    on_jax = {"MODULE": "jax.numpy", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    result = project.pytest("-rs", DEVICE="gpu", **on_jax).expect(0)
    if "built without CUDA" in result.output:
        pytest.skip("jax was built without CUDA")
    assert "borrowed" not in result.output
    project.pytest(**on_jax).expect(1, "not recorded under the CPU")
