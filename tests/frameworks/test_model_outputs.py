"""What models hand back: caches, sparse, masked and distributed tensors, and dtypes of less than a byte."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from snapshot import SnapshotError
from snapshot.compare.explain import explain
from snapshot.compare.tolerance import Policy
from snapshot.compare.verdict import compare
from snapshot.report.details import new_labels_text
from snapshot.store.reader import Store
from support.optional import require
from support.values import passes, report, stored, value

require("torch", "transformers", "jax", "tensorflow", "scipy")

import jax.numpy as jnp  # noqa: E402
import ml_dtypes  # noqa: E402
import scipy.sparse  # noqa: E402
import tensorflow as tf  # noqa: E402
import torch  # noqa: E402
import transformers  # noqa: E402
from jax.experimental import sparse as jax_sparse  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

DENSE = np.float32([[0, 1, 0, 0], [2, 0, 0, 3]])
IDS = torch.tensor([[1, 2, 3]])


def digest(obj):
    return value(obj).digest


def test_the_default_output_of_gpt2_keeps_its_cache():
    config = transformers.GPT2Config(n_layer=2, n_head=2, n_embd=8, vocab_size=16, bos_token_id=0, eos_token_id=0)
    model = transformers.GPT2LMHeadModel(config).eval()
    golden, actual = model(IDS), model(IDS)
    cache = list(golden)[1]  # Its name depends on the version.
    assert {leaf.path for leaf in stored(golden).leaves if leaf.is_numeric} == {
        "logits",
        *(f"{cache}.layers[{layer}].{part}" for layer in (0, 1) for part in ("keys", "values")),
    }
    assert passes(golden, actual)
    actual[cache].layers[1].values = actual[cache].layers[1].values * 2
    assert report(golden, actual).startswith(f"{cache}.layers[1].values: ")


def test_the_cache_of_an_encoder_and_decoder_keeps_both_halves():
    config = transformers.T5Config(vocab_size=16, d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2)
    output = transformers.T5Model(config).eval()(IDS, decoder_input_ids=IDS)
    paths = {leaf.path.partition(".")[2] for leaf in stored(output).leaves}
    assert {f"{half}_attention_cache.layers[0].keys" for half in ("self", "cross")} <= paths


def test_a_sliding_window_keeps_its_position():
    def after(tokens):
        cache = transformers.DynamicCache(config=transformers.MistralConfig(num_hidden_layers=1, sliding_window=3))
        cache.update(torch.ones(1, 1, tokens, 2), torch.ones(1, 1, tokens, 2), 0)
        return cache

    assert passes(after(5), after(5))
    assert report(after(5), after(6)).startswith("layers[0].@cumulative_length: ")


def test_results_of_torch_keep_their_names_and_variables_are_arrays():
    assert [leaf.path for leaf in stored(torch.ones(2, 2).max(0)).leaves] == ["", "values", "indices"]
    variables = (torch.nn.Parameter(torch.from_numpy(DENSE)), tf.Variable(DENSE), tf.keras.Variable(DENSE))
    assert [digest(one) for one in variables] == [digest(DENSE)] * 3


def test_sparse_arrays_of_every_library_and_layout_are_alike():
    tensor = torch.from_numpy(DENSE)
    repeated = torch.sparse_coo_tensor([[1, 0, 1, 1], [3, 1, 0, 3]], [1.0, 1.0, 2.0, 2.0], (2, 4))
    same = [
        *(tensor.to_sparse(), tensor.to_sparse(1), tensor.to_sparse_csr(), tensor.to_sparse_csc()),
        *(tensor.to_sparse_bsr((2, 2)), repeated),
        *(
            tf.sparse.from_dense(DENSE),
            tf.IndexedSlices(tf.constant(DENSE[::-1]), tf.constant([1, 0]), tf.constant([2, 4])),
        ),
        *(jax_sparse.BCOO.fromdense(jnp.asarray(DENSE), **how) for how in ({"nse": 5}, {"n_batch": 1}, {"n_dense": 1})),
        jax_sparse.BCSR.fromdense(jnp.asarray(DENSE)),
    ]
    assert [digest(one) for one in same] == [digest(scipy.sparse.csr_array(DENSE))] * len(same)
    assert "[1, 2]" in report(tensor.bfloat16().to_sparse(), tensor.roll(-1, 1).bfloat16().to_sparse())


def test_a_huge_sparse_tensor_is_not_made_dense():
    size = (10**6, 10**6)
    for huge in (torch.sparse_coo_tensor([[5], [7]], [1.0], size), tf.SparseTensor([[5, 7]], [1.0], size)):
        assert stored(huge).nbytes == 20


def test_a_masked_tensor_is_a_masked_array():
    masked = torch.masked.masked_tensor(torch.tensor([1.0, 9.0]), torch.tensor([True, False]))
    assert digest(masked) == digest(np.ma.array(np.float32([1, 2]), mask=[False, True]))


def test_a_dtensor_is_gathered():
    from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh

    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    try:
        sharded = distribute_tensor(torch.from_numpy(DENSE), init_device_mesh("cpu", (1,)), [Shard(0)])
        assert digest(sharded) == digest(DENSE)
    finally:
        torch.distributed.destroy_process_group()


def test_dtypes_of_four_bits_are_stored_or_refused_with_the_true_cause():
    pairs = torch.tensor([[0x21, 0xF7]], dtype=torch.uint8)
    numbers = np.array([[0.5, 1, 6, -6]], ml_dtypes.float4_e2m1fn)
    assert digest(pairs.view(torch.float4_e2m1fn_x2)) == digest(numbers)
    with pytest.raises(SnapshotError, match="does not say which numbers its dtype uint4 holds"):
        value(pairs.view(torch.uint4))


def test_a_subclass_keeps_its_unit_and_a_wrapper_is_refused_by_name():
    class Measured(torch.Tensor):
        pass

    class Wrapper(torch.Tensor):
        @classmethod
        def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
            return args[0]

    metres, feet = (torch.ones(2).as_subclass(Measured) for _ in range(2))
    metres.unit, feet.unit = "m", "ft"
    assert '"m", the actual "ft"' in report(metres, feet)
    metres.frame = "earth"
    with pytest.raises(SnapshotError, match=r"a meaning \(frame\)"):
        value(metres)
    with pytest.raises(SnapshotError, match=r"@converter\(Wrapper\)"):
        value(torch.Tensor._make_wrapper_subclass(Wrapper, (2,)))


@pytest.mark.parametrize(
    ("test", "said"),
    [
        ("test_sparse", "not all of the numbers could be compared; the golden lacks @indices"),
        ("test_state_dict", "the numbers match; the golden lacks the order of its keys"),
        ("test_model_output", None),
    ],
)
def test_goldens_of_format_1_pass_or_say_what_they_lack(test, said, monkeypatch):
    class Recorder(list):
        check = list.append

    folder, checked = Path(__file__).parents[1] / "formats" / "v1_bare", Recorder()
    for factor in ("1", "2"):
        monkeypatch.setenv("N", factor)
        runpy.run_path(str(folder / "torch_suite.py"))[test](checked)
    with Store.open(folder / "goldens" / "test_torch" / "cuda-sm90-h100.h5") as store:
        (golden,) = (one.value for one in store.goldens() if one.key.test == test)
        same, changed = (compare(golden, value(obj), Policy()) for obj in checked)
        assert (same.passed, changed.passed) == (said is None, False)
        assert new_labels_text(explain(same.failures)) == (said or "")
        assert said is None or new_labels_text(explain(changed.failures)).startswith("the numbers differ too")
