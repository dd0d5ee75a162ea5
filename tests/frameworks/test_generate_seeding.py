"""`snapshot.generate` seeds the global generator of each framework that is loaded."""

from snapshot.values.adapters.registry import seeded
from support.optional import require


def test_torch_is_seeded_and_restored():
    require("torch")
    import torch

    before = torch.get_rng_state()
    with seeded(42):
        drawn = torch.rand(3)
    assert torch.equal(drawn, torch.rand(3, generator=torch.Generator().manual_seed(42)))
    assert torch.equal(torch.get_rng_state(), before)


def test_tensorflow_is_seeded():
    require("tensorflow")
    import tensorflow as tf

    def draw(seed):
        with seeded(seed):
            return tf.random.uniform([3]).numpy().tolist()

    assert draw(42) == draw(42) != draw(2**63 - 1)
