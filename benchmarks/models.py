"""Public models with tiny inputs, and bugs to plant in them, for the benchmarks of traces."""

from functools import lru_cache

import numpy as np
import pytest
import torch
import transformers

MODELS = {
    "distilgpt2": ("distilbert/distilgpt2", "AutoModelForCausalLM"),
    "minilm": ("sentence-transformers/all-MiniLM-L6-v2", "AutoModel"),
    "t5": ("google-t5/t5-small", "AutoModelForSeq2SeqLM"),
    "resnet": ("microsoft/resnet-50", "AutoModelForImageClassification"),
    "dinov2": ("facebook/dinov2-small", "AutoModel"),
    "smollm2": ("HuggingFaceTB/SmolLM2-135M-Instruct", "AutoModelForCausalLM"),
    "distilbert": ("distilbert/distilbert-base-uncased", "AutoModel"),
    "flan-t5": ("google/flan-t5-small", "AutoModelForSeq2SeqLM"),
    "roberta": ("FacebookAI/roberta-base", "AutoModelForMaskedLM"),
    "gpt2": ("openai-community/gpt2", "AutoModel"),
    "vit": ("google/vit-base-patch16-224", "AutoModelForImageClassification"),
}
BUGS = ("block scaled", "norm epsilon", "dropped tail", "cast", "mask", "residual", "inner layer scaled")
TEXTS = ["Rain fell on the old stone bridge while the ferryman counted his coins.", "A short one."]
LOWER = {"float32": torch.float16, "float16": torch.bfloat16, "bfloat16": torch.float8_e4m3fn}


@lru_cache(1)
def load(name, dtype, attention=None):
    """Return the model, its inputs, and the blocks of its first stack by name. `attention` may be "eager"."""
    checkpoint, head = MODELS[name]
    options = {"dtype": getattr(torch, dtype), "attn_implementation": attention}
    model = getattr(transformers, head).from_pretrained(checkpoint, **options).eval()
    rng = np.random.default_rng(0)
    if model.main_input_name == "input_ids":
        tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        inputs = dict(tokenizer(TEXTS, return_tensors="pt", padding=True))
    else:
        shape = (1, 3, 64, 64) if name == "vit" else (1, 3, 84, 84)
        waves = np.sin(np.arange(shape[-1]) / 9) * np.cos(np.arange(shape[-2]) / 5)[:, None]
        numbers = np.round(waves * 64) / 64 + rng.integers(-16, 16, shape) / 64
        inputs = {model.main_input_name: torch.tensor(numbers).to(model.dtype)}
        inputs |= {"interpolate_pos_encoding": True} if name == "vit" else {}
    if model.config.is_encoder_decoder:
        inputs["decoder_input_ids"] = torch.tensor([[model.config.decoder_start_token_id, 71, 1782]]).repeat(
            len(inputs[model.main_input_name]), 1
        )
    stack_name, stack = next(pair for pair in model.named_modules() if isinstance(pair[1], torch.nn.ModuleList))
    return model, inputs, [(f"{stack_name}.{number}", block) for number, block in enumerate(stack)]


def change_output(module, change):
    def hook(module, inputs, output):
        return (change(output[0]), *output[1:]) if isinstance(output, tuple) else change(output)

    return module.register_forward_hook(hook)


def plant(bug, model, inputs, blocks, dtype, undo):
    """Plant one of BUGS until the ExitStack `undo` ends, and return the name of the step that should be blamed."""
    name, block = blocks[middle := len(blocks) // 2]
    if bug == "block scaled":
        undo.enter_context(change_output(block, lambda x: x * 1.02))
    elif bug == "inner layer scaled":
        *_, last = (part for part in block.modules() if getattr(part, "weight", torch.ones(1)).ndim > 1)
        undo.enter_context(change_output(last, lambda x: x * 1.02))
    elif bug == "dropped tail":
        undo.enter_context(change_output(block, lambda x: torch.cat([x[..., :-1], 0 * x[..., -1:]], -1)))
    elif bug == "cast":
        limit = torch.finfo(LOWER[dtype]).max
        undo.enter_context(change_output(block, lambda x: x.float().clamp(-limit, limit).to(LOWER[dtype]).to(x.dtype)))
    elif bug == "norm epsilon":
        name, block = blocks[0]
        for part in block.modules():
            for attribute in {"eps", "variance_epsilon"} & vars(part).keys():
                undo.callback(setattr, part, attribute, getattr(part, attribute))
                setattr(part, attribute, 1e-2)
    elif bug == "mask":
        if "attention_mask" not in inputs:
            pytest.skip("the model has no mask")
        inputs["attention_mask"] = inputs["attention_mask"].index_fill(1, torch.tensor([2]), 0)
        name = blocks[0][0]
    elif bug == "residual":
        earlier = []
        undo.enter_context(blocks[middle - 1][1].register_forward_pre_hook(lambda _, given: earlier.append(given[0])))

        def add_residual(module, given):
            skipped = earlier[-1] if earlier[-1].shape == given[0].shape else given[0].roll(1, 1)
            return given[0] + 0.1 * skipped, *given[1:]

        undo.enter_context(block.register_forward_pre_hook(add_residual))
    return name
