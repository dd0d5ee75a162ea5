"""Hold ports and compiled models to the float32 trace of a torch model, clean and with planted porting bugs.

    python benchmarks/ports.py

The references are recorded with this CPU's own kernels, and the ports run on others, with no tolerance given. This
file is also the suite that those pytest processes run. It needs torch, transformers, jax, Flax, Keras and a C++
compiler.
"""

import copy
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch
from models import load
from references import KERNELS, outcomes, run

from snapshot import tap

BUGS = ("clean", "transposed weight", "tanh for GELU", "norm epsilon")
WIDTH, DEPTH, FAULTY = 64, 4, 2
X = np.random.default_rng(0).normal(size=(2, 12, WIDTH)).astype(np.float32)

each_bug = pytest.mark.parametrize("bug", BUGS)


def trace(snapshot, model, inputs, **options):
    with torch.no_grad():
        snapshot.trace(lambda: model(**inputs)[0], model, **options)


@pytest.mark.parametrize("name", ["minilm", "distilgpt2"])
def test_reference_model(snapshot, name):
    trace(snapshot, *load(name, "float32")[:2])


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", ["minilm", "distilgpt2"])
def test_inductor(snapshot, name, dtype):
    torch.compiler.reset()
    model, inputs, blocks = copy.deepcopy(load(name, dtype))
    for _, block in blocks:
        block.compile(fullgraph=True)
    trace(snapshot, model, inputs | {"use_cache": False}, against=f"test_reference_model[{name}]")


@each_bug
def test_jax_minilm(snapshot, record_property, bug):
    import jax
    import jax.numpy as jnp

    model, inputs, blocks = load("minilm", "float32")
    first = {name: tensor.numpy() for name, tensor in model.embeddings.state_dict().items()}
    states = [block.state_dict() for _, block in blocks]
    stacked = {name: np.stack([state[name] for state in states]) for name in states[0]}
    stacked["is_faulty"] = np.arange(len(blocks)) == FAULTY

    def norm(x, weights, name, epsilon=1e-12):
        normal = (x - x.mean(-1, keepdims=True)) * jax.lax.rsqrt(x.var(-1, keepdims=True) + epsilon)
        return normal * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def forward(first, stacked, ids, mask):
        def block(x, weights):
            def has(name):
                return weights["is_faulty"] & (bug == name)

            def dense(x, name):
                return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

            key = "attention.self.key.weight"
            weights = weights | {key: jnp.where(has("transposed weight"), weights[key].T, weights[key])}
            epsilon = jnp.where(has("norm epsilon"), 1e-5, 1e-12)
            heads = (*x.shape[:2], model.config.num_attention_heads, -1)
            qkv = (dense(x, f"attention.self.{name}").reshape(heads) for name in ("query", "key", "value"))
            attended = jax.nn.dot_product_attention(*qkv, mask=mask[:, None, None, :]).reshape(x.shape)
            x = norm(x + dense(attended, "attention.output.dense"), weights, "attention.output.LayerNorm", epsilon)
            wide = dense(x, "intermediate.dense")
            wide = jnp.where(has("tanh for GELU"), jax.nn.gelu(wide, True), jax.nn.gelu(wide, False))
            return tap(norm(x + dense(wide, "output.dense"), weights, "output.LayerNorm", epsilon), "block"), None

        x = first["word_embeddings.weight"][ids] + first["token_type_embeddings.weight"][0]
        x = tap(norm(x + first["position_embeddings.weight"][: ids.shape[1]], first, "LayerNorm"), "embeddings")
        return jax.lax.scan(block, x, stacked)[0]

    record_property("blame", "" if bug == "clean" else f"block#{FAULTY + 1}")
    rename = {f"block#{at + 1}": name for at, (name, _) in enumerate(blocks)} | {"embeddings": "embeddings.LayerNorm"}
    given = first, stacked, inputs["input_ids"].numpy(), inputs["attention_mask"].numpy() > 0
    snapshot.trace(lambda: jax.jit(forward)(*given), against="test_reference_model[minilm]", rename=rename)


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = torch.nn.LayerNorm(WIDTH, eps=1e-5)
        self.up, self.down = torch.nn.Linear(WIDTH, WIDTH), torch.nn.Linear(WIDTH, WIDTH)

    def forward(self, x):
        return x + self.down(torch.nn.functional.gelu(self.up(self.norm(x))))


def twin():
    """Return the small torch model that the Flax and Keras models are ports of."""
    model, rng = torch.nn.Sequential(*(Block() for _ in range(DEPTH))), np.random.default_rng(1)
    for name, weight in model.state_dict().items():
        weight.copy_(torch.tensor(rng.normal("norm.weight" in name, 0.15, weight.shape)))
    return model


