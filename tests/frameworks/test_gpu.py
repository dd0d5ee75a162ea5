"""Detection and values on a real NVIDIA GPU. Without one, tests/hardware covers the same with a fake."""

import re
import subprocess

import pytest

from support.optional import require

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
