"""`snapshot.generate` seeds the global generator of each framework that is loaded."""

from snapshot.values import frameworks
from snapshot.values.frameworks import seeded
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


def test_keras_is_seeded_and_restored():
    require("keras")
    import keras

    def draw():
        return keras.ops.convert_to_numpy(keras.random.normal([3])).tolist()

    def seeded_draw(seed):
        with frameworks.seeded(seed):
            return draw()

    keras.utils.set_random_seed(1)
    undisturbed = draw(), draw()
    keras.utils.set_random_seed(1)
    first = draw()
    assert seeded_draw(42) == seeded_draw(42) != seeded_draw(2**63 - 1)
    assert (first, draw()) == undisturbed
