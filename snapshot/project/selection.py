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

_OPERATOR = re.compile(r"(?<![^\s)])(and|or|not)(?![^\s(])")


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
        return [_matcher(keyword, self.root) for keyword in self.keywords]


def _matcher(keyword: str, root: Path) -> _Matcher:
    """Read the text of one -k. pytest's parser would not do, since names and ids may hold spaces and brackets."""
    text = visible(keyword).strip()
    # A parameter's id may hold anything, "or" and brackets included.
    if re.fullmatch(r"(?!not |\()[^\[]*\.py::[^\s\[]+\[.*\]", text) and not re.search(r" (and|or) .*\.py::", text):
        return _node_id(text, root)
    try:
        return _expression(text, root) if text else _words(text, root)
    except OptionError as error:
        raise OptionError(f"-k {keyword!r} {error}") from None


def _expression(text: str, root: Path) -> _Matcher:
    """As in pytest, `not` binds tightest, then `and`, then `or`. Words with no operator between them are one text."""
    if not (text := text.strip()):
        raise OptionError("lacks a word beside and, or, not; write it like 'logits and not float16'")
    outer = _mask_brackets(text)
    operators = list(_OPERATOR.finditer(outer or text))
    if outer is None and operators:
        raise OptionError("has a bracket without its partner; close it, or give a shorter text")
    for word, combine in (("or", any), ("and", all)):
        if cuts := [end for found in operators if found[0] == word for end in found.span()]:
            ends = [0, *cuts, len(text)]
            sides = [_expression(text[start:stop], root) for start, stop in zip(ends[::2], ends[1::2], strict=True)]
            return _combined(combine, sides)
    if operators and operators[0].start() == 0:
        opposite = _expression(text.removeprefix("not"), root)
        return lambda golden: not opposite(golden)
    if outer and re.fullmatch(r"\(_+\)", outer):
        return _expression(text[1:-1], root)
    return _node_id(text, root) if ".py::" in text else _words(text, root)


def _combined(combine: Callable[[Iterable[bool]], bool], sides: list[_Matcher]) -> _Matcher:
    return lambda golden: combine(side(golden) for side in sides)


def _words(text: str, root: Path) -> _Matcher:
    files = set(paths_meant(text, root).values()) if text.endswith(".py") else set()
    # A backslash between two names may be that of a Windows path.
    spellings = {text.lower(), re.sub(r"(?<=\w)\\(?=\w)", "/", text.lower())}
    return lambda golden: golden.file in files or any(one in word.lower() for one in spellings for word in golden.words)


def _node_id(node: str, root: Path) -> _Matcher:
    path, test = split_node(node)
    files, readings = set(paths_meant(path, root).values()), filed_ids(test)

    def fits(golden: _Candidate) -> bool:
        if golden.file not in files:
            return False
        if is_under(golden.test, test):
            return True
        if golden.node:
            return is_under(split_node(golden.node)[1], test)
        return any(one.test == golden.test and one.dtype in (None, golden.key_dtype) for one in readings)

    return fits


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
