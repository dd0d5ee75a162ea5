"""The -k and --hardware options that commands share."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import click

from snapshot.errors import OptionError
from snapshot.store.model import Golden, Place
from snapshot.store.pending import Pending
from snapshot.text import matches, visible

_Command = TypeVar("_Command", bound=Callable[..., Any])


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
        "Join words with and, or, not. Can be repeated.",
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
        return any(_fits(visible(keyword), nodes, words) for keyword in self.keywords)

    def among(self, values: list[Pending]) -> list[Pending]:
        """A selection that takes none of them is a mistake."""
        chosen = [value for value in values if self.takes(value.place, value.golden, value.node)]
        if values and not chosen:
            raise OptionError("no pending value fits -k and --hardware; `snapshot diff --pending` lists them")
        return chosen


def _fits(keyword: str, nodes: list[str], words: list[str]) -> bool:
    if ".py::" in keyword.partition(" ")[0] and ("[" in keyword or " " not in keyword):
        return _term_fits(keyword, nodes, words)  # a parameter's id may hold "or"
    # As in pytest: `not` binds closest, then `and`, then `or`.
    return any(
        all(_term_fits(term, nodes, words) for term in re.split(r"\s+and\s+", alternative))
        for alternative in re.split(r"\s+or\s+", keyword.strip())
    )


def _term_fits(term: str, nodes: list[str], words: list[str]) -> bool:
    if term.startswith("not "):
        return not _term_fits(term[4:].strip(), nodes, words)
    if ".py::" in term:
        return any(_is_under(node, term) for node in nodes)
    return any(term.lower() in word.lower() for word in words)


def _is_under(node: str, prefix: str) -> bool:
    """So that test_add does not select test_addmm."""
    return node == prefix or node.startswith((f"{prefix}::", f"{prefix}["))
