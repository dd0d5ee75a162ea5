"""Turn the values of all runs into entries of tolerances.toml. A change in the code must never be taken for noise."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Literal, NamedTuple

from snapshot.commands.calibrate.noise import Measurement, NoiseMeter
from snapshot.compare.differences import ArrayDifference
from snapshot.compare.measure import rounded_up
from snapshot.compare.tolerance import Policy
from snapshot.errors import StoreError
from snapshot.hardware.ids import backend_of
from snapshot.project.project import Project
from snapshot.report.alike import grouped
from snapshot.report.finding import Finding
from snapshot.report.tolerances import motion_text
from snapshot.store.listing import full_title
from snapshot.store.model import Key, Place, Recorded, store_path
from snapshot.store.pending import Pending
from snapshot.store.tolerances import Entry, Noise
from snapshot.values.statistics import Deviation, widest
from snapshot.values.steps import is_trace, step_of
from snapshot.values.tree import Value


class Origin(Enum):
    REPEAT = auto()  # A run with no setting changed.
    VARIED = auto()  # A run with other settings.
    ARTIFACT = auto()  # The pending values of another machine.


@dataclass(frozen=True, slots=True, eq=False)
class Sample:
    """The value that one run gave for one key."""

    origin: Origin
    run: str  # The name of the run. It is empty for an artifact.
    file: str
    key: Key
    hardware: str
    value: Value
    recorded: Recorded | None  # The golden that its hardware uses.
    same_setup: bool
    policy: Policy
    is_outdated: bool  # Whether its hardware's own golden has changed since the value was compared with it.

    @property
    def source(self) -> str:
        return self.run or f"an artifact of {self.hardware}"

    @property
    def differs(self) -> bool:
        return self.recorded is None or self.recorded.golden.value.digest != self.value.digest


def samples_of(project: Project, origin: Origin, run: str, values: Iterable[Pending]) -> Iterator[Sample]:
    for value in values:
        place, golden = value.recorded
        found = project.recorded(place, golden.key)
        digest = found.golden.value.digest if found else None
        own_digest = digest if found and found.place.hardware == place.hardware else None
        is_outdated = golden.value.digest != digest and value.replaces != own_digest
        if is_outdated and origin is not Origin.ARTIFACT:
            raise StoreError(
                f"{store_path(project.config.goldens, place)} is not the store that the tests read; "
                "run this in the folder of their project, and change no golden meanwhile"
            )
        same_setup = found is not None and found.has_setup(place.hardware, golden.provenance)
        policy = project.recorded_policy(value.recorded, found or value.recorded, value.node)
        yield Sample(
            origin, run, place.file, golden.key, place.hardware, golden.value, found, same_setup, policy, is_outdated
        )


def repeats_vary(samples: Iterable[Sample]) -> bool:
    """Return whether runs with unchanged settings gave two values for one key on one hardware."""
    repeats = (one for one in samples if one.origin is Origin.REPEAT)
    return not all(map(_are_equal, grouped(repeats, lambda one: (one.file, one.key, one.hardware))))


class GoldenId(NamedTuple):
    place: Place
    key: Key

    def __str__(self) -> str:
        return full_title(self.place, self.key)


class Measured(NamedTuple):
    """A golden that was calibrated."""

    golden: GoldenId
    entries: list[Entry]  # Empty if it has no noise.
    has_baseline: bool  # Whether some run should have reproduced it, and so would have shown a change of the code.


class Exclusion(NamedTuple):
    """Why a run's value was not counted as noise."""

    golden: GoldenId
    cause: Literal["missing", "outdated", "free run", "changed", "refused"]
    source: str
    detail: str = ""


@dataclass
class Calibration:
    """The result for one test file."""

    entries: list[Entry] = field(default_factory=list)  # All that its tolerances.toml is to hold.
    measured: list[Measured] = field(default_factory=list)
    exclusions: list[Exclusion] = field(default_factory=list)


def calibrated(file: str, samples: Iterable[Sample], old: Iterable[Entry], failed: Collection[str]) -> Calibration:
    """Measure the sampled goldens of a test file again, and keep the entries of the others.

    `failed` holds the names of the runs in which tests failed.
    """
    entries: dict[GoldenId, list[Entry]] = defaultdict(list)
    for entry in old:
        entries[GoldenId(Place(file, entry.hardware), entry.key)].append(entry)
    result = Calibration()
    for of_key in grouped(sorted(samples, key=lambda one: one.key), lambda one: one.key):
        groups, exclusions = _by_golden(of_key)
        result.exclusions += [*exclusions, *(one for group in groups for one in group.exclusions)]
        # A change that shows with unchanged settings affects every other setting too, so nothing is calibrated.
        if any(group.has_own_repeats and not group.usable for group in groups):
            continue
        for group in groups:
            if group.usable:
                result.measured.append(measured := group.measured(entries[group.golden], failed))
                entries[group.golden] = measured.entries
    result.entries = [entry for found in entries.values() for entry in found]
    return result


