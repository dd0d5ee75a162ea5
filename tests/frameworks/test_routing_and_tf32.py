"""A router's top-k as a step, and the precision of a step that ran in TF32."""

from support.optional import require
from support.traces import failures

require("torch")

ROUTING = """
    import torch
    from torch import nn, topk
    from torch.utils.checkpoint import checkpoint

    NOISE, BUG = "NOISE" in os.environ, "BUG" in os.environ

    class Mixture(nn.Module):
        def __init__(self, k=2, lean=0.0, **options):
            super().__init__()
            rng = np.random.default_rng(0)
            self.router, self.experts = (
                nn.Parameter(torch.tensor(rng.normal(size=shape) / 4).float()) for shape in [(16, 8), (8, 16, 16)]
            )
            self.k, self.lean, self.options = k, lean, options

        def forward(self, x):
            logits = x @ self.router
            # The first token has a tie for the second place, which noise decides.
            logits = torch.cat([torch.tensor([[2, 1 + (-1e-6 if NOISE else 1e-6), 1, 0, 0, 0, 0, 0.5]]), logits[1:]])
            logits[-1, logits[-1].argsort()[-3]] += self.lean
            shares, chosen = topk(logits.softmax(-1), self.k, **self.options)
            return x + torch.einsum("tk,ti,tkio->to", shares, x, self.experts[chosen]).tanh()

    X = torch.tensor(np.random.default_rng(1).normal(size=(64, 16))).float()

    def trace(snapshot, last, **options):
        model = nn.Sequential(Mixture(), last)
        snapshot.trace(lambda: model(X), model, name="out", **options)

    def test_k(snapshot):
        trace(snapshot, Mixture(3 if BUG else 2))

    def test_smallest(snapshot):
        trace(snapshot, Mixture(largest=not BUG))

    def test_one_token(snapshot):
        trace(snapshot, Mixture(lean=3.0 if BUG else 0.0))

    class Flat(nn.Module):
        # This is a router before training. Its scores differ by a few units of their last place.
        def forward(self, x):
            logits = x[:, [1, 0, *range(2, 16)]] if BUG and self.bug == "swapped" else x
            scores = (0.5 + logits / 100 + (X.roll(1, 0) / 2000 if NOISE else 0)).bfloat16()
            return scores.topk(2, largest=not (BUG and self.bug == "smallest"))

    @pytest.mark.parametrize("bug", ["swapped", "smallest"])
    def test_flat(snapshot, bug):
        model = nn.Sequential(Flat())
        model[0].bug = bug
        snapshot.trace(lambda: model(X), model)

    def test_unsorted(snapshot):
        trace(snapshot, Mixture(sorted=False, largest=not BUG), against="test_k")

    def test_without_choices(snapshot):
        trace(snapshot, Mixture(), ignore="*.topk" if BUG else None, against="test_k")

    def test_gradients_follow_the_golden_choice(snapshot):
        model = nn.Sequential(Mixture())

        def step():
            model.zero_grad()
            checkpoint(model, X, use_reentrant=False)[0].sum().backward()
            model(X).topk(3)  # This is outside the model, as sampling is.
            assert model[0].experts.grad[1].any() and not model[0].experts.grad[2].any()

        snapshot.trace(step, model, backward=True)

    class Broken(Mixture):
        def forward(self, x):
            for _ in range(1):  # After a graph break in a loop, the frame runs as it is, and its callees are compiled.
                torch._dynamo.graph_break()
                x = topk(x @ self.router, 2).values
            return x

    @pytest.mark.filterwarnings("error::UserWarning")
    def test_compiled(snapshot):
        model = nn.Sequential(Mixture(), torch.compile(Broken(), backend="eager"))
        snapshot.trace(lambda: model(X), model)
"""


