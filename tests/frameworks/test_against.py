"""A float32 trace of a torch model judges the same model in other dtypes."""

from support.optional import require
from support.twins import failures_in

MODEL = """
    import torch
    from torch import nn

    class Block(nn.Module):
        def __init__(self, rng):
            super().__init__()
            self.norm, self.linear, self.gain = nn.LayerNorm(128), nn.Linear(128, 128, False), 1.0
            self.linear.weight.data = torch.tensor(rng.normal(size=(128, 128)) / 12).float()

        def forward(self, x):
            return (x + self.linear(self.norm(x)).tanh()) * self.gain

    def built(rng, name):
        blocks = nn.Sequential(*(Block(rng) for _ in range(3)))
        return nn.ModuleDict({name: blocks}), torch.tensor(rng.normal(size=(2, 16, 128))).float()

    def test_reference(snapshot):
        model, x = built(snapshot.rng, "layers")
        snapshot.trace(lambda: model["layers"](x), model)

    @pytest.mark.parametrize("way", ["float64", "bfloat16", "float16", "autocast"])
    def test_port(snapshot, way):
        model, x = built(snapshot.rng, "blocks")
        model["blocks"][1].gain = float(os.environ.get("GAIN", 1))
        dtype = torch.float32 if way == "autocast" else getattr(torch, way)
        model, x = model.to(dtype), x.to(dtype)
        with torch.autocast("cpu", torch.bfloat16, way == "autocast"):
            options = {"against": "test_reference", "rename": {"blocks.*": "layers.*"}}
            assert snapshot.trace(lambda: model["blocks"](x), model, **options).dtype == dtype
"""


def test_other_dtypes_pass_and_a_bug_is_named_in_each(project):
    require("torch")
    project.test(MODEL)
    project.update("-k", "reference")
    project.pytest().expect(0, "5 passed")
    failures = failures_in(project.pytest("-rN", GAIN=1.02).expect(1, "4 failed").output)
    assert len(failures) == 4
    for message in failures.values():
        assert "first differs at blocks.1, step 2 of 3, against layers.1" in message, message
        assert "the other 2 steps match" in message, message
