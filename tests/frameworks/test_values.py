"""Values of real torch, jax and TensorFlow."""

import numpy as np
import pytest

from snapshot import SnapshotError
from snapshot.values.dtypes import dtype_name
from support.optional import require
from support.values import passes, value

require("torch", "jax", "tensorflow")

import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import ml_dtypes  # noqa: E402
import tensorflow as tf  # noqa: E402
import torch  # noqa: E402

pytestmark = pytest.mark.golden(device="cpu")

NUMBERS = [[0, 1, 2], [3, 4, 6]]


def digest(obj):
    return value(obj).digest


@pytest.mark.parametrize(
    "name", ["bool", "uint8", "int32", "float16", "bfloat16", "float32", "complex64", "float8_e4m3fn", "float8_e5m2"]
)
def test_the_same_numbers_from_any_framework_match(name):
    array = np.array(NUMBERS, np.float32).astype(getattr(ml_dtypes, name, name))
    tensors = [torch.tensor(NUMBERS).to(getattr(torch, name)), jnp.asarray(array), tf.constant(array)]
    assert [digest(tensor) for tensor in tensors] == [digest(array)] * 3
    assert [dtype_name(tensor.dtype) for tensor in tensors] == [name] * 3
    assert dtype_name(getattr(jnp, name)) == name


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_torch_layouts():
    dense = torch.tensor(NUMBERS, dtype=torch.float32)
    same = [dense.T.contiguous().T, torch.nn.Parameter(dense) * 1]
    assert {digest(tensor) for tensor in same} == {digest(dense)}
    assert digest(dense.bfloat16().T) == digest(np.array(NUMBERS, ml_dtypes.bfloat16).T)
    assert digest(torch.tensor([1 + 2j]).conj()) == digest(np.complex64([1 - 2j]))
    assert digest(torch.nested.nested_tensor([dense[0], dense[1, :2]])) == digest([dense[0], dense[1, :2]])
    assert value(dense.to(torch.complex32)).label == "complex32"
    assert not passes(*(torch.quantize_per_tensor(dense * scale, scale, 0, torch.qint8) for scale in (1.0, 2.0)))


def test_tensorflow_layouts():
    dense = tf.constant(NUMBERS)
    assert digest(tf.Variable(dense)) == digest(np.int32(NUMBERS))
    assert digest(tf.ragged.constant([[1], [2, 3]])) == digest([np.int32([1]), np.int32([2, 3])])
    assert digest(tf.constant(["schön", "a"])) == digest(np.array(["schön".encode(), b"a"]))
    assert digest(tf.constant("a")) == digest(b"a")


def test_a_jax_key_is_its_data():
    assert digest(jax.random.key(3)) == digest(jax.random.key_data(jax.random.key(3)))


def test_a_tensor_without_data_is_refused():
    with pytest.raises(SnapshotError, match="at weights: its Tensor has no data"):
        value({"weights": torch.empty(3, device="meta")})
    with pytest.raises(SnapshotError, match="has no data"):
        jax.jit(value)(jnp.ones(3))


def test_equals_works_or_says_to_use_check(snapshot):
    assert torch.tensor(NUMBERS, dtype=torch.int32) == snapshot(name="numbers")
    assert jnp.array(NUMBERS) == snapshot(name="numbers")
    with pytest.raises(Exception, match=r"use snapshot\.check"):
        assert tf.constant(NUMBERS) == snapshot
    snapshot.check(tf.constant(NUMBERS), name="numbers")


def test_provenance_does_not_depend_on_imports_and_names_tf32(project):
    project.test("""
        import importlib
        def test_it(snapshot):
            for module in os.environ.get("IMPORTS", "").split():
                importlib.import_module(module)
            exec(os.environ.get("SETTING", ""), {"torch": importlib.sys.modules.get("torch")})
            snapshot.check(float(os.environ.get("X", 1)), device="cpu")
    """)
    project.update()
    before = project.files()
    project.update("--all", IMPORTS="torch jax tensorflow")
    assert project.files() == before
    for setting in ("allow_tf32 = True", "fp32_precision = 'tf32'"):
        result = project.pytest(IMPORTS="torch", SETTING=f"torch.backends.cuda.matmul.{setting}", X=2)
        result.expect(1, "recorded without TF32 in torch's matmul, now on")
