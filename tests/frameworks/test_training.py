"""Training runs and blocks of torch whose bugs are smaller than one step's tolerance."""

from support.optional import require

OTHER_KERNELS = {"ATEN_CPU_CAPABILITY": "default", "ONEDNN_MAX_CPU_ISA": "SSE41", "MKL_CBWR": "COMPATIBLE"}
SUITE = """
    import torch
    from torch import nn

    BUG = "BUG" in os.environ

    def filled(model, rng, dtype):
        model.load_state_dict({k: torch.tensor(rng.normal(size=v.shape) / 5) for k, v in model.state_dict().items()})
        return model.to(dtype)

    def trace_training(snapshot, dtype, make_optimizer, steps_at_all=True):
        def train():
            model = filled(nn.Sequential(nn.Linear(16, 32), nn.Tanh(), nn.Linear(32, 4)), snapshot.rng, dtype)
            x, y = (torch.tensor(snapshot.rng.normal(size=(64, width))).to(dtype) for width in (16, 4))
            optimizer, losses = make_optimizer(model.parameters()), []
            for _ in range(40):
                optimizer.zero_grad()
                (loss := nn.functional.mse_loss(model(x), y)).backward()
                if steps_at_all:
                    optimizer.step()
                model.load_state_dict(snapshot.tap(model.state_dict(), "weights"))
                if state := optimizer.state_dict()["state"]:
                    optimizer.load_state_dict(optimizer.state_dict() | {"state": snapshot.tap(state, "optimizer")})
                losses.append(loss.item())
            return losses
        snapshot.trace(train)

    def test_step(snapshot):
        trace_training(snapshot, torch.bfloat16, lambda weights: torch.optim.SGD(weights, 1e-2), not BUG)

    def test_weight_decay(snapshot):
        decay = 0 if BUG else 0.01
        trace_training(snapshot, torch.float32, lambda weights: torch.optim.AdamW(weights, 1e-3, weight_decay=decay))

    def test_norm_epsilon(snapshot):
        linear = filled(nn.Linear(64, 64), snapshot.rng, torch.float32)
        block = nn.Sequential(nn.LayerNorm(64, 1e-6 if BUG else 1e-5), linear)
        snapshot.trace(lambda: block(torch.tensor(snapshot.rng.normal(size=(32, 64))).float()), block, layers="*")
"""


def test_other_kernels_pass_and_small_bugs_fail(fresh_project):
    require("torch")
    fresh_project.test(SUITE)
    fresh_project.update()
    fresh_project.pytest(**OTHER_KERNELS).expect(0, "3 passed")
    words = "weights moves 0% as far as its golden", "it is 1.00001 times the golden", "it is 1.000004"
    fresh_project.pytest(BUG=1, **OTHER_KERNELS).expect(1, "3 failed", *words)
