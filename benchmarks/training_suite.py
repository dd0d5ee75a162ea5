"""The tests that benchmarks/training.py runs: training runs, mixtures of experts and models in TF32."""

import json
import os
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
import pytest
import torch
import transformers
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

SMALL = {"vocab_size": 128, "hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
EXPERTS = SMALL | {"num_hidden_layers": 4, "num_key_value_heads": 2, "intermediate_size": 64, "num_experts_per_tok": 2}
MODELS = {
    "gpt2": lambda: transformers.GPT2LMHeadModel(
        transformers.GPT2Config(**SMALL, n_positions=32, resid_pdrop=0, embd_pdrop=0, attn_pdrop=0)
    ),
    # It has ReLU, and a key bias of its own.
    "opt": lambda: transformers.OPTForCausalLM(
        transformers.OPTConfig(**SMALL, ffn_dim=128, max_position_embeddings=32, dropout=0)
    ),
    "llama": lambda: transformers.LlamaForCausalLM(transformers.LlamaConfig(**SMALL, intermediate_size=128)),
    "mixtral": lambda: transformers.MixtralForCausalLM(transformers.MixtralConfig(**EXPERTS, num_local_experts=16)),
    "qwen3-moe": lambda: transformers.Qwen3MoeForCausalLM(
        transformers.Qwen3MoeConfig(
            **EXPERTS | {"num_experts_per_tok": 4}, num_experts=32, moe_intermediate_size=32, norm_topk_prob=True
        )
    ),
    "resnet": lambda: transformers.ResNetModel(
        transformers.ResNetConfig(embedding_size=16, hidden_sizes=[32, 64], depths=[2, 2])
    ),
}
OPTIMIZERS = {
    "SGD": lambda weights, rate, decay: torch.optim.SGD(weights, 0.1 * rate, weight_decay=decay),
    "SGD with momentum": lambda weights, rate, decay: torch.optim.SGD(weights, 0.02 * rate, 0.9, weight_decay=decay),
    "AdamW": lambda weights, rate, decay: torch.optim.AdamW(weights, 1e-3 * rate, weight_decay=decay),
}


def built(name, rng, spread=None):
    """torch's own random numbers depend on the kernels, so the weights come from numpy."""
    model = MODELS[name]()
    for title, weights in model.named_parameters():
        if weights.ndim > 1:
            fan_in = weights.shape[-1] if weights.ndim < 4 else weights[0].numel()
            # A trained router is sure of itself: its logits spread by about 2.
            deviation = (2 if title.endswith("gate.weight") else 1) * fan_in**-0.5
            weights.data = torch.tensor(rng.normal(0, spread or deviation, weights.shape)).float()
    return model


def training(snapshot, bug, name, optimizer_name, mode, seed):
    def train():
        rng = np.random.default_rng(seed)
        model = built(name, rng, 0.02).to(torch.bfloat16 if mode == "bfloat16" else torch.float32)
        rate, decay = 1.1 if bug == "rate off by 10%" else 1, 0 if bug == "no weight decay" else 0.01
        optimizer, losses = OPTIMIZERS[optimizer_name](model.parameters(), rate, decay), []
        for step in range(1, 21):
            tokens = torch.tensor(rng.integers(0, 4, (4, 32)).cumsum(1) % 128)
            with torch.autocast("cpu", torch.bfloat16, enabled=mode == "autocast"):
                loss = model(tokens, labels=tokens).loss
            optimizer.zero_grad()
            loss.backward()
            if bug != "no step" and (bug, step) != ("step 7 left out", 7):
                optimizer.step()
            snapshot.tap_state(model, optimizer)
            losses.append(loss.item())
        return losses

    return train, None


def routing(snapshot, bug, name, dtype, seed):
    rng = np.random.default_rng(seed)
    model = built(name, rng, 0.02 if seed % 2 else None).to(getattr(torch, dtype)).eval().requires_grad_(False)
    tokens, mixture = torch.tensor(rng.integers(0, 128, (4, 64))), model.model.layers[2].mlp
    if bug == "wrong top-k":
        mixture.gate.top_k += 1
    elif bug == "no renormalisation":
        mixture.gate.register_forward_hook(
            lambda _, __, out: (out[0], out[0].float().softmax(-1).gather(1, out[2]).to(out[1].dtype), out[2])
        )
    elif bug == "experts swapped":
        for weights in mixture.experts.parameters():
            weights[[0, 1]] = weights[[1, 0]]
    elif bug == "router's rows swapped":
        mixture.gate.weight[[0, 1]] = mixture.gate.weight[[1, 0]]
    return lambda: model(tokens).logits, model


class RoundedInputs(TorchDispatchMode):
    """Round the factors of each product to the ten bits of TF32."""

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        first = {"mm": 0, "bmm": 0, "convolution": 0, "addmm": 1, "baddbmm": 1}.get(operator.overloadpacket.__name__)
        if first is not None:
            arguments = list(arguments)
            for at in first, first + 1:
                arguments[at] = ((arguments[at].view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32)
        return operator(*arguments, **keywords or {})


def tf32(snapshot, variant, name, seed):
    rng = np.random.default_rng(seed)
    model = built(name, rng).eval().requires_grad_(False)
    given = torch.tensor(rng.normal(size=(2, 3, 32, 32))).float() if name == "resnet" else None
    given = torch.tensor(rng.integers(0, 128, (4, 32))) if given is None else given
    if variant == "flag on, block scaled by 1%":
        block = next(one for one in model.modules() if isinstance(one, nn.ModuleList))[1]
        block.register_forward_hook(lambda _, __, out: out * 1.01)

    def forward():
        with ExitStack() as stack:
            if variant != "recorded":
                stack.enter_context(RoundedInputs())
            if variant.startswith("flag on"):
                has_tf32 = variant != "flag on, device without TF32"
                stack.enter_context(patch.object(torch.cpu, "_is_amx_fp16_supported", lambda: has_tf32))
                stack.enter_context(torch.backends.mkldnn.flags(enabled=True, fp32_precision="tf32", allow_tf32=None))
            return model(given)[0]

    return forward, model


@pytest.mark.golden(id="test_trace")
@pytest.mark.parametrize("case", json.loads(os.environ["CASES"]), ids=str)
def test_trace(golden_snapshot, case):
    subject, variant, *settings = case
    fn, model = {"training": training, "routing": routing, "tf32": tf32}[subject](golden_snapshot, variant, *settings)
    golden_snapshot.trace(fn, model, name=" ".join(map(str, [subject, *settings])))
