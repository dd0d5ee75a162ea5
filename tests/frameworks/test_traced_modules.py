"""Which modules of a torch model are steps, which code they run, and in which precision they are judged."""

from support.optional import require
from support.twins import noise_passes_and_bugs_fail

require("torch")

LAYER = """
        import copy, torch
        from torch import nn

        T = torch.tensor(X)
        BATCH = torch.outer(T, T).sin().reshape(2, 4, 8)

        def layer(activation="relu"):
            torch.manual_seed(0)
            return nn.TransformerEncoderLayer(8, 2, 16, 0.0, activation, batch_first=True).eval()
"""


def test_steps_and_code_paths(project):
    failures = noise_passes_and_bugs_fail(
        project,
        LAYER
        + """
        class Doubled(nn.MultiheadAttention):
            def forward(self, *arguments, **options):
                return 2 * super().forward(*arguments, **options)[0], None

        class Holder(nn.Module):
            def __init__(self, **parts):
                super().__init__()
                for name, part in parts.items():
                    self.add_module(name, part)

            def forward(self, x):
                for part in self.children():
                    x = part(x)
                return x

        HOLDERS = {"alone": lambda one: one, "listed": nn.Sequential, "attribute": lambda one: Holder(encoder=one)}

        @pytest.mark.parametrize("holder", HOLDERS)
        @torch.no_grad()
        def test_fusing_skips_a_subclass(snapshot, holder):
            one = layer("relu" if BUG else lambda x: x.relu())
            one.self_attn.__class__ = Doubled
            model = HOLDERS[holder](one)
            snapshot.trace(lambda: model(BATCH * NOISE), model)

        @pytest.mark.parametrize("holder", HOLDERS)
        @torch.no_grad()
        def test_fused(snapshot, holder):
            model = HOLDERS[holder](layer())
            snapshot.trace(lambda: copy.deepcopy(model)(BATCH * FACTOR), model)
            assert vars(model).keys() == vars(HOLDERS[holder](layer())).keys()
            assert not nn.modules.module._global_forward_hooks

        def test_not_fused(snapshot):
            model = layer()
            model.linear1.register_forward_hook(lambda _, given, out: out * FACTOR)
            snapshot.trace(lambda: model(BATCH), model)

        def listed(**parts):
            return nn.Sequential(*parts.values())

        @pytest.mark.parametrize("holder", [listed, Holder], ids=["list", "own"])
        @pytest.mark.parametrize("layers", [None, "*"])
        def test_quantised(snapshot, holder, layers):
            torch.manual_seed(0)
            model = torch.ao.quantization.quantize_dynamic(holder(a=nn.Linear(8, 8), b=nn.ReLU(), c=nn.Linear(8, 3)))
            snapshot.trace(lambda: model(BATCH * FACTOR), model, layers=layers)

        def test_quantised_lstm(snapshot):
            torch.manual_seed(0)
            model = torch.ao.quantization.quantize_dynamic(Holder(lstm=nn.LSTM(8, 4)))
            snapshot.trace(lambda: model(BATCH * FACTOR), model)

        def test_checkpoint_in_another_thread(snapshot):
            from concurrent.futures import ThreadPoolExecutor
            from torch.utils.checkpoint import checkpoint
            model = nn.Sequential(nn.Tanh(), nn.Tanh())
            def run():
                x = (T * FACTOR).requires_grad_()
                with ThreadPoolExecutor(1) as pool:
                    pool.submit(checkpoint(model, x, use_reentrant=True).sum().backward).result()
                return x.grad
            snapshot.trace(run, model)
        """,
    )
    expected = {
        "test_fused[alone]": "model, step 1 of 1",
        "test_fused[listed]": "0, step 1 of 1",
        "test_fused[attribute]": "encoder, step 1 of 1",
        "test_not_fused": "linear1, step 4 of 8",
        "test_quantised[None-list]": "0, step 1 of 3",
        "test_quantised[None-own]": "a, step 1 of 3",
        "test_quantised[*-own]": "a, step 1 of 3",
        "test_quantised_lstm": "lstm, step 1 of 1",
        "test_checkpoint_in_another_thread": "0#1, step 1 of 4",
    }
    for test, step in expected.items():
        assert f"first differs at {step}" in failures[test]


