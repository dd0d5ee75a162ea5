"""A review leads with where a change began, and shows alike changes as one."""

import re

import ml_dtypes
import numpy as np
import pytest

from snapshot.store.model import Place
from support.diffs import A100, CPU, H100, diff, record, records
from support.repository import commit, start
from support.values import golden, save

X = np.random.default_rng(0).normal(size=(8, 16))


def change(project, was, now):
    record(start(project), out=was)
    commit(project)
    record(project, out=now)


def leads(project):
    """The first line of the details in a terminal, and the last cell of the row in Markdown."""
    row = diff(project, "--format=markdown").stdout.split("\n\n<details>")[0]
    return diff(project).stdout.splitlines()[3].strip(), row.split(" | ")[-1].replace("`", "")


def rows(project):
    return re.findall(r"(?m)^\| `test_it.py.*", diff(project, "--format=markdown").stdout)


def test_a_stack_leads_with_its_first_changed_layer(project):
    was = {f"block{n}": X for n in range(24)}
    change(project, was, {name: X * (1 + (n >= 7) * 1e-3 * 4 ** (n - 7)) for n, name in enumerate(was)})
    for lead in leads(project):
        assert lead.startswith("first at block7") and "the largest at block23" in lead
    (found,) = records(project)
    assert [leaf["path"] for leaf in found["leaves"]] == list(was)[7:]
    assert found["leaves"][-1]["max_error"] == found["max_error"]


def test_noise_from_the_start_does_not_lead(project):
    noisy = np.nextafter(X, 9)
    change(project, {"c": X, "b": X, "a": X, "gone": 1}, {"c": noisy, "b": 2 * X, "a": 3 * X, "new": 1})
    assert all(lead.startswith(("first at b: ", "first at b; ")) for lead in leads(project))
    leaves = [(leaf["path"], leaf["change"], leaf["within_tolerance"]) for leaf in records(project)[0]["leaves"]]
    changed = [("c", "changed", True), ("b", "changed", False), ("a", "changed", False)]
    assert leaves == [*changed, ("gone", "removed", False), ("new", "added", False)]


def test_a_curve_leads_with_its_departure(project):
    was = np.linspace(3, 1, 60)
    change(project, was, was + 0.01 * np.maximum(0, np.arange(60) - 23))
    assert leads(project)[1].startswith("departs at index 24; 36 of 60")
    assert diff(project).stdout.splitlines()[4] == "  it matches until it departs at index 24"
    record(project, out=was + 1e-15 * (np.arange(60) > 23))
    assert all(text in diff(project).stdout for text in ("moved within", "departs at index 24"))


def record_matrix(project, hardware, factor_of, dtypes=("float64",), count=60):
    goldens = [
        golden((factor_of(n) * (X + n % 5)).astype(getattr(ml_dtypes, dtype, dtype)), "out", f"test_it[{n}]", dtype)
        for n in range(count)
        for dtype in dtypes
    ]
    save(project.root / "goldens", goldens, Place("test_it.py", hardware))


def test_parameters_that_change_alike_are_one_row(project):
    record_matrix(start(project), CPU, lambda n: 1)
    commit(project)
    record_matrix(project, CPU, lambda n: 1.5)
    (row,) = rows(project)
    assert "`test_it.py::test_it[*]`" in row and "**60 alike**" in row
    assert "far outside tolerance" in row and "looks like: scaled by 1.5" in row


def test_many_alike_changes_make_a_short_comment_and_hide_no_other(project):
    dtypes = ("float32", "bfloat16")
    for hardware in (CPU, H100, A100):
        record_matrix(start(project), hardware, lambda n: 1, dtypes, 11)
    commit(project)
    for hardware in (CPU, H100):
        record_matrix(project, hardware, lambda n: 1.2 if n == 7 else 1.5, dtypes, 11)
    report = diff(project, "--format=markdown").stdout
    assert len(report) < 5000
    many, few = rows(project)
    assert "**40 alike**" in many and "scaled by 1.5" in many
    assert "test_it[7]`" in few and "**4 alike**" in few and "scaled by 1.2" in few
    assert f"| `{H100}` | 22 | 22 |  |\n" in report and f"| `{A100}` |  |  | 22 |\n" in report


