"""distilgpt2's logits and hidden states, against committed goldens."""

import os

import pytest

from snapshot import matrix
from support.optional import require

require("torch", "transformers")

import torch  # noqa: E402
from transformers import AutoModelForCausalLM, AutoTokenizer  # noqa: E402

MODEL = "distilbert/distilgpt2"


@pytest.fixture
def model(device, dtype):
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=getattr(torch, dtype)).to(device).eval()
    if scale := os.environ.get("PLANT_LAYER_SCALE"):  # test_distilgpt2_runs.py plants a bug through this
        model.transformer.h[3].mlp.register_forward_hook(lambda module, inputs, output: output * float(scale))
    return model


@matrix(device=["cpu"], dtype=["float32", "bfloat16"])
def test_forward(snapshot, model, device, dtype):
    prompt = AutoTokenizer.from_pretrained(MODEL)("Rain fell on the old stone bridge", return_tensors="pt")
    with torch.no_grad():
        output = model(**prompt.to(device), output_hidden_states=True)
    snapshot.check(output.logits[0, -1], name="logits")
    snapshot.check(output.hidden_states, name="hidden")
