"""A long list of dicts is stored by key, and gets the verdict that it would get item by item."""

import math
from unittest import mock

import numpy as np
import pytest

from snapshot.commands.calibrate.noise import NoiseMeter
from snapshot.compare.options import OptionSet, parse_options
from snapshot.compare.paths import require_paths
from snapshot.compare.suspicious import suspicions
from snapshot.compare.tolerance import Policy
from snapshot.compare.verdict import compare
from snapshot.errors import OptionError
from snapshot.report.finding import Finding
from support.values import passes, report, value


def single(number):
    return float(np.float32(number))


def runs(seventh, kind=single, count=1000):
    return {"runs": [{"loss": kind(seventh if n == 7 else 1 + n / 7), "step": n} for n in range(count)]}


def policy(path=None, **options):
    return Policy((OptionSet(parse_options(options), "a rule", path=path),))


def item_by_item(obj):
    with mock.patch("snapshot.values.flatten.as_rows", return_value=None):
        return value(obj)


def verdicts(was, now, used, kind=single):
    """Whether a list just short of being stored by key passes, and whether a longer one does."""
    return [compare(*(value(runs(one, kind, n)) for one in (was, now)), used).passed for n in (999, 1000)]


@pytest.mark.parametrize("kind", [single, np.float32])
@pytest.mark.parametrize(
    ("was", "now", "passed"),
    [
        (1e-4, 1.05e-4, False),
        (1e-4, 1.00001e-4, True),
        (0.3, 0.30003, False),
        (0.3, 0.300015, True),
        (0.0, 1e-9, False),
        (100_000.0, 100_001.0, False),
        (0.3, math.nan, False),
    ],
)
def test_each_number_is_judged_by_its_own_size(was, now, passed, kind):
    assert verdicts(was, now, Policy(), kind) == [passed, passed]


@pytest.mark.parametrize(
    ("was", "now", "passed"), [(1e-12, 1.01e-12, False), (1e10, 1e10 + 1, False), (0.3, 0.3 + 1e-11, True)]
)
def test_also_in_double_precision(was, now, passed):
    assert verdicts(was, now, Policy(), float) == [passed, passed]


@pytest.mark.parametrize(
    ("used", "now", "passed"),
    [
        (policy(outliers=3), 9.0, False),
        (policy(outliers=0.01), 9.0, False),
        (policy(rms=0.1), 0.9, False),
        (policy(rms=0.1), 0.35, True),
        (policy(rel_rms=0.01), 0.35, False),
        (policy(up_to="sign"), -0.3, True),
        (policy("runs[7].loss", exact=True), 0.300001, False),
        (policy("runs[7]", atol=1), 0.9, True),
        (policy("runs[8]", atol=1), 0.9, False),
        (policy("*7].loss", atol=1), 0.9, True),
        (policy(ignore=["runs[7].loss"]), 9.0, True),
        (policy(ignore=["runs[8].loss"]), 9.0, False),
    ],
)
def test_options_and_patterns_mean_the_same(used, now, passed):
    assert verdicts(0.3, now, used) == [passed, passed]


def test_a_pattern_may_name_an_item_that_exists():
    require_paths(["runs[999].loss"], value(runs(0.3)))
    with pytest.raises(OptionError, match="matches nothing"):
        require_paths(["runs[1000].loss"], value(runs(0.3)))


def test_a_report_counts_what_fails_and_its_advice_passes():
    was, now = runs(1e-4), runs(1.05e-4)
    assert "1 of 1,000 elements" in report(was, now) and "atol=3e-05" in report(was, now)
    assert passes(was, now, atol=3e-5)
    assert "whole numbers count as ids" in report(runs(100_000), runs(100_001))


def test_a_key_that_only_equals_the_others_is_a_change():
    was = [{1: 0.5} for _ in range(1000)]
    assert not passes(was, [*was[:-1], {True: 0.5}])


@pytest.mark.parametrize(("number", "sign"), [(math.nan, "nan"), (-math.inf, "infinite")])
def test_one_number_that_is_not_finite_is_suspicious(number, sign):
    for old in None, value(runs(0.3)), item_by_item(runs(0.3)), value(runs(0.3, count=999)):
        assert [one.sign for one in suspicions(old, value(runs(number)))] == [sign]
    assert not suspicions(item_by_item(runs(number)), value(runs(number)))


def test_the_leaves_that_match_are_counted_against_an_older_golden():
    old, new = item_by_item(runs(0.3)), value(runs(0.4))
    assert "the other 1,999 leaves match" in Finding(old, new, compare(old, new, Policy()).differences).lines()


def test_calibration_measures_a_column_and_refuses_an_item():
    meter, noisy = NoiseMeter(value(runs(1e-4)), ""), value(runs(1.001e-4))
    found = meter.measure(noisy, Policy())
    assert found.beyond_default == {"runs[*].loss"} and not found.refused
    assert [one.path for one in meter.measure(item_by_item(runs(1.001e-4)), Policy()).refused] == ["runs[7].loss"]


def test_a_known_divergence_covers_an_item_of_an_older_golden(project):
    source = """
        from unittest import mock

        def test_it(snapshot):
            runs = [{"loss": n / 7} for n in range(1000)]
            if changed := int(os.environ["CHANGED"]):
                runs[changed]["loss"] += 1
                snapshot.check(runs)
            else:
                with mock.patch("snapshot.values.flatten.as_rows", return_value=None):
                    snapshot.check(runs)
        """
    project.test(source)
    project.update(CHANGED=0).expect(0)
    project.write("pyproject.toml", '[[tool.snapshot.known]]\ntest = "*"\npath = "[7].loss"\nreason = "a fault"\n')
    project.pytest(CHANGED=7).expect(0, "1 xfailed")
    project.pytest(CHANGED=8).expect(1, "[8].loss")
