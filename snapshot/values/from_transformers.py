"""Read the output of `generate()` in transformers, using only the tensors' methods and importing no framework."""

import math
from collections.abc import Iterator, Sequence
from itertools import dropwhile
from typing import Any, NamedTuple

from snapshot.errors import OptionError
from snapshot.values.padding import Batch


class _Row(NamedTuple):
    """The new tokens of one sequence."""

    tokens: list[int]
    sources: list[int]  # For each step, the row of the scores that its token was chosen from.


def sequences_of(
    output: Any, tokenizer: Any, sampled: bool | None, prompt_length: int | None, top: int, ends: set[int] | None
) -> Iterator[dict[str, Any]]:
    """Yield the arguments of a Generation for each sequence."""
    sequences = getattr(output, "sequences", output)
    if getattr(sequences, "ndim", None) != 2 or not len(sequences) or "int" not in str(sequences.dtype):
        raise OptionError(
            f"from_transformers needs token ids of shape (batch, length), and this {type(output).__name__} has none; "
            "give it what model.generate(..., return_dict_in_generate=True, output_scores=True) returns"
        )
    if not hasattr(tokenizer, "decode"):
        raise OptionError(f"from_transformers needs the model's tokenizer, not a {type(tokenizer).__name__}")
    tokenizer = getattr(tokenizer, "tokenizer", tokenizer)  # A processor wraps its tokenizer.
    # Tokens are chosen from the scores, which are the logits after penalties, temperature and masks.
    scores = getattr(output, "scores", None) or getattr(output, "logits", None) or ()
    beams = getattr(output, "beam_indices", None)
    if scores and beams is None and hasattr(output, "beam_indices"):
        raise OptionError(
            "this transformers gives no beam indices with logits alone; pass output_scores=True to generate()"
        )
    if beams is None:
        start = _first_new_token(output, sequences.shape[1], len(scores), prompt_length)
        new = sequences[:, start:].tolist()
        batch = Batch(new, scores, tokenizer, ends, has_prompts=start is None)
        if ends is not None and start is None:
            raise OptionError("end_tokens needs prompt_length when there are no scores, since a prompt may hold them")
        if sampled is None:
            sampled = _has_sampling_filters(output) or batch.chose_other_than_best()
        kept = [tokens[:length] for tokens, length in zip(new, batch.lengths(sampled), strict=True)]
        if start is None:
            kept = [_without_left_padding(tokens, tokenizer) for tokens in kept]
        rows = [_Row(tokens, [number] * len(tokens)) for number, tokens in enumerate(kept)]
    else:
        rows = _beam_rows(sequences.tolist(), beams.tolist())
        # Whisper returns only the scores of each sequence's own beams, but leaves the beams' numbers as they were.
        if scores and int(beams.max()) >= len(scores[0]):
            if not getattr(output, "scores", None):
                raise OptionError(
                    "these logits are not those of the chosen beams; pass output_scores=True to generate()"
                )
            rows = [_Row(tokens, [number] * len(tokens)) for number, (tokens, _) in enumerate(rows)]
        sampled = _has_sampling_filters(output) if sampled is None else sampled
    for tokens, sources in rows:
        text = tokenizer.decode(tokens, skip_special_tokens=True)
        numbers = _logprobs(tokens, sources, scores, top) if scores else {}
        yield {"text": text, "tokens": tokens, "sampled": sampled, **numbers}


def _first_new_token(output: Any, length: int, steps: int, prompt_length: int | None) -> int | None:
    """Return the index of the first new token, or None if it is unknown."""
    if prompt_length is not None and (prompt_length > length or (steps and prompt_length != length - steps)):
        found = f"{steps} of them are new" if steps else "the prompt is among them"
        raise OptionError(f"prompt_length={prompt_length} cannot be: a sequence has {length} tokens, and {found}")
    if steps:
        return length - steps
    # An encoder-decoder's sequence opens with one start token.
    return 1 if prompt_length is None and hasattr(output, "encoder_hidden_states") else prompt_length


def _without_left_padding(tokens: list[int], tokenizer: Any) -> list[int]:
    pad, end = getattr(tokenizer, "pad_token_id", None), getattr(tokenizer, "eos_token_id", None)
    return list(dropwhile(lambda token: token == (end if pad is None else pad), tokens))


def _beam_rows(sequences: list[list[int]], beams: list[list[int]]) -> list[_Row]:
    sources = [[beam for beam in row if beam >= 0] for row in beams]
    start = len(sequences[0]) - max(map(len, sources))
    return [_Row(tokens[start : start + len(row)], row) for tokens, row in zip(sequences, sources, strict=True)]


def _has_sampling_filters(output: Any) -> bool:
    """Return whether top-k, top-p or a temperature was applied, which generate() does only when sampling."""
    scores, logits = getattr(output, "scores", None), getattr(output, "logits", None)
    if not scores:
        return False
    if all(2 * int(step[0].isneginf().sum()) > step.shape[1] for step in scores):
        return True
    if not logits:
        return False
    # A penalty moves few scores, and normalising moves all equally. A temperature moves each by a different amount.
    moved = scores[0][0] - logits[0][0]
    moved = moved[moved.isfinite()]
    return bool(moved.numel() and (moved - moved.median()).abs().median() > 1e-3)


def _logprobs(tokens: list[int], sources: list[int], scores: Sequence[Any], top: int) -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {"logprobs": [], "top_tokens": [], "top_logprobs": []}
    for token, source, step in zip(tokens, sources, scores, strict=False):
        logprobs = step[source].detach().float().log_softmax(-1)
        best = logprobs.topk(min(top, len(logprobs)))
        found["logprobs"].append(float(logprobs[token]))
        found["top_logprobs"].append(best.values.tolist())
        # A short list is filled up with arbitrary masked tokens, so store -1 for those.
        found["top_tokens"].append(best.indices.masked_fill(best.values == -math.inf, -1).tolist())
    return found
