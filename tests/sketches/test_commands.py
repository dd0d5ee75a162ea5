"""A sketch is an ordinary golden for tests and for commands."""

import json
import shutil

import numpy as np
import pytest

import snapshot
from support.optional import require
from support.repository import commit

HERE, THERE = "cuda-sm80-a100", "cuda-sm90-h100"
LOGITS = """
    SKETCH = {"sketch": True} | eval(os.environ.get("OPTIONS", "{}"))

    def logits():
        was, noise = (np.random.PCG64(0).random_raw((2, 300, 200)) >> np.uint64(11)) * 2.0**-52 - 1
        was[123, 45] = float(os.environ.get("ELEMENT", 0.75))
        return (was * (1 + float(os.environ.get("NOISE", 0)) * noise)).astype("float32")
"""
ONE_TEST = f"""{LOGITS}
    def test_a(snapshot):
        snapshot.check({{"logits": logits(), "loss": 0.5}}, name="out", **SKETCH)
"""
FOUND = "a sketch of float32 (300, 200)", "seen at [123, 45]"
WHOLE = "{'sketch': False}"


def test_from_recording_to_review(project):
    project.test(ONE_TEST)
    project.git("init", "-q", "-b", "main").expect(0)
    project.update(hardware=HERE)
    assert sum(map(len, project.files().values())) < 64_000
    commit(project, "Record")
    project.pytest(hardware=HERE).expect(0)
    project.pytest(hardware=THERE, NOISE=1e-6).expect(0, f"borrowed from {HERE}")
    project.pytest(hardware=HERE, NOISE=1e-6, ELEMENT=0.76).expect(1, *FOUND, "off by about 0.01")
    project.snapshot("diff", "--pending").expect(0, *FOUND)

    artifact = shutil.move(project.root / "goldens-pending", project.root.parent / "artifact")
    project.snapshot("accept", artifact).expect(0, "1 changed")
    project.pytest(hardware=HERE, ELEMENT=0.76).expect(0)
    project.snapshot("verify").expect(0)
    project.snapshot("diff", "--format", "markdown").expect(0, FOUND[0])
    (change,) = json.loads(project.snapshot("diff", "--format", "json").expect(0).stdout)
    assert change["max_error"] == pytest.approx(0.01, rel=0.01)
    commit(project, "Change")
    project.snapshot("log", "test_a").expect(0, *FOUND)
    assert [one["dtype"] for one in project.listed()] == ["mixed"]
    project.snapshot("show", "test_a").expect(0, f"logits: {FOUND[0]}  min=-0.99", "[0, ")


def test_only_a_changed_array_has_its_sums_computed(project):
    project.test(f"""{LOGITS}
    @pytest.fixture(autouse=True)
    def noting_sums(monkeypatch):
        from snapshot.values.sketches import _Sums as Sums

        start = Sums.__init__
        monkeypatch.setattr(Sums, "__init__", lambda *given: print("summing") or start(*given))

    def test_check(snapshot):
        snapshot.check([logits(), logits()[130:]], sketch=True)

    def test_trace(snapshot):
        snapshot.trace(lambda: snapshot.tap(logits(), "all")[130:], sketch=True)
    """)
    project.update()
    assert project.pytest("-s").expect(0).output.count("summing") == 0
    assert project.pytest("-s", ELEMENT=0.750001).expect(0).output.count("summing") == 2
    project.pytest(ELEMENT=0.76).expect(1, "2 failed")
    project.snapshot("accept").expect(0, "2 changed")
    project.snapshot("verify").expect(0)
    project.pytest(ELEMENT=0.76).expect(0)


def test_the_page_and_the_warning_of_new_nan(project):
    require("jinja2")
    project.test(ONE_TEST)
    project.update(hardware=HERE)
    project.update(hardware=THERE, ELEMENT="nan")
    project.snapshot("diff", "--across", HERE, THERE, "--output", "page.html").expect(0)
    assert "its NaNs and infinities are not the same" in (project.root / "page.html").read_text("utf-8")
    project.update(hardware=HERE, ELEMENT="nan").expect(0, "there are new NaN in logits")


