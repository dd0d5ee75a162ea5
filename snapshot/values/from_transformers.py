"""Read the output of `generate()` in transformers, using only the tensors' methods and importing no framework."""

import math
from collections.abc import Iterator, Sequence
from itertools import dropwhile, pairwise
from typing import Any, NamedTuple

from snapshot.errors import OptionError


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
        batch = _Batch(new, scores, tokenizer, ends, has_prompts=start is None)
        if ends is not None and start is None:
            raise OptionError("end_tokens needs prompt_length when there are no scores, since a prompt may hold them")
        if sampled is None:
            sampled = _has_sampling_filters(output) or batch.chose_other_than_best()
        kept = [tokens[:length] for tokens, length in zip(new, batch.lengths(sampled), strict=True)]
        if start is None:
            kept = [_without_left_padding(tokens, tokenizer) for tokens in kept]
        rows = [_Row(tokens, [number] * len(tokens)) for number, tokens in enumerate(kept)]
    else:
        rows = _beam_rows(output, sequences.tolist(), beams.tolist(), scores)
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


def _beam_rows(output: Any, sequences: list[list[int]], beams: list[list[int]], scores: Sequence[Any]) -> list[_Row]:
    sources = [[beam for beam in row if beam >= 0] for row in beams]
    # Whisper returns only the scores of each sequence's own beams, but leaves the beams' numbers as they were.
    if scores and max(map(max, beams)) >= len(scores[0]):
        if not getattr(output, "scores", None):
            raise OptionError("these logits are not those of the chosen beams; pass output_scores=True to generate()")
        sources = [[number] * len(row) for number, row in enumerate(sources)]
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


