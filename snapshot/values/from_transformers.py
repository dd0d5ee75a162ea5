"""Read the output of `generate()` in transformers, using only the tensors' methods and importing no framework."""

import math
from collections.abc import Iterator, Sequence
from itertools import dropwhile
from typing import Any, NamedTuple

from snapshot.errors import OptionError


class _Row(NamedTuple):
    """The new tokens of one sequence."""

    tokens: list[int]
    sources: list[int]  # For each step, the row of the scores that its token was chosen from.
    may_end_in_padding: bool = False  # The last token could be an end token or padding.


def sequences_of(
    output: Any, tokenizer: Any, sampled: bool | None, prompt_length: int | None, top: int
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
    if beams is None:
        rows = _rows(
            sequences.tolist(), _first_new_token(output, sequences.shape[1], len(scores), prompt_length), tokenizer
        )
    else:
        rows = _beam_rows(sequences.tolist(), beams.tolist())
    if sampled is None:
        sampled = _has_sampling_filters(output) or (
            beams is None and any(_chose_other_than_best(row, scores) for row in rows)
        )
    for row in rows:
        tokens = row.tokens
        if scores and row.may_end_in_padding and not _last_token_is_possible(row, scores, sampled):
            tokens = tokens[:-1]
        text = tokenizer.decode(tokens, skip_special_tokens=True)
        numbers = _logprobs(tokens, row.sources, scores, top) if scores else {}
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


def _rows(sequences: list[list[int]], start: int | None, tokenizer: Any) -> list[_Row]:
    """Return the new tokens of each sequence without padding.

    Tokens after an end token are kept if generate() continued past it.
    """
    pad, end = getattr(tokenizer, "pad_token_id", None), getattr(tokenizer, "eos_token_id", None)
    new = [tokens[start:] for tokens in sequences]
    lengths = [_unpadded_length(tokens, pad, end) for tokens in new]
    ran_past_end = start is not None and any(end in row[:length][:-1] for row, length in zip(new, lengths, strict=True))
    # Nothing is padding if generate() did not stop at the end token, or if even the longest sequence would have some.
    if ran_past_end or max(lengths) < len(new[0]):
        lengths = [len(tokens) for tokens in new]
    rows = []
    for number, (tokens, length) in enumerate(zip(new, lengths, strict=True)):
        kept = tokens[:length]
        if start is None:
            kept = list(dropwhile(lambda token: token == (end if pad is None else pad), kept))
        may_end_in_padding = len(new) > 1 and length > 1 and tokens[-1] == end and not ran_past_end
        rows.append(_Row(kept, [number] * len(kept), may_end_in_padding))
    return rows


def _unpadded_length(tokens: list[int], pad: int | None, end: int | None) -> int:
    run = len(tokens)  # The index where the last run of equal tokens begins.
    while run and tokens[run - 1] == tokens[-1]:
        run -= 1
    if tokens[-1:] == [end]:
        return run + 1
    return run if tokens[-1:] == [pad] or tokens[run - 1 : run] == [end] else len(tokens)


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


def _chose_other_than_best(row: _Row, scores: Sequence[Any]) -> bool:
    """Return whether any step chose a token other than the one with the best score."""
    certain = row.tokens[: len(row.tokens) - row.may_end_in_padding]
    steps = zip(scores, row.sources, certain, strict=False)
    return any(step[source, token] < step[source].max() for step, source, token in steps)


def _last_token_is_possible(row: _Row, scores: Sequence[Any], sampled: bool) -> bool:
    """Return whether the scores allow the row's last token to have been chosen.

    If not, that token is padding, added after another stopping rule had ended the sequence.
    """
    step = scores[len(row.tokens) - 1][row.sources[-1]]
    return not (step[row.tokens[-1]].isneginf() if sampled else step[row.tokens[-1]] < step.max())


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
