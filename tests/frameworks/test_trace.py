"""Traces of torch modules, and taps of each framework. One run judges many cases, since the imports are slow."""

import pytest

from support.optional import require
from support.scratch import Scratch
from support.traces import SSE4, failures

require("torch")

MODELS = """
    import copy, torch
    from torch import nn

    NOISE, BUG = (float(os.environ.get(name, 0)) for name in ("NOISE", "BUG"))

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.up, self.down = nn.Linear(32, 64), nn.Linear(64, 32)
            self.factor = 1 + NOISE

        def forward(self, x):
            x = (x + self.down(torch.tanh(self.up(x)))) * self.factor
            return x, {"choice": x.argmax(-1), "cache": object()}

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            torch.manual_seed(0)
            self.embed, self.head = nn.Conv1d(4, 4, 1), nn.Linear(32, 3)
            self.h = nn.ModuleList(Block() for _ in range(4))
            self.h[2].factor += BUG

        def forward(self, x):
            x = self.embed(x)
            for block in self.h:
                x, extra = block(x)
                assert type(extra["cache"]) is object
            return self.head(x)

    X = torch.linspace(-1, 1, 256).reshape(2, 4, 32)

    def has_hooks(model):
        return any(module._forward_hooks for module in model.modules())
"""
GOOD = """
    def test_forward(snapshot):
        model = Net()
        out = snapshot.trace(lambda: model(X), model)
        assert out.shape == (2, 4, 3) and out.requires_grad and not has_hooks(model)

    def test_every_module(snapshot):
        model = Net()
        with torch.inference_mode():
            snapshot.trace(lambda: model(X), model, layers="*")

    def test_gradients(snapshot):
        model = Net()
        def run():
            model.zero_grad()
            model(X).square().sum().backward()
            return {name: parameter.grad for name, parameter in model.named_parameters()}
        traced = copy.deepcopy(snapshot.trace(run, model, layers=["h"]))
        torch.testing.assert_close(traced, run(), rtol=1e-3, atol=1e-3)

    def test_autocast(snapshot):
        model = Net()
        with torch.autocast("cpu", torch.bfloat16):
            snapshot.trace(lambda: model(X).float() * (1 + 1000 * NOISE), model, layers="head")

    def test_training(snapshot):
        def run():
            model = Net()
            optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
            for _ in range(30):
                optimizer.zero_grad()
                model(torch.randn(2, 4, 32)).square().mean().backward()
                optimizer.step()
                weights = snapshot.tap(model.state_dict(), "weights")
                assert hasattr(weights, "_metadata")
                model.load_state_dict(weights)
        snapshot.trace(run)

    def test_in_place(snapshot):
        factors = iter([1, 1 + 2e-7, 1 + 4e-7])  # Each run has its own noise, as on a GPU.
        def run():
            factor = next(factors)
            for _ in range(2):
                snapshot.tap(X * factor, "x").relu_()
        snapshot.trace(run)

    def test_large(snapshot):
        torch.manual_seed(0)
        model = nn.ModuleDict({"h": nn.ModuleList(nn.Linear(8, 8) for _ in range(3)), "head": nn.Linear(8, 50_000)})
        snapshot.trace(lambda: model.head(nn.Sequential(*model.h)(torch.ones(32, 8))).shape, model)
"""
BAD = """
    def test_no_match(snapshot):
        snapshot.trace(lambda: 1, Net(), layers=["h.0", "up"])

    def test_compiled(snapshot):
        snapshot.trace(lambda: 1, torch.compile(Net(), backend="eager"))

    def test_compiled_inside(snapshot):
        model = nn.Sequential(nn.Linear(32, 3), nn.ReLU())
        snapshot.trace(lambda: torch.compile(model, backend="eager")(X), model)

    def test_tap_compiled(snapshot):
        snapshot.trace(lambda: torch.compile(lambda x: snapshot.tap(x + 1, "x") * 2, backend="eager")(X))

    def test_tap_vmap(snapshot):
        snapshot.trace(lambda: torch.vmap(lambda x: snapshot.tap(x, "x"))(X))

    def test_model_vmap(snapshot):
        model = Net()
        snapshot.trace(lambda: torch.vmap(model.head)(X), model)

    def test_opaque(snapshot):
        model = nn.Sequential(nn.Identity())
        snapshot.trace(lambda: model(torch.distributions.Normal(X, 1)).mean.argmax(), model)

    def test_gradients_pile_up(snapshot):
        model = Net()
        def run():
            model(X).sum().backward()
            return model.head.bias.grad
        snapshot.trace(run, model)

    def test_hooks_go_after_an_error(snapshot):
        model = Net()
        with pytest.raises(ZeroDivisionError):
            snapshot.trace(lambda: (model(X), 1 / 0), model)
        assert not has_hooks(model)
"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    project = Scratch(tmp_path_factory.mktemp("traces"))
    project.test(MODELS + GOOD)
    project.update(hardware="cuda-sm90-h100").expect(
        0, "test_forward #1 on cuda-sm90-h100 is a trace of 6 steps", 'has 6.4 MB; layers=["h"] would make it 3.1 kB'
    )
    return project


def test_noise_and_other_kernels_pass(recorded):
    recorded.pytest(NOISE=1e-6, hardware="cuda-sm90-h100", **SSE4).expect(0, "7 passed")


def test_the_layer_at_fault_is_named(recorded):
    found = failures(recorded.pytest(NOISE=1e-6, BUG=0.02, hardware="cuda-sm90-h100").expect(1))
    for text in ("first differs at h.2, step 4 of 6", "scaled by 1.02", "the other 5 steps match"):
        assert text in found["test_forward"]
    assert "also wrong" not in found["test_forward"]
    assert "first differs at h.2, step 10 of 14" in found["test_every_module"]
    assert "layers=" not in found["test_every_module"]
    assert "first differs at weights#1, step 1 of 30" in found["test_training"]
    assert len(found["test_training"].splitlines()) < 40


def test_layers_that_hide_their_calls_are_steps_too(project):
    project.test(
        MODELS
        + """
    class Scale(nn.Module):
        def __init__(self):
            super().__init__()
            self.weights = nn.ParameterList([torch.ones(32)])

        def forward(self, x):
            return x * self.weights[0]

    class Odd(nn.Module):
        def __init__(self):
            super().__init__()
            self.h = nn.ModuleList([nn.Sequential(nn.Tanh())] * 2)
            self.attention, self.scale, self.shared = nn.MultiheadAttention(32, 4), Scale(), self.h[0][0]
            self.normed = nn.utils.parametrizations.weight_norm(nn.Linear(32, 32))
            self.scale.owner = self

        def forward(self, x):
            return self.shared(self.scale(self.normed(self.attention(x, x, x)[0])))

    @pytest.mark.parametrize("name", ["attention", "normed", "scale", "shared"])
    def test_odd(snapshot, name):
        torch.manual_seed(0)
        model = Odd()
        getattr(model, name).register_forward_hook(
            lambda _, given, out: (out[0] * (1 + BUG), out[1]) if name == "attention" else out * (1 + BUG)
        )
        snapshot.trace(lambda: model(X), model)

    @pytest.mark.filterwarnings("ignore:.*nested tensors")
    @torch.no_grad()
    def test_padded(snapshot):
        torch.manual_seed(0)
        model = nn.TransformerEncoder(nn.TransformerEncoderLayer(32, 4, 32, batch_first=True), 3).eval()
        model.layers[0].norm2.weight *= 1 + BUG
        snapshot.trace(lambda: model(X, src_key_padding_mask=torch.arange(4) >= torch.tensor([[4], [2]])), model)
    """
    )
    project.update()
    found = failures(project.pytest(BUG=0.02).expect(1, "5 failed"))
    for position, name in enumerate(["attention", "normed", "scale", "shared"], 1):
        assert f"first differs at {name}, step {position} of 4" in found[f"test_odd[{name}]"]
    assert "the other 2 steps match" in found["test_padded"]


def test_bad_use_is_named_and_records_nothing(project):
    project.test(MODELS + BAD)
    found = failures(project.snapshot("update").expect(1, "8 failed, 1 passed"))
    expected = {
        "test_no_match": "layers='up' matches no module; the model has h.0.up, h.1.up",
        "test_compiled": "a model that is compiled as a whole cannot be traced",
        "test_compiled_inside": "ran under torch.compile",
        "test_tap_compiled": "tap cannot be used under torch.compile",
        "test_tap_vmap": "tap cannot be used under torch.func",
        "test_model_vmap": "head ran under torch.func",
        "test_opaque": "the trace has no steps",
        "test_gradients_pile_up": "is not repeatable: another run with the same seed first differs at the result",
    }
    for test, text in expected.items():
        assert text in found[test]
    assert project.files() == {}


def test_tap_hands_on_goldens_of_each_framework_and_is_refused_under_tf_function(project):
    require("jax", "tensorflow")
    project.test("""
        import jax, jax.numpy as jnp, tensorflow as tf, torch

        X = np.float32([1, 2, 3]) * np.float32(os.environ.get("FACTOR", 1))

        def test_types(snapshot):
            leaf, variable = torch.tensor(X, requires_grad=True), tf.Variable(X)
            with tf.GradientTape() as tape:
                given = [
                    leaf * 2, torch.tensor(X).bfloat16().expand(2, 3).T, jnp.asarray(X, jnp.bfloat16),
                    tf.cast(X, tf.bfloat16), variable * 2,
                ]
                def run():
                    handed = snapshot.tap(given, "all")
                    last = (handed[0].detach(), handed[1][:, 0], *handed[2:])
                    assert [float(one[2]) for one in last] == [6, 3, 3, 3, 6]
                    return handed[:]
                handed = snapshot.trace(run, atol=0.1)
            for was, now in zip(given, handed):
                assert (type(now), now.dtype, now.shape) == (type(was), was.dtype, was.shape)
            handed[0].sum().backward()
            assert leaf.grad.tolist() == tape.gradient(handed[4], variable).numpy().tolist() == [2, 2, 2]

        def test_leaf_and_weak_type(snapshot):
            given = [torch.tensor(X, requires_grad=True), jnp.asarray(float(X[0]))]
            weights, weak = snapshot.trace(lambda: snapshot.tap(given, "all")[:], atol=0.1)
            weights.sum().backward()
            assert weights.grad.tolist() == [1, 1, 1] and weak.weak_type and weak == 1

        @pytest.mark.parametrize("xla", [False, True])
        def test_graph(snapshot, xla):
            snapshot.trace(lambda: tf.function(jit_compile=xla)(lambda x: snapshot.tap({"x": x}, "x"))(X))
    """)
    project.update("-k", "type")
    result = project.pytest("-rN", FACTOR=1.01).expect(1, "2 failed, 2 passed")
    for message in failures(result).values():
        assert "tap cannot be used under tf.function" in message and "tap what each piece returns" in message


def test_distilgpt2_in_bfloat16_writes_the_same_text_under_other_kernels_and_a_bug_is_named(project):
    require("transformers")
    project.test("""
        import torch
        from transformers import AutoModelForCausalLM, AutoTokenizer

        @pytest.mark.parametrize("factor", ["1", "BUG"])
        def test_story(snapshot, factor):
            tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
            model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2", dtype=torch.bfloat16).eval()
            model.transformer.h[3].register_forward_hook(lambda _, given, out: out * float(os.environ.get(factor, 1)))
            prompt = tokenizer("The capital of France is", return_tensors="pt")
            snapshot.trace(lambda: tokenizer.decode(model.generate(**prompt, max_new_tokens=16)[0]), model)
    """)
    project.update().expect(0, "a trace of 176 steps")
    project.pytest(BUG=1.02, **SSE4).expect(
        1,
        "1 failed, 1 passed",
        "first differs at transformer.h.3#1, step 7 of 176",
        "also wrong: transformer.h.3#2 and 14 later calls",
        "the other 160 steps match",
    )
