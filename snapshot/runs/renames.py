"""Recognise a rename: a value that has no golden equals the golden of a test that is gone."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import groupby

from snapshot.errors import StoreError
from snapshot.project.lookup import Lookup
from snapshot.project.node_ids import with_classes, without_parameters
from snapshot.runs.collected import CollectedTests, FileTests, is_absent
from snapshot.store.model import Key, Place, all_stores
from snapshot.store.reader import open_store

_Content = tuple[str, str, str]  # The digest, name and dtype, which a move does not change.
_Test = tuple[str, str]  # The test file and the test id.


class MoveFinder:
    """Suggests moves. It reads the stores' indexes once, at the first missing golden, so later calls are cheap."""

    def __init__(self, lookup: Lookup, collected: CollectedTests) -> None:
        self._lookup = lookup
        self._collected_tests = collected
        self._index = cache(self._read_index)
        self._tests = cache(self._read_tests)
        self._orphans = cache(self._find_orphans)

    def move_for(self, place: Place, key: Key, digest: str) -> tuple[str, str] | None:
        """Return the arguments of the `snapshot move` that would give this key a golden, or None."""
        content = digest, key.name, key.dtype
        if content not in self._index(place.hardware):
            return None
        orphans = self._orphans(place.hardware, content)
        found = next((orphans[match_key] for match_key in _match_keys(key.test) if match_key in orphans), None)
        return found and self._widest(found, (place.file, key.test))

    def _read_index(self, hardware: str) -> dict[_Content, list[_Test]]:
        goldens = self._lookup.config.goldens
        index = defaultdict(list)
        for folder, paths in groupby(all_stores(goldens), lambda path: path.parent):
            for owner in self._lookup.order(hardware, [path.stem for path in paths]):
                with suppress(StoreError), open_store(goldens, folder / f"{owner}.h5") as store:
                    keys = store.keys()
                    for key in keys:
                        index[store.digest(key) or "", key.name, key.dtype].append((store.place.file, key.test))
        return index

    def _read_tests(self, file: str) -> FileTests | None:
        path = self._lookup.config.root / file
        return None if is_absent(path) else FileTests(path, self._collected_tests.cases(file) or [])

    def _find_orphans(self, hardware: str, content: _Content) -> dict[tuple[str, str], _Test]:
        """Return the tests that are gone and whose golden has this content.

        There can be many, so they are indexed by the parts of the id that a renamed test may have kept.
        """
        found: dict[tuple[str, str], _Test] = {}
        for file, test in self._index(hardware)[content]:
            if self._is_orphan(file, test):
                for match_key in _match_keys(test):
                    found.setdefault(match_key, (file, test))
        return found

    def _is_orphan(self, file: str, test: str) -> bool:
        tests, function = self._tests(file), without_parameters(test)
        if tests is None:
            return True
        if function in tests.by_function:
            return test not in tests.by_id
        return not tests.mentions(function)

    def _widest(self, old: _Test, new: _Test) -> tuple[str, str]:
        """Return the widest move: drop the endings that both ids share, while all tests under the rest are gone."""
        olds, news = _prefixes(*old), _prefixes(*new)
        tests = self._tests(old[0])
        while len(olds) > 1 < len(news) and olds[-1].removeprefix(olds[-2]) == news[-1].removeprefix(news[-2]):
            wider = olds[-2].removeprefix(f"{old[0]}::")
            if tests is not None and (len(olds) == 2 or tests.may_hold(wider)):
                break
            del olds[-1], news[-1]
        return olds[-1], news[-1]


def _match_keys(test: str) -> Iterator[tuple[str, str]]:
    """Yield the parts of a test id that may survive a rename, the most specific first."""
    function = without_parameters(test)
    yield "id", test
    yield "method", test[len(function.rpartition("::")[0]) :].removeprefix("::")
    yield "parameters", test[len(function) :]
    yield "content", ""


def _prefixes(file: str, test: str) -> list[str]:
    """Return the node ids of the file, the classes, the function and the test."""
    function = without_parameters(test)
    found = [file, *(f"{file}::{name}" for name in with_classes(function))]
    return found if function == test else [*found, f"{file}::{test}"]
