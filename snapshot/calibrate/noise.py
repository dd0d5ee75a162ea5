"""Turn samples into entries of tolerances.toml. A change in the code must never be taken for noise."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from snapshot.calibrate.bounds import Measurement, NoiseMeter, rounded_for_record
from snapshot.calibrate.samples import Origin, Sample
from snapshot.calibrate.summary import Calibration, Exclusion, GoldenId
from snapshot.compare.tolerance import Policy
from snapshot.hardware.ids import backend_of
from snapshot.store.model import Key
from snapshot.store.tolerances_format import Entry, Noise
from snapshot.values.deviation import Deviation, widest
from snapshot.values.steps import is_trace, step_of


def recalibrated(
    file: str, by_key: dict[Key, list[Sample]], old: Iterable[Entry], failed: Collection[str], summary: Calibration
) -> list[Entry]:
    """Return a test file's entries, with those of the sampled goldens measured again.

    `failed` holds the names of the runs in which tests failed.
    """
    entries: dict[tuple[Key, str], list[Entry]] = defaultdict(list)
    for entry in old:
        entries[entry.key, entry.hardware].append(entry)
    for key, samples in sorted(by_key.items()):
        for group in _usable_groups(file, key, samples, summary):
            at = key, group.subject.hardware
            entries[at] = list(group.entries(entries[at], failed))
            summary.note(
                group.subject, entries[at], has_baseline=bool(group.baseline_runs), is_overruled=group.is_overruled
            )
    return [entry for found in entries.values() for entry in found]


def _usable_groups(file: str, key: Key, samples: list[Sample], summary: Calibration) -> list["_GoldenSamples"]:
    """Group a key's samples by the hardware whose golden they use, and return the groups that can be calibrated."""
    by_owner = defaultdict(list)
    for sample in samples:
        subject = GoldenId(file, key, sample.owner or sample.hardware)
        if sample.is_outdated:
            summary.exclusions.append(Exclusion(subject, "outdated", sample.source))
        elif sample.origin is Origin.ARTIFACT and sample.owner and sample.differs and is_trace(sample.value):
            summary.exclusions.append(Exclusion(subject, "free run", sample.source))
        elif sample.owner:
            by_owner[sample.owner].append(sample)
        elif sample.origin is not Origin.VARIED or not any(other.owner for other in samples):
            summary.exclusions.append(Exclusion(subject, "missing", sample.source))
    repeats = [sample for sample in samples if sample.origin is Origin.REPEAT]
    groups = [_GoldenSamples(GoldenId(file, key, owner), found, repeats) for owner, found in sorted(by_owner.items())]
    unchanged = [group for group in groups if group.examine(summary.exclusions)]
    # A change that shows with unchanged settings affects every other setting too, so nothing is calibrated.
    return [] if any(group.has_repeats and group not in unchanged for group in groups) else unchanged


