"""Which tests leave values, and for how long."""

import pytest

from support.commands import command, pending_tests, recorded, recorded_tests
from support.plugins import subtests_plugins

ENDINGS = """
    import unittest

    VALUE = os.environ.get("VALUE", "first")

    @pytest.fixture
    def around(snapshot, request):
        snapshot.check(VALUE, name="before")
        if request.param == "setup" and "CALM" not in os.environ:
            pytest.skip()
        yield
        snapshot.check(VALUE, name="after")
        assert request.param != "teardown" or "CALM" in os.environ

    def end(how):
        if "CALM" not in os.environ:
            how()

    @pytest.mark.parametrize("around", ["whole", "setup", "teardown"], indirect=True)
    def test_fixture(around): ...

    def test_three(snapshot):
        assert VALUE == snapshot
        assert [VALUE] == snapshot
        assert {"a": VALUE} == snapshot(name="third")

    def test_raises(snapshot):
        snapshot.check(VALUE)
        end(lambda: 1 / 0)

    def test_skips(snapshot):
        snapshot.check(VALUE)
        end(pytest.skip)

    def test_gives_up(snapshot):
        snapshot.check(VALUE)
        end(pytest.xfail)

    @pytest.mark.xfail("'CALM' not in os.environ", raises=AssertionError, reason="marked")
    def test_marked_xfail(snapshot):
        snapshot.check(VALUE)

    @pytest.mark.xfail("'CALM' not in os.environ", raises=ZeroDivisionError, reason="marked")
    def test_expects_another_error(snapshot):
        snapshot.check(VALUE)
        end(lambda: 1 / 0)

    def test_overruled(snapshot):
        snapshot.check(VALUE)

    @pytest.mark.usefixtures("snapshot")
    class TestUnit(unittest.TestCase):
        def test_whole(self):
            self.snapshot.check(VALUE)

        def test_fails(self):
            self.snapshot.check(VALUE)
            end(self.fail)

        def test_skips(self):
            self.snapshot.check(VALUE)
            end(lambda: self.skipTest("no"))

        @(unittest.expectedFailure if "CALM" not in os.environ else lambda test: test)
        def test_expected(self):
            self.snapshot.check(VALUE)
            end(self.fail)
"""
OVERRULING = """
    import os
    import pytest

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(item, call):
        report = yield
        if item.name == "test_overruled" and call.when == "setup":
            item.setup_report = report
        if item.name == "test_overruled" and call.when == "call" and "CALM" not in os.environ:
            item.setup_report.outcome, item.setup_report.longrepr = "failed", "leaked"
        return report
"""
GREEN_ENDINGS = (
    "test_skips",
    "test_gives_up",
    "test_expects_another_error",
    "TestUnit::test_skips",
    "TestUnit::test_expected",
)
WHOLE = {"test_fixture[whole]", "test_three", "TestUnit::test_whole"}


@pytest.fixture
def endings(project):
    project.test(ENDINGS)
    project.write("conftest.py", OVERRULING)
    return project


def test_only_a_test_without_another_failure_leaves_values(endings):
    endings.pytest().expect(1)
    assert pending_tests(endings) == WHOLE
    names = [value.golden.key.name for value in endings.pending() if value.golden.key.test != "TestUnit::test_whole"]
    assert sorted(names) == ["#1", "#2", "after", "before", "third"]


def test_an_update_records_only_those_too(endings):
    endings.snapshot("update").expect(1)
    assert recorded_tests(endings) == WHOLE
    assert not endings.pending()


def test_the_same_tests_record_when_nothing_else_goes_wrong(endings):
    endings.update(CALM=1)
    assert len(recorded_tests(endings)) == 14 > len(WHOLE)


def test_no_ending_hides_a_mismatch(endings):
    endings.update(CALM=1)
    output = endings.pytest("-rfE", VALUE="second").expect(1, "1 xfailed").output
    for test in ("test_raises", "TestUnit::test_fails", *GREEN_ENDINGS):
        assert f"FAILED test_it.py::{test}" in output
    assert "ERROR test_it.py::test_fixture[setup]" in output
    # One for each check that ran, but for the test whose marker expects a mismatch.
    assert sum(line.startswith("test_it.py:") and "differs from" in line for line in output.splitlines()) == 17


def test_the_same_endings_are_green_without_a_mismatch(endings):
    endings.update(CALM=1)
    nodes = [f"test_it.py::{test}" for test in (*GREEN_ENDINGS, "test_fixture[setup]")]
    endings.pytest(*nodes).expect(0, "3 skipped, 3 xfailed")


def test_ending_the_run_with_code_0_hides_no_mismatch(project):
    project.test("""
        def test_it(snapshot):
            snapshot.check(os.environ["VALUE"])
            if "EXIT" in os.environ:
                pytest.exit("enough", returncode=0)
    """)
    project.update(VALUE=1)
    project.pytest(VALUE=1, EXIT=1).expect(0)
    project.pytest(VALUE=2, EXIT=1).expect(1, "differs from its golden", "the run ended inside it")
    assert not project.pending()


