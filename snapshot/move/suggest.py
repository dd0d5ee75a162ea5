"""Recognise a rename: the value whose golden is missing is the golden of a test that is gone."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import groupby

from snapshot.errors import StoreError
from snapshot.lookup import Lookup
from snapshot.node_ids import with_classes, without_parameters
from snapshot.prune.collected import CollectedTests
from snapshot.prune.file_tests import FileTests, is_absent
from snapshot.store.model import Key, Place, all_stores
from snapshot.store.reader import open_store

_Content = tuple[str, str, str]  # digest, name and dtype: what a move keeps
_Test = tuple[str, str]  # file and id


class MoveFinder:
    """The indexes are read once, at the first missing golden. After that a question costs a look-up."""

    def __init__(self, lookup: Lookup, collected: CollectedTests) -> None:
        self._lookup = lookup
        self._collected_tests = collected
        self._index = cache(self._read_index)
        self._tests = cache(self._read_tests)
        self._orphans = cache(self._find_orphans)

    def move_for(self, place: Place, key: Key, digest: str) -> tuple[str, str] | None:
        """The arguments of the `snapshot move` that would give this key a golden."""
        content = digest, key.name, key.dtype
        if content not in self._index(place.hardware):
            return None
        orphans = self._orphans(place.hardware, content)
        found = next((orphans[likeness] for likeness in _likenesses(key.test) if likeness in orphans), None)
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
        """Many goldens can have one content, so they are filed by what a renamed test may share with them."""
        found: dict[tuple[str, str], _Test] = {}
        for file, test in self._index(hardware)[content]:
            if self._is_orphan(file, test):
                for likeness in _likenesses(test):
                    found.setdefault(likeness, (file, test))
        return found

    def _is_orphan(self, file: str, test: str) -> bool:
        tests, function = self._tests(file), without_parameters(test)
        if tests is None:
            return True
        if function in tests.by_function:
            return test not in tests.by_id
        return tests.lacks(function) and (bool(tests.cases) or not tests.definitions.makes_names)

    def _widest(self, old: _Test, new: _Test) -> tuple[str, str]:
        """Leave out the ends that the two share, as long as all that is under the rest is gone."""
        olds, news = _prefixes(*old), _prefixes(*new)
        tests = self._tests(old[0])
        while len(olds) > 1 < len(news) and olds[-1].removeprefix(olds[-2]) == news[-1].removeprefix(news[-2]):
            wider = olds[-2].removeprefix(f"{old[0]}::")
            if tests is not None and (len(olds) == 2 or tests.may_hold(wider)):
                break
            del olds[-1], news[-1]
        return olds[-1], news[-1]


def _likenesses(test: str) -> Iterator[tuple[str, str]]:
    """The closest first."""
    function = without_parameters(test)
    yield "id", test
    yield "method", test[len(function.rpartition("::")[0]) :].removeprefix("::")
    yield "parameters", test[len(function) :]
    yield "content", ""


def _prefixes(file: str, test: str) -> list[str]:
    """The node ids of the file, the classes, the function and the test."""
    function = without_parameters(test)
    found = [file, *(f"{file}::{name}" for name in with_classes(function))]
    return found if function == test else [*found, f"{file}::{test}"]
