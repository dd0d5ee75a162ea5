"""A long list of alike dicts is stored by key, and still behaves as that list."""

import json
from importlib.util import find_spec
from unittest import mock

import numpy as np
import pytest

from snapshot.compare.tolerance import Policy
from snapshot.compare.verdict import compare
from snapshot.errors import StoreError
from snapshot.files.plain import plain
from snapshot.store.listing import value_lines
from snapshot.values.flatten import flatten
from snapshot.values.tree import container, nodes_of, value_of
from support.diffs import CPU, H100, diff, record
from support.values import golden, passes, report, stored, value, verdict


def rows(count=1000, **changes):
    made = [
        {"step": n, "loss": 1 / (n + 3), "half": np.float32(n / 7), "ok": n % 2 == 0, "my name": f"run {n}"}
        for n in range(count)
    ]
    made[700] |= changes
    return made


def test_it_has_a_leaf_for_each_key_a_short_listing_and_comes_back_as_it_was():
    kept = stored({"runs": rows()})
    assert [leaf.path for leaf in kept.leaves if leaf.kind == "float64"] == ["runs[*].loss"]
    assert len([line for line in value_lines(kept) if "run " not in line]) < 20
    back = plain(nodes_of(kept.leaves)[""])["runs"]
    assert back == rows() and [(key, type(one)) for key, one in back[5].items()] == [
        (key, type(one)) for key, one in rows()[5].items()
    ]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"loss": 1.0001 / 703}, "[*].loss: 1 of 1,000 elements"),
        ({"step": 701}, "[700]  700     701"),
        ({"ok": False}, "[*].ok: 1 of 1,000"),
        ({"my name": "other"}, '"run 700"  "other"'),
        ({"extra": 1}, "[700].extra: new"),
        ({"loss": None}, "[700].loss: another structure"),
        ({"step": 700.0}, "[700].step: another dtype"),
        ({"step": 2**70}, "[700].step: another dtype"),
    ],
)
def test_a_change_in_one_dict_fails_and_is_found(changes, words):
    assert words in report(rows(), rows(**changes))
    assert len(verdict(rows(**changes), rows()).failures) == 1


def test_noise_and_the_order_of_keys_pass_and_another_length_fails():
    assert passes(rows(), [dict(reversed(row.items())) | {"loss": np.nextafter(row["loss"], 1)} for row in rows()])
    assert "another length" in report(rows(), rows(999)) and "another length" in report(rows(), rows(1001))
    assert not passes(rows(), rows()[::-1]) and passes(rows(), rows()[::-1], up_to="row_order")


def test_a_golden_that_holds_each_dict_on_its_own_is_still_judged(project):
    with mock.patch("snapshot.values.flatten.as_rows", return_value=None):
        old = value(rows())
        record(project, CPU, out=rows())
    assert compare(old, value(rows()), Policy()).passed
    assert [one.path for one in compare(old, value(rows(loss=0.5)), Policy()).failures] == ["[700].loss"]
    record(project, H100, out=rows(loss=0.5))
    for order in (CPU, H100), (H100, CPU):
        for form in ("text", "html") if find_spec("jinja2") else ("text",):
            diff(project, "--across", *order, f"--format={form}").expect(0, "[700].loss")


def test_patterns_files_and_imports_name_its_keys_as_those_of_a_short_list(project):
    project.test(
        """
        def test_it(snapshot):
            shift = float(os.environ["SHIFT"])
            runs = [{"loss": np.float32(n / 7 + shift), "seconds": shift, "step": n} for n in range(1000)]
            snapshot.check(runs, ignore=["*.seconds"], tolerances={"[*].loss": {"atol": 0.1}})
        """
    )
    runs = [{"loss": n / 7, "seconds": 9.0, "step": n} for n in range(1000)]
    project.write("old.json", json.dumps(runs))
    project.snapshot("import", "old.json", "test_it.py::test_it", SHIFT=0).expect(0)
    project.pytest(SHIFT=0.05).expect(0)
    project.pytest(SHIFT=0.2).expect(1, "[*].loss: 1,000 of 1,000")
    project.snapshot("show", "test_it", "--output", "new.json").expect(0)
    assert json.loads((project.root / "new.json").read_text())[7] == {"loss": 1.0, "seconds": None, "step": 7}


@pytest.mark.parametrize("shape", [(), (999,), (2**50,)])
def test_a_file_cannot_claim_other_rows_than_it_holds(shape):
    made = flatten(rows())[0]
    claimed = value_of([container("", "rows", shape), *made.leaves[1:]])
    with mock.patch("support.values.value", return_value=claimed), pytest.raises(StoreError, match="malformed"):
        stored(None)


def test_the_listing_of_any_other_value_of_many_leaves_ends():
    lines = list(value_lines(golden({n: {"a": 1.0, "b": n} for n in range(2000)}).value))
    assert len(lines) == 5001 and lines[-1].startswith("... and more")
