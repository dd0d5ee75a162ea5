"""A second back end against the CPU's goldens. It needs none of its own: see `fallback` in pyproject.toml."""

import pytest

from snapshot import matrix

torch = pytest.importorskip("torch")
F = torch.nn.functional

DEVICES = ["cpu", "cuda"]
LAYERS = {
    "linear": lambda make: F.linear(make(4, 32), make(8, 32)),
    "conv": lambda make: F.conv1d(make(1, 4, 12), make(4, 4, 3)),
    "softmax": lambda make: F.softmax(make(2, 24), dim=-1),
    "layer_norm": lambda make: F.layer_norm(make(2, 24), [24], eps=1e-5),
    "gelu": lambda make: F.gelu(make(48)),
    "attention": lambda make: F.scaled_dot_product_attention(*make(3, 1, 1, 6, 8), is_causal=True),
}


@matrix(device=DEVICES, dtype=[torch.float32, torch.bfloat16], layer=list(LAYERS))
def test_layer(snapshot, device, dtype, layer):
    def make(*shape):
        # Drawn on the host, and exact in bfloat16 and TF32, so that every back end starts from the same numbers.
        return torch.from_numpy(snapshot.rng.integers(-64, 65, shape) / 32).to(dtype).to(device)

    snapshot.check(LAYERS[layer](make), name="out")


@matrix(device=DEVICES)
def test_seeded_noise(snapshot, device):
    """Known to diverge on CUDA."""
    generator = torch.Generator(device).manual_seed(0)
    snapshot.check(torch.rand(8, generator=generator, device=device), name="noise")


@matrix(device=DEVICES)
def test_rounding_error(snapshot, device):
    """What rounding took from 3*x, which a fused multiply-add recovers. Known to diverge on x86-64 without AVX2."""
    x = torch.from_numpy(snapshot.rng.random(64, dtype="float32") + 1).to(device)
    snapshot.check(torch.add(3 * x, x, alpha=-3), name="error")