def _by_golden(samples: list[Sample]) -> tuple[list["_GoldenSamples"], list[Exclusion]]:
    """Group a key's samples by the hardware whose golden they use. Also return those that cannot be measured."""
    by_place, exclusions = defaultdict(list), []
    for sample in samples:
        golden = GoldenId(sample.recorded.place if sample.recorded else Place(sample.file, sample.hardware), sample.key)
        if sample.is_outdated:
            exclusions.append(Exclusion(golden, "outdated", sample.source))
        elif sample.origin is Origin.ARTIFACT and sample.recorded and sample.differs and is_trace(sample.value):
            exclusions.append(Exclusion(golden, "free run", sample.source))
        elif sample.recorded:
            by_place[golden].append(sample)
        elif sample.origin is not Origin.VARIED or not any(other.recorded for other in samples):
            exclusions.append(Exclusion(golden, "missing", sample.source))
    repeats = [sample for sample in samples if sample.origin is Origin.REPEAT]
    return [_GoldenSamples(golden, found, repeats) for golden, found in sorted(by_place.items())], exclusions


class _GoldenSamples:
    """The samples of one hardware's golden, sorted into those that differ only by noise and those that are excluded.

    `usable` is empty if the golden must not be calibrated.
    """

    def __init__(self, golden: GoldenId, samples: list[Sample], repeats: list[Sample]) -> None:
        """`repeats` holds all samples of this key from runs with unchanged settings, whichever golden they use."""
        assert samples[0].recorded
        self.golden = golden
        self._value = samples[0].recorded.golden.value
        self._meter = NoiseMeter(self._value, golden.key.dtype)
        self._samples = samples
        own = [sample for sample in samples if sample.origin is Origin.REPEAT]
        near = [sample for sample in repeats if backend_of(sample.hardware) == backend_of(golden.place.hardware)]
        self._repeats = own or near or repeats
        self.has_own_repeats = bool(own)
        # The baseline is the runs that should reproduce the golden, unless the code has changed.
        local = [sample for sample in samples if sample.origin is not Origin.ARTIFACT]
        self._baseline = [one for one in own if one.same_setup] or [one for one in local if one.same_setup]
        if not self._baseline and not own and repeats:
            self._baseline = local
        self.exclusions: list[Exclusion] = []
        self.usable = self._without_changes(self._without_refused())

    def _without_refused(self) -> dict[Sample, Measurement]:
        """Measure each sample, and exclude those with a difference that cannot be noise."""
        usable, is_spoiled = {}, False
        measurements: dict[tuple[str, str, bool], Measurement] = {}  # Many runs give the same value.
        for sample in self._samples:
            if (alike := (sample.value.digest, sample.hardware, sample.same_setup)) not in measurements:
                found = self._meter.measure(sample.value, sample.policy) if sample.differs else Measurement()
                measurements[alike] = found
            measurement = measurements[alike]
            if measurement.refused:
                detail = _refusal_text(Finding(self._value, sample.value, measurement.refused))
                self.exclusions.append(Exclusion(self.golden, "refused", sample.source, detail))
                is_spoiled |= sample.origin is Origin.REPEAT or sample in self._baseline
            else:
                usable[sample] = measurement
        return {} if is_spoiled else usable

    def _without_changes(self, usable: dict[Sample, Measurement]) -> dict[Sample, Measurement]:
        """Exclude everything if the code has changed here, and the artifacts if it had changed where they ran."""
        # Repeats on another setup show how much runs vary at random. Their distance from runs on the golden's own setup
        # must not count as such variation.
        has_same_setup = any(sample.same_setup for sample in self._baseline)
        peers = [self._repeats, self._baseline] if has_same_setup else [self._repeats + self._baseline]
        if not usable or self._is_change(self._baseline, peers):
            return {}
        artifacts = [sample for sample in usable if sample.origin is Origin.ARTIFACT and sample.same_setup]
        if self._is_change(artifacts, [artifacts, self._baseline]):
            return {sample: found for sample, found in usable.items() if sample not in artifacts}
        return usable

    def _is_change(self, runs: list[Sample], peers: list[list[Sample]]) -> bool:
        """Return whether all runs are farther from the golden than those in a list of peers are from each other.

        The change is also noted as an exclusion, unless the user's own tolerance allows it.
        """
        if not runs or not all(sample.differs for sample in runs):
            return False
        meter, spread = self._meter, self._spread(peers)
        if any(meter.explains(spread, sample.value, replace(sample.policy, option_sets=())) for sample in runs):
            return False
        if not any(meter.explains(spread, sample.value, sample.policy) for sample in runs):
            self.exclusions.append(Exclusion(self.golden, "changed", runs[0].source))
        return True

    def _spread(self, peers: Sequence[list[Sample]]) -> dict[str, Deviation]:
        """Return, for each path, how far runs are from the first one of their list."""
        spread: dict[str, Deviation] = {}
        for runs in peers:
            values = list({sample.value.digest: sample.value for sample in runs}.values())
            for value in values[1:]:
                measurement = NoiseMeter(values[0], self.golden.key.dtype).measure(value, Policy())
                for path, found in measurement.deviations.items():
                    spread[path] = widest([found, spread.get(path, found)]) or found
        return spread

    def measured(self, old: list[Entry], failed: Collection[str]) -> Measured:
        """Choose the bounds, from the noise of these runs and the old noise that they do not replace."""
        meter, noise = self._meter, self._noise()
        needed = {path for measurement in self.usable.values() for path in measurement.beyond_default}
        for entry in old:
            if kept := self._kept_noise(entry, failed):
                noise[entry.path] += kept
                needed.add(entry.path)
        entries = []
        for path, found in noise.items():
            same = meter.bound(path, widest(one.measured for one in found if one.same_setup))
            other = meter.bound(path, widest(one.measured for one in found))
            if step_of(path) and path not in needed and other == meter.bound(path, None):
                continue  # A trace may have thousands of steps, so one that its default covers gets no entry.
            ordered = tuple(sorted(found, key=lambda one: (one.machine, one.run, one.same_setup)))
            digest = meter.leaves[path].digest
            entries.append(Entry(self.golden.key, self.golden.place.hardware, path, digest, same, other, ordered))
        return Measured(self.golden, entries, bool(self._baseline))

    def _kept_noise(self, entry: Entry, failed: Collection[str]) -> list[Noise]:
        """Return the noise of an old entry that comes from other machines or artifacts, or from runs that failed."""
        leaf = self._meter.leaves.get(entry.path)
        if leaf is None or leaf.digest != entry.digest:
            return []
        renewed = {(self._machine(sample), bool(sample.run)) for sample in self.usable}
        unseen = set(failed) - {sample.run for sample in self._samples}
        return [one for one in entry.noise if (one.machine, bool(one.run)) not in renewed or one.run in unseen]

    def _noise(self) -> dict[str, list[Noise]]:
        """Return the noise of each path, with one measurement for each run."""
        # On the golden's own setup, a difference that repeats exactly is a change, however small.
        unvaried = [sample for sample in self.usable if sample.same_setup and sample.origin is not Origin.VARIED]
        if not unvaried and _are_equal(self._repeats):
            unvaried = [sample for sample in self._baseline if sample.same_setup]
        repeated = unvaried[0].value.digest if _are_equal(unvaried) else None
        measured = defaultdict(list)
        for sample, measurement in self.usable.items():
            if sample.value.digest != repeated:
                for path, found in measurement.deviations.items():
                    if found.largest and self._meter.is_noise(path, found):
                        measured[path, self._machine(sample), sample.run, sample.same_setup].append(found)
        noise = defaultdict(list)
        for (path, machine, run, same_setup), deviations in measured.items():
            largest, rms = widest(deviations) or deviations[0]
            # Rounded up, a figure is short to read and never below what was measured.
            rounded = Deviation(rounded_up(largest, 4), rounded_up(rms, 4) if rms else None)
            noise[path].append(Noise(machine, run, same_setup, rounded))
        return noise

    def _machine(self, sample: Sample) -> str:
        """Return the hardware that really ran a sample. Other settings may have given it another id."""
        return self._repeats[0].hardware if self._repeats and sample.origin is Origin.VARIED else sample.hardware


def _are_equal(samples: Iterable[Sample]) -> bool:
    """Return whether there are samples, and all have the same value."""
    return len({sample.value.digest for sample in samples}) == 1


def _refusal_text(finding: Finding) -> str:
    """A step that fails on its motion may be close to its golden in each call, so that is what is said of it."""
    first = finding.origin.difference
    if isinstance(first, ArrayDifference) and first.motion:
        return motion_text(first.motion, first.tolerance)
    return finding.summary.text()
