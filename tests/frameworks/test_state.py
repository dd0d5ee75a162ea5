"""`tap_state`: training runs on other kernels, with bugs, against a reference, and used wrongly."""

import re

from support.optional import require
from support.traces import SSE4, failures

require("torch")

SUITE = """
    import torch
    from torch import nn

    BUG = os.environ.get("BUG")

    def build(rng):
        # The layer has ReLU, and a key bias whose gradient is all noise.
        model = nn.TransformerEncoderLayer(16, 2, 32, 0.0, batch_first=True)
        for weights in model.parameters():
            if weights.ndim > 1:
                weights.data = torch.tensor(rng.normal(size=weights.shape) / 4).float()
        model.linear1.bias.data.zero_(), model.linear2.bias.data.zero_()
        model.register_buffer("seen", torch.zeros(1, dtype=torch.int64))
        return model

    def training(snapshot, autocast, rate=1e-3, decay=0.1, left_out=(), spoiled=(), wrap=lambda model: model, **more):
        def train():
            model = build(snapshot.rng)
            optimizer, losses = torch.optim.AdamW(model.parameters(), rate, weight_decay=decay, **more), []
            for step in range(1, 13):
                x = torch.tensor(snapshot.rng.normal(size=(16, 16, 16))).float()
                with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
                    loss = nn.functional.mse_loss(model(x), x.roll(1, 2))
                optimizer.zero_grad()
                loss.backward()
                if step in spoiled:  # This is what a unit does that noise has moved across its kink.
                    model.linear1.weight.grad[0] *= 1.05
                if step not in left_out:
                    optimizer.step()
                snapshot.tap_state(wrap(model), optimizer)
                losses.append(loss.item())
            return losses
        return train

    def test_rate(snapshot):
        snapshot.trace(training(snapshot, True, rate=1.1e-3 if BUG else 1e-3))

    def test_decay(snapshot):
        snapshot.trace(training(snapshot, True, decay=0 if BUG else 0.1))

    def test_step(snapshot):
        snapshot.trace(training(snapshot, False, left_out=[7] if BUG else []), name="run")

    def test_kinks(snapshot):
        spoiled = range(13) if BUG else [4] if "OTHER" in os.environ else []
        train = training(snapshot, False, spoiled=spoiled, wrap=nn.DataParallel)
        snapshot.trace(train, name="run", against="test_step")

    def test_mixed_precision(snapshot):
        train = training(snapshot, True, rate=2e-3 if BUG else 1e-3, foreach=True)
        snapshot.trace(train, name="run", against="test_step")
"""


def test_other_kernels_pass_and_bugs_name_the_step_and_the_parameter(fresh_project):
    fresh_project.test(SUITE)
    fresh_project.update()
    fresh_project.pytest(OTHER=1, **SSE4).expect(0, "5 passed")
    found = failures(fresh_project.pytest(BUG=1, **SSE4).expect(1, "5 failed"))
    assert "as far as its golden over 11 calls (the default for a state in bfloat16)" in found["test_rate"]
    assert re.search(r'"\]: state is 1\.000\d+ times the golden over 12 calls', found["test_decay"])
    assert "first differs at state#7" in found["test_step"]
    assert 'weights["self_attn.in_proj_weight"]: state moves 0% as far' in found["test_step"]
    assert 'optimizer["linear1.weight"].exp_avg' in found["test_kinks"]
    assert "first differs at state#1" in found["test_mixed_precision"]
    fresh_project.snapshot("diff", "--pending", "-k", "test_step").expect(0, "state#7", "in_proj_weight")
    page = fresh_project.root / "page.html"
    fresh_project.snapshot("diff", "--pending", "-k", "test_step", "--output", page).expect(0)
    assert "state#7" in page.read_text("utf-8")


def test_goldens_are_loaded_in_place_and_taken_out_again_and_bad_use_is_named(project):
    project.test("""
        import torch
        from torch import nn

        NOISE = 1 + 2.0**-23 * ("NOISE" in os.environ)

        @pytest.mark.parametrize("raises", [False, True])
        @pytest.mark.golden(id="test_loaded")
        def test_loaded(snapshot, raises):
            model = nn.BatchNorm1d(4)
            optimizer = torch.optim.SGD(model.parameters(), 0.1, 0.9)
            own = torch.tensor([0.3, 0.7, 1.1, 1.3])
            optimizer.state[model.weight]["momentum_buffer"] = momentum = own.clone()
            held = model.weight, model.running_mean, momentum

            def train():
                for tensor in held:
                    tensor.data.copy_(own * NOISE)
                snapshot.tap_state(model, optimizer)
                assert all(torch.equal(tensor, own) for tensor in held)
                if raises and NOISE != 1:
                    raise KeyError

            try:
                snapshot.trace(train)
            except KeyError:
                pass
            assert all(torch.equal(tensor, own * NOISE) for tensor in held)
            assert not torch._C._dispatch_has_kernel_for_dispatch_key("aten::mm", "BackendSelect")

        MODEL = nn.Linear(2, 2)
        BAD = {
            "array": lambda snapshot: snapshot.trace(lambda: snapshot.tap_state({"w": np.ones(2)})),
            "outside": lambda snapshot: snapshot.tap_state(MODEL),
            "list": lambda snapshot: snapshot.trace(lambda: snapshot.tap_state(MODEL, [])),
            "foreign": lambda snapshot: snapshot.trace(
                lambda: snapshot.tap_state(MODEL, torch.optim.SGD(nn.Linear(2, 2).parameters(), 0.1))
            ),
        }

        @pytest.mark.parametrize("use", BAD if "NOISE" in os.environ else [])
        def test_bad(snapshot, use):
            BAD[use](snapshot)
    """)
    project.update()
    found = failures(project.pytest(NOISE=1).expect(1, "4 failed, 2 passed"))
    assert "tap_state needs a module of torch, not a dict" in found["test_bad[array]"]
    assert "tap_state works only inside" in found["test_bad[outside]"]
    assert "optimizer must be one of torch's, not a list" in found["test_bad[list]"]
    assert "a parameter that the model lacks" in found["test_bad[foreign]"]
