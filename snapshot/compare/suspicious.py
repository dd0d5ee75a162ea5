"""New goldens that look like a bug being recorded."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Literal

from snapshot.values.statistics import statistics_of
from snapshot.values.tree import Leaf, Value

Sign = Literal["empty", "repeats", "nan", "infinite", "constant"]

_TEXT_LOOKED_AT = 20_000


@dataclass(frozen=True)
class Suspicion:
    path: str
    sign: Sign


def suspicions(old: Value | None, new: Value) -> list[Suspicion]:
    """The signs that `new` shows and `old` did not. Of a first golden, all but being constant."""
    before = {leaf.path: leaf for leaf in old.leaves} if old else {}
    found = []
    for leaf in new.leaves:
        earlier = before.get(leaf.path)
        if earlier is None or earlier.digest != leaf.digest:
            signs = _text_signs(earlier, leaf) if leaf.kind in ("text", "text_array") else _signs(earlier, leaf)
            found += [Suspicion(leaf.path, sign) for sign in signs]
    return found


def _signs(old: Leaf | None, new: Leaf) -> list[Sign]:
    now, was = statistics_of(new), statistics_of(old) if old else None
    if now is None:
        return []
    signs: list[Sign] = []
    if now.nans > (was.nans if was else 0):
        signs.append("nan")
    if now.infinities > (was.infinities if was else 0):
        signs.append("infinite")
    if was and was.low != was.high and now.low == now.high and new.length - now.nans - now.infinities > 1:
        signs.append("constant")
    return signs


def _text_signs(old: Leaf | None, new: Leaf) -> list[Sign]:
    def count(leaf: Leaf | None) -> Counter[Sign]:
        texts = leaf.array().flat if leaf and leaf.kind == new.kind else ()
        return Counter(sign for text in texts if (sign := _text_sign(text[-_TEXT_LOOKED_AT:])))

    return list(count(new) - count(old))


def _text_sign(text: str) -> Sign | None:
    if not text.strip():
        return "empty"
    # A model that has fallen into a loop stays in it, so look at how the text ends.
    for units, least in ((re.findall(r"\w+", text.lower()), 4), (list(text), 16)):
        for period in range(1, min(len(units) // 3, 32) + 1):
            run = next((n for n in range(period, len(units)) if units[~n] != units[~(n - period)]), len(units))
            if run >= max(least, 3 * period) and 3 * run >= len(units):
                return "repeats"
    return None
