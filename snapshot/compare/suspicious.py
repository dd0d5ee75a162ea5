"""New goldens that look like a bug being recorded."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal

import numpy as np

from snapshot.values.dtypes import COMPLEX_PARTS
from snapshot.values.statistics import statistics_of
from snapshot.values.tree import Leaf, Value, child

Sign = Literal["empty", "repeats", "nan", "infinite", "constant"]

_TEXT_LOOKED_AT = 20_000  # characters at the end of a text
_TEXTS_LOOKED_AT = 10_000  # of an array
# An error may have no message. A top list holds -inf wherever fewer tokens were allowed than it is long.
_EXEMPT = {"error": ("message",), "generation": ("top_tokens", "top_logprobs")}


@dataclass(frozen=True)
class Suspicion:
    path: str  # of the first leaf that shows the sign
    sign: Sign
    others: int = 0  # how many more do


def suspicions(old: Value | None, new: Value) -> list[Suspicion]:
    """The signs that `new` shows and `old` did not. A first golden may be constant, and may hold masks of -inf."""
    before = {leaf.path: leaf for leaf in old.leaves} if old else {}
    exempt = {child(leaf.path, part) for leaf in new.leaves for part in _EXEMPT.get(leaf.kind, ())}
    found: dict[Sign, list[str]] = {}
    for leaf in new.leaves:
        earlier = before.get(leaf.path)
        if leaf.path not in exempt and (earlier is None or earlier.digest != leaf.digest):
            signs = _text_signs(earlier, leaf) if leaf.kind in ("text", "text_array") else _signs(earlier, leaf)
            for sign in signs:
                found.setdefault(sign, []).append(leaf.path)
    return [Suspicion(paths[0], sign, len(paths) - 1) for sign, paths in found.items()]


def _signs(old: Leaf | None, new: Leaf) -> Iterator[Sign]:
    now, was = statistics_of(new), statistics_of(old) if old else None
    if now is None:
        return
    if not (old and was):
        if now.nans:
            yield "nan"
        if now.infinities and (now.low is None or any((block.real == np.inf).any() for block in new.numbers())):
            yield "infinite"
        return

    def grew(before: int, after: int) -> bool:
        """Padding and masks grow with an array, so of another shape it counts only whether there are any, or all."""
        return after > before if old.shape == new.shape else (after and not before) or after == new.length > 0

    if grew(was.nans, now.nans):
        yield "nan"
    if grew(was.infinities, now.infinities):
        yield "infinite"
    if new.length - now.nans - now.infinities > 1 and _is_constant(new) and not _is_constant(old):
        yield "constant"


def _is_constant(leaf: Leaf) -> bool:
    """Of the finite elements."""
    statistics = statistics_of(leaf)
    if statistics and statistics.low != statistics.high:
        return False
    if leaf.kind not in COMPLEX_PARTS:  # whose statistics are of the magnitudes
        return True
    seen: set[complex] = set()
    for block in leaf.numbers():
        seen.update(np.unique(block[np.isfinite(block)])[:2].tolist())
        if len(seen) > 1:
            return False
    return True


def _text_signs(old: Leaf | None, new: Leaf) -> Iterator[Sign]:
    was, now = _texts(old) if old and old.kind == new.kind else [], _texts(new)
    for sign in _count_signs(now) - _count_signs(was):
        # An array of texts is often padded with empty ones.
        if sign != "empty" or len(was) == len(now) or not any(map(str.strip, now)):
            yield sign


def _texts(leaf: Leaf) -> list[str]:
    return [text[-_TEXT_LOOKED_AT:] for text in islice(leaf.array().flat, _TEXTS_LOOKED_AT)]


def _count_signs(texts: Sequence[str]) -> Counter[Sign]:
    return Counter(sign for text in texts if (sign := _text_sign(text)))


def _text_sign(text: str) -> Sign | None:
    if not text.strip():
        return "empty"
    words = re.findall(r"\w+", text.lower())
    # The limit on tokens may have cut the last word short.
    return "repeats" if _ends_in_loop(words, 4) or _ends_in_loop(words[:-1], 4) or _ends_in_loop(text, 16) else None


def _ends_in_loop(units: Sequence[str], least: int) -> bool:
    """A model that has fallen into a loop stays in it. The loop must be a third of the text, or very long."""
    for period in range(1, min(len(units) // 3, 32) + 1):
        run = next((n for n in range(period, len(units)) if units[~n] != units[~(n - period)]), len(units))
        if run >= max(least, 3 * period) and (3 * run >= len(units) or run >= 10 * least):
            return True
    return False