def test_changes_that_are_not_alike_stay_apart(project):
    was = {"v1": X, "v2": X, "v3": X, "v4": X, "other": X, "t1": "a cat", "t2": "a cat", "t3": "the cat"}
    record(start(project), **was)
    commit(project)
    arrays = {"v1": 2 * X, "v2": -X, "v3": np.nextafter(X, 9), "v4": X * np.nan, "other": 2 * X}
    record(project, **arrays, t1="a dog", t2="a bird", t3="the dog")
    assert len(rows(project)) == 7 and sum("`t* [text]`<br>**2 alike**" in row for row in rows(project)) == 1


def test_the_arrays_that_changed_between_two_files_are_named_in_order(project):
    for name, factor in (("a", 0), ("b", 1)):
        np.savez(project.root / name, **{f"w{n}": X * (1 + factor * n) for n in range(6)})
    assert [leaf["path"] for leaf in records(project, "a.npz", "b.npz")[0]["leaves"]] == ["w1", "w2", "w3", "w4", "w5"]
    assert "in order: w0 unchanged; w1 to w5 changed" in diff(project, "a.npz", "b.npz").stdout


@pytest.mark.parametrize("form", ["text", "markdown", "html"])
def test_cases_that_are_each_scaled_by_another_factor_are_one_finding_with_the_range(project, form):
    record_matrix(start(project), CPU, lambda n: 1)
    commit(project)
    record_matrix(project, CPU, lambda n: 1.05 + n / 40)
    shown = diff(project, f"--format={form}").stdout
    assert shown.count("scaled by 1.05 to 2.525") == len(rows(project)) == 1
    assert form == "html" or len(shown) < 3000


@pytest.mark.parametrize(
    "odd",
    [
        {"a": 1.0001 * X},
        {"a": 0.7 * X},
        {"a": X + 0.5},
        {"a": 1.5 * X + 1e-4 * (X[3, 3] == X)},
        {"b": X + 1e-6},
        {"w2": X + 1e-6},
    ],
    ids=[
        "a far smaller factor",
        "the other way",
        "an offset",
        "one wrong element too",
        "another leaf too",
        "another layer too",
    ],
)
def test_a_smaller_bug_does_not_hide_among_cases_of_many_sizes(project, odd):
    was = dict.fromkeys(["a", "b", "w1", "w2"], X)
    cases = [was | {"a": (1.1 + n / 20) * X, "w1": X + 1e-3} for n in range(20)]
    cases[8] = cases[8] | odd
    change_cases(project, was, cases)
    many, one = sorted(rows(project))
    assert "**19 alike**" in many and "test_it[8]" in one


@pytest.mark.parametrize(
    ("counts", "findings"), [([101] * 5 + [103], 2), ([101, 102, 103, 104, 97], 2), ([98, 99, 101, 102], 1)]
)
def test_a_count_that_changes_otherwise_than_the_rest_stands_apart(project, counts, findings):
    change_cases(project, 100, counts)
    assert len(rows(project)) == findings


def test_faint_noise_does_not_hide_among_strong_noise(project):
    noises = np.random.default_rng(1).normal(size=(6, *X.shape))
    change_cases(project, X, [X + (1e-3 if n else 1e-7) * noise for n, noise in enumerate(noises)])
    many, one = sorted(rows(project))
    assert "**5 alike**" in many and "test_it[0]" in one


@pytest.mark.parametrize("form", ["text", "markdown"])
def test_gradients_show_the_boundary_between_changed_and_unchanged_layers(project, form):
    was = {f"blocks.{n}.{part}": X for n in range(12) for part in ("weight", "bias")}
    change(project, was, {name: X * (1.05 if at < 14 else 1) for at, name in enumerate(was)})
    unfolded = diff(project, f"--format={form}").stdout.split("<details>")[0]
    assert "in order: blocks.0 to blocks.6 changed; blocks.7 to blocks.11 unchanged" in unfolded
    assert len(unfolded.splitlines()) < 40


