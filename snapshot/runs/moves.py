"""Suggest a `snapshot move` for a value that has no golden, but equals the golden of a test that is gone."""

from collections import defaultdict
from contextlib import suppress
from functools import cache
from itertools import groupby

from snapshot.errors import StoreError
from snapshot.project.node_ids import with_classes, without_parameters
from snapshot.project.project import Project
from snapshot.project.renames import GoldenDigest, GoneGoldens
from snapshot.runs.collected import CollectedTests, is_absent
from snapshot.store.model import Key, Place


class MoveFinder:
    """Reads the stores' indexes once, at the first missing golden, so that later calls are cheap."""

    def __init__(self, project: Project, collected: CollectedTests) -> None:
        self._project = project
        self._collected = collected
        self._by_digest = cache(self._read_stores)
        self._gone = cache(self._find_gone)
        self._is_absent = cache(lambda file: is_absent(project.config.root / file))

    def move_for(self, place: Place, key: Key, digest: str) -> tuple[str, str] | None:
        """Return the arguments of the `snapshot move` that would give this key a golden, or None."""
        if digest not in self._by_digest(place.hardware):
            return None
        new = GoldenDigest(place, key, digest)
        old = self._gone(place.hardware, digest, key.name, key.dtype).origin_of(new)
        return old and self._widest_move(old, new)

    def _read_stores(self, hardware: str) -> dict[str, list[GoldenDigest]]:
        """Return all goldens that this hardware may use, by their digest."""
        found = defaultdict(list)
        for folder, paths in groupby(self._project.store_paths(), lambda path: path.parent):
            for owner in self._project.order(hardware, [path.stem for path in paths]):
                with suppress(StoreError), self._project.open_path(folder / f"{owner}.h5") as store:
                    for key in store.keys():  # noqa: SIM118
                        digest = store.digest(key) or ""
                        found[digest].append(GoldenDigest(store.place, key, digest))
        return found

    def _find_gone(self, hardware: str, digest: str, name: str, dtype: str) -> GoneGoldens:
        """A move changes neither the name of a check nor its dtype."""
        equal = (one for one in self._by_digest(hardware)[digest] if (one.key.name, one.key.dtype) == (name, dtype))
        return GoneGoldens(filter(self._has_no_test, equal))

    def _has_no_test(self, golden: GoldenDigest) -> bool:
        if self._is_absent(golden.place.file):
            return True
        tests, function = self._collected.tests_of(golden.place.file), without_parameters(golden.key.test)
        if function in tests.by_function:
            return golden.key.test not in tests.by_id
        return not tests.mentions(function)

    def _widest_move(self, old: GoldenDigest, new: GoldenDigest) -> tuple[str, str]:
        """Drop the endings that both node ids share, as long as all tests under the rest of the old one are gone."""
        file, olds, news = old.place.file, _node_ids(old), _node_ids(new)
        while len(olds) > 1 < len(news) and olds[-1].removeprefix(olds[-2]) == news[-1].removeprefix(news[-2]):
            is_in_use = len(olds) == 2 or self._collected.tests_of(file).may_hold(olds[-2].removeprefix(f"{file}::"))
            if is_in_use and not self._is_absent(file):
                break
            del olds[-1], news[-1]
        return olds[-1], news[-1]


def _node_ids(golden: GoldenDigest) -> list[str]:
    """Return the node ids of a golden's file, classes, function and test."""
    file, test = golden.place.file, golden.key.test
    names = dict.fromkeys([*with_classes(without_parameters(test)), test])
    return [file, *(f"{file}::{name}" for name in names)]
