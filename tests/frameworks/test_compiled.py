"""Steps in compiled code: taps under jax's transformations, Flax, Keras, and torch blocks compiled one by one."""

import pytest

from support.optional import require
from support.traces import failures

HEAD = """
    NOISE, BUG = (float(os.environ.get(name, 0)) for name in ("NOISE", "BUG"))
    X = np.linspace(-1, 1, 64, dtype=np.float32).reshape(4, 16) * np.float32(1 + NOISE)
"""
JAX = """
    import jax, jax.numpy as jnp
    from snapshot import tap

    def chaos(x):
        def step(state, number):
            return tap(3.9 * state * (1 - state) * (1 + BUG * (number == 30)), "state"), None
        return jax.lax.scan(step, x * 0.4 + 0.5, jnp.arange(60))[0]

    compiled = jax.jit(chaos)

    def test_scan(snapshot):
        before = compiled(X)
        snapshot.trace(lambda: compiled(X))
        assert "callback" not in compiled.lower(X).as_text()
        assert (compiled(X) == before).all()

    def test_vmap(snapshot):
        snapshot.trace(lambda: jax.vmap(compiled)(X))

    def test_taps_in_and_outside_compiled_code_keep_their_order(snapshot):
        def run():
            x = jnp.asarray(X)
            for _ in range(3):
                x = snapshot.tap(jax.jit(lambda x: tap(jnp.tanh(x), "inside"))(x), "outside")
                snapshot.tap(X, "host")
        snapshot.trace(run)

    def test_types_and_gradients(snapshot):
        def loss(x):
            given = {"half": x.astype(jnp.bfloat16), "key": jax.random.key(0), "weak": jnp.asarray(2.0), "x": x}
            handed = tap(given, "all")
            assert jax.tree.map(jax.typeof, handed) == jax.tree.map(jax.typeof, given)
            return (handed["x"] * handed["weak"]).sum()
        assert (snapshot.trace(lambda: jax.jit(jax.grad(loss))(X)) == 2).all()
"""
JAX_REFUSED = """
    import jax

    def test_checkpoint(snapshot):
        snapshot.trace(lambda: jax.grad(jax.checkpoint(lambda x: (snapshot.tap(x * x, "x") ** 2).sum()))(X))

    def test_batched_condition(snapshot):
        snapshot.trace(lambda: jax.vmap(lambda x: jax.lax.cond(x[0] > 0, lambda: snapshot.tap(x, "x"), lambda: x))(X))

    def test_unsupported(snapshot):
        snapshot.trace(lambda: jax.jit(lambda x: snapshot.tap([x, object()], "x")[0])(X))
"""
FLAX = """
    import jax, jax.numpy as jnp
    from flax import linen, nnx

    def weights(key, shape, dtype):  # jax's own random numbers are slow to compile.
        return jnp.asarray(np.random.default_rng(0).normal(0, 0.2, shape).astype(dtype))

    class Block(linen.Module):
        factor: float

        @linen.compact
        def __call__(self, x):
            return (x + jnp.tanh(linen.Dense(16, kernel_init=weights, name="up")(x))) * self.factor

    class Linen(linen.Module):
        def setup(self):
            self.blocks = [Block(1 + BUG * (at == 1)) for at in range(3)]
            self.head = linen.Dense(16, kernel_init=weights)

        def __call__(self, x):
            for block in self.blocks:
                x = block(x)
            return self.head(x)

    class NnxBlock(nnx.Module):
        def __init__(self, factor, rngs):
            self.up, self.factor = nnx.Linear(16, 16, kernel_init=weights, rngs=rngs), factor

        def __call__(self, x):
            return (x + jnp.tanh(self.up(x))) * self.factor

    class Nnx(nnx.Module):
        def __init__(self, rngs):
            self.blocks = nnx.List([NnxBlock(1 + BUG * (at == 1), rngs) for at in range(3)])
            self.head = nnx.Linear(16, 16, kernel_init=weights, rngs=rngs)

        def __call__(self, x):
            for block in self.blocks:
                x = block(x)
            return self.head(x)

    @pytest.mark.parametrize("jit, layers", [("eager", None), ("jit", "*")])
    def test_linen(snapshot, jit, layers):
        model = Linen()
        apply = jax.jit(model.apply) if jit == "jit" else model.apply
        variables = model.init(jax.random.key(0), X)
        snapshot.trace(lambda: apply(variables, X), model, layers=layers)

    @pytest.mark.parametrize("jit, layers", [("eager", None), ("jit", "*")])
    def test_nnx(snapshot, jit, layers):
        model, call = Nnx(nnx.Rngs(0)), NnxBlock.__call__
        before = nnx.graphdef(model)
        apply = nnx.jit(Nnx.__call__) if jit == "jit" else Nnx.__call__
        apply(model, X)
        snapshot.trace(lambda: apply(model, X), model, layers=layers)
        assert NnxBlock.__call__ is call and nnx.graphdef(model) == before

    def test_no_match(snapshot):
        model = Linen()
        snapshot.trace(lambda: model.apply(model.init(jax.random.key(0), X), X), model, layers=["head", "up"])
"""
KERAS = """
    import keras

    class Block(keras.Layer):
        def __init__(self, factor):
            super().__init__()
            self.up, self.factor = keras.layers.Dense(16, "tanh"), factor

        def call(self, x):
            return (x + self.up(x)) * self.factor

    class Net(keras.Model):
        def __init__(self):
            super().__init__()
            self.blocks, self.head = [Block(1 + BUG * (at == 1)) for at in range(3)], keras.layers.Dense(2)

        def call(self, x):
            for block in self.blocks:
                x = block(x)
            return self.head(x)

    def made(kind):
        for _ in range(bool(NOISE)):
            Net()  # This moves the numbers in the names that Keras gives.
        keras.utils.set_random_seed(0)
        net = Net()
        if kind == "subclass":
            return net
        model = keras.Sequential([keras.Input([16]), *net.blocks, net.head])
        return model if kind == "sequential" else keras.Model(model.inputs[0], model.outputs[0])

    @pytest.mark.parametrize("kind", ["subclass", "sequential", "functional"])
    def test_call(snapshot, kind):
        model = made(kind)
        snapshot.trace(lambda: model(keras.ops.convert_to_tensor(X)), model)
        assert not any("call" in vars(layer) for layer in model.layers)

    def test_a_layer_of_keras_is_one_step():
        from snapshot.trace.frameworks.keras import KerasModules
        model = keras.Model()
        model.rnn, model.both = keras.layers.LSTM(4), keras.layers.Bidirectional(keras.layers.GRU(4))
        assert KerasModules(model, None).names == ["rnn", "both"]

    def test_predict(snapshot):
        model = made("sequential")
        model.predict(X, verbose=0)
        snapshot.trace(lambda: model.predict(X, verbose=0), model)
"""
TORCH = """
    import torch
    from torch import nn

    class Block(nn.Module):
        def __init__(self, factor):
            super().__init__()
            self.up, self.factor = nn.Linear(16, 16), factor

        def forward(self, x):
            assert torch.compiler.is_compiling()
            return (x + torch.tanh(self.up(x))) * self.factor

    @pytest.mark.parametrize("way", ["wrapper", "method", "forward"])
    def test_blocks(snapshot, way):
        torch.compiler.reset()
        torch.manual_seed(0)
        model = nn.Sequential(*(Block(1 + BUG * (at == 1)) for at in range(3)))
        for at, block in enumerate(model):
            if way == "wrapper":
                model[at] = torch.compile(block, backend="eager")
            elif way == "method":
                block.compile(backend="eager")
            else:
                block.forward = torch.compile(block.forward, backend="eager")
        before = model(torch.tensor(X))
        snapshot.trace(lambda: model(torch.tensor(X)), model, layers="*")
        assert torch.equal(model(torch.tensor(X)), before)

    def test_tap_that_was_compiled_away(snapshot):
        from snapshot import tap
        double = torch.compile(lambda x: tap(x + 1, "x") * 2, backend="eager", fullgraph=True)
        double(torch.ones(2))
        snapshot.trace(lambda: tap(double(torch.ones(2)), "y"))
"""