def test_refusals_say_what_works(project):
    project.test(
        "        X = np.arange(8, dtype='f4')"
        + LAYER
        + """
        @pytest.mark.parametrize("fuses", [True, False])
        @torch.no_grad()
        def test_inside(snapshot, fuses):
            torch.backends.mha.set_fastpath_enabled(fuses)
            model = nn.Sequential(layer())
            snapshot.trace(lambda: model(BATCH), model, layers="0.*")

        def test_replicas(snapshot):
            # These are the threads and replicas of DataParallel, which itself needs several GPUs to make any.
            from concurrent.futures import ThreadPoolExecutor
            model = nn.DataParallel(nn.Sequential(nn.Tanh()))
            def run():
                with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
                    for thread, part in zip((first, second), BATCH):
                        thread.submit(model.module._replicate_for_data_parallel(), part)
            snapshot.trace(run, model)
        """
    )
    project.snapshot("update").expect(
        1,
        "2 failed, 1 passed",
        "FAILED test_it.py::test_inside[True]",
        "to look inside one, call torch.backends.mha.set_fastpath_enabled(False) first",
        "the step 0 ran in another thread",
    )


def test_autocast_counts_on_the_device_of_the_step_alone(project):
    project.test("""
        import torch
        from torch import nn

        class OnMps(torch.Tensor):
            device = torch.device("mps")

        @pytest.mark.parametrize("step", ["cpu", "mps"])
        @pytest.mark.parametrize("autocast", ["cpu", "mps", "cuda"])
        def test_it(snapshot, autocast, step):
            model = nn.Sequential(nn.Identity())
            x = torch.linspace(1, 2, 64) * (1 + float(os.environ["ERROR"]) * (-1) ** torch.arange(64))
            def run():
                torch.set_autocast_dtype(autocast, torch.float16)
                torch.set_autocast_enabled(autocast, True)
                try:
                    model(x.as_subclass(OnMps) if step == "mps" else x)
                finally:
                    torch.set_autocast_enabled(autocast, False)
            snapshot.trace(run, model, device="cpu")
    """)
    project.update(ERROR=0)
    project.pytest("-rp", ERROR=2e-4).expect(1, "4 failed, 2 passed", "::test_it[cpu-cpu]", "::test_it[mps-mps]")
    project.pytest(ERROR=0.05).expect(1, "6 failed")


def test_an_ignored_step_still_shows_autocast_and_a_transformation(project):
    project.test("""
        import torch
        from torch import nn

        model, x = nn.Sequential(nn.Identity()), torch.ones(3)
        model[0].forward = lambda x: ([2 * x],)

        @pytest.mark.parametrize("ignore", ["0", "0[0]"])
        def test_autocast(snapshot, ignore):
            with torch.autocast("cpu", torch.bfloat16):
                snapshot.trace(lambda: model(x)[0][0], model, ignore=ignore)

        @pytest.mark.parametrize("ignore", ["0", "0[0]"])
        def test_vmap(snapshot, ignore):
            snapshot.trace(lambda: torch.func.vmap(model)(x), model, ignore=ignore)

        def test_what_is_ignored_may_hold_itself(snapshot):
            circle = [x]
            circle.append(circle)
            snapshot.trace(lambda: snapshot.tap(circle, "circle")[0], ignore="circle")
    """)
    project.snapshot("update", hardware="cpu-any").expect(1, "2 failed, 3 passed", "where a trace cannot see")
    assert project.files()["test_it/cpu-any.txt"].decode().count("<result@bfloat16>") == 2
