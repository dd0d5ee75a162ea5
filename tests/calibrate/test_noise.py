"""What calibration makes of the values of its runs. No process is needed for that."""

import numpy as np
import pytest

from snapshot import Generation
from snapshot.commands.calibrate.command import summary_lines
from snapshot.commands.calibrate.samples import Origin, calibrated, samples_of
from snapshot.compare.verdict import compare
from snapshot.project.config import load_config
from snapshot.project.project import Project
from snapshot.store.model import Golden, Key, Place
from snapshot.store.pending import Pending
from snapshot.store.tolerances import read_tolerances, tolerances_path, write_tolerances
from support.values import save, value

OLD, NEW, FILE = "cuda-sm80-a100", "cuda-sm90-h100", "test_it.py"
KEY = Key("test_it", "out", "")
BASE = np.linspace(1, 2, 1000, dtype="float32")


def noisy(amount, seed=0, base=BASE):
    return (base * (1 + amount * np.random.default_rng(seed).uniform(-1, 1, base.shape))).astype("float32")


class Bench:
    def __init__(self, root):
        self.root, self.goldens, self.digests = root, root / "goldens", {}
        self.path = tolerances_path(self.goldens, FILE)

    def record(self, obj, hardware=OLD):
        save(self.goldens, [Golden(KEY, value(obj))], Place(FILE, hardware))
        self.digests[hardware] = value(obj).digest

    def pending(self, obj, hardware=OLD, setup=None, **options):
        golden = Golden(KEY, value(obj), {"setup": setup} if setup else {}, (options,))
        return Pending(Place(FILE, hardware), golden, f"{FILE}::test_it", self.digests.get(hardware))

    def calibrate(self, repeats, varied=(), artifacts=(), failed=()):
        project = Project(load_config(self.root))
        samples = [*samples_of(project, Origin.REPEAT, "unchanged settings", repeats)]
        for number, pending in enumerate(varied):
            samples += samples_of(project, Origin.VARIED, f"run {number}", [pending])
        samples += samples_of(project, Origin.ARTIFACT, "", artifacts)
        result = calibrated(FILE, samples, read_tolerances(self.goldens, self.path), failed)
        self.entries = result.entries
        write_tolerances(self.goldens, self.path, self.entries)
        self.text = "\n".join(summary_lines([result], {}))
        return [exclusion.cause for exclusion in result.exclusions]

    def passes(self, was, now, hardware=NEW):
        policy = Project(load_config(self.root)).policy(Place(FILE, hardware), KEY, "", [], lambda: hardware == OLD)
        return compare(value(was), value(now), policy).passed


@pytest.fixture
def bench(project):
    bench = Bench(project.root)
    bench.record(BASE)
    return bench


def test_a_regression_in_a_nondeterministic_value_is_a_change(bench):
    assert bench.calibrate([bench.pending(noisy(1e-4, seed) * 1.01) for seed in range(5)]) == ["changed"]
    assert not bench.entries


def test_a_regression_in_one_leaf_does_not_hide_behind_chance_in_another(bench):
    bench.record({"chance": BASE, "steady": BASE})
    runs = [bench.pending({"chance": noisy(0.1, seed), "steady": BASE * 1.001}) for seed in range(5)]
    assert bench.calibrate(runs) == ["changed"]


def test_a_change_keeps_the_entry_and_spoils_the_runs_on_other_hardwares_goldens(bench):
    bench.calibrate([bench.pending(BASE)], [bench.pending(noisy(1e-3), NEW)])
    before = bench.entries
    bench.record(noisy(0.05), NEW)
    changed = bench.pending(noisy(0.05) * 1.01, NEW, "other")
    assert bench.calibrate([bench.pending(BASE * 1.01)] * 2, [changed]) == ["changed"]
    assert bench.entries == before


def test_a_small_change_that_repeats_itself_widens_nothing(bench):
    assert bench.calibrate([bench.pending(BASE * 1.00001)] * 2) == []
    assert not bench.entries


@pytest.mark.parametrize(("factor", "findings"), [(1.01, ["changed"]), (1.00001, [])])
def test_a_regression_on_the_goldens_setup_does_not_hide_behind_the_noise_of_another(bench, factor, findings):
    elsewhere = [bench.pending(noisy(0.05) * factor, OLD, "other")] * 2
    assert bench.calibrate(elsewhere, [bench.pending(BASE * factor)]) == findings
    assert not any(noise.same_setup for entry in bench.entries for noise in entry.noise)


def test_chance_that_shows_on_another_setup_explains_one_run_on_the_goldens(bench):
    elsewhere = [bench.pending(noisy(1e-3, seed), OLD, "other") for seed in range(5)]
    assert bench.calibrate(elsewhere, [bench.pending(noisy(1e-3, 5))]) == []
    assert bench.passes(BASE, noisy(1e-3, 6), OLD)


@pytest.mark.parametrize(("factor", "warns"), [(1.2, True), (1.0001, False)])
def test_a_wide_bound_on_the_goldens_own_setup_is_named(bench, factor, warns):
    assert bench.calibrate([bench.pending(BASE), bench.pending(BASE * factor)]) == []
    assert bench.entries
    assert ("these vary on their own setup" in bench.text) == warns


