"""A failure leads with where the change began, and fits on one screen."""

import numpy as np
import pytest

from snapshot.compare.suspicious import suspicions
from snapshot.report import failures
from snapshot.report.alike import Likeness
from snapshot.report.finding import Finding
from snapshot.store.model import Key
from support.optional import require
from support.values import report, stored, value, verdict

SCREEN = 40


def message(was, now, verbosity=0, **options):
    heading = failures.Heading("test_it.py:1", Key("test_it", "out", ""), "cpu", "float32", verbosity)
    finding = Finding(stored(was), value(now), verdict(was, now, **options).differences)
    return failures.failure_text(
        [failures.differs(heading, "cpu", finding)], "test_it", None, (), verbosity
    ).splitlines()


@pytest.mark.parametrize("first_change", [1e-2, 1e-6], ids=["outside", "still within"])
def test_a_stack_of_blocks_leads_with_the_first_that_fails_and_names_the_first_that_changed(first_change):
    rng = np.random.default_rng(0)
    was = {f"block{n}": rng.normal(size=(4, 16)).astype(np.float32) for n in range(128)}
    now = {
        name: block + (n >= 7) * first_change * 1.1 ** (n - 7) * rng.normal(size=block.shape).astype(np.float32)
        for n, (name, block) in enumerate(was.items())
    }
    lines = message(was, now)
    assert len(lines) <= 20 and lines[0].endswith("differs from its golden on cpu")
    assert lines[1].startswith("  block7: ") == (first_change == 1e-2)
    assert any(line.startswith("  in order: block0 to block6 unchanged; block7 to ") for line in lines)


def test_a_loss_curve_names_the_step_where_it_departs():
    steps = np.arange(60)
    was = np.exp(-steps / 20)
    lines = message(was, was + np.maximum(steps - 23, 0) * 1e-3)
    assert lines[2] == "  it matches until it departs at index 24"


def test_a_series_that_creeps_out_of_its_tolerance_departs_where_it_leaves_it():
    was = np.ones(60)
    found = report(was, was + np.maximum(np.arange(60) - 23, 0) * 1e-3, atol=0.0035, rtol=0)
    assert "departs at index 27" in found


def gradients(factor):
    """Those of twelve residual blocks, with the backward pass of the eighth one's branch times `factor`."""
    rng = np.random.default_rng(0)
    weights, x, kept, found = rng.normal(size=(12, 2, 16, 16)) / 8, rng.normal(size=(32, 16)), [], {}
    for first, second in weights:
        kept.append((x, np.tanh(x @ first)))
        x = x + kept[-1][1] @ second
    back = x
    for n in reversed(range(12)):
        (x, hidden), branch = kept[n], back * (factor if n == 7 else 1)
        inner = branch @ weights[n, 1].T * (1 - hidden**2)
        own = {"fc.weight": x.T @ inner, "fc.bias": inner.sum(0), "out.weight": hidden.T @ branch}
        found = {**{f"h.{n}.{name}": one for name, one in own.items()}, **found}
        back = back + inner @ weights[n, 0].T
    return found


def test_gradients_show_the_hint_and_the_boundary():
    lines = message(gradients(1), gradients(1.05))
    assert len(lines) <= 20 and not any("noise" in line for line in lines)
    clue, *rest, runs, count = lines[-7:-2]
    assert clue.startswith('  3 leaves, from ["h.7.fc.weight"] to ["h.7.out.weight"]')
    assert clue.endswith("looks like: scaled by 1.05")
    assert [line.split(",")[0] for line in rest] == ["  13 leaves", "  7 leaves"]
    assert (runs, count) == ("  in order: h.0 to h.7 changed; h.8 to h.11 unchanged", "  the other 12 leaves match")


def test_verbosity_gives_the_rest():
    listed, full = ("\n".join(message(gradients(1), gradients(1.05), verbosity)) for verbosity in (1, 2))
    assert (listed.count("are outside"), listed.count("largest error")) == (24, 1)
    assert (full.count("are outside"), full.count("largest error")) == (24, 24) and "for more" not in full


def test_a_clue_outranks_noise():
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, 20, 20))
    assert "noise everywhere" in report({"a": a, "b": b}, {"a": a + noise / 1000, "b": b})
    found = report({"a": a, "b": b}, {"a": a + noise / 1000, "b": b * 1.05})
    assert "noise" not in found and found.endswith("looks like: scaled by 1.05")


def test_no_failing_leaf_is_left_out_of_the_counts():
    found = report(dict.fromkeys(range(300), 1.0), dict.fromkeys(range(300), 2.0)).splitlines()
    assert found[-2].startswith("257 leaves, from") and found[-1].startswith("and 42 more leaves")


def test_of_large_arrays_only_the_ends_and_the_largest_change_are_examined(monkeypatch):
    monkeypatch.setattr("snapshot.report.alike._ELEMENTS_AT_EACH_END", 100)
    x, noise = np.random.default_rng(0).normal(size=(2, 10, 10)).astype(np.float32)
    was = {f"w{n}": x for n in range(20)}
    now = {name: -x if name == "w9" else x + noise / (1000 - n) for n, name in enumerate(was)}
    finding = Finding(stored(was), value(now), verdict(was, now).differences)
    lines = finding.details()
    assert "the largest at w9" in lines[0] and "looks like: sign flipped" in "".join(lines)
    assert lines[-1].startswith("and 16 more leaves")
    assert sum("measured" in vars(one) or "diagnosis" in vars(one) for one in finding.differences) == 4
    for leaf, one in zip(finding.leaves, finding.differences, strict=True):
        assert leaf.max_error == pytest.approx(one.measured.max_error) and 1 < leaf.ratio <= 1.001 * one.measured.ratio