def test_only_a_near_tie_may_choose_otherwise(project):
    project.test(ROUTING)
    project.update()
    result = project.pytest("-v", NOISE=1).expect(0, "9 passed", "1.topk")
    assert " topk" not in result.output
    found = failures(project.pytest(NOISE=1, BUG=1).expect(1, "7 failed"))
    for name in ("test_k", "test_smallest", "test_one_token", "test_unsorted"):
        assert "first differs at 1.topk, step 3 of 4" in found[name]
    assert "chosen: another shape" in found["test_k"]
    assert "chosen: another choice in 64 of 64 rows; 64 of them not at a near tie" in found["test_smallest"]
    assert "chosen: another choice in 2 of 64 rows; 1 of them not at a near tie" in found["test_one_token"]
    for bug in ("swapped", "smallest"):
        assert "not at a near tie" in found[f"test_flat[{bug}]"]
    assert "first differs at 0," in found["test_without_choices"]
    words = "another choice in 1 of 64 rows, at a near tie"
    project.snapshot("diff", "--pending", "-k", "test_smallest").expect(0, words)
    page = project.root / "page.html"
    project.snapshot("diff", "--pending", "--output", page).expect(0)
    assert words in page.read_text("utf-8")


TF32 = """
    import torch
    from torch import nn

    IS_NEW = "NEW" in os.environ

    def rounded(x):
        return ((x.view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32)

    def trace(snapshot, monkeypatch, flag="matmul", has_tf32=True, is_on=IS_NEW, scaled=None, **options):
        # This stands in for a device that has TF32, and the rounding below for its products.
        monkeypatch.setattr(torch.cpu, "_is_amx_fp16_supported", lambda: has_tf32)
        for operation in ("matmul", "conv", "rnn"):
            getattr(torch.backends.mkldnn, operation).fp32_precision = "tf32" if is_on and operation == flag else "ieee"
        product = nn.Conv1d(64, 64, 1) if flag == "conv" else nn.Linear(64, 64)
        model = nn.Sequential(nn.LayerNorm(64), product, nn.Tanh()).requires_grad_(False)
        x, weight = (torch.tensor(snapshot.rng.normal(size=(64, 64)) / 8).float() for _ in "xw")
        product.weight.copy_((rounded(weight) if is_on else weight).view_as(product.weight)), product.bias.zero_()
        if is_on:
            product.register_forward_pre_hook(lambda _, given: rounded(given[0]))
        if scaled and IS_NEW:
            model[scaled[0]].register_forward_hook(lambda _, __, out: out * scaled[1])
        snapshot.trace(lambda: model(x), model, name="out", **options)

    CASES = {
        "on": {},
        "conv": {"flag": "conv"},
        "recorded_on": {"is_on": not IS_NEW},
        "against": {"against": "test_it[on]"},
        "off": {"flag": None},
        "no_device": {"has_tf32": False},
        "other_operation": {"flag": "rnn"},
        "bug": {"scaled": (1, 1.002)},
        "bug_before": {"scaled": (0, 1.0001)},
        "bug_after": {"flag": "conv", "scaled": (2, 1.0001)},
    }

    @pytest.mark.parametrize("case", CASES)
    def test_it(snapshot, monkeypatch, case):
        trace(snapshot, monkeypatch, **CASES[case])
"""


def test_a_step_has_the_precision_of_tf32_only_if_it_ran_in_that(project):
    project.test(TF32)
    project.update()
    found = failures(project.pytest(NEW=1).expect(1, "6 failed, 4 passed"))
    places = {"off": 1, "no_device": 1, "other_operation": 1, "bug": 1, "bug_before": 0, "bug_after": 2}
    for case, step in places.items():
        heading, first, *_ = found[f"test_it[{case}]"].partition("first differs at ")[2].splitlines()
        assert heading.startswith(f"{step}, ")
        assert f"the default for a trace in {'TF32' if case == 'bug' else 'float32'}" in first
    project.snapshot("diff", "--pending", "-k", "test_it[bug]").expect(0, "the default for a trace in TF32")


def test_a_kernel_outlives_its_run_but_holds_nothing_of_it(project):
    """Another thread may be about to call the kernel when the run ends."""
    project.test("""
        import gc, weakref
        import torch
        from snapshot.trace.frameworks.torch_operators import Products

        def test_it(monkeypatch):
            kernels, register = [], torch.library.Library.impl

            def noted(library, operator, kernel, *rest, **options):
                kernels.append(weakref.ref(kernel))
                register(library, operator, kernel, *rest, **options)

            monkeypatch.setattr(torch.library.Library, "impl", noted)
            with (products := Products()).watched():
                products = weakref.ref(products)
            gc.collect()
            assert kernels and all(kernel() for kernel in kernels) and products() is None
    """)
    project.pytest().expect(0, "1 passed")
