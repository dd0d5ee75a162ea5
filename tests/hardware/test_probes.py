"""What the probes make of a machine that the tests do not have."""

import sys
from types import SimpleNamespace as Bag

from snapshot.hardware.devices import identify, parse_device
from snapshot.hardware.probes import PROBES


def test_jax_with_one_process_for_each_gpu(monkeypatch):
    def gpu(number, name, capability):
        return Bag(platform="gpu", local_hardware_id=number, device_kind=name, compute_capability=capability)

    def found(device):
        return identify(parse_device(device), None).id

    local = [gpu(3, "NVIDIA H100", "9.0")]
    monkeypatch.setitem(sys.modules, "jax", Bag(local_devices=lambda backend: local))
    monkeypatch.setitem(sys.modules, "torch", None)
    assert {found(device) for device in (local[0], "gpu:3", "gpu:0", "gpu")} == {"cuda-sm90-h100"}
    local[:] = gpu(1, "NVIDIA H100", "9.0"), gpu(2, "NVIDIA B200", "10.0")
    assert [found(device) for device in local] == ["cuda-sm90-h100", "cuda-sm100-b200"]


def test_torch_2_1_raises_an_assertion_for_a_switch_that_it_lacks(monkeypatch):
    class Matmul:
        allow_tf32 = True

        def __getattr__(self, name):
            raise AssertionError(f"Unknown attribute {name}")

    monkeypatch.setitem(sys.modules, "torch", Bag(__version__="2.1.2", backends=Bag(cuda=Bag(matmul=Matmul()))))
    assert PROBES["torch"].flags() == {"TF32 in torch's matmul": "on"}
