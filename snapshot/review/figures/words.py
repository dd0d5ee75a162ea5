"""Compare two texts word by word, and two generations token by token."""

import difflib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, TypeAlias

from snapshot.text import shared_start

WordRun: TypeAlias = tuple[Literal["same", "gone", "new"], str]

# How many characters are shown before the first difference and after the last.
_CONTEXT = 200
_WINDOW = 500  # The most words that are compared, because difflib is quadratic.
_LONGEST = 4000  # The most characters that these may have.
# It splits much as a tokenizer does. A store holds token ids, but no vocabulary to spell them with.
_WORD = re.compile(r" ?\w+| ?\S|\s")


@dataclass(frozen=True)
class Words:
    place: str
    of_ids: bool  # Whether it shows a generation's token ids rather than the words of a text.
    runs: tuple[WordRun, ...]
    cut_before: bool
    cut_after: bool


def text_preview(place: str, text: str) -> Words:
    return Words(place, False, (("same", text[:_LONGEST]),), False, len(text) > _LONGEST)


def words_figure(place: str, golden: str, actual: str, *, of_ids: bool = False) -> Words:
    shared = len(shared_start(golden, actual))
    ending = len(shared_start(golden[shared:][::-1], actual[shared:][::-1]))
    start = max(0, shared - _CONTEXT)
    start = max(start, golden.find(" ", start, shared)) if start else 0
    was, now = (text[start : len(text) - max(0, ending - _CONTEXT)] for text in (golden, actual))
    sides = [_WORD.findall(text[:_LONGEST])[:_WINDOW] for text in (was, now)]
    is_cut = any(len("".join(words)) < len(text) for words, text in zip(sides, (was, now), strict=True))
    runs = list(_runs(*sides, is_cut=is_cut))
    merged = tuple((side, "".join(text for _, text in same)) for side, same in groupby(runs, key=lambda run: run[0]))
    return Words(place, of_ids, merged, start > 0, is_cut or ending > _CONTEXT)


def _runs(was: Sequence[str], now: Sequence[str], *, is_cut: bool) -> Iterator[WordRun]:
    # A word is the same word with or without the space before it, which the first of a text lacks.
    keys = ([word.lstrip(" ") or word for word in words] for words in (was, now))
    opcodes = difflib.SequenceMatcher(None, next(keys), next(keys), autojunk=False).get_opcodes()
    changes = [number for number, opcode in enumerate(opcodes) if opcode[0] != "equal"]
    if is_cut and len(changes) > 1 and changes[-1] == len(opcodes) - 1:
        del opcodes[-1]  # The window ends at another word in each text, which is no change.
    for tag, i, j, k, m in opcodes:
        runs: list[WordRun] = []
        if tag != "equal":
            runs += ("gone", "".join(was[i:j])), ("new", "".join(now[k:m]))
        else:
            for old, new in zip(was[i:j], now[k:m], strict=True):
                spaces: list[WordRun] = [("gone", " " * (len(old) > len(new))), ("new", " " * (len(new) > len(old)))]
                runs += *spaces, ("same", min(old, new, key=len))
        yield from (run for run in runs if run[1])