class _GoldenSamples:
    """The samples of one hardware's golden."""

    def __init__(self, subject: GoldenId, samples: list[Sample], repeats: list[Sample]) -> None:
        """`repeats` holds all samples of this key from runs with unchanged settings, whichever golden they use."""
        assert samples[0].golden
        self.subject = subject
        self._meter = NoiseMeter(samples[0].golden.value, subject.key.dtype)
        self._all = samples
        self._usable: list[tuple[Sample, Measurement]] = []
        own = [sample for sample in samples if sample.origin is Origin.REPEAT]
        near = [sample for sample in repeats if backend_of(sample.hardware) == backend_of(subject.hardware)]
        self._repeats = own or near or repeats
        self.has_repeats = bool(own)
        # The baseline runs are those that should reproduce the golden, unless the code has changed.
        local = [sample for sample in samples if sample.origin is not Origin.ARTIFACT]
        self.baseline_runs = [sample for sample in own if sample.same_setup] or [s for s in local if s.same_setup]
        if not self.baseline_runs and not own and repeats:
            self.baseline_runs = local

    @property
    def is_overruled(self) -> bool:
        return any(measurement.overruled for _, measurement in self._usable)

    def examine(self, exclusions: list[Exclusion]) -> bool:
        """Set aside the samples that differ by more than noise. Return False if the golden must not be calibrated."""
        measurements: dict[tuple[str, str, bool], Measurement] = {}
        can_calibrate = True
        for sample in self._all:
            if (cache_key := (sample.value.digest, sample.hardware, sample.same_setup)) not in measurements:
                measurements[cache_key] = (
                    self._meter.measure(sample.value, sample.policy) if sample.differs else Measurement()
                )
            if refused := measurements[cache_key].refused:
                exclusions.append(Exclusion(self.subject, "refused", sample.source, *refused[0]))
                can_calibrate = (
                    can_calibrate and sample.origin is not Origin.REPEAT and not _among(sample, self.baseline_runs)
                )
            else:
                self._usable.append((sample, measurements[cache_key]))
        # Repeats on another setup show how much runs vary at random. Their distance from runs on the golden's own setup
        # must not count as such variation.
        has_same_setup = any(sample.same_setup for sample in self.baseline_runs)
        peers = [self._repeats, self.baseline_runs] if has_same_setup else [self._repeats + self.baseline_runs]
        if not can_calibrate or self._is_change(self.baseline_runs, peers, exclusions):
            return False
        from_artifacts = [
            sample for sample, _ in self._usable if sample.origin is Origin.ARTIFACT and sample.same_setup
        ]
        if self._is_change(from_artifacts, [from_artifacts, self.baseline_runs], exclusions):
            self._usable = [pair for pair in self._usable if not _among(pair[0], from_artifacts)]
        return bool(self._usable)

    def _is_change(self, baseline_runs: list[Sample], peers: list[list[Sample]], exclusions: list[Exclusion]) -> bool:
        """Return whether all baseline runs are farther from the golden than runs in a group are from each other."""
        if not baseline_runs or not all(sample.differs for sample in baseline_runs):
            return False
        spread = _by_path(found for runs in peers for found in self._spread(runs))
        if any(self._meter.explains(spread, s.value, replace(s.policy, layers=())) for s in baseline_runs):
            return False
        if not any(self._meter.explains(spread, sample.value, sample.policy) for sample in baseline_runs):
            moved = widest(self._meter.measure(baseline_runs[0].value, baseline_runs[0].policy).deviations.values())
            exclusions.append(Exclusion(self.subject, "changed", baseline_runs[0].source, deviation=moved))
        return True

    def _spread(self, runs: Sequence[Sample]) -> Iterator[tuple[str, Deviation]]:
        values = list({sample.value.digest: sample.value for sample in runs}.values())
        for value in values[1:]:
            yield from NoiseMeter(values[0], self.subject.key.dtype).measure(value, Policy()).deviations.items()

    def entries(self, old: list[Entry], failed: Collection[str]) -> Iterator[Entry]:
        """Yield the entries, keeping old noise from other machines, from artifacts and from runs that now failed."""
        meter = self._meter
        noise = self._noise()
        renewed = {(self._machine(sample), bool(sample.run)) for sample, _ in self._usable}
        unseen = set(failed) - {sample.run for sample in self._all}
        needed = {path for _, measurement in self._usable for path in measurement.beyond_default}
        for entry in old:
            if entry.path in meter.leaves and meter.leaves[entry.path].digest == entry.digest:
                kept = [one for one in entry.noise if (one.machine, bool(one.run)) not in renewed or one.run in unseen]
                noise[entry.path] += kept
                needed |= {entry.path} if kept else set()
        for path, found in noise.items():
            if found:
                same = meter.bound(path, widest(one.measured for one in found if one.same_setup))
                other = meter.bound(path, widest(one.measured for one in found))
                if step_of(path) and path not in needed and other == meter.bound(path, None):
                    continue  # A trace may have thousands of steps, so one that its default covers gets no entry.
                ordered = tuple(sorted(found, key=lambda one: one[:3]))
                yield Entry(
                    self.subject.key, self.subject.hardware, path, meter.leaves[path].digest, same, other, ordered
                )

    def _noise(self) -> dict[str, list[Noise]]:
        # On the golden's own setup, a difference that repeats exactly is a change, however small.
        unvaried = [sample for sample, _ in self._usable if sample.same_setup and sample.origin is not Origin.VARIED]
        if not unvaried and len({sample.value.digest for sample in self._repeats}) == 1:
            unvaried = [sample for sample in self.baseline_runs if sample.same_setup]
        steady = {unvaried[0].value.digest} if len({sample.value.digest for sample in unvaried}) == 1 else set()
        measured = defaultdict(list)
        for sample, measurement in self._usable:
            if sample.value.digest not in steady:
                for path, found in measurement.deviations.items():
                    if found.largest and self._meter.is_noise(path, found):
                        measured[path, self._machine(sample), sample.run, sample.same_setup].append(found)
        noise = defaultdict(list)
        for (path, machine, run, same_setup), deviations in measured.items():
            noise[path].append(Noise(machine, run, same_setup, rounded_for_record(widest(deviations) or deviations[0])))
        return noise

    def _machine(self, sample: Sample) -> str:
        return self._repeats[0].hardware if self._repeats and sample.origin is Origin.VARIED else sample.hardware


def _by_path(deviations: Iterable[tuple[str, Deviation]]) -> dict[str, Deviation]:
    found: dict[str, Deviation] = {}
    for path, one in deviations:
        found[path] = widest([one, found.get(path, one)]) or one
    return found


def _among(sample: Sample, samples: Iterable[Sample]) -> bool:
    return any(sample is other for other in samples)
