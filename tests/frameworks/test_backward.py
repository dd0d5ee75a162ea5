"""With backward=True, gradients are steps, and a failure names the step whose backward pass is wrong."""

from support.optional import require
from support.traces import SSE4
from support.twins import failures_in, noise_passes_and_bugs_fail

require("torch")

MODEL = """
        import copy
        import torch
        from torch import nn
        from torch.utils.checkpoint import checkpoint

        class Wrong(torch.autograd.Function):
            @staticmethod
            def forward(context, x, change):
                context.change = change
                return x.clone()

            @staticmethod
            def backward(context, gradient):
                return context.change(gradient), None

        class Block(nn.Module):
            def __init__(self):
                super().__init__()
                self.norm, self.change = nn.LayerNorm(32), lambda gradient: gradient
                self.query, self.key, self.value = (nn.Linear(32, 32) for _ in range(3))

            def forward(self, x):
                y = self.norm(Wrong.apply(x, self.change))
                return (self.query(y) @ self.key(y).mT / 4).softmax(-1) @ self.value(y) + y

        def build(stack="h", precision="float32"):
            torch.manual_seed(0)
            blocks = nn.Sequential(*(Block() for _ in range(4))).to(getattr(torch, precision))
            return nn.ModuleDict({stack: blocks}), blocks

        BATCH, TARGET = torch.tensor(np.random.default_rng(0).normal(size=(2, 2, 8, 32))).float()

        def step(blocks, reentrant=None, factor=1.0):
            x = (BATCH * factor).to(blocks[0].key.weight.dtype).requires_grad_()
            for pair in blocks[:2], blocks[2:]:
                x = pair(x) if reentrant is None else checkpoint(pair, x, use_reentrant=reentrant)
            (x - TARGET).square().mean().backward()
            return {name: one.grad for name, one in blocks.named_parameters()}
"""


def test_the_wrong_backward_pass_is_named(project):
    """The goldens are recorded without checkpoints, and serve with them too."""
    failures = noise_passes_and_bugs_fail(
        project,
        MODEL
        + """
        CHANGES = {
            "scaled": lambda gradient: gradient * 1.05,
            "token": lambda gradient: gradient.index_fill(1, torch.tensor([3]), 0),
        }

        @pytest.mark.parametrize("precision", ["float32", "bfloat16"])
        @pytest.mark.parametrize("reentrant", [None, False, True])
        @pytest.mark.parametrize("change", CHANGES)
        def test_it(snapshot, change, reentrant, precision):
            model, blocks = build(precision=precision)
            if BUG:
                blocks[2].change = CHANGES[change]
            run = lambda: step(blocks, reentrant if "NOISE" in os.environ else None, NOISE)
            snapshot.trace(run, model, backward=True)
        """,
    )
    for failure in failures.values():
        assert "first differs at h.1.grad, step 23 of 40, in the backward pass of h.2," in failure
        assert "the other 39 steps match" in failure
    project.snapshot("diff", "--pending").expect(0, "in the backward pass of h.2")
    project.snapshot("diff", "--pending", "--format", "html", "--output", "page.html").expect(0)
    assert "the backward pass of h.2" in (project.root / "page.html").read_text(encoding="utf-8")
    project.pytest(**SSE4).expect(0)


