"""From samples to entries of tolerances.toml. Above all, a change of the code must not pass for noise."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from snapshot.calibrate.bounds import Gauge, Reading, shown
from snapshot.calibrate.samples import Origin, Sample
from snapshot.calibrate.summary import Calibration, GoldenId, Objection
from snapshot.compare.tolerance import Policy
from snapshot.hardware.ids import backend_of
from snapshot.store.model import Key
from snapshot.store.tolerances_format import Entry, Noise
from snapshot.values.deviation import Deviation, widest


def recalibrated(
    file: str, by_key: dict[Key, list[Sample]], old: Iterable[Entry], failed: Collection[str], summary: Calibration
) -> list[Entry]:
    """The entries of a test file, with those of the sampled goldens measured anew. `failed` names runs."""
    entries: dict[tuple[Key, str], list[Entry]] = defaultdict(list)
    for entry in old:
        entries[entry.key, entry.hardware].append(entry)
    for key, samples in sorted(by_key.items()):
        for study in _studies(file, key, samples, summary):
            at = key, study.subject.hardware
            entries[at] = list(study.entries(entries[at], failed))
            summary.note(
                study.subject, entries[at], has_home_run=bool(study.home_runs), is_overruled=study.is_overruled
            )
    return [entry for found in entries.values() for entry in found]


def _studies(file: str, key: Key, samples: list[Sample], summary: Calibration) -> list["_Study"]:
    """One for each hardware's golden of a key that the samples say something about."""
    by_owner = defaultdict(list)
    for sample in samples:
        subject = GoldenId(file, key, sample.owner or sample.hardware)
        if sample.is_outdated:
            summary.objections.append(Objection(subject, "outdated", sample.source))
        elif sample.owner:
            by_owner[sample.owner].append(sample)
        elif sample.origin is not Origin.VARIED or not any(other.owner for other in samples):
            summary.objections.append(Objection(subject, "missing", sample.source))
    repeats = [sample for sample in samples if sample.origin is Origin.REPEAT]
    studies = [_Study(GoldenId(file, key, owner), found, repeats) for owner, found in sorted(by_owner.items())]
    unchanged = [study for study in studies if study.examine(summary.objections)]
    # What changed the value here has changed it under every other setting too.
    return [] if any(study.has_repeats and study not in unchanged for study in studies) else unchanged


