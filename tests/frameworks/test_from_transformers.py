"""Tiny models with random weights and twelve tokens, so that sequences often end early."""

import math

import pytest

from snapshot import Generation, SnapshotError
from support.optional import require
from support.values import passes

require("torch", "transformers")

import tokenizers  # noqa: E402
import torch  # noqa: E402
import transformers  # noqa: E402

PAD, END = 0, 1
WORDS = ["<pad>", "<end>", *"abcdefghij"]
PROMPTS = ["a b c d", "e", "f g", "h i j", "c c", "j a"]
DECODINGS = {
    "greedy": {},
    "penalised": {"repetition_penalty": 3.0, "min_new_tokens": 2},
    "sampled": {"do_sample": True, "num_return_sequences": 2},
    "beam": {"num_beams": 3, "num_return_sequences": 2, "length_penalty": 0.5},
    "sampled beam": {"num_beams": 2, "do_sample": True, "top_k": 4},
}


def tokenizer_with(pad="<pad>", side="left"):
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: number for number, word in enumerate(WORDS)}))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, eos_token="<end>", pad_token=pad, padding_side=side
    )


def model_of(kind):
    torch.manual_seed(0)
    ids = {"vocab_size": len(WORDS), "eos_token_id": END, "pad_token_id": PAD, "tie_word_embeddings": False}
    if kind == "encoder-decoder":
        config = transformers.T5Config(d_model=16, d_kv=8, d_ff=16, num_layers=1, num_heads=2, **ids)
        model = transformers.T5ForConditionalGeneration(config)
        model.generation_config.decoder_start_token_id = PAD
    else:
        config = transformers.GPT2Config(n_embd=16, n_layer=1, n_head=2, initializer_range=0.4, bos_token_id=END, **ids)
        model = transformers.GPT2LMHeadModel(config)

    def end_at_times(module, inputs, logits):
        logits[..., PAD] = -30
        logits[..., END] = logits[..., 2:].max(-1).values + 3 * torch.sin(9 * inputs[0][..., 0]) - 2

    model.lm_head.register_forward_hook(end_at_times)
    return model.eval()


def generate(model, tokenizer, prompts=PROMPTS, **options):
    torch.manual_seed(1)
    inputs = tokenizer(prompts, return_tensors="pt", padding=True, return_token_type_ids=False)
    defaults = {"return_dict_in_generate": True, "output_scores": True, "pad_token_id": tokenizer.pad_token_id}
    return model.generate(**inputs, **{"max_new_tokens": 8, **defaults, **options})


def logprobs_alone(model, prompt, tokens):
    """Of each step, from one forward pass without padding, cache or beams."""
    ids = [WORDS.index(word) for word in prompt.split()]
    with torch.no_grad():
        if model.config.is_encoder_decoder:
            logits = model(torch.tensor([ids]), decoder_input_ids=torch.tensor([[PAD, *tokens[:-1]]])).logits[0]
        else:
            logits = model(torch.tensor([ids + tokens[:-1]])).logits[0, len(ids) - 1 :]
    return logits.log_softmax(-1)


@pytest.fixture(params=["decoder", "decoder, padded with its end token", "encoder-decoder"])
def pair(request):
    side = "right" if request.param == "encoder-decoder" else "left"
    return model_of(request.param), tokenizer_with("<end>" if "padded" in request.param else "<pad>", side)


