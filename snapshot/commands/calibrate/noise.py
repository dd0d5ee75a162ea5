"""Turn samples into entries of tolerances.toml. A change in the code must never be taken for noise."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cache, cached_property

from snapshot.commands.calibrate.summary import Calibration, Exclusion, GoldenId
from snapshot.compare.arrays import deviation
from snapshot.compare.differences import ArrayDifference, Difference
from snapshot.compare.generations import generation_differences
from snapshot.compare.measure import rounded_up
from snapshot.compare.options import Layer, Options
from snapshot.compare.tolerance import WHOLE, Calibrated, Policy
from snapshot.compare.verdict import compare
from snapshot.errors import StoreError
from snapshot.hardware.ids import backend_of
from snapshot.project.project import Project
from snapshot.store.model import Golden, Key, store_path
from snapshot.store.pending import Pending
from snapshot.store.tolerances import Entry, Noise
from snapshot.values.dtypes import FLOATS
from snapshot.values.statistics import Deviation, finite_count, widest
from snapshot.values.steps import is_trace, step_of
from snapshot.values.tree import Leaf, Value, child

# The largest error varies more between runs than the RMS does, and both vary much more in small arrays.
_LARGEST_MARGIN, _RMS_MARGIN, _FEW_MARGIN = 2.0, 1.5, 4.0
_FEW = 100
_RMS_FLOOR = 0.25  # As a fraction of the default rtol.
# An array of zeros in place of the golden deviates by 0.5 or more, so no bound reaches that.
_TOO_LARGE, _WIDEST = 0.25, 0.45
_TOO_LARGE_LOGPROB, _WIDEST_LOGPROB = 1.0, 2.0


@dataclass(frozen=True)
class Measurement:
    """The result of measuring one value against another."""

    # The deviation of each float leaf that moved, by path.
    deviations: dict[str, Deviation] = field(default_factory=dict)
    # Differences that are not noise and that the user's tolerances do not allow, each with its deviation if any.
    refused: list[tuple[Difference, Deviation | None]] = field(default_factory=list)
    overruled: bool = False  # Whether a tolerance that the user set fails the value, whatever is calibrated.
    beyond_default: frozenset[str] = frozenset()  # The paths whose noise fails without calibration.


class NoiseMeter:
    """Measures values against one golden. `dtype` is the dtype in the golden's key."""

    def __init__(self, golden: Value, dtype: str) -> None:
        self._golden = golden
        self._dtype = dtype

    @cached_property
    def leaves(self) -> dict[str, Leaf]:
        return {leaf.path: leaf for leaf in self._golden.leaves}

    @cached_property
    def _generations(self) -> dict[str, Leaf]:
        """Map the path of each leaf of log-probabilities to the generation that it belongs to."""
        roots = [leaf for leaf in self._golden.leaves if leaf.kind == "generation"]
        return {child(root.path, part): root for root in roots for part in ("logprobs", "top_logprobs")}

    def measure(self, actual: Value, policy: Policy) -> Measurement:
        """Measure `actual` against the golden. The user's tolerances apply, but earlier calibration does not."""
        deviations, refused, overruled, beyond_default = {}, [], False, set()
        actuals = {leaf.path: leaf for leaf in actual.leaves}
        for difference in compare(self._golden, actual, self._with_bounds(policy, {})).differences:
            found = None
            if isinstance(difference, ArrayDifference) and difference.golden.kind in FLOATS:
                if found := self._deviation(difference, actuals):
                    deviations[difference.path] = found
                if found and self.is_noise(difference.path, found):
                    overruled = overruled or not (difference.passed or difference.tolerance.calibrated)
                    beyond_default |= set() if difference.passed else {difference.path}
                    continue
            if not difference.passed:
                refused.append((difference, found))
        if beyond_default and not refused:
            # Some evidence holds under any bound, such as a small part that was wiped out or a state that stands still.
            failures = compare(self._golden, actual, self._with_bounds(policy, deviations)).failures
            refused += [
                (one, deviations.get(one.path))
                for one in failures
                if isinstance(one, ArrayDifference) and (one.tolerance.precision or one.tolerance.source == WHOLE)
            ]
        return Measurement(deviations, refused, overruled, frozenset(beyond_default))

    def _deviation(self, difference: ArrayDifference, actuals: Mapping[str, Leaf]) -> Deviation | None:
        root = self._generations.get(difference.path)
        found = deviation(difference.golden, difference.actual, absolute=root is not None)
        # The top log-probabilities are compared both by rank and by token, but a verdict shows only one of the two.
        if root and found and found.largest < math.inf:
            policy = Policy((Layer(Options(atol=found.largest * (1 + 1e-9)), ""),))
            for other in generation_differences(root, self.leaves, actuals, policy):
                if isinstance(other, ArrayDifference) and other.path == difference.path and not other.passed:
                    return deviation(other.golden, other.actual, absolute=True)
        return found

    def is_noise(self, path: str, found: Deviation) -> bool:
        if path in self._generations:
            return found.largest < _TOO_LARGE_LOGPROB
        if finite_count(self.leaves[path]) < _FEW:
            return found.largest < _TOO_LARGE
        # Among thousands of a model's activations in bfloat16, a few move ten times as far as the RMS.
        return found.largest < _WIDEST and (found.rms or 0.0) < _TOO_LARGE

    def bound(self, path: str, noise: Deviation | None) -> Deviation:
        """Return the bound for a leaf with this noise.

        It is usually twice the largest error, but at least the default tolerance, and 1.5 times the RMS, but at least a
        quarter of the default. For a step of a trace, neither is below that step's default.
        """
        largest, rms = (noise.largest, noise.rms or 0.0) if noise else (0.0, 0.0)
        if path in self._generations:
            floor = Policy(dtype=self._dtype).logprob_noise
            return Deviation(_clamped(floor, _LARGEST_MARGIN * largest, _WIDEST_LOGPROB))
        default, count = Policy(dtype=self._dtype).for_floats(self.leaves[path]), finite_count(self.leaves[path])
        least_rms = default.rms if default.step else None if count < _FEW else _RMS_FLOOR * default.rtol
        least = Deviation(default.rtol, least_rms)
        margins = (_FEW_MARGIN, _FEW_MARGIN) if count < _FEW else (_LARGEST_MARGIN, _RMS_MARGIN)
        return Deviation(
            _clamped(least.largest, margins[0] * largest, _WIDEST),
            None if least.rms is None else _clamped(least.rms, margins[1] * rms, _WIDEST),
        )

    def explains(self, noise: Mapping[str, Deviation], actual: Value, policy: Policy) -> bool:
        """Return whether the floats of `actual` would pass under `policy` if only this noise had been measured."""
        failures = compare(self._golden, actual, self._with_bounds(policy, noise)).failures
        return not any(isinstance(one, ArrayDifference) and one.golden.kind in FLOATS for one in failures)

    def _with_bounds(self, policy: Policy, noise: Mapping[str, Deviation]) -> Policy:
        def calibrated(leaf: Leaf) -> Calibrated:
            return Calibrated("", self.bound(leaf.path, noise.get(leaf.path)), measured=noise.get(leaf.path))

        return replace(policy, calibration=calibrated)


def rounded_for_record(found: Deviation) -> Deviation:
    """Round a deviation up for recording, so that it is short to read and never below what was measured."""
    return Deviation(rounded_up(found.largest, 4), rounded_up(found.rms, 4) if found.rms else None)


def _clamped(floor: float, wanted: float, ceiling: float) -> float:
    return max(floor, rounded_up(min(wanted, ceiling), 3))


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
