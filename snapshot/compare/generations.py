"""Compare two generations: tokens exactly, and log-probabilities up to and at the first token that diverges.

The error of a log-probability follows the size of the logits, so its default is absolute. At a near tie, those of the
token that diverges may move by twice the margin, and the last words before it may be checked only as tokens.
"""

import operator
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import takewhile

import numpy as np

from snapshot.compare.differences import (
    Choice,
    Difference,
    Divergence,
    StructureDifference,
    TextDifference,
)
from snapshot.compare.leaves import array_difference
from snapshot.compare.tolerance import Policy, Tolerance
from snapshot.values.generation import FIELDS
from snapshot.values.stored_form import Array
from snapshot.values.tree import Leaf, child, leaf_of

# Without the near_tie option, a margin is called a near tie up to this size, or up to a few times the dtype's noise.
_NEAR_TIE = 0.05
_NEAR_TIE_IN_NOISE = 2.5

Fields = Mapping[str, Leaf]


def generation_differences(
    root: Leaf, goldens: Mapping[str, Leaf], actuals: Mapping[str, Leaf], policy: Policy
) -> Iterator[Difference]:
    """Yield the differences of the generation at `root`.

    `goldens` and `actuals` hold all leaves of the two values, by path.
    """
    golden, actual = fields_of(root, goldens), fields_of(root, actuals)
    for field in FIELDS:
        g, a = golden.get(field), actual.get(field)
        if (g or a) and not (g and a and _same_form(g, a)):
            yield StructureDifference(child(root.path, field), g, a)
            golden.pop(field, None)
        elif g and a and field in ("seed", "sampled") and g.digest != a.digest:
            yield array_difference(g, a, Tolerance("a generation's settings are exact"))
    if "tokens" in golden and golden["tokens"].digest != actual["tokens"].digest:
        yield from _diverged(_divergence(root, golden, actual, policy), golden, actual, policy)
        return
    if golden["text"].digest != actual["text"].digest:
        yield TextDifference(root.path, golden["text"].text(), actual["text"].text())
        if "tokens" not in golden:  # Without tokens, the shared steps are unknown.
            return
    yield from _logprob_differences(golden, actual, None, policy)


def fields_of(root: Leaf, leaves: Mapping[str, Leaf]) -> dict[str, Leaf]:
    return {field: leaves[path] for field in FIELDS if (path := child(root.path, field)) in leaves}


def _same_form(golden: Leaf, actual: Leaf) -> bool:
    """Return whether two leaves have the same kind and shape, ignoring the number of steps."""
    return golden.kind == actual.kind and (golden.shape[1:] == actual.shape[1:] or 0 in golden.shape + actual.shape)


def _divergence(root: Leaf, golden: Fields, actual: Fields, policy: Policy) -> Divergence:
    tokens = [side["tokens"].array().tolist() for side in (golden, actual)]
    shared = min(map(len, tokens))
    step = next((step for step in range(shared) if tokens[0][step] != tokens[1][step]), shared)
    was, now = (side[step] if step < len(side) else None for side in tokens)
    choices = Choice(was, _margin(golden, step, now)), Choice(now, _margin(actual, step, was))
    sampled = any("sampled" in side and bool(side["sampled"].array()) for side in (golden, actual))
    allowed = policy.near_tie(root)

    def within(limit: float) -> bool:
        return not sampled and all(choice.margin is not None and choice.margin <= limit for choice in choices)

    passed = allowed is not None and within(allowed)
    near = passed or within(max(_NEAR_TIE, _NEAR_TIE_IN_NOISE * policy.logprob_noise))
    texts = golden["text"].text(), actual["text"].text()
    return Divergence(root.path, *texts, step, *choices, sampled, near, allowed, passed)


