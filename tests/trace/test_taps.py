"""Traces without a framework, through real pytest processes."""

import json
import re

import h5py
import pytest

from support.commands import command
from support.diffs import diff, records
from support.pending import zipped
from support.repository import commit, start
from support.twins import failures_in

A, B = "cuda-sm80-a100", "cuda-sm90-h100"
# The logistic map is chaotic: one rounding error grows to the size of the values within 100 steps.
CHAOS = """
    def run(snapshot, tap):
        state = np.linspace(0.1, 0.8, 50)
        for step in range(200):
            rate = 3.9 + (1e-6 if step + 1 == int(os.environ.get("BUG_AT", 0)) else 0)
            if "REORDER" in os.environ:
                state = rate * (state * (1 - state)) * (1 + float(os.environ["REORDER"]))
            else:
                state = rate * state * (1 - state)
            state = tap(state, "state")
        return state

    def test_traced(snapshot):
        snapshot.trace(lambda: run(snapshot, snapshot.tap), name="orbit")
"""
STEPS = """
    @pytest.mark.parametrize("case", range({cases}))
    def test_it(snapshot, case):
        def run():
            for name in os.environ["STEPS"].split(",")[case].split() if "STEPS" in os.environ else "abcd":
                given = np.full(3 + name.endswith("+"), 1.0 + name.endswith("!"))
                assert snapshot.tap(given, name.rstrip("+!")) is given
                assert (given == 1.0 + (name.endswith("!") and runs != [])).all()
            runs.append(1)
        runs = []
        snapshot.trace(run)
"""


@pytest.fixture
def chaos(project):
    project.test(CHAOS)
    project.update(hardware=A).expect(0, "orbit on cuda-sm80-a100 is a trace of 200 steps, 80 kB")
    return project


def test_a_chaotic_simulation_passes_with_other_rounding_and_fails_without_a_trace(project):
    project.test(CHAOS + "\n    def test_plain(snapshot):\n        snapshot.check(run(snapshot, lambda x, _: x))")
    project.update(hardware=A)
    project.pytest(REORDER=0, hardware=B).expect(1, "FAILED test_it.py::test_plain", "1 failed, 1 passed")


def test_the_failure_names_the_step_and_the_pending_value_is_a_free_run(chaos):
    chaos.pytest(BUG_AT=120, hardware=B).expect(
        1,
        f"test_it.py:17: orbit [float64] first differs at state#120, step 120 of 200, on {B} (borrowed from {A})",
        "allowed 4.66e-10",
        "the cause is in this step, or in the code that ran since state#119",
        "the other 199 steps match",
    )
    diff(chaos, "--pending").expect(0, "first at state#120, step 120 of 200", "state#121 and 79 later calls")
    artifact = zipped(chaos.root / "goldens-pending", chaos.root.parent / "h100.zip")
    command(chaos, "reject").expect(0)
    command(chaos, "accept", artifact).expect(0, "1 added", "a trace of 200 steps")
    chaos.configure("[[tool.snapshot.tolerance]]\nexact = true")
    chaos.pytest(BUG_AT=120, hardware=B).expect(0)
    command(chaos, "verify").expect(0)


def test_diff_leads_with_the_first_changed_step_in_every_format(chaos):
    commit(start(chaos))
    chaos.update(BUG_AT=7, hardware=A)
    for form in ("text", "markdown"):
        diff(chaos, f"--format={form}").expect(0, "7, step 7 of 200")
    (record,) = records(chaos)
    assert (record["dtype"], record["within_tolerance"]) == ("float64", False)
    assert "<state#7>: float64 (50,)" in chaos.files()[f"test_it/{A}.txt"].decode()


def test_a_rule_selects_steps(chaos):
    for path in ("state", "state#120", "state#12*"):
        chaos.configure(f'[[tool.snapshot.tolerance]]\npath = "{path}"\nrtol = 1e-5')
        chaos.pytest(BUG_AT=120, hardware=A).expect(0)
        chaos.pytest(BUG_AT=30, hardware=A).expect(0 if path == "state" else 1)


def test_a_step_that_does_not_fit_fails_by_name_and_is_not_replaced(project):
    cases = {
        "a c d": ["at b, step 2 of 4", "missing: the golden has this step", "the other 3 steps match"],
        "a b c": ["at d, step 4 of 4", "missing"],
        "a b x c d": ["at x, a new step", "extra: it ran", "the other 4 steps match"],
        "a b b c d": ["at b#2, a new step"],
        "a c b d": ["at b, step 2 of 4", "out of order: it ran after c", "the other 3 steps match"],
        "d a b c": ["at a, step 1 of 4", "out of order: it ran after d", "the other 3 steps match"],
        "a b+ c d!": [
            "at b, step 2 of 4",
            "another shape",
            "also wrong: d: 3 of 3 elements",
            "the other 2 steps match",
        ],
    }
    project.test(STEPS.format(cases=len(cases)))
    project.update()
    found = failures_in(project.pytest("-rN", STEPS=",".join(cases)).expect(1).output)
    for lines, failure in zip(cases.values(), found.values(), strict=True):
        assert all(line in failure for line in (*lines, "to accept")), failure


