"""Values that a framework keeps in an unusual form, and TensorFlow's global generator."""

import sys

import numpy as np
import pytest

from snapshot.values.flatten import flatten
from support.optional import require


@pytest.mark.filterwarnings("ignore:.*quantize")
@pytest.mark.parametrize("dtype", ["quint4x2", "quint2x4"])
@pytest.mark.parametrize("shape", [(2, 4), (4, 2), (3, 3)])
def test_a_packed_quantised_tensor_keeps_its_shape(dtype, shape):
    require("torch")
    import torch

    numbers = (np.arange(np.prod(shape)) * 3 % 4).reshape(shape)
    tensor = torch.quantize_per_tensor(torch.tensor(numbers).float(), 1.0, 0, getattr(torch, dtype))
    (values,) = (leaf for leaf in flatten(tensor)[0].leaves if leaf.path == "values")
    assert values.array().tolist() == numbers.tolist()


def test_tensorflows_mirrored_variable_and_global_generator(project):
    """It needs a process in which TensorFlow has not started."""
    require("tensorflow")
    project.write(
        "script.py",
        """
        import numpy as np, tensorflow as tf
        from snapshot.values.frameworks import seeded
        from snapshot.values.flatten import flatten

        def draw(seed, function=lambda: tf.random.get_global_generator().normal([3])):
            with seeded(seed):
                return function().numpy().tolist()

        with seeded(1):
            pass
        # This raises an error if seeding has started TensorFlow.
        tf.config.set_logical_device_configuration(
            tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
        )
        compiled = tf.function(lambda: tf.random.get_global_generator().normal([3]))
        expected = tf.random.Generator.from_seed(42).normal([3]).numpy().tolist()
        assert draw(42, compiled) == draw(42, compiled) == draw(42) == expected != draw(2**63 - 1)
        state = tf.random.get_global_generator().state.numpy()
        draw(7)
        assert (tf.random.get_global_generator().state.numpy() == state).all()

        with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
            variable = tf.Variable([1.0, 2.0])
        assert flatten(variable)[0].digest == flatten(np.float32([1, 2]))[0].digest
        """,
    )
    project.run(sys.executable, "script.py").expect(0)
