"""Find signs that a new golden records a bug."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np

from snapshot.values.dtypes import COMPLEX_PARTS
from snapshot.values.paths import label_in, part_path
from snapshot.values.rows import columns_of, held_alike, rows_in
from snapshot.values.sketches import outlines
from snapshot.values.statistics import statistics_of
from snapshot.values.tree import SCALARS, Leaf, Value, child

Sign = Literal["empty", "repeats", "nan", "infinite", "constant"]

_MAX_CHARACTERS = 20_000  # Only this many characters at the end of a text are examined.
_NEARLY_ALL = 0.9
_MAX_TEXTS = 10_000  # Only this many texts of an array are examined.
# An error may have no message. A top list holds -inf wherever fewer tokens were allowed than it is long.
_EXEMPT = {"error": ("message",), "generation": ("top_tokens", "top_logprobs")}


class Suspicion(NamedTuple):
    path: str  # The path of the first leaf that shows the sign.
    sign: Sign
    others: int = 0  # How many other leaves show it.
    side: str = ""  # Which of two peers shows it. It is empty if the new side of a change does.


def suspicions(old: Value | None, new: Value) -> list[Suspicion]:
    """Return the signs that `new` shows and `old` did not.

    A first golden may be constant, and may hold masks of -inf, or NaN for what is missing.
    """
    old, new = held_alike(old, new) if old else (None, new)
    before = {leaf.path: leaf for leaf in outlines(old)} if old else {}
    of_scalars = {column.path for rows in rows_in(new) for column in columns_of(rows)}
    exempt = {child(leaf.path, part) for leaf in new.leaves for part in _EXEMPT.get(leaf.kind, ())}
    # Dates, UUIDs and labels such as a unit are stored as text, but are no prose.
    exempt |= {part_path(leaf.path, "data") for leaf in new.leaves if leaf.kind in SCALARS}
    exempt |= {leaf.path for leaf in new.leaves if not leaf.is_numeric and label_in(leaf.path)}
    exempt |= {leaf.path for leaf in new.leaves if label_in(leaf.path) == "attrs"}  # A fill value is often NaN.
    found: dict[Sign, list[str]] = {}
    for leaf in outlines(new):
        earlier = before.get(leaf.path)
        if leaf.path not in exempt and (earlier is None or earlier.digest != leaf.digest):
            if leaf.kind in ("text", "text_array"):
                signs = _text_signs(earlier, leaf)
            else:
                signs = _number_signs(earlier, leaf, is_of_scalars=leaf.path in of_scalars)
            for sign in signs:
                found.setdefault(sign, []).append(leaf.path)
    return [Suspicion(paths[0], sign, len(paths) - 1) for sign, paths in found.items()]


def _number_signs(old: Leaf | None, new: Leaf, *, is_of_scalars: bool) -> Iterator[Sign]:
    """Scalars, as under one key of many dicts, have neither masks nor padding."""
    now, was = statistics_of(new), statistics_of(old) if old else None
    if now is None:
        return
    if not (old and was):
        if now.nans and (is_of_scalars or now.nans >= _NEARLY_ALL * new.length):
            yield "nan"
        may_be_mask = now.low is not None and not is_of_scalars
        if now.infinities and (not may_be_mask or any((block.real == np.inf).any() for block in new.numbers())):
            yield "infinite"
        return

    def grew(before: int, after: int) -> bool:
        """Return whether a count of NaNs or infinities has grown suspiciously.

        Padding and masks grow with an array. So if the shape has changed, it counts only when there were none before,
        or when they now fill the array.
        """
        if old.shape == new.shape or is_of_scalars:
            return after > before
        return bool(after and not before) or after == new.length > 0

    if grew(was.nans, now.nans):
        yield "nan"
    if grew(was.infinities, now.infinities):
        yield "infinite"
    if new.length - now.nans - now.infinities > 1 and _is_constant(new) and not _is_constant(old):
        yield "constant"


def _is_constant(leaf: Leaf) -> bool:
    """Return whether all finite elements are equal."""
    statistics = statistics_of(leaf)
    if statistics and statistics.low != statistics.high:
        return False
    if leaf.kind not in COMPLEX_PARTS:  # The statistics of complex numbers cover only their magnitudes.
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
    if leaf.kind == "text" and leaf.length > _MAX_CHARACTERS:  # A solver's log may be too large to copy again.
        return [leaf.source.read(leaf.length - _MAX_CHARACTERS, leaf.length).tobytes().decode(errors="ignore")]
    return [text[-_MAX_CHARACTERS:] for text in islice(leaf.array().flat, _MAX_TEXTS)]


def _count_signs(texts: Sequence[str]) -> Counter[Sign]:
    return Counter(sign for text in texts if (sign := _text_sign(text)))


def _text_sign(text: str) -> Sign | None:
    if not text.strip():
        return "empty"
    words = re.findall(r"\w+", text.lower())
    # The limit on tokens may have cut the last word short.
    return "repeats" if _ends_in_loop(words, 4) or _ends_in_loop(words[:-1], 4) or _ends_in_loop(text, 16) else None


def _ends_in_loop(units: Sequence[str], least: int) -> bool:
    """Return whether the words or characters end in a loop that is a third of the text, or very long.

    Only the end matters, because a model that has fallen into a loop stays in it.
    """
    for period in range(1, min(len(units) // 3, 32) + 1):
        run = next((n for n in range(period, len(units)) if units[~n] != units[~(n - period)]), len(units))
        if run >= max(least, 3 * period) and (3 * run >= len(units) or run >= 10 * least):
            return True
    return False