def test_tap_returns_the_golden_in_the_same_types(project):
    project.test("""
        import collections, dataclasses, types, ml_dtypes
        Pair = collections.namedtuple("Pair", "x n")

        @dataclasses.dataclass(frozen=True)
        class Frozen:
            x: object

        def tree(k):
            return {
                "pair": Pair(np.float32([k, 2]), k), "a.b": [float(k), 2.0], 3: ((k, 2), (3, 4)),
                "frozen": Frozen(np.float16(k)), "proxy": types.MappingProxyType({"x": np.array([k == 1])}),
                "half": np.array([[k, 2]] * 2, ml_dtypes.bfloat16, order="F"), "text": "kept", "z": k * 1j,
                "record": np.array([(k, 2)], [("x", "f4"), ("n", "i2")]),
            }

        def test_it(snapshot):
            seen = []
            def run():
                given = tree(int(os.environ.get("K", 1)))
                handed = snapshot.tap(given, "<tree#1@>")
                seen.append((given, repr(handed), handed["half"].flags.f_contiguous))
            snapshot.trace(run)
            given, *handed = seen[0]
            assert handed == [repr(tree(1)), True]
            assert repr(given) == repr(tree(int(os.environ.get("K", 1))))
    """)
    project.update()
    result = project.pytest(K=5).expect(1, "first differs at <tree#1@>, step 1 of 1", "record.x: the only element")
    assert "AssertionError" not in result.output


def test_identical_outputs_are_stored_once_and_as_they_were(project):
    project.test("""
        def test_it(snapshot):
            def run():
                x = snapshot.rng.random(10_000)
                for name in "abcd":
                    x = snapshot.tap(x, name)
                x *= 2
                return x
            snapshot.trace(run)
    """)
    project.update(hardware=A).expect(0, "a trace of 4 steps, 160 kB")
    path = project.root / f"goldens/test_it/{A}.h5"
    assert path.stat().st_size < 170_000
    with h5py.File(path) as store:
        _, a, *_, result = json.loads(store["details"][()].tobytes())["leaves"]
        assert store.attrs["format_version"] == 3 and (2 * store[a[5]][()] == store[result[5]][()]).all()
    project.pytest(hardware=A).expect(0)


def test_bad_use_is_named_and_records_nothing(project):
    project.test("""
        import itertools
        def test_outside(snapshot):
            snapshot.tap(1.0, "x")
        def test_nested(snapshot):
            def run():
                try:
                    snapshot.trace(lambda: snapshot.tap(1.0, "x"))
                except Exception:
                    snapshot.tap(1.0, "x")
            snapshot.trace(run)
        def test_unrepeatable(snapshot):
            counter = itertools.count()
            snapshot.trace(lambda: snapshot.tap(next(counter), "count"))
        def test_used_up(snapshot):
            batches = iter([1.0])
            snapshot.trace(lambda: snapshot.tap(next(batches), "batch"))
        def test_half_way(snapshot):
            snapshot.trace(lambda: snapshot.tap(1.0, "x") / 0)
        def test_no_steps(snapshot):
            snapshot.trace(lambda: 1.0)
        def test_no_array(snapshot):
            snapshot.trace(lambda: snapshot.tap(object(), "thing"))
        def test_no_name(snapshot):
            snapshot.trace(lambda: snapshot.tap(1.0, ""))
        def test_no_module(snapshot):
            snapshot.trace(lambda: 1.0, "model")
        def test_layers_alone(snapshot):
            snapshot.trace(lambda: 1.0, layers="*")
    """)
    project.snapshot("update").expect(
        1,
        "10 failed",
        "tap works only inside the function that snapshot.trace calls",
        "a trace cannot hold a check or another trace",
        "is not repeatable: another run with the same seed first differs at count, step 1 of 1",
        "fn must start from the same state each time: build or reset",
        "A trace runs fn again before it is recorded",
        "ZeroDivisionError",
        "the trace has no steps",
        "in the step thing of the trace, cannot store the value",
        "a tap needs a name",
        "model must be a module of torch, Flax or Keras 3, not a str",
        "layers chooses modules of a model",
    )
    assert project.files() == {} and project.pending() == []


def test_a_tap_whose_floats_cannot_be_replaced_is_refused(project):
    project.test("""
        import collections
        x = np.ones(3)
        @pytest.mark.parametrize("given", [{"u": np.ma.array(x)}, collections.deque([x]), x.astype(object)])
        def test_it(snapshot, given):
            snapshot.trace(lambda: snapshot.tap(given, "state"))
    """)
    project.snapshot("update").expect(1, "3 failed", "cannot put the golden's numbers into this dict at u.", "deque")
    assert project.files() == {}