def test_parameters_and_odd_graphs(project):
    failures = noise_passes_and_bugs_fail(
        project,
        MODEL
        + """
        def test_bias(snapshot):
            model, blocks = build()
            blocks[1].value.bias.register_hook(lambda gradient: gradient * (1.001 if BUG else 1))
            snapshot.trace(lambda: step(blocks, factor=NOISE), model, backward=True)

        def test_key_bias(snapshot):
            model, blocks = build()
            blocks[1].key.bias.register_hook(lambda gradient: gradient + (1e-5 if BUG else 0))
            snapshot.trace(lambda: step(blocks, factor=NOISE), model, backward=True)

        def test_bias_before_a_batch_norm(snapshot):
            torch.manual_seed(0)
            model = nn.Sequential(nn.Conv1d(8, 8, 3), nn.BatchNorm1d(8), nn.SiLU())
            model[0].bias.register_hook(lambda gradient: gradient + (1e-4 if BUG else 0))
            snapshot.trace(lambda: (model(BATCH * NOISE) - 1).square().mean().backward(), model, backward=True)

        @pytest.mark.parametrize("factor", [0, -1, 2])
        def test_bias_beside_large_inputs(snapshot, factor):
            torch.manual_seed(0)
            model = nn.Sequential(nn.Linear(32, 32))
            model[0].bias.register_hook(lambda gradient: gradient * (factor if BUG else 1))
            snapshot.trace(lambda: model(BATCH * NOISE * 1e5).mul(TARGET).sum().backward(), model, backward=True)

        @pytest.mark.parametrize("way", ["copied", "replaced", "unfrozen", "lazy"])
        def test_parameters_that_fn_makes(snapshot, way):
            model = nn.Sequential(nn.LazyLinear(32) if way == "lazy" else nn.Linear(32, 32))
            if way == "unfrozen":
                model.requires_grad_(False)

            def run():
                used = copy.deepcopy(model) if way == "copied" else model
                used.load_state_dict({"0.weight": torch.eye(32), "0.bias": torch.ones(32)}, assign=way == "replaced")
                hook = used.requires_grad_()[0].weight.register_hook(lambda gradient: gradient * (2 if BUG else 1))
                used(BATCH * NOISE).mul(TARGET).sum().backward()
                hook.remove()

            snapshot.trace(run, model, backward=True)
            assert not any(one._backward_hooks for one in model.parameters()) and not model._forward_hooks

        def test_detached(snapshot):
            model, blocks = build()
            blocks[2].register_forward_pre_hook(lambda _, given: given[0].detach() if BUG else None)
            snapshot.trace(lambda: bool(step(blocks, factor=NOISE)), model, backward=True)

        def test_one_tensor_from_several_steps(snapshot):
            _, blocks = build()
            model = nn.Sequential(nn.Identity(), nn.Identity(), blocks[0], nn.ReLU(inplace=True))
            blocks[0].change = lambda gradient: gradient * (2 if BUG else 1)
            run = lambda: model((BATCH * NOISE).requires_grad_() + 1).mul(TARGET).sum().backward()
            snapshot.trace(run, model, backward=True)

        def test_taps_in_a_loop(snapshot):
            def run():
                state = start = (torch.tensor(X) * NOISE).requires_grad_()
                for call in range(4):
                    change = lambda gradient, call=call: gradient * (2 if BUG and call == 2 else 1)
                    state = snapshot.tap(Wrong.apply(state, change).sin(), "state")
                return torch.autograd.grad(state.sum(), start)

            snapshot.trace(run, backward=True)

        def test_checkpoint_that_forgets_its_seed(snapshot):
            model = nn.Sequential(nn.Sequential(nn.Linear(32, 32, bias=False), nn.Dropout()))
            nn.init.eye_(model[0][0].weight)
            run = lambda x: checkpoint(model, x, use_reentrant=True, preserve_rng_state=not BUG).sum().backward()
            snapshot.trace(lambda: run((BATCH * NOISE).requires_grad_()), model, backward=True)
        """,
    )
    expected = {
        "test_bias": ("h.1.value.bias.grad", "h.1"),
        "test_key_bias": ("h.1.key.bias.grad", "h.1"),
        "test_bias_before_a_batch_norm": ("0.bias.grad", "0"),
        **{f"test_bias_beside_large_inputs[{factor}]": ("0.bias.grad", "0") for factor in (0, -1, 2)},
        "test_parameters_that_fn_makes[copied]": ("0.weight.grad", "0"),
        "test_detached": ("h.1.grad", "h.2"),
        "test_one_tensor_from_several_steps": ("1.grad", "2"),
        "test_taps_in_a_loop": ("state.grad#2", "state#3"),
        "test_checkpoint_that_forgets_its_seed": ("0.0.weight.grad", "0"),
    }
    for test, (gradient, step) in expected.items():
        assert f"first differs at {gradient}," in failures[test]
        assert f", in the backward pass of {step}," in failures[test]