def test_taps_under_jax_hand_on_their_goldens_and_leave_no_cache_behind(project):
    require("jax")
    project.test(HEAD + JAX)
    project.update().expect(0, "test_scan #1", "a trace of 60 steps", "a trace of 9 steps")
    project.pytest(NOISE=2e-7).expect(0, "4 passed")
    found = failures(project.pytest(NOISE=2e-7, BUG=0.01).expect(1, "2 failed"))
    for test in ("test_scan", "test_vmap"):
        assert "first differs at state#31" in found[test] and "the other 59 steps match" in found[test]


def test_what_jax_cannot_do_is_refused(project):
    require("jax")
    project.test(HEAD + JAX_REFUSED)
    found = failures(project.snapshot("update").expect(1, "3 failed"))
    for test in "test_checkpoint", "test_batched_condition":
        assert "take it outside, on what that function returns" in found[test]
    assert "in the step x of the trace" in found["test_unsupported"]
    assert project.files() == {}


def test_modules_of_flax_are_steps(project):
    require("flax")
    project.test(HEAD + FLAX)
    project.snapshot("update").expect(1, "1 failed", "layers='up' matches no module; the model has blocks_0.up")
    found = failures(project.pytest("-k", "not no_match", NOISE=2e-7, BUG=0.01).expect(1, "4 failed"))
    for test, message in found.items():
        name, place = "blocks_1" if "linen" in test else "blocks.1", "4 of 7" if "*" in test else "2 of 4"
        assert f"first differs at {name}, step {place}" in message and "also wrong" not in message


@pytest.mark.parametrize("backend", ["jax", "torch", "tensorflow"])
def test_layers_of_keras_are_steps(project, backend):
    require("keras", backend)
    project.test(HEAD + KERAS)
    chosen, count = ("-k", "call") if backend == "tensorflow" else (), 3 if backend == "tensorflow" else 4
    result = project.snapshot("update", KERAS_BACKEND=backend)
    result.expect(1, "1 failed, 4 passed", "call model(x) instead") if chosen else result.expect(0)
    found = failures(project.pytest(*chosen, KERAS_BACKEND=backend, NOISE=2e-7, BUG=0.01).expect(1, f"{count} failed"))
    for test, message in found.items():
        assert f"first differs at {'blocks.1' if 'subclass' in test else 'block_1'}, step 2 of 4" in message
        assert "the other 3 steps match" in message


def test_torch_blocks_that_are_compiled_one_by_one_are_steps(project):
    require("torch")
    project.test(HEAD + TORCH)
    project.snapshot("update").expect(1, "1 failed, 3 passed", "tap cannot be used under torch.compile")
    found = failures(project.pytest("-k", "blocks", NOISE=2e-7, BUG=0.01).expect(1, "3 failed"))
    for message in found.values():
        assert "first differs at 1, step 2 of 3" in message and "the other 2 steps match" in message