def test_what_a_call_ignores_may_be_of_any_type_and_is_not_stored(project):
    project.test("""
        def test_it(snapshot):
            def run():
                snapshot.tap(np.zeros(1000), "large")
                return snapshot.tap({"x": np.full(3, float(os.environ.get("X", 1))), "log": object()}, "state")
            snapshot.trace(run, ignore=["large", "*.log"])
    """)
    project.update().expect(0, "is a trace of 2 steps, 24 bytes")
    project.pytest().expect(0)
    project.pytest(X=2).expect(1, "first differs at state, step 2 of 2")


def test_an_error_half_way_shows_the_step_that_was_already_wrong(project):
    project.test("""
        def test_it(snapshot):
            snapshot.trace(lambda: snapshot.tap(np.ones(int(os.environ["N"])), "x") @ np.ones(3))
    """)
    project.update(N=3)
    project.pytest(N=4).expect(1, "ValueError", "first differs at x, step 1 of 1, before an error ended it")
    assert project.pending() == []


def test_traces_that_share_a_name_share_a_golden(project):
    project.test("""
        def test_it(snapshot):
            for factor in (1.0, float(os.environ["SECOND"])):
                snapshot.trace(lambda: snapshot.tap(np.ones(3) * factor, "x"), name="both")
    """)
    project.snapshot("update", SECOND=2).expect(1, "does not match the first value of that name")
    project.update(SECOND=1 + 1e-15).expect(0, "1 added")
    project.snapshot("update", SECOND=2).expect(1, "does not match the first value of that name")


def test_a_check_may_become_a_trace_and_back(project):
    project.test("""
        def test_it(snapshot):
            snapshot.trace(lambda: snapshot.tap(1.0, "x")) if "TRACE" in os.environ else snapshot.check(1.0)
    """)
    project.update()
    project.pytest(TRACE=1).expect(1, "the golden is float64 scalar, the actual a trace of 1 step")
    project.update(TRACE=1)
    project.pytest().expect(1, "the golden is a trace of 1 step")


def test_a_damaged_step_is_named_and_nothing_is_recorded(chaos):
    path = chaos.root / f"goldens/test_it/{A}.h5"
    with h5py.File(path, "r+") as store:
        next(store[name] for name in store if "stack" in name)[100, 0] += 1e-16 * 2
    chaos.pytest(REORDER=0, hardware=A).expect(1, "cannot be checked", "<state#101> does not match its digest")
    assert chaos.pending() == []


@pytest.mark.slow
def test_xdist_writes_the_same_bytes(chaos):
    files = chaos.files()
    chaos.update(BUG_AT=3, hardware=A)
    chaos.plugins.append("xdist")
    chaos.update("-n2", hardware=A).expect(0, "1 changed")
    assert chaos.files() == files


@pytest.mark.slow
def test_calibrate_measures_single_steps_and_flaky_runs(chaos):
    noisy = {"REORDER": 1e-9, "hardware": B}
    chaos.pytest(**noisy).expect(1, "first differs at state#1,")
    artifact = zipped(chaos.root / "goldens-pending", chaos.root.parent / "h100.zip")
    chaos.snapshot("calibrate", "--env=X=1", "--from", artifact, hardware=A).expect(1, "comes from a free run")
    chaos.snapshot("calibrate", f"--env=SNAPSHOT_HARDWARE={B} REORDER=0", hardware=A).expect(0, "no tolerances.toml")
    chaos.snapshot("calibrate", f"--env=SNAPSHOT_HARDWARE={B} REORDER=1e-9", hardware=A).expect(0, "(200 arrays)")
    bounds = re.findall(r"other = { largest = (\S+),", chaos.files()["test_it/tolerances.toml"].decode())
    assert max(map(float, bounds)) < 1e-7
    chaos.pytest(**noisy).expect(0, "1 check passed only by the wider bound for another setup", f"recorded on {A}")
    chaos.pytest(BUG_AT=9, **noisy).expect(1, "first differs at state#9,", "calibrated for another setup")
    chaos.pytest(REORDER=1e-9, hardware=A).expect(1)
    chaos.snapshot("flaky", hardware=A).expect(0)


@pytest.mark.slow
def test_flaky_reads_steps_that_are_too_large_to_keep_in_memory(project):
    project.test("""
        def test_it(snapshot):
            snapshot.trace(lambda: [snapshot.tap(np.full(1000, float(step)), "state").sum() for step in range(3)])
    """)
    project.update()
    project.snapshot("flaky").expect(0, "1 golden stable")


def test_a_large_trace_of_taps_says_so(project):
    project.test("""
        def test_it(snapshot):
            snapshot.trace(lambda: [snapshot.tap(snapshot.rng.random(100_000), "x")[0] for _ in range(8)])
    """)
    project.update().expect(0, "has 6.4 MB; use a smaller input, or tap less often")


def test_a_step_that_is_known_to_diverge_does_not_hide_where_a_bug_is(project):
    project.test(STEPS.format(cases=1))
    project.update()
    project.configure('[[tool.snapshot.known]]\npath = "b"\nreason = "it rounds differently"')
    project.pytest(STEPS="a b! c d").expect(0, "1 xfailed")
    project.pytest(STEPS="a b! c d!").expect(1, "first differs at d, step 4 of 4")
