"""Pair each value from a calibration run with the golden that its hardware would be compared with."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache

from snapshot.compare.tolerance import Policy
from snapshot.errors import StoreError
from snapshot.project import Project
from snapshot.store.model import Golden, Key, store_path
from snapshot.store.pending import Pending
from snapshot.values.tree import Value


class Origin(Enum):
    REPEAT = auto()  # A run with no setting changed.
    VARIED = auto()
    ARTIFACT = auto()


@dataclass(frozen=True, slots=True)
class Sample:
    origin: Origin
    run: str  # The name of the run. It is empty for an artifact.
    hardware: str
    owner: str | None  # The hardware that `golden` belongs to.
    golden: Golden | None
    value: Value
    same_setup: bool
    policy: Policy
    is_outdated: bool  # Whether its hardware's own golden has changed since the value was compared with it.

    @property
    def source(self) -> str:
        return self.run or f"an artifact of {self.hardware}"

    @property
    def differs(self) -> bool:
        return self.golden is None or self.golden.value.digest != self.value.digest


class Samples:
    """All samples, by test file and key. A value that equals its golden shares the golden's data to save memory."""

    def __init__(self, project: Project) -> None:
        self.by_file: dict[str, dict[Key, list[Sample]]] = defaultdict(lambda: defaultdict(list))
        self._project = project
        self._find = cache(project.lookup.recorded)  # All samples of a key share one golden.
        self._plain = Policy()

    def add(self, origin: Origin, run: str, values: Iterable[Pending]) -> None:
        for value in values:
            sample = self._sample(origin, run, value)
            if sample.is_outdated and origin is not Origin.ARTIFACT:
                raise StoreError(
                    f"{store_path(self._project.config.goldens, value.place)} is not the store that the tests read; "
                    "run this in the folder of their project, and change no golden meanwhile"
                )
            self.by_file[value.place.file][value.golden.key].append(sample)

    def repeats_vary(self) -> bool:
        for by_key in self.by_file.values():
            for samples in by_key.values():
                repeats = {(one.hardware, one.value.digest) for one in samples if one.origin is Origin.REPEAT}
                if len(repeats) > len(dict(repeats)):
                    return True
        return False

    def _sample(self, origin: Origin, run: str, pending: Pending) -> Sample:
        place, now = pending.place, pending.golden
        found = self._find(place, now.key)
        owner, golden = (found.place.hardware, found.golden) if found else (None, None)
        own = golden if owner == place.hardware else None
        same = found is not None and found.has_setup(place.hardware, now.provenance)
        if golden and golden.value.digest == now.value.digest:
            return Sample(origin, run, place.hardware, owner, golden, golden.value, same, self._plain, False)
        policy = self._project.recorded_policy(pending.recorded, found or pending.recorded, pending.node)
        is_outdated = pending.replaces != (own.value.digest if own else None)
        return Sample(origin, run, place.hardware, owner, golden, now.value, same, policy, is_outdated)