def test_a_loop_of_many_failures_counts_them_all_and_hides_no_other_line(project):
    project.test(
        """
        def test_it(snapshot):
            factor = float(os.environ.get("FACTOR", 1))
            for step in range(140):
                snapshot.check(np.arange(9.0) * factor, name=f"step{step}")
            snapshot.check(f"the end {factor}", name="last")
        """
    )
    project.update()
    text = "\n".join(failure_of(project.pytest(FACTOR=2)))
    assert "and 126 more like it, up to step127" in text and '+ actual "the end 2.0"' in text
    assert "step128 [float64] differs too" in text and "and 10 more like it, up to step139" in text
    assert project.pytest("-v", FACTOR=2).output.count("looks like: scaled by 2") >= 140


def test_a_late_nan_shape_or_far_larger_change_stands_apart_in_such_a_loop(project):
    project.test(
        """
        def test_it(snapshot):
            x, is_changed = np.arange(1, 10) / 7, "CHANGED" in os.environ
            late = {133: x * 900, 135: np.append(x[1:], np.nan), 137: x[1:]}
            for step in range(140):
                snapshot.check(late.get(step, x * 1.01) if is_changed else x, name=f"step{step}")
        """
    )
    project.update()
    text = "\n".join(failure_of(project.pytest(CHANGED=1)))
    for words in "133 [float64] differs too", "135 [float64] differs too: a NaN", "137 [float64] differs too: another":
        assert words in text


def test_the_largest_change_is_found_under_a_bound_on_the_rms_too(monkeypatch):
    monkeypatch.setattr("snapshot.report.alike._AT_EACH_END", 1)
    was = {f"w{n}": np.arange(1, 10) / 7 for n in range(9)}
    now = {name: x * (3 if name == "w5" else 1.1) for name, x in was.items()}
    assert Finding(stored(was), value(now), verdict(was, now, rel_rms=0.01).differences).summary.largest == "w5"


def test_a_leaf_that_is_gone_or_ignored_does_not_count_as_matching():
    was = {"a": 1.0, "b": {"c": 1.0, "d": 1.0}, "e": 1.0, "seconds": 1.0}
    assert "  the other leaf matches" in message(was, {"a": 2.0, "e": 1.0, "seconds": 2.0}, ignore=["seconds"])


@pytest.mark.parametrize(("count", "is_flagged"), [(1, False), (50, False), (95, True), (100, True)])
def test_a_first_recording_is_flagged_only_if_nearly_all_nan(count, is_flagged):
    numbers = np.where(np.arange(100) < count, np.nan, np.arange(100))
    assert [one.sign for one in suspicions(None, value(numbers))] == ["nan"] * is_flagged


def test_no_mix_of_problems_overflows_the_screen():
    rng = np.random.default_rng(0)
    for _ in range(300):
        sizes = rng.integers(1, rng.integers(2, 60), rng.integers(1, 20))
        problems = [failures.Message(("line",) * size, Likeness(rng.integers(rng.integers(1, 12)))) for size in sizes]
        assert len(failures.failure_text(problems, "test_it", None, [("old", "new")]).splitlines()) <= SCREEN


MANY = """
def test_many(snapshot):
    factor = float(os.environ.get("FACTOR", 1))
    for step in range(30):
        snapshot.check({f"w{n}": np.arange(9.0).reshape(3, 3) * factor for n in range(3)}, name=f"step{step}")
    snapshot.check("\\n".join(str(n * factor) for n in range(99)), name="log")
    snapshot.trace(lambda: [snapshot.tap(np.arange(9.0) * factor, f"tap{n}") for n in range(30)][0], name="taps")
"""


def failure_of(result):
    lines = result.expect(1).stdout.splitlines()
    start = next(n for n, line in enumerate(lines) if line.startswith("test_it.py:"))
    return lines[start : next(n for n, line in enumerate(lines) if line.startswith("to accept:")) + 1]


def test_a_test_with_many_failing_checks_takes_one_screen(project):
    project.test(MANY)
    project.update()
    lines = failure_of(project.pytest(FACTOR=2))
    text = "\n".join(lines)
    assert len(lines) <= SCREEN and "step0 [float64] differs from its golden" in lines[0]
    assert "and 28 more like it, up to step29" in text and "log [text] differs" in text
    assert "first differs at tap0" in text and "-v lists every check" in text
    listed = "\n".join(failure_of(project.pytest("-v", FACTOR=2)))
    assert listed.count("differs from its golden") == 31 and listed.count("also wrong: tap") == 29
    require("xdist")  # The verbosity must reach its workers.
    project.plugins.append("xdist")
    full = "\n".join(failure_of(project.pytest("-n1", "-vv", FACTOR=2)))
    assert full.count("largest error") >= 30 * 3 + 30