def ported(bug):
    """Yield each block's weights as Flax has them, whether its GELU is the tanh form, and its norm's epsilon."""
    for at, block in enumerate(twin()):
        own, fault = {name: one.numpy() for name, one in block.state_dict().items()}, bug if at == FAULTY else ""
        up = own["up.weight"] if fault == "transposed weight" else own["up.weight"].T
        weights = {
            "norm": {"scale": own["norm.weight"], "bias": own["norm.bias"]},
            "up": {"kernel": up, "bias": own["up.bias"]},
            "down": {"kernel": own["down.weight"].T, "bias": own["down.bias"]},
        }
        yield weights, fault == "tanh for GELU", 1e-3 if fault == "norm epsilon" else 1e-5


def test_reference_twin(snapshot):
    model = twin()
    snapshot.trace(lambda: model(torch.tensor(X)), model)


@each_bug
def test_flax_linen(snapshot, record_property, bug):
    import jax
    from flax import linen

    blocks = list(ported(bug))

    class Block(linen.Module):
        is_tanh: bool
        epsilon: float

        @linen.compact
        def __call__(self, x):
            wide = linen.Dense(WIDTH, name="up")(linen.LayerNorm(self.epsilon, name="norm")(x))
            return x + linen.Dense(WIDTH, name="down")(linen.gelu(wide, self.is_tanh))

    model = linen.Sequential([Block(*settings) for _, *settings in blocks])
    variables = {"params": {f"layers_{at}": weights for at, (weights, *_) in enumerate(blocks)}}
    record_property("blame", "" if bug == "clean" else f"layers_{FAULTY}")
    forward = jax.jit(model.apply)
    snapshot.trace(lambda: forward(variables, X), model, against="test_reference_twin", rename={"layers_*": "*"})


@each_bug
def test_flax_nnx(snapshot, record_property, bug):
    from flax import nnx

    class Block(nnx.Module):
        def __init__(self, weights, is_tanh, epsilon):
            rngs, self.is_tanh = nnx.Rngs(0), is_tanh
            self.norm = nnx.LayerNorm(WIDTH, epsilon=epsilon, rngs=rngs)
            self.up, self.down = nnx.Linear(WIDTH, WIDTH, rngs=rngs), nnx.Linear(WIDTH, WIDTH, rngs=rngs)
            nnx.update(self, weights)

        def __call__(self, x):
            return x + self.down(nnx.gelu(self.up(self.norm(x)), self.is_tanh))

    model = nnx.Sequential(*(Block(*block) for block in ported(bug)))
    record_property("blame", "" if bug == "clean" else f"layers.{FAULTY}")
    forward = nnx.jit(lambda model, x: model(x))
    snapshot.trace(lambda: forward(model, X), model, against="test_reference_twin", rename={"layers.*": "*"})


@each_bug
def test_keras(snapshot, record_property, bug):
    import keras

    class Block(keras.Layer):
        def __init__(self, weights, is_tanh, epsilon, name):
            super().__init__(name=name)
            self.norm, self.is_tanh = keras.layers.LayerNormalization(epsilon=epsilon), is_tanh
            self.up, self.down = keras.layers.Dense(WIDTH), keras.layers.Dense(WIDTH)
            for name, own in weights.items():
                getattr(self, name).build(X.shape)
                getattr(self, name).set_weights(list(own.values()))

        def call(self, x):
            return x + self.down(keras.ops.gelu(self.up(self.norm(x)), self.is_tanh))

    model = keras.Sequential([Block(*block, f"part{at}") for at, block in enumerate(ported(bug))])
    record_property("blame", "" if bug == "clean" else f"part{FAULTY}")
    snapshot.trace(lambda: model(X), model, against="test_reference_twin", rename={"part*": "*"})


def main():
    other_kernels = KERNELS | {"XLA_FLAGS": "--xla_cpu_max_isa=SSE4_2", "KERAS_BACKEND": "tensorflow"}
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        (root / "pytest.ini").touch()
        shutil.copy(__file__, root / "test_ports.py")
        run(root, "--goldens-update", "-k", "test_reference")
        run(root, "-k", "not test_reference", **other_kernels)
        print("| port | variant | result |\n| --- | --- | --- |")
        for function, case, _, outcome, failure in outcomes(root):
            result = {"named": "fails at the right block", "passed": "passes"}.get(outcome, " ".join(failure.split()))
            print(f"| {function.removeprefix('test_')} | {case} | {result} |")


if __name__ == "__main__":
    main()