@pytest.mark.parametrize("kept", ["scores", "logits"])
@pytest.mark.parametrize("decoding", ["greedy", "sampled", "beam"])
def test_each_sequence_has_its_own_tokens_and_log_probabilities(pair, decoding, kept):
    model, tokenizer = pair
    options = {**DECODINGS[decoding], "output_scores": kept == "scores", "output_logits": kept == "logits"}
    found = Generation.from_transformers(generate(model, tokenizer, **options), tokenizer)
    each = options.get("num_return_sequences", 1)
    assert len(found) == len(PROMPTS) * each
    assert len({len(generation.tokens) for generation in found}) > 1, "no sequence ended early"
    for number, generation in enumerate(found):
        tokens = generation.tokens
        assert END not in tokens[:-1]
        assert tokens[-1] == END or len(tokens) == 8
        assert generation.text == " ".join(WORDS[token] for token in tokens if token != END)
        expected = logprobs_alone(model, PROMPTS[number // each], tokens)
        assert generation.logprobs == pytest.approx(expected[range(len(tokens)), tokens].tolist(), abs=1e-4)
        assert generation.top_tokens == expected.topk(5).indices.tolist()
        assert torch.allclose(torch.tensor(generation.top_logprobs), expected.topk(5).values, atol=1e-4)


@pytest.mark.parametrize("with_logits", [False, True])
@pytest.mark.parametrize("decoding", DECODINGS)
def test_sampling_is_inferred(pair, decoding, with_logits):
    output = generate(*pair, **DECODINGS[decoding], output_logits=with_logits)
    assert {one.sampled for one in Generation.from_transformers(output, pair[1])} == {"sampled" in decoding}


@pytest.mark.parametrize("options", [{"top_k": 1}, {"temperature": 1e-4, "output_logits": True}])
def test_sampling_that_always_drew_the_best_token_shows_in_its_scores(options):
    model, tokenizer = model_of("decoder"), tokenizer_with()
    found = Generation.from_transformers(generate(model, tokenizer, do_sample=True, **options), tokenizer)
    assert all(one.sampled and one.tokens == [top[0] for top in one.top_tokens] for one in found)


def test_masked_tokens_are_no_candidates():
    model, tokenizer = model_of("decoder"), tokenizer_with()
    first = Generation.from_transformers(generate(model, tokenizer, do_sample=True, top_k=2), tokenizer, top=4)[0]
    assert (first.top_tokens[0][2:], first.top_logprobs[0][2:]) == ([-1, -1], [-math.inf, -math.inf])


@pytest.mark.parametrize("options", [{}, {"eos_token_id": [END, 5, 9]}, {"eos_token_id": None}])
def test_a_batch_gives_what_each_prompt_gives_alone(pair, options):
    def write(prompts):
        return Generation.from_transformers(generate(*pair, prompts, **options), pair[1])

    if options.get("eos_token_id", END) is None:  # then the end token is one like any other
        options = {**options, "forced_eos_token_id": 7}
    alone = [write([prompt])[0] for prompt in PROMPTS]
    assert [one.tokens for one in write(PROMPTS)] == [one.tokens for one in alone]
    assert passes(write(PROMPTS), alone)


def assert_ends_as_generate_did(model, tokenizer, ends, **options):
    """generate() ends a sequence at the first of its end tokens, and at no other."""
    output = generate(model, tokenizer, eos_token_id=ends, **options)
    rows = output.sequences[:, -len(output.scores) :].tolist()
    wanted = [row[: next((at + 1 for at, token in enumerate(row) if token in ends), None)] for row in rows]
    found = Generation.from_transformers(output, tokenizer)
    assert [one.tokens for one in found] == wanted
    assert {one.sampled for one in found} == {"do_sample" in options}


@pytest.mark.parametrize("ends", [[END], [END, 5], [5, END], [9]])
@pytest.mark.parametrize("chooses_padding", [False, True])
def test_greedy_sequences_end_where_generate_ended_them(pair, ends, chooses_padding):
    def pad_at_times(module, inputs, logits):
        logits[..., PAD] = logits[..., 2:].max(-1).values + 3 * torch.cos(7 * inputs[0][..., 1]) - 1

    if chooses_padding:  # as an untrained T5 does
        pair[0].lm_head.register_forward_hook(pad_at_times)
    # Padding with an ordinary token that the model would repeat anyway gives the output of a run with no end token.
    for pad in {pair[1].pad_token_id, ends[0] if END in ends else END}:
        assert_ends_as_generate_did(*pair, ends, pad_token_id=pad)


@pytest.mark.parametrize("ends", [[END, 5], [5, END]])
def test_sampled_sequences_end_at_any_special_end_token(pair, ends):
    pair[1].add_tokens([WORDS[5]], special_tokens=True)
    if pair[1].pad_token_id == END:  # One sequence is a letter and then end tokens, and may have stopped at either.
        with pytest.raises(SnapshotError, match="cannot tell where sequence 2"):
            assert_ends_as_generate_did(*pair, ends, do_sample=True)
    else:
        assert_ends_as_generate_did(*pair, ends, do_sample=True)


@pytest.mark.parametrize(("ends", "pad"), [([5], 5), ([5], END), ([5], PAD), ([5, 9], 5), ([END, 5], END)])
def test_a_sampled_batch_that_stops_at_an_ordinary_token_is_right_or_asks_for_it(ends, pad):
    model, tokenizer = model_of("decoder"), tokenizer_with()
    for count in range(2, len(PROMPTS) + 1):
        output = generate(model, tokenizer, PROMPTS[:count], do_sample=True, eos_token_id=ends, pad_token_id=pad)
        rows = output.sequences[:, -len(output.scores) :].tolist()
        wanted = [row[: next((at + 1 for at, token in enumerate(row) if token in ends), None)] for row in rows]
        assert [one.tokens for one in Generation.from_transformers(output, tokenizer, end_tokens=ends)] == wanted
        try:
            assert [one.tokens for one in Generation.from_transformers(output, tokenizer)] == wanted
        except SnapshotError as error:
            assert "give it end_tokens" in str(error)


@pytest.mark.parametrize("batch", [1, 2])
def test_whisper_with_beams(batch):
    torch.manual_seed(0)
    sizes = {f"{half}_{size}": 1 for half in ("encoder", "decoder") for size in ("layers", "attention_heads")}
    ids = {"pad_token_id": PAD, "eos_token_id": END, "bos_token_id": 2, "decoder_start_token_id": 2}
    config = transformers.WhisperConfig(
        vocab_size=len(WORDS),
        d_model=8,
        max_source_positions=4,
        init_std=1.0,
        begin_suppress_tokens=None,
        **sizes,
        **ids,
    )
    model, sound = transformers.WhisperForConditionalGeneration(config).eval(), torch.randn(batch, 80, 8)
    options = {"num_beams": 2, "max_new_tokens": 5, "return_dict_in_generate": True}
    found = Generation.from_transformers(model.generate(sound, **options, output_scores=True), tokenizer_with())
    assert len(found) == batch
    for one, alone in zip(found, sound, strict=True):
        with torch.no_grad():
            expected = model(alone[None], decoder_input_ids=torch.tensor([[2, *one.tokens[:-1]]])).logits[0]
        chosen = expected.log_softmax(-1)[range(len(one.tokens)), one.tokens]
        assert one.tokens and one.logprobs == pytest.approx(chosen.tolist(), abs=1e-3)
    if batch > 1:
        with pytest.raises(SnapshotError, match="output_scores=True"):
            Generation.from_transformers(model.generate(sound, **options, output_logits=True), tokenizer_with())


def test_a_tokenizer_without_the_padding_token_of_generate():
    model, tokenizer = model_of("decoder"), tokenizer_with()
    output = generate(model, tokenizer)
    assert Generation.from_transformers(output, tokenizer_with(None)) == Generation.from_transformers(output, tokenizer)


@pytest.mark.parametrize("options", [{"return_dict_in_generate": False}, {}, {"num_beams": 2}])
def test_without_scores_there_are_text_and_tokens(pair, options):
    model, tokenizer = pair
    full = Generation.from_transformers(generate(*pair, num_beams=options.get("num_beams", 1)), tokenizer)
    output = generate(*pair, **options, output_scores=False)
    start = 1 if model.config.is_encoder_decoder else 4
    cut = Generation.from_transformers(output, tokenizer, prompt_length=start)
    assert cut == [Generation(one.text, tokens=one.tokens) for one in full]
    has_prompt = not model.config.is_encoder_decoder and "num_beams" not in options
    expected = [f"{prompt * has_prompt} {one.text}".strip() for prompt, one in zip(PROMPTS, full, strict=True)]
    assert [one.text for one in Generation.from_transformers(output, tokenizer)] == expected


def test_keywords_and_refusals():
    model, tokenizer = model_of("decoder"), tokenizer_with()
    output = generate(model, tokenizer)
    first = Generation.from_transformers(output, tokenizer, sampled=True, seed=3, top=99)[0]
    assert (first.sampled, first.seed, len(first.top_tokens[0])) == (True, 3, len(WORDS))
    for wrong in (model(output.sequences), output.scores[0], output.sequences[0], ["a b"]):
        with pytest.raises(SnapshotError, match="return_dict_in_generate=True"):
            Generation.from_transformers(wrong, tokenizer)
    beams = generate(model, tokenizer, num_beams=2, output_scores=False, output_logits=True)
    beams.beam_indices = None  # as in transformers 4.40
    with pytest.raises(SnapshotError, match="no beam indices"):
        Generation.from_transformers(beams, tokenizer)
    with pytest.raises(SnapshotError, match="tokenizer, not a GPT2LMHeadModel"):
        Generation.from_transformers(output, model)
    with pytest.raises(SnapshotError, match="prompt_length=2 cannot be"):
        Generation.from_transformers(output, tokenizer, prompt_length=2)
    with pytest.raises(SnapshotError, match="end_tokens must be a whole number"):
        Generation.from_transformers(output, tokenizer, end_tokens="<end>")
    with pytest.raises(SnapshotError, match="end_tokens needs prompt_length"):
        Generation.from_transformers(output.sequences, tokenizer, end_tokens=END)
    with pytest.raises(SnapshotError, match="top must be a whole number from 1 on"):
        Generation.from_transformers(output, tokenizer, top=0)