class _Batch:
    """Finds where the sequences of a batch end, from the batch and its scores unless the end tokens are given.

    transformers ends a sequence at any of its end tokens, or by a stopping rule, and fills it up with one padding
    token, which may be an end token too. A model can also choose that token. The output names none of these tokens,
    and they need not be the tokenizer's. A row's *run* is where its last stretch of equal tokens begins.
    """

    def __init__(
        self, rows: list[list[int]], scores: Sequence[Any], tokenizer: Any, ends: set[int] | None, *, has_prompts: bool
    ) -> None:
        self._rows = rows
        self._scores = scores
        self._tokenizer = tokenizer
        self._has_prompts = has_prompts
        self._known_lengths = None if ends is None else [_up_to_end(row, ends) for row in rows]
        self._end = getattr(tokenizer, "eos_token_id", None)
        self._width = len(rows[0])
        self._runs = list(map(_last_run, rows))
        self._pad = self._find_pad() if len(rows) > 1 and self._width > 1 else None

    def chose_other_than_best(self) -> bool:
        """Return whether a token that cannot be padding did not have the best score of its step."""
        if self._known_lengths:
            return self._left_best(self._known_lengths)
        return self._left_best([run if row[-1:] == [self._pad] else len(row) for row, run in self._with_runs()])

    def lengths(self, sampled: bool) -> list[int]:
        """Return the length of each sequence without its padding."""
        if self._known_lengths:
            return self._known_lengths
        padded = [number for number, row in enumerate(self._rows) if row[-1:] == [self._pad]]
        # Where the model cannot have chosen the first padding token, the token before it is an end token.
        ends = {self._end} | {
            self._rows[number][run - 1]
            for number in padded
            if (run := self._runs[number]) and not self._is_possible(number, run, sampled)
        }
        lengths = [self._width] * len(self._rows)
        for number in padded:
            lengths[number] = self._length(number, ends, sampled)
        if max(lengths) < self._width:
            # generate() stops with the longest sequence, so at least one of them only seems to be padded.
            unsure = [number for number in padded if self._rows[number][lengths[number] - 1] != self._end] or padded
            lengths[max(unsure, key=lengths.__getitem__)] = self._width
        if sampled and len(self._rows) > 1 and not self._has_prompts:
            self._require_certain(lengths)
        return lengths

    def _require_certain(self, lengths: list[int]) -> None:
        """Sampling can draw any token, so the scores do not show where a batch that stops at an ordinary one ended."""
        longest = [number for number, length in enumerate(lengths) if length == self._width]
        for number, (row, run) in enumerate(self._with_runs()):
            kept, last = row[: lengths[number]], row[-1]
            is_filler = last == self._end or self._is_special(last)
            goes_on_after_end = self._end in kept[:-1] or (kept != row and not is_filler)
            # If padding is kept, the token before it is one that nothing else ever follows.
            first = run - 1 if last == self._pad else run
            may_keep_padding = 0 <= first < len(kept) - 1 and self._is_always_last(row[first], last)
            is_padded_otherwise = last != self._pad and len(longest) < len(lengths)
            if goes_on_after_end or (may_keep_padding and longest != [number] and not is_padded_otherwise):
                raise OptionError(
                    f"from_transformers cannot tell where sequence {number} of this sampled batch ends; give it "
                    "end_tokens, the eos_token_id of generate() or of the model's generation_config"
                )

    def _length(self, number: int, ends: set[int | None], sampled: bool) -> int:
        """Return the length of a row whose last token is the padding token."""
        row, run = self._rows[number], self._runs[number]
        pad, steps = row[-1], range(max(run, 1), self._width)
        may_have_ended = run > 0 and self._is_always_last(row[run - 1], pad)
        if may_have_ended and row[run - 1] in ends:
            return run
        impossible = next((step for step in steps if not self._is_possible(number, step, sampled)), self._width)
        if impossible == run:
            return run
        # A model without a padding token pads with its first end token.
        is_end = pad == self._end or pad != getattr(self._tokenizer, "pad_token_id", None)
        if is_end and self._is_always_last(pad, pad):
            other_end = may_have_ended and self._is_special(row[run - 1]) and not self._is_best(number, run)
            return run if other_end else run + 1
        return run if may_have_ended and not all(self._is_best(number, step) for step in steps) else impossible

    def _find_pad(self) -> int | None:
        """Return the last token of a sequence that is likeliest to be padding, if any may be."""
        named = getattr(self._tokenizer, "pad_token_id", None)
        is_greedy = bool(self._scores) and not self._left_best(self._runs)
        found = []
        for number, (row, run) in enumerate(self._with_runs()):
            last, length = row[-1], self._width - run
            was_forced = not all(self._is_best(number, step) for step in range(run, self._width))
            follows_end = run > 0 and row[run - 1] == self._end and self._is_always_last(row[run - 1], last)
            is_likely = was_forced and (follows_end or (is_greedy and length > 1))
            if is_likely or last in (named, self._end) or self._is_special(last):
                found.append((is_greedy and was_forced, follows_end, length, last == named, last))
        return max(found)[-1] if found else None

    def _with_runs(self) -> list[tuple[list[int], int]]:
        return list(zip(self._rows, self._runs, strict=True))

    def _left_best(self, lengths: list[int]) -> bool:
        return bool(self._scores) and not all(
            self._is_best(number, step) for number, length in enumerate(lengths) for step in range(max(length, 1))
        )

    def _is_always_last(self, token: int, pad: int) -> bool:
        """Return whether only padding ever follows the token, as is true of an end token outside the prompts."""
        return self._has_prompts or all(
            then == pad for row in self._rows for one, then in pairwise(row) if one == token
        )

    def _is_special(self, token: int) -> bool:
        return not self._tokenizer.decode([token], skip_special_tokens=True) and bool(self._tokenizer.decode([token]))

    def _is_best(self, number: int, step: int) -> bool:
        if not self._scores:
            return False
        scores = self._scores[step][number]
        return not scores[self._rows[number][step]] < scores.max()

    def _is_possible(self, number: int, step: int, sampled: bool) -> bool:
        if not self._scores:
            return True
        if sampled:
            return not self._scores[step][number, self._rows[number][step]].isneginf()
        return self._is_best(number, step)


def _up_to_end(tokens: list[int], ends: set[int]) -> int:
    return next((at + 1 for at, token in enumerate(tokens) if token in ends), len(tokens))


def _last_run(tokens: list[int]) -> int:
    """Return the index where the last run of equal tokens begins."""
    run = len(tokens)
    while run and tokens[run - 1] == tokens[-1]:
        run -= 1
    return run
