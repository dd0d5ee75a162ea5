"""Read TensorFlow tensors and seed TensorFlow."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from snapshot.values.kinds import sparse


def owns(obj: object) -> bool:
    tf = sys.modules["tensorflow"]
    return isinstance(obj, tf.Tensor | tf.Variable | tf.RaggedTensor | tf.SparseTensor | tf.IndexedSlices)


def nbytes(tensor: Any) -> int:
    tensor = getattr(tensor, "flat_values", getattr(tensor, "values", tensor))
    return int(tensor.shape.num_elements() or 0) * int(tensor.dtype.size)


def device(tensor: Any) -> str | None:
    holder = getattr(tensor, "flat_values", getattr(tensor, "values", tensor))
    spec = sys.modules["tensorflow"].DeviceSpec.from_string(holder.device)
    if spec.device_type in (None, "CPU"):
        return None
    return f"{spec.device_type.lower()}:{spec.device_index or 0}"


def to_host(tensor: Any) -> object:
    tf = sys.modules["tensorflow"]
    if isinstance(tensor, tf.RaggedTensor):
        return list(tensor)
    if isinstance(tensor, tf.SparseTensor):
        return sparse(tensor.shape, tensor.indices.numpy(), tensor.values.numpy())
    if isinstance(tensor, tf.IndexedSlices) and tensor.dense_shape is not None:
        rows = tensor.indices.numpy()[:, None]
        return sparse(tensor.dense_shape.numpy(), rows, tensor.values.numpy())
    tensor = tf.convert_to_tensor(tensor)
    # numpy() copies; __array__ gives a view of numbers that are on the host already.
    return tensor.numpy() if tensor.dtype == tf.string else tensor.__array__()


def like(tensor: Any, numbers: Any) -> object:
    tf = sys.modules["tensorflow"]
    if not isinstance(tensor, tf.Tensor | tf.Variable):
        return tensor
    with tf.device(tensor.device):
        golden = tf.constant(numbers.astype(tensor.dtype.as_numpy_dtype))
        return tf.custom_gradient(lambda _: (golden, lambda gradient: gradient))(tf.convert_to_tensor(tensor))


def compiler(tensor: Any) -> str | None:
    return None if sys.modules["tensorflow"].executing_eagerly() else "tf.function"


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Set TensorFlow's global seed. It stays set afterwards, because the previous state cannot be read."""
    sys.modules["tensorflow"].random.set_seed(seed)
    yield
