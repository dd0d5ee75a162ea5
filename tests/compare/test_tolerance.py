"""Which tolerance wins, as a project's configuration and tolerances.toml decide it."""

import numpy as np
import pytest

from snapshot.accept.settle import agree
from snapshot.compare.explain import Explained
from snapshot.compare.options import OptionSet, parse_options
from snapshot.compare.verdict import compare
from snapshot.errors import StoreError
from snapshot.project.config import load_config
from snapshot.project.project import Project
from snapshot.store.model import Key, Place
from snapshot.store.pending import Pending
from snapshot.store.tolerances import Entry, tolerances_path, write_tolerances
from snapshot.values.statistics import Deviation
from support.values import PLACE, golden, passes, value

ONES = np.ones(1000, "float32")
KEY = Key("test_it", "out", "")
RULE = "[[tool.snapshot.tolerance]]\n"


def calibrate(project, array=ONES, hardware=(PLACE.hardware,)):
    digest, goldens = value(array).leaves[0].digest, project.root / "goldens"
    entries = [
        Entry(KEY, name, "", digest, Deviation(0.001, 0.0005), Deviation(0.01 * number, 0.005), ())
        for number, name in enumerate(hardware, 1)
    ]
    write_tolerances(goldens, tolerances_path(goldens, PLACE.file), entries)


def policy(project, *given, same=False, hardware=PLACE.hardware):
    option_sets = [OptionSet(parse_options(options), f"given {number}") for number, options in enumerate(given)]
    found = Project(load_config(project.root))
    return found.policy(Place(PLACE.file, hardware), KEY, "test_it.py::test_it", option_sets, lambda: same)


def tolerance(project, *given, array=ONES, **options):
    return policy(project, *given, **options).for_floats(value(array).leaves[0])


def test_the_first_that_is_set_wins(project):
    assert tolerance(project).source == "the default for float32"
    project.configure('preset = "torch"')
    assert tolerance(project).source.startswith("torch's preset")
    calibrate(project)
    assert tolerance(project).source == "calibrated for another setup in goldens/test_it/tolerances.toml"
    assert tolerance(project, {"preset": "default"}).source == "the default for float32"
    project.configure(f"{RULE}atol = 1\n{RULE}rtol = 2\n{RULE}name = 'else'\natol = 3")
    found = tolerance(project)
    assert (found.source, found.rtol, found.atol, found.rms) == ("pyproject.toml, rule 2", 2, 0, None)
    assert tolerance(project, {"near_tie": 0.1}, {"ulps": 4}, {"atol": 5}).source == "given 1"


@pytest.mark.parametrize(
    ("selector", "selects"),
    [
        ("dtype = 'float32'", True),
        ("dtype = 'bfloat16'", False),
        ("hardware = 'cpu-*'", True),
        ("hardware = 'cpu-x86_64'", False),
        ("test = '*::test_it'", True),
        ("test = 'test_i?.py*'", False),
        ("path = 'weights'", False),
        ("setup = 'other'", True),
        ("setup = 'same'", False),
    ],
)
def test_a_rule_applies_where_it_selects(project, selector, selects):
    project.configure(f"{RULE}{selector}\natol = 7")
    assert (tolerance(project).atol == 7) is selects


def test_each_setup_has_its_bound_and_a_rule_for_one_leaves_the_other(project):
    calibrate(project)
    assert (tolerance(project, same=True).rtol, tolerance(project).rtol) == (0.001, 0.01)
    project.configure(f"{RULE}setup = 'same'\nexact = true")
    assert tolerance(project, same=True).exact
    assert tolerance(project).rtol == 0.01


def test_an_entry_holds_for_the_numbers_that_were_measured_and_the_nearest_hardware(project):
    calibrate(project, hardware=["cuda-sm80-a100", "cuda-sm90-h100"])
    assert tolerance(project, hardware="cuda-sm86-a10").rtol == 0.01
    assert tolerance(project, hardware="cuda-sm100-b200").rtol == 0.02
    assert tolerance(project, hardware="cuda-sm100-b200", same=True).source == "the default for float32"
    assert tolerance(project, hardware="cuda-sm80-a100", array=ONES * 2).source == "the default for float32"


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
def test_small_errors_everywhere_fail_on_their_rms_across_blocks(project, dtype):
    was = np.ones(70_000, dtype)
    was[:2] = np.nan, np.inf
    calibrate(project, was)
    few, many = was.copy(), was.copy()
    few[-1000:] += 0.018
    many[30_000:] += 0.018
    assert compare(value(was), value(few), policy(project)).passed
    (failure,) = compare(value(was), value(many), policy(project)).failures
    measured = Explained(failure).measured
    assert (measured.outside, measured.overall.rms) == (0, pytest.approx(0.009 * (4 / 7) ** 0.5, rel=1e-3))
    assert measured.ratio > 1


def test_outliers_that_the_user_allows_do_not_count_towards_the_rms(project):
    calibrate(project)
    now = ONES.copy()
    now[0] = 50
    assert compare(value(ONES), value(now), policy(project, {"outliers": 1})).passed
    assert not compare(value(ONES), value(now), policy(project)).passed


def test_the_file_is_read_only_for_a_float_that_differs_under_no_tolerance_of_the_users(project):
    project.write("goldens/test_it/tolerances.toml", "damaged")
    assert compare(value(ONES), value(ONES), policy(project)).passed
    assert compare(value(ONES), value(ONES + 1), policy(project, {"atol": 1})).passed
    with pytest.raises(StoreError, match="is damaged"):
        compare(value(ONES), value(ONES + 0.5), policy(project))


def test_two_pending_values_agree_within_the_noise_that_was_measured(project):
    first, second = (Pending(PLACE, golden(ONES * factor), "test_it.py::test_it", None) for factor in (2, 2.001))
    assert not agree(Project(load_config(project.root)), first, second)
    calibrate(project)
    assert agree(Project(load_config(project.root)), first, second)


@pytest.mark.parametrize(("dtype", "steps"), [("float16", 1), ("float32", 256), ("float64", 2**20)])
def test_the_default_is_a_number_of_steps_of_the_value_and_the_scale(dtype, steps):
    was, eps = np.ones(3, dtype), np.finfo(dtype).eps
    assert passes(was, (was + 2 * steps * eps).astype(dtype))
    assert not passes(was, (was + (2 * steps + 1) * eps).astype(dtype))