def _diverged(divergence: Divergence, golden: Fields, actual: Fields, policy: Policy) -> Iterator[Difference]:
    """Yield a divergence, and the differences of all that can be compared up to and at its token."""
    steps, leeway, others = divergence.step, 0.0, list[Difference]()
    if divergence.is_near_tie and _starts_differ(divergence, golden, actual):
        divergence = replace(divergence, is_near_tie=False, passed=False)
        others.append(TextDifference(divergence.path, divergence.golden_text, divergence.actual_text))
    if divergence.is_near_tie:
        # Both sides chose from the same context. For the choice to flip, the numbers had to move by both margins.
        steps += 1
        leeway = 2 * max(divergence.golden.margin or 0, divergence.actual.margin or 0, divergence.near_tie or 0)
    numbers = list(_logprob_differences(golden, actual, steps, policy, leeway))
    yield replace(divergence, moved_before=not all(difference.passed for difference in numbers))
    yield from others + numbers


def _starts_differ(divergence: Divergence, golden: Fields, actual: Fields) -> bool:
    """Return whether the texts differ in a part that must belong to the shared tokens.

    A generation does not say which text each token has. But a token reaches into at most one word, and gives at least
    one byte, except for a special token that opens the sequence.
    """
    texts = [text.encode(errors="surrogatepass") for text in (divergence.golden_text, divergence.actual_text)]
    shared = sum(1 for _ in takewhile(bool, map(operator.eq, *texts)))
    for text, side in zip(texts, (golden, actual), strict=True):
        later_tokens = side["tokens"].shape[0] - divergence.step
        word_ends = [word.end() for word in re.finditer(rb"\S+", text)]
        if shared < max([min(divergence.step - 1, len(text)), *word_ends[:-later_tokens]]):
            return True
    return False


def _margin(side: Fields, step: int, token: int | None) -> float | None:
    if "top_tokens" not in side or "top_logprobs" not in side or step >= side["top_tokens"].shape[0]:
        return None
    candidates, logprobs = side["top_tokens"].array()[step].tolist(), side["top_logprobs"].array()[step]
    return float(logprobs.max()) - float(logprobs[candidates.index(token)]) if token in candidates else None


def _logprob_differences(
    golden: Fields, actual: Fields, steps: int | None, policy: Policy, leeway: float = 0.0
) -> Iterator[Difference]:
    """Compare the first `steps` steps, or all. At the last of them, a move of up to `leeway` does not count."""
    if steps == 0:
        return
    for field in ("logprobs", "top_logprobs"):
        if field not in golden:
            continue
        path, tolerance = golden[field].path, policy.for_logprobs(golden[field])
        was, now = golden[field].array()[:steps], actual[field].array()[:steps]
        if was.shape != now.shape:
            yield StructureDifference(path, golden[field], actual[field])
            continue
        versions = [now]
        if field == "top_logprobs" and "top_tokens" in golden and was.size:
            tokens = golden["top_tokens"].array()[:steps], actual["top_tokens"].array()[:steps]
            versions.append(_by_token(*tokens, was, now))
        if leeway:
            versions = [_without_moves(was, version, leeway) for version in versions]
        g = leaf_of(path, "float64", was)
        leaves = [a for version in versions if (a := leaf_of(path, "float64", version)).digest != g.digest]
        if found := [array_difference(g, a, tolerance) for a in leaves]:
            yield min(found, key=lambda difference: difference.passed)


def _without_moves(was: Array, now: Array, leeway: float) -> Array:
    last = np.where(np.isclose(now[-1:], was[-1:], rtol=0, atol=leeway), was[-1:], now[-1:])
    return np.concatenate([now[:-1], last])


def _by_token(golden_tokens: Array, actual_tokens: Array, was: Array, now: Array) -> Array:
    """Return the actual log-probability of each of the golden's candidates, which may have swapped places.

    A candidate that has left the list is at most as likely as the last one in it.
    """
    found = np.minimum(was, now.min(axis=1, keepdims=True))
    for step, (tokens, logprobs) in enumerate(zip(actual_tokens.tolist(), now.tolist(), strict=True)):
        listed = dict(zip(tokens, logprobs, strict=True))
        found[step] = [listed.get(*pair) for pair in zip(golden_tokens[step].tolist(), found[step], strict=True)]
    return np.where(golden_tokens == actual_tokens, now, found)
