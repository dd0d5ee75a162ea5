"""Choose goldens or pending values with -k and --hardware."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from snapshot.errors import OptionError
from snapshot.project.node_ids import filed_ids, is_under, paths_meant, split_node
from snapshot.project.project import Project
from snapshot.store.model import Golden, Place, Recorded
from snapshot.store.pending import Pending
from snapshot.text import matches, visible


class _Candidate(NamedTuple):
    """The parts of a golden that -k is matched against."""

    file: str
    test: str
    key_dtype: str
    node: str | None  # Only a pending value knows the node id of its test.
    words: list[str]  # Every text that a plain word may be found in.


_Matcher = Callable[[_Candidate], bool]


@dataclass(frozen=True)
class Selection:
    keywords: tuple[str, ...] = ()
    hardware: tuple[str, ...] = ()
    root: Path = field(default_factory=Path.cwd)  # The project's root.

    def __bool__(self) -> bool:
        return bool(self.keywords or self.hardware)

    def takes_hardware(self, hardware: str) -> bool:
        return not self.hardware or any(matches(pattern.strip().lower(), hardware) for pattern in self.hardware)

    def takes(self, place: Place, golden: Golden, node: str | None = None) -> bool:
        if not self.takes_hardware(place.hardware):
            return False
        if not self.keywords:
            return True
        file, test, node = visible(place.file), visible(golden.key.test), node and visible(node)
        words = [f"{file}::{test}", node or "", visible(golden.key.name), golden.dtype]
        candidate = _Candidate(file, test, golden.key.dtype, node, words)
        return any(fits(candidate) for fits in self._matchers)

    def goldens_in(self, project: Project) -> Iterator[Recorded]:
        """Yield the selected goldens. The data of each can be read until the next is asked for."""
        for path in project.store_paths():
            if self.takes_hardware(path.stem):
                with project.open_path(path) as store:
                    yield from (Recorded(store.place, one) for one in store.goldens() if self.takes(store.place, one))

    def among(self, values: list[Pending]) -> list[Pending]:
        """Return the selected pending values. It is an error if there are some but none is selected.

        A keyword that is exactly the node id of a pending value selects only that test's values, even if it looks like
        an expression.
        """
        ids = set(map(visible, self.keywords)) & {visible(value.node) for value in values}
        others = replace(self, keywords=tuple(keyword for keyword in self.keywords if visible(keyword) not in ids))

        def taken(value: Pending) -> bool:
            if visible(value.node) in ids:
                return self.takes_hardware(value.place.hardware)
            return bool(others.keywords or not ids) and others.takes(value.place, value.golden, value.node)

        chosen = list(filter(taken, values))
        if values and not chosen:
            raise OptionError("no pending value fits -k and --hardware; `snapshot diff --pending` lists them")
        return chosen

    @cached_property
    def _matchers(self) -> list[_Matcher]:
        return [_Expression(keyword, self.root).parse() for keyword in self.keywords]


class _Expression:
    """A parser for the text of one -k option."""

    def __init__(self, keyword: str, root: Path) -> None:
        self._keyword = keyword
        self._root = root

    def parse(self) -> _Matcher:
        text = visible(self._keyword).strip()
        # A parameter's id may hold anything, "or" and brackets included.
        is_node = re.fullmatch(r"(?!not |\()[^\[]*\.py::[^\s\[]+\[.*\]", text)
        if is_node and not re.search(r" (and|or) .*\.py::", text):
            return self._term(text)
        return self._parse(text)

    def _parse(self, text: str) -> _Matcher:
        """Parse an expression. As in pytest, `not` binds tightest, then `and`, then `or`.

        Words with no operator between them are searched for as one text.
        """
        outer = _mask_brackets(text)
        operators = [*re.finditer(r"(?<![^\s)])(and|or|not)(?![^\s(])", outer or text)]
        if outer is None and operators:
            raise OptionError(
                f"-k {self._keyword!r} has a bracket without its partner; close it, or give a shorter text"
            )
        for word, combine in (("or", any), ("and", all)):
            if cuts := [end for found in operators if found[0] == word for end in found.span()]:
                ends = [0, *cuts, len(text)]
                parts = [self._operand(text[start:stop]) for start, stop in zip(ends[::2], ends[1::2], strict=True)]
                return _joined(combine, parts)
        if operators and operators[0].start() == 0:
            opposite = self._operand(text.removeprefix("not"))
            return lambda golden: not opposite(golden)
        if outer and re.fullmatch(r"\(_+\)", outer):
            return self._operand(text[1:-1])
        return self._term(text)

    def _operand(self, text: str) -> _Matcher:
        if not text.strip():
            raise OptionError(
                f"-k {self._keyword!r} lacks a word beside and, or, not; write it like 'logits and not float16'"
            )
        return self._parse(text.strip())

    def _term(self, term: str) -> _Matcher:
        path, test = split_node(term)
        files = set(paths_meant(path, self._root).values()) if path.endswith(".py") else set()
        if ".py::" not in term:
            # A backslash between two names may be that of a Windows path.
            texts = {term.lower(), re.sub(r"(?<=\w)\\(?=\w)", "/", term.lower())}
            return lambda golden: (
                golden.file in files or any(text in word.lower() for text in texts for word in golden.words)
            )
        readings = filed_ids(test)

        def fits(golden: _Candidate) -> bool:
            if golden.file not in files:
                return False
            if is_under(golden.test, test):
                return True
            if golden.node:
                return is_under(split_node(golden.node)[1], test)
            return any(one.test == golden.test and one.dtype in (None, golden.key_dtype) for one in readings)

        return fits


def _joined(combine: Callable[[Iterable[bool]], bool], parts: list[_Matcher]) -> _Matcher:
    return lambda golden: combine(part(golden) for part in parts)


def _mask_brackets(text: str) -> str | None:
    """Return the text with everything inside brackets blanked out, or None if the brackets do not pair up."""
    depth, kept = 0, []
    for character in text:
        depth -= character in ")]"
        if depth < 0:
            return None
        kept.append("_" if depth else character)
        depth += character in "(["
    return None if depth else "".join(kept)
