"""The -k and --hardware options that commands share."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import click

from snapshot.errors import OptionError
from snapshot.store.model import Golden, Place
from snapshot.store.pending import Pending
from snapshot.text import matches, visible

_Command = TypeVar("_Command", bound=Callable[..., Any])
# Takes the node ids of a golden, and every text that describes it.
_Test = Callable[[list[str], list[str]], bool]


def selection_options(command: _Command) -> _Command:
    """Adds the parameters `keywords` and `hardware`."""
    command = click.option(
        "--hardware", multiple=True, metavar="ID", help="Only this hardware; * is a wildcard. Can be repeated."
    )(command)
    return click.option(
        "-k",
        "keywords",
        multiple=True,
        metavar="TEXT",
        help="Only goldens with this in their file, test, name or dtype, or under this node id. "
        "Join words with and, or, not and brackets. Can be repeated.",
    )(command)


@dataclass(frozen=True)
class Selection:
    keywords: tuple[str, ...] = ()
    hardware: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.keywords or self.hardware)

    def takes_hardware(self, hardware: str) -> bool:
        return not self.hardware or any(matches(pattern.strip().lower(), hardware) for pattern in self.hardware)

    def takes(self, place: Place, golden: Golden, node: str | None = None) -> bool:
        if not self.takes_hardware(place.hardware):
            return False
        if not self.keywords:
            return True
        nodes = [visible(text) for text in (f"{place.file}::{golden.key.test}", node) if text]
        words = [*nodes, visible(golden.key.name), golden.dtype]
        return any(_expression(keyword)(nodes, words) for keyword in self.keywords)

    def among(self, values: list[Pending]) -> list[Pending]:
        """The id of a test that left values takes those alone, whatever it holds. Taking none is a mistake."""
        ids = set(map(visible, self.keywords)) & {visible(value.node) for value in values}
        others = Selection(tuple(keyword for keyword in self.keywords if visible(keyword) not in ids), self.hardware)

        def taken(value: Pending) -> bool:
            if visible(value.node) in ids:
                return self.takes_hardware(value.place.hardware)
            return bool(others.keywords or not ids) and others.takes(value.place, value.golden, value.node)

        chosen = list(filter(taken, values))
        if values and not chosen:
            raise OptionError("no pending value fits -k and --hardware; `snapshot diff --pending` lists them")
        return chosen


@cache
def _expression(keyword: str) -> _Test:
    text = visible(keyword).strip()
    # A parameter's id may hold anything, "or" and brackets included.
    is_node = re.fullmatch(r"(?!not |\()[^\[]*\.py::[^\s\[]+\[.*\]", text)
    if is_node and not re.search(r" (and|or) .*\.py::", text):
        return _term(text)
    return _parse(text, keyword)


def _parse(text: str, keyword: str) -> _Test:
    """As in pytest: `not` binds closest, then `and`, then `or`. Words with nothing between them are one text."""
    outer = _outside_brackets(text)
    operators = [*re.finditer(r"(?<![^\s)])(and|or|not)(?![^\s(])", outer or text)]
    if outer is None and operators:
        raise OptionError(f"-k {keyword!r} has a bracket without its partner; close it, or give a shorter text")
    for word, combine in (("or", any), ("and", all)):
        cuts = [end for found in operators if found[0] == word for end in found.span()]
        if cuts:
            ends = [0, *cuts, len(text)]
            parts = [_operand(text[start:stop], keyword) for start, stop in zip(ends[::2], ends[1::2], strict=True)]
            return _joined(combine, parts)
    if operators and operators[0].start() == 0:
        opposite = _operand(text.removeprefix("not"), keyword)
        return lambda nodes, words: not opposite(nodes, words)
    if outer and re.fullmatch(r"\(_+\)", outer):
        return _operand(text[1:-1], keyword)
    return _term(text)


def _operand(text: str, keyword: str) -> _Test:
    if not text.strip():
        raise OptionError(f"-k {keyword!r} lacks a word beside and, or, not; write it like 'logits and not float16'")
    return _parse(text.strip(), keyword)


def _joined(combine: Callable[[Iterable[bool]], bool], parts: list[_Test]) -> _Test:
    return lambda nodes, words: combine(part(nodes, words) for part in parts)


def _outside_brackets(text: str) -> str | None:
    """The text with what is in brackets blanked out. None if they do not pair up."""
    depth, kept = 0, []
    for character in text:
        depth -= character in ")]"
        if depth < 0:
            return None
        kept.append("_" if depth else character)
        depth += character in "(["
    return None if depth else "".join(kept)


def _term(term: str) -> _Test:
    if ".py::" not in term:
        return lambda _, words: any(term.lower() in word.lower() for word in words)
    # So that test_add does not select test_addmm. Nothing lies under an id with parameters.
    under = () if term.endswith("]") else (f"{term}::", f"{term}[")
    return lambda nodes, _: any(node == term or node.startswith(under) for node in nodes)
