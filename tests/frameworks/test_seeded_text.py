"""Seeded text from distilgpt2 and t5-small. See docs/seeded-text.md."""

from functools import cache

import pytest

from snapshot import Generation, matrix

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

DECODINGS = {"greedy": {}, "sampled": {"do_sample": True, "top_k": 50}, "beam": {"num_beams": 3}}

# These goldens are borrowed by CPUs with and without native bfloat16. There distilgpt2's logits, which are near -100,
# come in steps of 0.5, and a log-probability is the difference of two. With these prompts and seeds every choice,
# drawn or not, wins by 2 or more, so the text holds. Goldens recorded on each kind of hardware need no such bound.
BFLOAT16 = pytest.param("bfloat16", marks=pytest.mark.golden(atol=1.5))


@cache
def load(name, dtype):
    is_t5 = "t5" in name
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="right" if is_t5 else "left")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    kind = transformers.AutoModelForSeq2SeqLM if is_t5 else transformers.AutoModelForCausalLM
    model = kind.from_pretrained(name)
    return model.to(getattr(torch, dtype)), tokenizer


def write(model, tokenizer, prompts, length, decoding):
    output = model.generate(
        **tokenizer(prompts, return_tensors="pt", padding=True),
        **DECODINGS[decoding],
        max_new_tokens=length,
        pad_token_id=tokenizer.pad_token_id,
        return_dict_in_generate=True,
        output_scores=True,
    )
    return Generation.from_transformers(output, tokenizer, end_tokens=model.generation_config.eos_token_id)


@matrix(dtype=["float32", BFLOAT16], decoding=list(DECODINGS))
def test_continuation(snapshot, dtype, decoding):
    model, tokenizer = load("distilbert/distilgpt2", dtype)
    prompts = ["January, February, March, April, May,", "2001 2002 2003 2004 2005 2006 2007"]
    snapshot.generate(lambda seed: write(model, tokenizer, prompts, 4, decoding), seed=1456, name="text")


@matrix(dtype=["float32", BFLOAT16], decoding=list(DECODINGS))
def test_translation(snapshot, dtype, decoding):
    model, tokenizer = load("google-t5/t5-small", dtype)
    prompts = [f"translate English to German: {text}" for text in ("I am tired.", "Five books.")]
    snapshot.generate(lambda seed: write(model, tokenizer, prompts, 10, decoding), seed=236, name="text")


@matrix(dtype=["float32"], decoding=list(DECODINGS))
def test_story(snapshot, dtype, decoding):
    """Open-ended text has close choices, which only float32 makes alike on every CPU."""
    model, tokenizer = load("distilbert/distilgpt2", dtype)
    prompts = ["The lighthouse keeper opened the door and"]
    snapshot.generate(lambda seed: write(model, tokenizer, prompts, 12, decoding), seed=42, name="text")