def test_factors_near_one_are_told_apart(project):
    record_matrix(start(project), CPU, lambda n: 1, count=4)
    commit(project)
    record_matrix(project, CPU, lambda n: 1.004 if n else 1.001, count=4)
    many, one = rows(project)
    assert "**3 alike**" in many and "scaled by 1.004" in many and "scaled by 1.001" in one


def test_what_has_no_size_is_not_said_to_move_and_counts_as_the_largest(project):
    change(project, {"mask": X > 0, "x": X}, {"mask": X < 0, "x": X})
    assert leads(project)[1].startswith("mask: 128 of 128 elements changed")
    record(project, out={"mask": X > 0, "x": 2 * X, "who": "me"})
    assert all("1 more difference, the largest at who" in lead for lead in leads(project))


def test_a_series_does_not_depart_just_after_a_leading_zero(project):
    change(project, np.arange(9.0), 2 * np.arange(9.0))
    assert "departs" not in diff(project).stdout


@pytest.mark.parametrize("form", ["text", "markdown", "html"])
@pytest.mark.parametrize("others", [0, 300])
def test_a_leaf_that_moved_within_tolerance_is_shown_beside_those_that_fail(project, form, others):
    was = {"a": X, "tiny": X, **{f"w{n}": X for n in range(others)}}
    np.savez(project.root / "a", **was | {"tiny": X / 1000})
    np.savez(project.root / "b", **dict.fromkeys(was, X + 5) | {"tiny": -X / 1000})
    shown = diff(project, "a.npz", "b.npz", "--atol=1", f"--format={form}").stdout
    assert re.search(r"tiny: 128 of 128 elements \(100%\) moved within .*looks like: sign flipped", shown)


def change_cases(project, was, cases):
    for values in ([was] * len(cases), cases):
        goldens = [golden(one, "out", f"test_it[{n}]") for n, one in enumerate(values)]
        save(project.root / "goldens", goldens, Place("test_it.py", CPU))
        if values is not cases:
            commit(start(project))


def test_a_row_is_grouped_by_the_leaf_that_it_names(project):
    was = {f"w{n}": X for n in range(300)}
    noisy = dict.fromkeys(was, X + 1e-6 * np.random.default_rng(1).normal(size=X.shape))
    change_cases(project, was, [noisy, noisy | {"w150": -X}, noisy | {"w150": 3 * X}])
    scaled, flipped, noise = sorted(rows(project), reverse=True)
    assert "scaled by 3, at `w150`" in scaled and "sign flipped, at `w150`" in flipped and "w150" not in noise


def test_a_shared_first_change_does_not_hide_a_larger_one(project):
    change_cases(project, {"a": X, "b": X}, [{"a": 1.01 * X, "b": b} for b in (X, -X, X[1:])])
    assert len(rows(project)) == 3


@pytest.mark.parametrize(("shape", "size"), [((20, 30), 1e-6), ((20, 30), 1e-14), ((9,), 1e-6)])
def test_one_wrong_element_is_not_grouped_with_noise(project, shape, size):
    was, *noises = np.random.default_rng(1).normal(size=(3, *shape))
    wrong = was.copy()
    wrong.flat[4] += size
    change_cases(project, was, [was + size * noises[0], was + 2 * size * noises[1], wrong])
    noise, local = sorted(rows(project))
    assert "**2 alike**" in noise and "test_it[2]" in local and "noise" not in local


@pytest.mark.parametrize("now", [{"a": 2 * X, "b": X}, {"a": 2 * X, "b": X[1:]}])
def test_the_details_count_the_elements_of_a_leaf_once(project, now):
    change(project, {"a": X, "b": X}, now)
    assert diff(project).stdout.count("128 of 128") == 1
    assert diff(project, "--format=html").stdout.split('<div class="lines">')[1].count("128 of 128") == 1


def test_a_test_with_many_rows_leaves_room_for_the_others(project):
    for factor in (0, 1):
        many = [golden(f"word{n * factor}", "out", f"test_many[{n}]") for n in range(1, 150)]
        save(project.root / "goldens", [*many, golden(X + factor, "out", "test_one")], Place("test_it.py", CPU))
        if not factor:
            commit(start(project))
    assert len(shown := rows(project)) == 100 and "test_one" in shown[10]