class _Study:
    """The samples of one hardware's golden."""

    def __init__(self, subject: GoldenId, samples: list[Sample], repeats: list[Sample]) -> None:
        """`repeats` are those of its key, whichever golden they have."""
        assert samples[0].golden
        self.subject = subject
        self._gauge = Gauge(samples[0].golden.value, subject.key.dtype)
        self._all = samples
        self._usable: list[tuple[Sample, Reading]] = []
        own = [sample for sample in samples if sample.origin is Origin.REPEAT]
        near = [sample for sample in repeats if backend_of(sample.hardware) == backend_of(subject.hardware)]
        self._repeats = own or near or repeats
        self.has_repeats = bool(own)
        # The runs that ought to give the golden back, unless the code has changed.
        local = [sample for sample in samples if sample.origin is not Origin.ARTIFACT]
        self.home_runs = [sample for sample in own if sample.same_setup] or [s for s in local if s.same_setup]
        if not self.home_runs and not own and repeats:
            self.home_runs = local

    @property
    def is_overruled(self) -> bool:
        return any(reading.overruled for _, reading in self._usable)

    def examine(self, objections: list[Objection]) -> bool:
        """Sort out the samples that hold more than noise. False if the golden is to be left alone."""
        readings: dict[tuple[str, str, bool], Reading] = {}
        is_sound = True
        for sample in self._all:
            if (alike := (sample.value.digest, sample.hardware, sample.same_setup)) not in readings:
                readings[alike] = self._gauge.read(sample.value, sample.policy) if sample.differs else Reading()
            if refused := readings[alike].refused:
                objections.append(Objection(self.subject, "refused", sample.source, *refused[0]))
                is_sound = is_sound and sample.origin is not Origin.REPEAT and not _among(sample, self.home_runs)
            else:
                self._usable.append((sample, readings[alike]))
        # Repeats on another setup show how much is chance. How far they lie from the golden's setup excuses nothing.
        at_home = any(sample.same_setup for sample in self.home_runs)
        peers = [self._repeats, self.home_runs] if at_home else [self._repeats + self.home_runs]
        if not is_sound or self._is_change(self.home_runs, peers, objections):
            return False
        shipped = [sample for sample, _ in self._usable if sample.origin is Origin.ARTIFACT and sample.same_setup]
        if self._is_change(shipped, [shipped, self.home_runs], objections):
            self._usable = [pair for pair in self._usable if not _among(pair[0], shipped)]
        return bool(self._usable)

    def _is_change(self, home_runs: list[Sample], peers: list[list[Sample]], objections: list[Objection]) -> bool:
        """Whether the home_runs all lie farther from the golden than the runs of any group lie from each other."""
        if not home_runs or not all(sample.differs for sample in home_runs):
            return False
        spread = _by_path(found for runs in peers for found in self._spread(runs))
        if any(self._gauge.explains(spread, s.value, replace(s.policy, layers=())) for s in home_runs):
            return False
        if not any(self._gauge.explains(spread, sample.value, sample.policy) for sample in home_runs):
            moved = widest(self._gauge.read(home_runs[0].value, home_runs[0].policy).deviations.values())
            objections.append(Objection(self.subject, "changed", home_runs[0].source, deviation=moved))
        return True

    def _spread(self, runs: Sequence[Sample]) -> Iterator[tuple[str, Deviation]]:
        values = list({sample.value.digest: sample.value for sample in runs}.values())
        for value in values[1:]:
            yield from Gauge(values[0], self.subject.key.dtype).read(value, Policy()).deviations.items()

    def entries(self, old: list[Entry], failed: Collection[str]) -> Iterator[Entry]:
        """Noise from other machines and artifacts stays, and so does that of a run that broke this time."""
        gauge = self._gauge
        noise = self._noise()
        renewed = {(self._machine(sample), bool(sample.run)) for sample, _ in self._usable}
        unseen = set(failed) - {sample.run for sample in self._all}
        for entry in old:
            if entry.path in gauge.leaves and gauge.leaves[entry.path].digest == entry.digest:
                kept = [one for one in entry.noise if (one.machine, bool(one.run)) not in renewed or one.run in unseen]
                noise[entry.path] += kept
        for path, found in noise.items():
            if found:
                same = gauge.bound(path, widest(one.measured for one in found if one.same_setup))
                other = gauge.bound(path, widest(one.measured for one in found))
                ordered = tuple(sorted(found, key=lambda one: one[:3]))
                yield Entry(
                    self.subject.key, self.subject.hardware, path, gauge.leaves[path].digest, same, other, ordered
                )

    def _noise(self) -> dict[str, list[Noise]]:
        # On its own setup, a difference that repeats itself exactly is a change, however small.
        unvaried = [sample for sample, _ in self._usable if sample.same_setup and sample.origin is not Origin.VARIED]
        if not unvaried and len({sample.value.digest for sample in self._repeats}) == 1:
            unvaried = [sample for sample in self.home_runs if sample.same_setup]
        steady = {unvaried[0].value.digest} if len({sample.value.digest for sample in unvaried}) == 1 else set()
        measured = defaultdict(list)
        for sample, reading in self._usable:
            if sample.value.digest not in steady:
                for path, found in reading.deviations.items():
                    if found.largest and self._gauge.is_noise(path, found):
                        measured[path, self._machine(sample), sample.run, sample.same_setup].append(found)
        noise = defaultdict(list)
        for (path, machine, run, same_setup), deviations in measured.items():
            noise[path].append(Noise(machine, run, same_setup, shown(widest(deviations) or deviations[0])))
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