def test_references_refusals_and_what_is_left(project):
    project.test(
        MODEL
        + """
        def test_reference(snapshot):
            model, blocks = build()
            snapshot.trace(lambda: bool(step(blocks)), model, backward=True)
            once = step(build()[1])
            assert all(torch.equal(one.grad, once[name]) for name, one in blocks.named_parameters())

        def test_forward_only(snapshot):
            model, blocks = build()
            snapshot.trace(lambda: bool(step(blocks)), model)

        @pytest.mark.parametrize("factor", [1, 1.1])
        @pytest.mark.parametrize("precision", ["float32", "bfloat16"])
        def test_port(snapshot, precision, factor):
            model, blocks = build("layers", precision)
            blocks[2].change = lambda gradient: gradient * factor
            options = {"against": "test_reference", "rename": {"layers.*": "h.*"}}
            snapshot.trace(lambda: bool(step(blocks)), model, backward=True, **options)

        def test_no_gradients_there(snapshot):
            model, blocks = build()
            snapshot.trace(lambda: bool(step(blocks)), model, backward=True, against="test_forward_only")

        def test_no_backward_pass(snapshot):
            model, blocks = build()
            snapshot.trace(lambda: blocks(BATCH), model, backward=True)

        def test_error(snapshot):
            model, blocks = build()
            kept, weights = [], [one.clone() for one in model.parameters()]

            def run():
                kept.append(blocks(BATCH))
                raise ZeroDivisionError

            with pytest.raises(ZeroDivisionError):
                snapshot.trace(run, model, backward=True)
            assert not kept[0].grad_fn.metadata and not any(one._forward_hooks for one in model.modules())
            for one, before in zip(model.parameters(), weights):
                assert torch.equal(one, before) and one.grad is None and not one._backward_hooks
        """
    )
    project.update("-k", "test_reference or test_forward_only")
    output = project.pytest("-rN").expect(1, "4 failed, 5 passed").output
    failures = failures_in(output)
    for precision in ("float32", "bfloat16"):
        failure = failures[f"test_port[{precision}-1.1]"]
        assert "layers.1.grad, step 23 of 40, in the backward pass of layers.2, against h.1.grad of" in failure
    assert "trace that with backward=True too" in failures["test_no_gradients_there"]
    assert "no gradient reached a step" in failures["test_no_backward_pass"]


def test_jax(project):
    require("jax")
    failures = noise_passes_and_bugs_fail(
        project,
        """
        import jax, jax.numpy as jnp
        from snapshot import tap

        @jax.custom_vjp
        def wrong(x, factor):
            return x

        wrong.defvjp(lambda x, factor: (x, factor), lambda factor, gradient: (gradient * factor, None))

        rng = np.random.default_rng(0)
        BATCH, TARGET = rng.normal(size=(2, 8, 16)).astype(np.float32)
        LAYERS = [{"key": rng.normal(size=(16, 16)).astype("f") / 4, "bias": np.ones(16, "f")} for _ in range(3)]
        FACTORS = jnp.array([1, 1.05 if BUG else 1, 1])

        def block(x, layer, factor):
            x = wrong(x, factor)
            return x + jax.nn.softmax(x @ (x @ layer["key"] + layer["bias"]).T / 8) @ x

        def unrolled(layers):
            x = BATCH * NOISE
            for number, layer in enumerate(layers):
                x, _ = tap((block(x, layer, FACTORS[number]), jnp.arange(2)), f"h.{number}")
            return jnp.mean((x - TARGET) ** 2)

        def scanned(layers):
            stacked = jax.tree.map(lambda *each: jnp.stack(each), *layers)
            x, _ = jax.lax.scan(lambda x, one: (tap(block(x, *one), "h"), None), BATCH * NOISE, (stacked, FACTORS))
            return jnp.mean((x - TARGET) ** 2)

        def test_eager(snapshot):
            snapshot.trace(lambda: jax.value_and_grad(unrolled)(LAYERS), backward=True)

        def test_scan(snapshot):
            snapshot.trace(lambda: jax.jit(jax.grad(scanned))(LAYERS), backward=True)
        """,
    )
    assert "first differs at h.0.grad, step 6 of 6, in the backward pass of h.1," in failures["test_eager"]
    assert "first differs at h.grad#1, step 6 of 6, in the backward pass of h#2," in failures["test_scan"]
