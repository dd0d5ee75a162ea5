"""A plugin that retries tests excuses a mismatch only if the check is made again and passes."""

import re

import pytest

from support.commands import command
from support.optional import require
from support.pending import held

TESTS = """
    from collections import Counter

    TRIES = Counter()
    pytestmark = pytest.mark.flaky(2)

    @pytest.fixture
    def step(request):
        # Each word of the parameter is what one try does, and later tries repeat the last.
        steps = request.param.split("_")
        step = steps[min(TRIES[request.node.name], len(steps) - 1)] if "STEPS" in os.environ else "match"
        TRIES[request.node.name] += 1
        if step == "absent":
            pytest.skip()
        return step

    @pytest.mark.parametrize("step", {steps}, indirect=True)
    def test_it(step, snapshot):
        if "match" in step or "differ" in step:
            snapshot.check("differ" in step, name="out")
        assert "crash" not in step
        if "skip" in step:
            pytest.skip()
        if "xfail" in step:
            pytest.xfail()
"""
RED = ["differ", "differ+skip", "differ+xfail", "differ_skip", "differ_xfail", "differ_absent", "differ_nothing"]
RED += ["differ+crash_skip", "differ_crash_skip"]
GREEN = ["differ_match", "differ+skip_match", "differ_match+skip", "match+skip", "crash_skip", "crash_match"]


@pytest.fixture(params=["flaky", "rerunfailures"])
def retrying(project, request):
    # The bare name would also find tests/flaky.
    require("flaky.flaky_pytest_plugin" if request.param == "flaky" else "pytest_rerunfailures")
    project.plugins = [request.param]
    return project


def run(project, steps):
    """The goldens are borrowed, so that leaving one unused fails nothing."""
    project.test(TESTS.format(steps=steps))
    project.update(hardware="cuda-sm80")
    return project.pytest("-rfE", STEPS=1, hardware="cuda-sm90")


def test_no_retry_hides_a_mismatch(retrying):
    output = run(retrying, RED).expect(1, "out differed in an earlier try").output
    assert set(re.findall(r"^(?:FAILED|ERROR) test_it.py::test_it\[(\S+)\]", output, re.M)) == set(RED)


def test_a_retry_that_matches_or_follows_no_mismatch_is_green(retrying):
    run(retrying, GREEN).expect(0)


# The numbers that each of three tries checks. The golden is 0, and None is a crash after a check of 5.
AGREEING = {"equal": [[5], [5], [5]], "noisy": [[5], [5.08], [4.92]]}
DISAGREEING = {
    "second": [[5], [6], [5]],
    "last": [[5], [5], [6]],
    "creeping": [[5], [5.08], [5.16]],
    "fewer": [[5, 5], [5, 5], [5]],
    "more": [[5], [5], [5, 5]],
    "crashed": [None, [5], [5]],
    "matched": [[5], [0], [5]],
}


# The control is in this test: tries that differ leave nothing.
@pytest.mark.parametrize("workers", [0, 2])
def test_a_retried_test_leaves_its_values_only_if_all_tries_agree(retrying, workers):
    require("xdist")
    retrying.test(f"""
        TRIES = {AGREEING | DISAGREEING}

        @pytest.mark.flaky({3 if "flaky" in retrying.plugins else 2})
        @pytest.mark.parametrize("case", TRIES)
        def test_it(snapshot, case):
            numbers = TRIES[case].pop(0) if "RETRY" in os.environ else [0]
            for number in numbers or [5]:
                snapshot.check(float(number), atol=0.1)
            assert numbers
    """)
    retrying.plugins.append("xdist")
    retrying.update()
    retrying.pytest("-n", workers, RETRY=1).expect(1, "8 failed", "2 values pending", "its tries do not agree")
    command(retrying, "accept").expect(0, "0 added, 2 changed")
    changed = {test: number for (_, test, _), number in held(retrying).items() if number}
    assert changed == {f"test_it[{case}]": 5 for case in AGREEING}


def test_a_rule_that_a_retried_test_matches_is_not_called_idle(project):
    require("pytest_rerunfailures")
    project.plugins = ["rerunfailures"]
    project.test("""
        TRIES = []

        def test_it(snapshot):
            snapshot.check(1.0, name="a")
            TRIES.append(1)
            assert len(TRIES) >= int(os.environ.get("NEEDED", 1))
    """)
    project.configure("".join(f'[[tool.snapshot.tolerance]]\nname = "{name}"\natol = 1\n' for name in "ab"))
    project.update()
    output = project.pytest("--reruns", 1, NEEDED=2).expect(0, "1 rerun", "pyproject.toml, rule 2").output
    assert "rule 1" not in output
