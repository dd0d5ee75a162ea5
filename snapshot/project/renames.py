"""Recognise renames: a golden that is gone and one that is new have the same value."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from snapshot.project.node_ids import without_parameters
from snapshot.store.model import Key, Place


class GoldenDigest(NamedTuple):
    """Where a golden is filed, and the digest of its value."""

    place: Place
    key: Key
    digest: str


class GoneGoldens:
    """Goldens that are gone, indexed by what a rename may leave as it is. Their hardware is not looked at."""

    def __init__(self, goldens: Iterable[GoldenDigest]) -> None:
        self._by_trait: dict[Hashable, dict[GoldenDigest, None]] = defaultdict(dict)  # Each value is an ordered set.
        for golden in goldens:
            for trait in _traits(golden):
                self._by_trait[trait][golden] = None

    def origin_of(self, new: GoldenDigest) -> GoldenDigest | None:
        """Return the golden that `new` most probably was, if any has its value."""
        return next((old for trait in _traits(new) for old in self._by_trait.get(trait, ())), None)

    def take_origins(self, added: list[GoldenDigest]) -> dict[GoldenDigest, GoldenDigest]:
        """Give each added golden an origin of its own. The pairs that have the most in common are made first."""
        origins: dict[GoldenDigest, GoldenDigest] = {}
        for traits in zip(*map(_traits, added), strict=True):
            for new, trait in zip(added, traits, strict=True):
                if new not in origins and (alike := self._by_trait.get(trait)):
                    origins[new] = old = next(iter(alike))
                    for taken in _traits(old):
                        del self._by_trait[taken][old]
        return origins


def find_renames(removed: Iterable[GoldenDigest], added: Iterable[GoldenDigest]) -> dict[GoldenDigest, GoldenDigest]:
    """Return, for each added golden that has one, the removed golden of the same hardware that it was."""
    by_hardware: dict[str, tuple[list[GoldenDigest], list[GoldenDigest]]] = defaultdict(lambda: ([], []))
    for side, goldens in enumerate((removed, added)):
        for golden in goldens:
            by_hardware[golden.place.hardware][side].append(golden)
    return {
        new: old for olds, news in by_hardware.values() for new, old in GoneGoldens(olds).take_origins(news).items()
    }


def _traits(golden: GoldenDigest) -> list[Hashable]:
    """Return what each kind of rename keeps besides the value, with the kind that keeps the most first."""
    test, name, dtype = golden.key
    function = without_parameters(test)
    parameters = test.removeprefix(function)
    kept = {
        "file": (test, name, dtype),
        "class": (function.rpartition("::")[2], parameters, name, dtype),
        "check": (golden.place.file, test, dtype),
        "function": (parameters, name, dtype),
        "parameter": (name, dtype),
        "everything": (),
    }
    return [(golden.digest, renamed, parts) for renamed, parts in kept.items()]
