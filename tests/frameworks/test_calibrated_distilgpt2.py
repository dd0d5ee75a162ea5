"""One set of bfloat16 goldens for every kernel set of this CPU, with a planted bug still caught."""

from snapshot.commands.calibrate.settings import other_settings
from support.optional import require

require("torch", "transformers")


def test_other_kernels_pass_and_a_scaled_layer_fails(project):
    project.test("""
        import torch
        from transformers import AutoModelForCausalLM

        def test_forward(snapshot):
            model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2", dtype=torch.bfloat16).eval()
            scale = float(os.environ.get("LAYER_SCALE", 1))
            model.transformer.h[3].mlp.register_forward_hook(lambda module, inputs, output: output * scale)
            with torch.no_grad():
                output = model(torch.tensor([[464, 1468, 7696, 6204, 625, 262, 7850]]), output_hidden_states=True)
            snapshot.check(output.logits[0, -1], name="logits")
            snapshot.check(output.hidden_states, name="hidden")
    """)
    project.update()
    goldens = project.files()
    project.snapshot("calibrate").expect(0, "measured 2 goldens")
    assert {name: data for name, data in project.files().items() if not name.endswith(".toml")} == goldens

    for name, variables in other_settings().items():
        if name.endswith("kernels"):
            project.pytest(**variables).expect(0, ": 2 passed")
    result = project.pytest(LAYER_SCALE=1.25).expect(1, "hidden [bfloat16] differs")
    assert "calibrated for another setup" not in result.output