def test_branches_merge(project):
    project.test(ONE_TEST + "\n    def test_b(snapshot):\n        snapshot.check(logits(), **SKETCH)\n")
    project.git("init", "-q", "-b", "main").expect(0)
    project.snapshot("init").expect(0)
    project.update()
    commit(project, "Base")
    for branch, test in ("other", "test_a"), ("ours", "test_b"):
        project.git("checkout", "-q", "-b", branch, "main").expect(0)
        project.update("-k", test, ELEMENT=0.8)
        commit(project, test)
    project.git("merge", "--no-edit", "other").expect(0)
    project.pytest(ELEMENT=0.8).expect(0, "2 passed")


@pytest.mark.parametrize(("before", "after"), [(WHOLE, "{}"), ("{}", WHOLE)])
def test_turning_it_on_or_off_fails_and_still_compares_the_numbers(project, before, after):
    project.test(ONE_TEST)
    project.update(OPTIONS=before)
    assert FOUND[1] not in project.pytest(OPTIONS=after).expect(1, "with the same elements").output
    project.pytest(OPTIONS=after, ELEMENT=0.76).expect(1, *FOUND, "and the elements differ too")
    project.snapshot("diff", "--pending").expect(0, *FOUND)
    project.update(OPTIONS=after)
    project.pytest(OPTIONS=after).expect(0)


def test_rules_and_paths_choose_what_is_sketched(project):
    project.test(f"""{LOGITS}
    def test_a(snapshot):
        snapshot.check({{"a": logits(), "b": logits(), "c": logits()}}, **eval(os.environ["CALL"]))
    """)
    project.configure('[[tool.snapshot.tolerance]]\npath = "a"\nsketch = true')
    for call, sketched in ("{}", "a"), ("{'sketch': ['b', 'c']}", "bc"), (WHOLE, ""):
        project.update(CALL=call)
        listing = b"".join(text for name, text in project.files().items() if name.endswith(".txt")).decode()
        assert "".join(key for key in "abc" if f"{key}: a sketch" in listing) == sketched
    project.pytest(CALL="{'sketch': ['d']}").expect(1, "sketch has 'd', which matches nothing")
    project.pytest(CALL="{'sketch': 'a'}").expect(1, "sketch must be true, false or a list of paths")
    project.configure('[[tool.snapshot.tolerance]]\nsetup = "same"\nsketch = true')
    assert "cannot go with setup" in project.pytest(CALL="{}").output


def test_what_needs_the_elements_is_refused(project):
    project.test(f"""{LOGITS}
    UNFIT = [dict(rtol=0.1), dict(ulps=4), dict(outliers=1), dict(up_to="sign"), dict(where=np.arange(300) > 9)]

    @pytest.mark.parametrize("option", UNFIT)
    def test_option(snapshot, option):
        snapshot.check(logits(), sketch=True, **option)

    def test_integers(snapshot):
        snapshot.check(np.arange(100_000), sketch=True, atol=1)

    def test_a(snapshot):
        snapshot.check(logits(), sketch=True)
    """)
    names = "rtol or atol (the call)", "ulps", "outliers", "up_to", "where", "a tolerance for integers"
    project.snapshot("update").expect(1, "6 failed, 1 passed", *(f"{name} needs every element" for name in names))
    project.snapshot("show", "test_a", "--output", "a.npy").expect(2, "has only a sketch")
    assert not (project.root / "a.npy").exists()
    with pytest.raises(snapshot.SnapshotError, match="has only a sketch"):
        snapshot.load("test_it.py::test_a", root=project.root)


