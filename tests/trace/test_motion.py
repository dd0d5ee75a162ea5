"""A change that is within the tolerance of every step still fails, since the calls of a step are judged together."""

import pytest

from support.twins import failures_in

# Each case makes its change only under CHANGED. Otherwise a change is given in variables of the same names.
HEAT = """
    CHANGES = {{
        "reordered": dict(REORDER=1),
        "removed": dict(UPDATE=0),
        "negated": dict(UPDATE=-1),
        "halved": dict(UPDATE=0.5, REORDER=1),
        "tenth": dict(UPDATE=0.9),
        "skipped": dict(SKIPPED=17, REORDER=1),
        "frozen": dict(FROZEN=1),
        "plain": dict(),
    }}

    @pytest.mark.parametrize("case", {cases})
    def test_heat(snapshot, case):
        given = CHANGES[case] if "CHANGED" in os.environ else os.environ
        def run():
            state = np.float32(300 + 10 * np.sin(np.linspace(0, 2 * np.pi, 64, endpoint=False)))
            for step in range({steps}):
                update = float(given.get("UPDATE", 1)) * (step + 1 != given.get("SKIPPED"))
                rate = np.full(64, 0.02 * update, np.float32)
                rate[16] *= "FROZEN" not in given
                left, right = np.roll(state, 1), np.roll(state, -1)
                if "REORDER" in given:
                    state = (1 - 2 * rate) * state + rate * (left + right)
                else:
                    state = state + rate * (left - 2 * state + right)
                bias = np.float32(given.get("BIAS", 0)) * (-1) ** np.arange(64, dtype="f")
                state = snapshot.tap(state + bias, "state")
        snapshot.trace(run)
"""


def recorded(project, *cases, steps=40):
    project.test(HEAT.format(cases=cases, steps=steps))
    project.update()
    return project


def failures_of(project, summary):
    found = failures_in(project.pytest("-rN", CHANGED=1).expect(1, summary).output)
    return {name.removeprefix("test_heat[").removesuffix("]"): text for name, text in found.items()}


# The control is in this test: another order of summation passes.
@pytest.mark.parametrize("steps", [10, pytest.param(1000, marks=pytest.mark.slow)])
def test_a_removed_negated_or_halved_update_fails_and_a_reordered_one_passes(project, steps):
    recorded(project, "reordered", "removed", "negated", "halved", steps=steps)
    found = failures_of(project, "3 failed, 1 passed")
    assert "first differs at state#2" in found["removed"] and "state moves 0% as far as its golden" in found["removed"]
    assert "state moves 100% as far as its golden, but backwards" in found["negated"]
    assert "% as far as its golden" in found["halved"]


def test_a_rate_off_by_a_tenth_one_skipped_step_and_one_frozen_element_fail(project):
    found = failures_of(recorded(project, "tenth", "skipped", "frozen"), "3 failed")
    assert "state moves 90% as far as its golden over 39 calls" in found["tenth"]
    assert "first differs at state#17" in found["skipped"] and "the other 39 steps match" in found["skipped"]
    assert "an element of state moves 0% as far as its golden over 39 calls" in found["frozen"]


def test_errors_that_add_up_fail_and_a_tolerance_of_the_users_means_what_it_says(project):
    recorded(project, "plain").pytest(BIAS=0.0012).expect(1, "state errs the same way over 39 calls: mean error")
    project.configure("[[tool.snapshot.tolerance]]\natol = 0.01")
    project.pytest(UPDATE=0).expect(0)


@pytest.mark.slow
def test_calibration_allows_errors_that_add_up_but_not_a_state_that_stands_still(project):
    heat, noisy = recorded(project, "plain"), {"BIAS": 0.0012, "SNAPSHOT_HARDWARE": "cpu-other"}
    heat.snapshot("calibrate", "--env=SNAPSHOT_HARDWARE=cpu-other UPDATE=0").expect(1, "state moves 0% as far")
    heat.pytest(**noisy).expect(1, "state errs the same way over 39 calls: mean error")
    heat.snapshot("calibrate", "--env=SNAPSHOT_HARDWARE=cpu-other BIAS=0.0012").expect(0, "1 with noise")
    heat.pytest(**noisy).expect(0)
    heat.pytest(UPDATE=0, SNAPSHOT_HARDWARE="cpu-other").expect(1, "state moves 0% as far")


def test_the_rounding_of_a_state_at_rest_is_no_motion(project):
    project.test("""
        def test_rest(snapshot):
            def run():
                rounding = np.random.default_rng(int(os.environ.get("KERNELS", 0)))
                state = np.linspace(1, 2, 200, dtype="f")
                for _ in range(300):
                    moved = state + np.spacing(state) * np.float32(rounding.integers(-2, 3, 200))
                    state = snapshot.tap(state if "STILL" in os.environ else moved, "state")
            snapshot.trace(run)
    """)
    project.update()
    project.pytest(KERNELS=1).expect(0)
    project.pytest(STILL=1).expect(1, "state moves 0% as far as its golden")


def test_arrays_that_share_a_name_or_count_in_it_are_followed(project):
    project.test("""
        @pytest.mark.parametrize("name", ["field", "field{} at {}"])
        def test_fields(snapshot, name):
            def run():
                fields = list(np.float32(snapshot.rng.uniform(100, 300, (3, 64))))
                for step in range(20):
                    for number, field in enumerate(fields):
                        update = np.float32(os.environ.get("UPDATE", 1)) * np.sin(np.arange(64, dtype="f")) / 1000
                        moved = field + update / 2 + update / 2 if "REORDER" in os.environ else field + update
                        fields[number] = snapshot.tap(moved, name.format(number, step))
            snapshot.trace(run)
    """)
    project.update()
    project.pytest(REORDER=1).expect(0)
    found = failures_in(project.pytest("-rN", UPDATE=0).expect(1, "2 failed").output.replace("{} at {}", "N"))
    assert ["moves 0% as far as its golden" in text for text in found.values()] == [True, True]


def test_the_damping_of_an_oscillator_shows_as_a_factor_over_all_calls(project):
    project.test("""
        def test_oscillator(snapshot):
            def run():
                state, turn = np.float32([1, 0]), np.float32([[0.8, 0.6], [-0.6, 0.8]])
                damping = np.float32(os.environ.get("DAMPING", 1 - 5e-6))
                for _ in range(300):
                    state = turn * damping @ state if "REORDER" in os.environ else turn @ state * damping
                    state = snapshot.tap(state, "x")
            snapshot.trace(run)
    """)
    project.update()
    project.pytest(REORDER=1).expect(0)
    project.pytest(DAMPING=1).expect(1, "x is 1.000005 times the golden over")


def test_python_floats_from_half_precision_steps_count_as_that(project):
    project.test("""
        def test_losses(snapshot):
            def run():
                snapshot.tap(np.float16([0.1, 0.2]), "weights")
                return np.float16(np.array([1.851, 1.57, 1.336]) * float(os.environ.get("FACTOR", 1))).tolist()
            snapshot.trace(run)
    """)
    project.update()
    project.pytest(FACTOR=1.0006).expect(0)
    project.pytest(FACTOR=1.02).expect(1, "the default for a trace in float16")
