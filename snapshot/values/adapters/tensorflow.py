"""The `Adapter` for TensorFlow."""

import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from snapshot.values.frameworks import FindMemory
from snapshot.values.kinds import sparse


def owns(obj: object) -> bool:
    tf = sys.modules["tensorflow"]
    return isinstance(obj, tf.Tensor | tf.Variable | tf.RaggedTensor | tf.SparseTensor | tf.IndexedSlices)


def nbytes(tensor: Any) -> int:
    tensor = _dense_part(tensor)
    return int(tensor.shape.num_elements() or 0) * int(tensor.dtype.size)


def device(tensor: Any) -> str | None:
    spec = sys.modules["tensorflow"].DeviceSpec.from_string(_dense_part(tensor).device)
    if spec.device_type in (None, "CPU"):
        return None
    return f"{spec.device_type.lower()}:{spec.device_index or 0}"


def _dense_part(tensor: Any) -> Any:
    """Return the numbers of a ragged or sparse tensor. A distributed variable has `values` too, its replicas."""
    tf = sys.modules["tensorflow"]
    return tensor if isinstance(tensor, tf.Tensor | tf.Variable) else _dense_part(tensor.values)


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


def memory(tensor: Any) -> FindMemory | None:
    return weakref.ref(tensor) if isinstance(tensor, sys.modules["tensorflow"].Variable) else None


def with_numbers(tensor: Any, numbers: Any) -> object:
    tf = sys.modules["tensorflow"]
    if not isinstance(tensor, tf.Tensor | tf.Variable):
        return tensor
    with tf.device(tensor.device):
        golden = tf.constant(numbers.astype(tensor.dtype.as_numpy_dtype))
        if isinstance(tensor, tf.Tensor):
            return tf.custom_gradient(lambda _: (golden, lambda gradient: gradient))(tensor)
    tensor.assign(golden)
    return tensor


def compiler(tensor: Any) -> str | None:
    return None if sys.modules["tensorflow"].executing_eagerly() else "tf.function"


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Set TensorFlow's global seed, which stays set because the previous state cannot be read, and its generator."""
    tf = sys.modules["tensorflow"]
    tf.random.set_seed(seed)
    holder: Any = sys.modules["tensorflow.python.ops.stateful_random_ops"]
    if (generator := holder.global_generator) is None:
        tf.random.set_global_generator(generator := _unstarted_generator(seed))
        try:
            yield
        finally:
            if holder.global_generator is generator and not vars(generator):
                tf.random.set_global_generator(None)
    else:  # It is reset and not replaced, since a tf.function or the test may hold it.
        state = generator.state.numpy()
        generator.reset_from_seed(seed)
        try:
            yield
        finally:
            generator.reset(state)


def _unstarted_generator(seed: int) -> Any:
    """Return a generator that makes its state at its first use. Making it now would make TensorFlow claim the GPUs."""
    tf = sys.modules["tensorflow"]

    def start(generator: Any, attribute: str) -> object:
        object.__setattr__(generator, "__class__", tf.random.Generator)
        with tf.init_scope():
            generator.__init__(state=tf.random.create_rng_state(seed, "philox"), alg="philox")
        return getattr(generator, attribute)

    return object.__new__(type("Generator", (tf.random.Generator,), {"__getattr__": start}))
