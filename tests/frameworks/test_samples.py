"""A failing step names the module inside it where the change began."""

import pytest

from support.optional import require
from support.twins import failures_in, noise_passes_and_bugs_fail

require("torch")

MODEL = """
        import torch
        from torch import nn

        class Scale(nn.Module):
            def __init__(self, factor=1.0):
                super().__init__()
                self.factor = factor

            def forward(self, x):
                return x * self.factor

        class Block(nn.Module):
            def __init__(self, act, name="mlp", inner=1.0, own=1.0):
                super().__init__()
                self.norm, self.name, self.own = nn.LayerNorm(32), name, own
                self.add_module(name, nn.Sequential(Scale(), act, Scale(inner), Scale()))

            def forward(self, x):
                return getattr(self, self.name)(self.norm(x)) * self.own

        def build(stack="h", name="mlp", **second):
            act = nn.ReLU(inplace=True)  # All blocks share it, and it overwrites the output of the module before it.
            blocks = nn.Sequential(Block(act, name), Block(act, name, **second), Block(act, name))
            return nn.ModuleDict({stack: blocks}), blocks

        BATCH = torch.arange(512.0).mul(0.7).sin().reshape(2, 8, 32)
"""


def test_the_inner_module_is_named(project):
    failures = noise_passes_and_bugs_fail(
        project,
        MODEL
        + """
        @pytest.mark.parametrize("precision", ["float32", "bfloat16"])
        def test_inner(snapshot, precision):
            model, blocks = build(inner=1.1 if BUG else NOISE)
            model.to(getattr(torch, precision))
            snapshot.trace(lambda: [blocks(BATCH.to(getattr(torch, precision))) for _ in range(2)], model)
            assert not any(one._forward_hooks for one in model.modules())

        def test_own_code(snapshot):
            model, blocks = build(own=FACTOR)
            snapshot.trace(lambda: blocks(BATCH), model)

        def test_nested_steps(snapshot):
            model, blocks = build(inner=FACTOR)
            snapshot.trace(lambda: blocks(BATCH), model, layers=["h.0", "h.1", "h.1.mlp"])

        def test_not_a_number(snapshot):
            model, blocks = build(inner=float("nan") if BUG else NOISE)
            snapshot.trace(lambda: blocks(BATCH), model)
        """,
    )
    for name in failures.keys() - {"test_own_code"}:
        assert "begins inside it at h.1.mlp.2\n" in failures[name]
        assert "in that module, or in the code that ran since h.1.mlp.1\n" in failures[name]
    assert "the samples of the modules inside it match, up to h.1.mlp\n" in failures["test_own_code"]
    project.snapshot("diff", "--pending").expect(0, "inside it at h.1.mlp.2")
    project.snapshot("diff", "--pending", "--format", "html", "--output", "page.html")
    assert "begins inside it at h.1.mlp.2" in (project.root / "page.html").read_text(encoding="utf-8")


def test_against_a_reference_with_other_names(project):
    project.test(
        MODEL
        + """
        def test_reference(snapshot):
            model, blocks = build()
            snapshot.trace(lambda: blocks(BATCH), model)

        @pytest.mark.parametrize("precision", ["float32", "bfloat16"])
        def test_steps_renamed(snapshot, precision):
            model, blocks = build("layers", inner=1.2)
            model.to(getattr(torch, precision))
            run = lambda: blocks(BATCH.to(getattr(torch, precision)))
            snapshot.trace(run, model, against="test_reference", rename={"layers.*": "h.*"})

        def test_modules_renamed(snapshot):
            model, blocks = build("layers", "ffn", inner=1.2)
            rename = {"layers.*.ffn*": "h.*.mlp*", "layers.*": "h.*"}
            snapshot.trace(lambda: blocks(BATCH), model, against="test_reference", rename=rename)

        def test_padding(snapshot):
            model, blocks = build(inner=1.2)
            kept = torch.arange(8).expand(2, 8) < 5
            blocks[1].norm.register_forward_hook(lambda module, given, output: output * kept[..., None])
            snapshot.trace(lambda: blocks(BATCH), model, against="test_reference", where=kept)
        """
    )
    project.update()
    failures = failures_in(project.pytest("-rN").expect(1, "4 failed").output)
    for precision in ("float32", "bfloat16"):
        assert "begins inside it at layers.1.mlp.2\n" in failures[f"test_steps_renamed[{precision}]"]
    assert "begins inside it at layers.1.ffn.2\n" in failures["test_modules_renamed"]
    assert "begins inside it at h.1.mlp.2\n" in failures["test_padding"]


def test_samples_decide_nothing(project):
    project.test(
        MODEL
        + """
        def test_it(snapshot):
            model, blocks = build(inner=float(os.environ.get("INNER", 1)))
            for block in blocks:
                block.name = os.environ.get("NAME", "mlp")
                block.add_module(block.name, block._modules.pop("mlp"))
            if "CANCELS" in os.environ:
                blocks[1].mlp[2].factor, blocks[1].mlp[3].factor = 2.0, 0.5
            snapshot.trace(lambda: blocks(BATCH), model)
        """
    )
    project.update()
    (store,) = project.root.glob("goldens/*/*.h5")
    before = store.read_bytes()
    project.update(CANCELS=1)
    project.update(NAME="ffn")
    assert store.read_bytes() == before
    project.pytest(NAME="ffn", INNER=2).expect(1, "first differs at h.1", "match, up to h.1.norm")


@pytest.mark.parametrize(
    ("library", "source", "module"),
    [
        (
            "flax",
            """
            from flax import nnx

            class Scale(nnx.Module):
                def __init__(self, factor): self.factor = factor
                def __call__(self, x): return x * self.factor

            def test_nnx(snapshot):
                model = nnx.Sequential(nnx.Sequential(Scale(2.0), Scale(FACTOR), Scale(2.0)))
                snapshot.trace(lambda: model(jnp.array(X)), model)

            from flax import linen
            import jax.numpy as jnp

            class Times(linen.Module):
                factor: float
                def __call__(self, x): return x * self.factor

            def test_linen(snapshot):
                model = linen.Sequential([linen.Sequential([Times(2.0), Times(FACTOR), Times(2.0)])])
                snapshot.trace(lambda: model.apply({}, jnp.array(X)), model)
            """,
            ("layers.0.layers.1", "layers_0.layers_1"),
        ),
        (
            "keras",
            """
            os.environ["KERAS_BACKEND"] = "torch"
            import keras

            def test_keras(snapshot):
                parts = [keras.layers.Rescaling(one, name=name) for name, one in dict(a=2.0, b=FACTOR, c=2.0).items()]
                model = keras.Sequential([keras.Sequential(parts, name="block")])
                snapshot.trace(lambda: model(X[None]), model)
            """,
            ("block.b",),
        ),
    ],
    ids=["flax", "keras"],
)
def test_other_frameworks(project, library, source, module):
    require(library)
    for failure, name in zip(noise_passes_and_bugs_fail(project, source).values(), module, strict=True):
        assert f"begins inside it at {name}\n" in failure