def test_calibration_widens_the_bound_for_noise_only(project):
    project.test(ONE_TEST)
    project.update(hardware=HERE)
    project.pytest(hardware=THERE, NOISE=1e-3).expect(1)
    project.snapshot("calibrate", "--env", f"SNAPSHOT_HARDWARE={THERE} NOISE=1e-3", hardware=HERE).expect(
        0, "1 with noise"
    )
    project.pytest(hardware=THERE, NOISE=1e-3).expect(0, "passed only by the wider bound")
    project.pytest(hardware=THERE, NOISE=1e-3, ELEMENT=0.9).expect(1, *FOUND)
    project.pytest(hardware=HERE, NOISE=1e-3).expect(1)
    for wrong in ("-0.75", "nan"):
        refused = project.snapshot("calibrate", "--env", f"SNAPSHOT_HARDWARE={THERE} ELEMENT={wrong}", hardware=HERE)
        refused.expect(1, FOUND[0])


def test_a_sketch_is_a_reference_for_other_dtypes(project):
    project.test(f"""{LOGITS}
    def test_reference(snapshot):
        snapshot.check([logits()], name="out", sketch=True)

    @pytest.mark.parametrize("kind", ["float16", "float32", "float64"])
    def test_port(snapshot, kind):
        snapshot.check(logits().astype(kind), name="out", against="test_reference", **SKETCH)
    """)
    project.update()
    project.pytest("-k", "port", NOISE=1e-6).expect(0, "3 passed")
    project.pytest("-k", "port", NOISE=1e-6, ELEMENT=0.95, OPTIONS=WHOLE).expect(1, "3 failed", FOUND[1])
    project.pytest("-k", "port", NOISE=0.02, OPTIONS="{'rel_rms': 0.015}").expect(0, "3 passed")
    project.pytest("-k", "port", NOISE=0.02, ELEMENT=5, OPTIONS="{'rel_rms': 0.015}").expect(1, "3 failed")
    project.pytest("-k", "port", NOISE=1e-3, OPTIONS="{'where': np.arange(300) > 9}").expect(
        1, "3 failed", "where needs every"
    )


def test_a_sketched_step_is_compared_and_not_handed_on(project):
    project.test(f"""{LOGITS}
    def run(snapshot):
        own = logits()
        assert np.array_equal(snapshot.tap(own.copy(), "large"), own)
        small = snapshot.tap(own[0].copy(), "small")
        print("handed on:", not np.array_equal(small, own[0]))
        return own

    def test_a(snapshot):
        snapshot.trace(lambda: run(snapshot), name="run", sketch=True)

    def test_port(snapshot):
        snapshot.trace(lambda: run(snapshot), name="run", against="test_a")
    """)
    project.update()
    assert sum(map(len, project.files().values())) < 100_000
    project.pytest("-sv", NOISE=1e-6).expect(0, "handed on: True")
    project.pytest(NOISE=1e-6, ELEMENT=0.76).expect(1, "2 failed", "first differs at large", *FOUND)
    project.update(ELEMENT=0.76)
    project.pytest(ELEMENT=0.76).expect(0)


def test_a_file_can_be_imported_as_a_sketch(project):
    project.test("def test_a(snapshot):\n    snapshot.check(np.load('now.npy'), name='out', sketch=True)")
    was = np.arange(50_000, dtype="float32") / 7
    np.save(project.root / "now.npy", was * np.float32(1.000001))
    np.save(project.root / "old.npy", was)
    project.snapshot("import", "old.npy", "test_it.py::test_a").expect(0)
    project.pytest().expect(0)
    project.snapshot("show", "test_a").expect(0, "a sketch of")


def test_an_update_names_the_largest_goldens_of_a_large_store(project):
    project.test(f"""{LOGITS}
    def test_large(snapshot):
        snapshot.check(np.random.PCG64(0).random_raw(6_300_000), name="noise", **SKETCH)
    """)
    project.update(OPTIONS=WHOLE).expect(0, "its largest goldens are", "test_large noise: ", "pass sketch=True")
    assert "largest goldens" not in project.update().output
