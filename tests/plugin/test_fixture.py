"""The fixture as a test uses it, and what it says to a mistake."""

import pytest

from support.optional import require


def test_the_core_loop(project):
    project.test("def test_it(snapshot): assert np.float32([1, os.environ['X']]) == snapshot")
    project.pytest(X=2).expect(1, "test_it.py:4: #1 [float32] is missing", "to accept: snapshot accept")
    project.update(X=2).expect(0, "1 added")
    project.pytest(X=2).expect(0, ": 1 passed")
    project.pytest(X=3).expect(1, "1 of 2 elements (50%) is outside", "would pass with atol=1", "1 value pending")
    project.snapshot("accept").expect(0, "1 changed")
    project.pytest(X=3).expect(0)
    project.snapshot("accept").expect(0, "nothing is pending")


def test_unittest_classes(project):
    project.test("""
        import unittest
        @pytest.mark.usefixtures("snapshot")
        class TestIt(unittest.TestCase):
            def test_it(self):
                self.snapshot.check(int(os.environ["X"]))
                self.assertEqual("text", self.snapshot)
    """)
    project.update(X=1).expect(0, "2 added")
    project.pytest(X=1).expect(0)
    project.pytest(X=2).expect(1, "#1 [int64] differs")
    assert {golden["test"] for golden in project.listed()} == {"TestIt::test_it"}


def test_rng_starts_alike_in_every_test_and_both_names_give_one_object(project):
    project.test("""
        @pytest.mark.parametrize("n", [1, 2])
        def test_it(snapshot, n):
            assert [snapshot.rng.random(), snapshot.rng.random()] == np.random.default_rng(0).random(2).tolist()

        def test_names(snapshot, golden_snapshot):
            assert snapshot is golden_snapshot
    """)
    project.pytest().expect(0, "3 passed")


def test_the_dtype_is_in_the_key_only_if_the_test_gives_one(project):
    project.test("""
        def test_it(snapshot):
            array = np.ones(2, os.environ["DTYPE"])
            snapshot.check(array, name="label")
            snapshot.check(array, name="key", dtype=array.dtype)
    """)
    project.update(DTYPE="float32")
    project.pytest(DTYPE="float16").expect(1, "label [float16] differs", "key [float16] is missing")
    project.update(DTYPE="float16")
    found = [(golden["name"], golden["dtype"]) for golden in project.listed()]
    assert found == [("key", "float16"), ("key", "float32"), ("label", "float16")]


MISTAKES = {
    "snapshot.check(1.0, rtoll=1)": "unknown option 'rtoll'; did you mean 'rtol'?",
    "snapshot.check(1.0, rtol='1e-3')": "rtol must be a finite number",
    "snapshot.check(1.0, atol=-1)": "atol must be a finite number that is 0 or more",
    "snapshot.check(1.0, atol=float('nan'))": "not nan",
    "snapshot.check(1.0, outliers=1.0)": "a share below 1",
    "snapshot.check(1.0, exact=True, ulps=2)": "cannot go with ulps",
    "snapshot.check(1.0, dtype='flaot32')": "did you mean 'float32'?",
    "snapshot.check(1.0, device='quantum')": "unknown device 'quantum'",
    "snapshot.check(1.0, name=3)": "name must be text",
    "snapshot.check({'a': [object()]})": "at a[0]: its type object is not supported",
    "1.0 != snapshot": "`!= snapshot` has no meaning",
    "snapshot(1.0)": "takes only options",
    "snapshot(name='lost')": "never compared",
    "np.ma.array([1.0]) == snapshot": "keeps == to itself; use snapshot.check",
}


def test_mistakes_get_a_message_and_record_nothing(project):
    tests = [f"def test_{n}(snapshot):\n    snapshot.check(0)\n    {code}\n" for n, code in enumerate(MISTAKES)]
    project.test("".join(tests))
    result = project.snapshot("update").expect(1, f"{len(MISTAKES)} failed", *MISTAKES.values())
    assert "snapshot/plugin" not in result.output
    assert project.files() == {}


@pytest.mark.parametrize(
    ("settings", "variables", "expected"),
    [
        ("borow = false", {}, "did you mean 'borrow'?"),
        ("", {"SNAPSHOT_HARDWARE": "../x"}, "SNAPSHOT_HARDWARE: '../x' is not a hardware id"),
        ("", {"SNAPSHOT_DEVICE": "cdua"}, "SNAPSHOT_DEVICE: unknown device"),
    ],
)
def test_bad_settings_stop_an_update(project, settings, variables, expected):
    project.configure(settings)
    project.test("def test_it(snapshot): snapshot.check(1)")
    project.snapshot("update", **variables).expect(2, expected)
    assert project.files() == {}


def test_a_suite_without_the_fixture_imports_nothing_heavy(fresh_project):
    fresh_project.write(
        "test_it.py",
        """
        import sys
        from snapshot import matrix
        def test_retried(request):
            assert request.node.execution_count == 2
        def test_it():
            assert not {"numpy", "h5py", "click", "filelock", "xxhash", "ml_dtypes"} & set(sys.modules)
        """,
    )
    fresh_project.plugins = ["rerunfailures"]
    fresh_project.pytest("--reruns=1").expect(0, "2 passed, 1 rerun")


def test_a_refused_check_in_another_thread_fails_the_test(project):
    project.test("""
        from concurrent.futures import ThreadPoolExecutor
        @pytest.mark.parametrize("value, options", [(object(), {}), (1, {"rtoll": 1})])
        def test_it(snapshot, value, options):
            with ThreadPoolExecutor() as pool:
                pool.submit(snapshot.check, value, **options)
    """)
    project.pytest().expect(1, "2 failed", "a check in another thread was refused", "object is not", "'rtoll'")


def test_a_refusal_that_the_test_catches_leaves_its_golden_in_use(project):
    project.test("""
        from contextlib import suppress
        def test_it(snapshot):
            with suppress(Exception):
                snapshot.check(object() if "REFUSED" in os.environ else 1)
    """)
    project.update()
    project.snapshot("prune", "--yes", REFUSED=1).expect(1, "a check was refused")
    assert len(project.listed()) == 1


def test_a_value_that_hands_over_only_its_numbers_is_refused_and_its_path_selects_them(project):
    require("pint", "astropy", "pandas")
    project.test("""
        import pandas as pd, pint
        from astropy.table import Table

        def test_quantity(snapshot): assert pint.Quantity(3.0, "m") == snapshot
        def test_table(snapshot): Table({"a": [1]}) == snapshot
        def test_series(snapshot): assert pd.Series([1]) == snapshot
        def test_path(snapshot):
            snapshot.check({"way": pint.Quantity(float(os.environ["M"]), "m")}, tolerances={"way": {"atol": 1}})
    """)
    project.snapshot("update", M=3).expect(1, "use snapshot.check(value)", "2 failed, 2 passed")
    assert {golden["test"] for golden in project.listed()} == {"test_series", "test_path"}
    project.pytest("-k", "path", M=3.5).expect(0)
