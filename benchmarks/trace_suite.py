"""The tests that benchmarks/traces.py runs: public models in three dtypes, clean and with planted bugs."""

import json
import os
from contextlib import ExitStack

import pytest
import torch
import transformers
from models import MODELS, load, plant

PROMPTS = ["Once", "translate English to German: The house is wonderful."]
CASES = json.loads(os.environ["TRACE_CASES"])


@pytest.mark.golden(id="test_trace")
@pytest.mark.parametrize("case", CASES, ids="|".join)
def test_trace(golden_snapshot, request, case):
    name, dtype, variant = case
    model, inputs, blocks = load(name, dtype)
    inputs = dict(inputs)

    def forward():
        with torch.no_grad():
            return model(**inputs)[0]

    def generate():
        tokenizer = transformers.AutoTokenizer.from_pretrained(MODELS[name][0])
        options = {"max_new_tokens": 12, "do_sample": False}
        return [tokenizer.decode(model.generate(**tokenizer(p, return_tensors="pt"), **options)[0]) for p in PROMPTS]

    with ExitStack() as undo:
        if variant not in ("clean", "generation"):
            request.node.user_properties.append(("blame", plant(variant, model, inputs, blocks, dtype, undo)))
        is_text = variant == "generation"
        golden_snapshot.trace(generate if is_text else forward, model, name=f"{name} {dtype} {is_text}")
