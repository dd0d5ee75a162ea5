"""Stands in for the GPU that a test machine lacks: a `torch` that answers only questions about devices."""

_TORCH = """
import os
from types import SimpleNamespace as Bag

_major, _name, _architecture = os.environ["FAKE_GPU"].split(",")
_properties = Bag(major=int(_major), minor=0, name=_name, gcnArchName=_architecture)
version = Bag(hip="6.4" if _architecture else None)
cuda = Bag(
    is_available=lambda: True,
    is_initialized=lambda: True,
    device_count=lambda: 1,
    current_device=lambda: 0,
    get_device_properties=lambda number: _properties,
)
backends = Bag(cuda=Bag(matmul=Bag(allow_tf32="FAKE_TF32" in os.environ)))
class Tensor: ...
"""

H100 = {"FAKE_GPU": "9,NVIDIA H100 80GB HBM3,"}
H200 = {"FAKE_GPU": "9,NVIDIA H200,"}
B200 = {"FAKE_GPU": "10,NVIDIA B200,"}
MI300 = {"FAKE_GPU": "9,AMD Instinct MI300X,gfx942:sramecc+:xnack-"}


def install(project):
    """Then run with one of the dictionaries above as the environment."""
    project.write("torch.py", _TORCH)