def test_a_stale_golden_of_other_hardware_is_not_noise(bench):
    bench.record(BASE * 1.05, NEW)
    assert bench.calibrate([bench.pending(BASE)], [bench.pending(noisy(1e-4), NEW, "other")]) == ["changed"]
    assert not bench.entries


def test_each_hardwares_golden_is_measured_by_the_runs_that_use_it(bench):
    bench.record(noisy(1e-2), NEW)
    varied = [bench.pending(noisy(1e-4), OLD, "other"), bench.pending(noisy(1e-2, 1), "cuda-sm100-b200")]
    assert bench.calibrate([bench.pending(BASE)], varied) == []
    bounds = {entry.hardware: entry.other.largest for entry in bench.entries}
    assert bounds == {OLD: pytest.approx(1e-4, rel=0.2), NEW: pytest.approx(2e-2, rel=0.2)}
    assert bench.text.count("the bound is") == 1


def test_without_a_run_on_the_goldens_setup_it_warns(bench):
    assert bench.calibrate([bench.pending(noisy(1e-3), NEW)] * 2) == []
    assert "warning: no run had the setup" in bench.text
    assert bench.passes(BASE, noisy(1e-3))
    assert not bench.passes(BASE, noisy(1e-3), OLD)


def test_noise_from_artifacts_and_other_machines_stays_until_they_are_measured_again(bench):
    def sources():
        return [noise.source for noise in bench.entries[0].noise]

    bench.calibrate([bench.pending(BASE)], [bench.pending(noisy(1e-3), NEW)], [bench.pending(noisy(1e-2), NEW)])
    bench.calibrate([bench.pending(BASE)], failed=["run 0"])
    assert sources() == [f"run 0 on {OLD}", f"an artifact of {NEW}"]
    bench.calibrate([bench.pending(noisy(1e-4), NEW)])
    bench.calibrate([bench.pending(BASE)])
    assert sources() == [f"an artifact of {NEW}", f"unchanged settings on {NEW}"]
    bench.calibrate([], artifacts=[bench.pending(noisy(1e-4), NEW)])
    assert not bench.passes(BASE, noisy(1e-3))
    bench.record(BASE * 2)
    bench.calibrate([bench.pending(BASE * 2)])
    assert not bench.entries


def test_an_artifact_of_a_failure_on_the_same_setup_or_of_an_earlier_golden_is_refused(bench):
    failure = bench.pending(BASE * 1.01)
    assert bench.calibrate([bench.pending(BASE)], artifacts=[failure]) == ["changed"]
    bench.record(BASE * 1.02)
    assert bench.calibrate([bench.pending(BASE * 1.02)], artifacts=[failure]) == ["outdated"]
    assert not bench.entries


def test_what_the_users_tolerance_allows_is_no_finding_and_no_noise(bench):
    spiked = noisy(1e-3)
    spiked[0] = 100
    assert bench.calibrate([bench.pending(BASE)], [bench.pending(spiked, NEW, atol=0.01, outliers=1)]) == []
    assert bench.calibrate([bench.pending(BASE * 1.01, rtol=0.1)] * 2) == []
    assert not bench.entries
    assert bench.calibrate([bench.pending(BASE)], [bench.pending(noisy(1e-3), NEW, rtol=1e-9)]) == []


@pytest.mark.parametrize("was", [BASE, BASE[:1], BASE[:20]])
def test_no_bound_passes_zeros_in_place_of_the_values(bench, was):
    bench.record(was)
    assert bench.calibrate([bench.pending(was)], [bench.pending(was * 1.24, NEW)]) == []
    assert bench.passes(was, was * 1.24)
    assert not bench.passes(was, was * 0)
    assert not bench.passes(was, was * 2)


@pytest.mark.parametrize(
    ("noise", "moved", "factor", "findings"),
    [(0.2, 1, 1.6, []), (0, 1, 1.6, ["refused"]), (0.2, 1, 2, ["refused"]), (0.2, 1000, 1.6, ["refused"])],
)
def test_one_element_of_many_may_move_farther_than_all_if_those_moved_too(bench, noise, moved, factor, findings):
    now = noisy(noise)
    now[-moved:] = BASE[-moved:] * factor
    assert bench.calibrate([bench.pending(BASE)], [bench.pending(now, NEW)]) == findings
    assert bench.passes(BASE, now) == (not findings)


def test_log_probabilities_get_an_absolute_bound_that_covers_swapped_candidates(bench):
    def generation(shift=0.0, others=(8, 9), second=-2.0, token=7):
        top = {"top_tokens": [[token, *others]], "top_logprobs": [[-0.001 - shift, second, -2.2]]}
        return Generation(str(token), tokens=[token], logprobs=[-0.001 - shift], **top)

    bench.record(generation())
    swapped = generation(0.01, (9, 8), -2.01)
    varied = [bench.pending(swapped, NEW), bench.pending(generation(0.5, token=6), NEW)]
    assert bench.calibrate([bench.pending(generation())], varied) == ["refused"]
    assert "diverges at token 0" in bench.text
    bounds = {entry.path: entry.other.largest for entry in bench.entries}
    assert bounds == pytest.approx({"logprobs": 0.02, "top_logprobs": 0.4}, rel=0.02)
    assert bench.passes(generation(), swapped)
    assert not bench.passes(generation(), swapped, OLD)
    assert not bench.passes(generation(), generation(0.03))
