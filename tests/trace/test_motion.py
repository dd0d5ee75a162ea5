"""A change that is within the tolerance of every step still fails, since the calls of a step are judged together."""

import pytest

HEAT = """
    UPDATE, REORDER = float(os.environ.get("UPDATE", 1)), "REORDER" in os.environ

    def test_heat(snapshot):
        def run():
            state = np.float32(300 + 10 * np.sin(np.linspace(0, 2 * np.pi, 64, endpoint=False)))
            for step in range(int(os.environ.get("STEPS", 40))):
                rate = np.full(64, 0.02 * UPDATE * (str(step + 1) != os.environ.get("SKIPPED")), np.float32)
                rate[16] *= "FROZEN" not in os.environ
                left, right = np.roll(state, 1), np.roll(state, -1)
                if REORDER:
                    state = (1 - 2 * rate) * state + rate * (left + right)
                else:
                    state = state + rate * (left - 2 * state + right)
                bias = np.float32(os.environ.get("BIAS", 0)) * (-1) ** np.arange(64, dtype="f")
                state = snapshot.tap(state + bias, "state")
        snapshot.trace(run)
"""


@pytest.fixture
def heat(project):
    project.test(HEAT)
    project.update()
    return project


@pytest.mark.parametrize("steps", [10, 1000])
def test_a_removed_negated_or_halved_update_fails_and_a_reordered_one_passes(project, steps):
    project.test(HEAT)
    project.update(STEPS=steps)
    project.pytest(STEPS=steps, REORDER=1).expect(0)
    project.pytest(STEPS=steps, UPDATE=0).expect(1, "first differs at state#2", "state moves 0% as far as its golden")
    project.pytest(STEPS=steps, UPDATE=-1).expect(1, "state moves 100% as far as its golden, but backwards")
    project.pytest(STEPS=steps, UPDATE=0.5, REORDER=1).expect(1, "% as far as its golden")


def test_a_rate_that_is_off_by_a_tenth_shows_over_all_calls(heat):
    heat.pytest(UPDATE=0.9).expect(1, "state moves 90% as far as its golden over 39 calls")


def test_one_skipped_step_is_named(heat):
    heat.pytest(SKIPPED=17, REORDER=1).expect(1, "first differs at state#17", "the other 39 steps match")


def test_one_frozen_element_fails(heat):
    heat.pytest(FROZEN=1).expect(1, "an element of state moves 0% as far as its golden over 39 calls")


def test_errors_that_add_up_fail_unless_they_are_calibrated(heat):
    noisy = {"BIAS": 0.0012, "SNAPSHOT_HARDWARE": "cpu-other"}
    heat.pytest(**noisy).expect(1, "state errs the same way over 39 calls: mean error")
    heat.snapshot("calibrate", "--env=SNAPSHOT_HARDWARE=cpu-other BIAS=0.0012").expect(0, "1 with noise")
    heat.pytest(**noisy).expect(0)
    heat.pytest(UPDATE=0, SNAPSHOT_HARDWARE="cpu-other").expect(1, "state moves 0% as far")


def test_calibration_refuses_a_state_that_stands_still(heat):
    heat.snapshot("calibrate", "--env=SNAPSHOT_HARDWARE=cpu-other UPDATE=0").expect(1, "state moves 0% as far")


def test_a_tolerance_of_the_users_means_what_it_says(heat):
    heat.configure("[[tool.snapshot.tolerance]]\natol = 0.01")
    heat.pytest(UPDATE=0).expect(0)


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


@pytest.mark.parametrize("name", ['"field"', 'f"field{number} at {step}"'])
def test_arrays_that_share_a_name_or_count_in_it_are_followed(project, name):
    project.test(f"""
        def test_fields(snapshot):
            def run():
                fields = list(np.float32(snapshot.rng.uniform(100, 300, (3, 64))))
                for step in range(20):
                    for number, field in enumerate(fields):
                        update = np.float32(os.environ.get("UPDATE", 1)) * np.sin(np.arange(64, dtype="f")) / 1000
                        moved = field + update / 2 + update / 2 if "REORDER" in os.environ else field + update
                        fields[number] = snapshot.tap(moved, {name})
            snapshot.trace(run)
    """)
    project.update()
    project.pytest(REORDER=1).expect(0)
    project.pytest(UPDATE=0).expect(1, "moves 0% as far as its golden")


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