def test_subtests(project):
    project.plugins = subtests_plugins()
    project.test("""
        import unittest

        @pytest.mark.parametrize("how", ["passes", "fails", "skips"])
        def test_fixture(snapshot, subtests, how):
            for n in range(2):
                with subtests.test(n=n):
                    assert n or how != "fails"
                    if not n and how == "skips" and "ALL" not in os.environ:
                        pytest.skip()
                    snapshot.check(n)

        @pytest.mark.usefixtures("snapshot")
        class TestUnit(unittest.TestCase):
            def test_passes(self):
                with self.subTest():
                    self.snapshot.check(os.environ.get("ALL"))

            def test_fails(self):
                with self.subTest():
                    self.fail()
                self.snapshot.check(1)
    """)
    project.snapshot("update", ALL=1).expect(1)
    assert recorded_tests(project) == {"test_fixture[passes]", "test_fixture[skips]", "TestUnit::test_passes"}
    project.pytest().expect(1, "a subtest was skipped before it, so this number may be that of another check")
    assert pending_tests(project) == {"TestUnit::test_passes"}


def test_a_name_used_twice(project):
    project.test("""
        def paths(snapshot, first, second):
            for drift in (first, second):
                snapshot.check(1.0 + drift * ("DRIFT" in os.environ), name="out", atol=0.1)

        def test_first_drifts(snapshot): paths(snapshot, 1, 0)
        def test_second_drifts(snapshot): paths(snapshot, 0, 1)
        def test_they_part(snapshot): paths(snapshot, 1, 2)
        def test_both_drift(snapshot): paths(snapshot, 1, 1.05)
        def test_only_the_second_is_outside(snapshot): paths(snapshot, 0.09, 0.12)
        def test_both_are_inside(snapshot): paths(snapshot, -0.09, 0.09)
    """)
    project.update()
    before = recorded(project)
    project.pytest(DRIFT=1).expect(1, "5 failed, 1 passed")
    left = {value.golden.key.test: value.golden.value.leaves[0].array().item() for value in project.pending()}
    assert left == {"test_both_drift": 2.0, "test_only_the_second_is_outside": 1.09}
    project.snapshot("update", DRIFT=1).expect(1, "3 failed", "does not match the first value of that name")
    assert {key[1] for key, digest in recorded(project).items() if digest != before[key]} == left.keys()


def test_a_later_run_replaces_or_clears_what_a_test_left(project):
    source = """
        @pytest.mark.parametrize("later", ["differs", "passes", "raises", "skips", "absent"])
        def test_it(snapshot, later):
            run = os.environ["RUN"]
            if run == "last":
                assert later != "raises"
                run = "golden" if later == "passes" else run
            snapshot.check(run)
    """
    project.test(source + "\n        def test_stops(snapshot): snapshot.check(os.environ['RUN'])")
    project.update(RUN="golden", hardware="cpu-arm64")
    project.pytest(RUN="first", hardware="cpu-arm64").expect(1, "6 values pending")
    project.pytest("-k", "passes", RUN="elsewhere", hardware="mps-m2").expect(1)
    skipping = source.replace('"skips"', 'pytest.param("skips", marks=pytest.mark.skip)')
    project.test(skipping + "\n        def test_stops(): ...")
    project.pytest("-k", "not absent", RUN="last", hardware="cpu-arm64").expect(1)
    left = [(value.golden.key.test, value.golden.value.leaves[0].text()) for value in project.pending()]
    assert sorted(left) == [
        ("test_it[absent]", "first"),
        ("test_it[differs]", "last"),
        ("test_it[passes]", "elsewhere"),
    ]


def test_if_pending_cannot_be_written_the_verdict_stands(project):
    project.test("def test_it(snapshot): snapshot.check(os.environ['VALUE'])")
    project.pytest(VALUE=1).expect(1)
    command(project, "accept").expect(0)
    files = project.files()
    (project.root / "goldens-pending").rename(project.root / "aside")
    project.write("goldens-pending", "a file is in the way, which stops root too")
    assert "warning" not in project.pytest(VALUE=1).expect(0).output
    project.pytest(VALUE=2).expect(1, "differs from its golden", "warning: values are not pending: cannot write")
    project.snapshot("update", VALUE=2).expect(1, "error: cannot write")
    assert project.files() == files


def test_misuse_fails_and_records_nothing(project):
    project.test("""
        import contextlib, itertools

        def test_unequal(snapshot): assert 1 != snapshot
        def test_truth(snapshot): assert snapshot
        def test_value_as_option(snapshot): snapshot(1)
        def test_never_compared(snapshot): snapshot(name="out")
        def test_unknown_option(snapshot): snapshot.check(1, rtoll=1)
        def test_unsupported(snapshot): snapshot.check([1]), snapshot.check({"a": object()})

        def test_swallowed(snapshot):
            calls = itertools.count(1, -1)
            with contextlib.suppress(ZeroDivisionError):
                snapshot.generate(lambda seed: str(1 / next(calls)))

        def test_keeps(snapshot): globals()["kept"] = snapshot
        def test_uses_an_old_one(): kept.check(1)
    """)
    messages = ["has no meaning", "neither true nor false", "takes only options", "never compared", "'rtol'?"]
    project.snapshot("update").expect(1, "8 failed, 1 passed", "not checked to its end", "has ended", *messages)
    assert not recorded(project)
