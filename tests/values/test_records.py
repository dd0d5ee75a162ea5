"""Named tuples keep their names and dataclasses their class, through every command."""

import collections
import dataclasses

import numpy as np
import pytest

from snapshot import load
from snapshot.compare.explain import explain
from snapshot.report.details import new_labels_text
from snapshot.store.listing import value_lines
from support.commands import command, recorded
from support.optional import require
from support.values import passes, report, stored, value, verdict

Fit = collections.namedtuple("Fit", "slope error")
Ok, Err = (dataclasses.make_dataclass(name, ["value"]) for name in ("Ok", "Err"))

RECORDS = """
    import collections, dataclasses
    Fit = collections.namedtuple("Fit", os.environ.get("FIELDS", "slope error"))
    Result = dataclasses.make_dataclass(os.environ.get("CLASS", "Ok"), ["fit", "x"])
"""


def summed_up(was, now, **options):
    return new_labels_text(explain(verdict(was, now, **options).failures))


def test_a_failure_and_a_listing_name_the_class_and_the_field():
    assert report([Ok(1)], [Err(1)]) == '[0].@class: the golden has "Ok", the actual "Err"'
    assert report(Fit(1.0, 1e-80), Fit(1.0, 1e-13)).startswith("error: ")
    assert list(value_lines(stored(Ok(None)))) == ["a mapping of 1 item", '@class: "Ok"', "value: None"]


def test_patterns_reach_fields_and_the_class_only_by_its_at_sign():
    assert passes(Ok(Fit(1.0, 2.0)), Ok(Fit(1.0, 3.0)), ignore=["value.error"])
    assert passes(Ok(1), Err(1), ignore=["@class"]) and passes({"value": 1}, Ok(1), ignore=["@class"])
    assert not passes([Ok(1)], [Err(1)], ignore=["[0].*"])


def test_many_named_tuples_of_numbers_are_one_table():
    assert [(leaf.path, leaf.kind) for leaf in value([Fit(1.5, 2)] * 100_000).leaves] == [
        ("", "table"),
        ("slope", "float64"),
        ("error", "int64"),
    ]


@pytest.mark.parametrize(
    ("old", "made", "lacks"),
    [
        ({"value": 1.0}, Ok, "@class"),
        ((1.0, 2.0), lambda x: Fit(x, 2.0), "the names slope, error"),
        ((np.ones(2), "a"), lambda x: Fit(np.full(2, x), "a"), "the names slope, error"),
        ([(1.0, 2.0)] * 3, lambda x: [Fit(x, 2.0)] * 3, "the names slope, error"),
        ([(1.0, 2.0)] * 1000, lambda x: [Fit(x, 2.0)] * 1000, "the names slope, error"),
    ],
)
def test_a_golden_without_names_or_a_class_fails_and_says_whether_the_numbers_match(old, made, lacks):
    assert summed_up(old, made(np.nextafter(1, 2))) == f"the numbers match; the golden lacks {lacks}"
    assert summed_up(old, made(1.5)) == f"the numbers differ too; the golden lacks {lacks}"


def test_numbers_that_are_gone_are_not_said_to_match():
    for old, new in (({"value": 1, "more": 2}, Ok(1)), ((1.0, 2.0, 3.0), Fit(1.0, 2.0)), ((1, "a", 3), Fit(1, "a"))):
        assert summed_up(old, new).startswith("not all of the numbers could be compared")
    assert summed_up(Ok(1), Ok(2)) == summed_up(Ok(1), {"value": 1}) == ""


def test_a_dense_golden_is_compared_with_a_sparse_array():
    require("scipy")
    from scipy.sparse import csr_array

    assert summed_up(np.eye(2), csr_array(np.eye(2))) == "the numbers match; the golden lacks @indices"
    assert summed_up(np.eye(2), csr_array(np.eye(2)[::-1])).startswith("the numbers differ too")


def test_they_are_loaded_exported_and_imported_as_mappings(project):
    require("safetensors")
    project.test(RECORDS + "    def test_it(snapshot): snapshot.check(Result(Fit(1.5, 2.5), 3), name='out')")
    project.update()
    before = recorded(project)
    assert load("test_it.py::test_it", root=project.root) == {"fit": {"slope": 1.5, "error": 2.5}, "x": 3}
    for suffix in ("json", "npz", "safetensors"):
        command(project, "show", "test_it", "out", "--output", f"out.{suffix}").expect(0)
    assert list(np.load(project.root / "out.npz")) == ["fit.slope", "fit.error", "x"]
    project.update(CLASS="Err").expect(0, "1 changed")
    project.snapshot("import", "out.json", "test_it.py::test_it", "--force").expect(0)
    assert recorded(project) == before


def test_a_trace_hands_goldens_on_into_records_and_keeps_names_but_no_class(project):
    project.test(
        RECORDS
        + """
    def test_it(snapshot):
        def run():
            x = np.nextafter(np.ones(2), float(os.environ.get("TO", 1)))
            tapped = snapshot.tap(Result(Fit(x, Fit(float(x[0]), 2.0)), x), "state")
            assert (type(tapped), type(tapped.fit), type(tapped.fit[1])) == (Result, Fit, Fit)
            assert tapped.x[0] == tapped.fit[0][0] == tapped.fit[1][0] == 1
            return tapped
        snapshot.trace(run)
    """
    )
    project.update()
    project.pytest(TO=2, CLASS="Err").expect(0, "1 passed")
    project.pytest(FIELDS="error slope").expect(1, "first differs at state")


@pytest.mark.parametrize("step", ["snapshot.tap(give(), 'size')", pytest.param("model[0]()", marks=pytest.mark.slow)])
def test_a_step_keeps_the_names_of_a_tuple(project, step):
    if is_module := "model" in step:
        require("torch")
    project.test(f"""
        import collections

        def give():
            numbers, fields = (640.5, float(os.environ.get("LAST", 480.5))), os.environ["FIELDS"]
            return collections.namedtuple("Size", fields)(*numbers) if fields else numbers

        def test_it(snapshot):
            model = None
            if {is_module}:
                from torch import nn
                model = nn.Sequential(nn.Identity())
                model[0].forward = give
            snapshot.trace(lambda: [{step} for _ in range(20)] and None, model)
    """)
    project.update(FIELDS="")  # This is also how an earlier release stored a named tuple.
    project.pytest(FIELDS="width height").expect(1, "the numbers match; the golden lacks the names width, height")
    project.pytest(FIELDS="width height", LAST=3).expect(1, "the numbers differ too")
    project.update(FIELDS="width height")
    project.pytest(FIELDS="height width").expect(1, "first differs at", "#1, step 1 of 20")
