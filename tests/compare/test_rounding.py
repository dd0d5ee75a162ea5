"""Half precision on another setup, judged by its distance to the float32 golden."""

import pytest

A, B = "cuda-sm80-a100", "cuda-sm90-h100"


@pytest.fixture
def project(project):
    project.test("""
        import ml_dtypes

        @pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
        def test_it(snapshot, dtype):
            x = snapshot.rng.normal(size=5000)
            if dtype == "bfloat16":
                # As in a deep model, rounding costs several eps, and other kernels round differently.
                noise = np.random.default_rng(int(os.environ.get("KERNELS", 1))).normal(size=x.size)
                x = x * float(os.environ.get("FACTOR", 1)) + float(os.environ.get("COST", 0.02)) * noise
            snapshot.check({"out": x.astype(getattr(ml_dtypes, dtype, dtype))}, name="out")
    """)
    return project


def test_other_rounding_passes_on_another_setup_only_and_the_summary_says_so(project):
    project.update(hardware=A)
    assert "wider bound" not in project.pytest(hardware=B).expect(0).output
    project.pytest(KERNELS=2, hardware=A).expect(1, "1 failed", "the default for bfloat16")
    project.pytest(KERNELS=2, hardware=B).expect(0, "1 check passed only by the wider bound", f"  recorded on {A}")
    project.pytest(KERNELS=2, hardware=A, CUBLAS_WORKSPACE_CONFIG=":16:8").expect(0, "CUBLAS_WORKSPACE_CONFIG, now")


def test_a_bug_adds_to_the_distance(project):
    project.update(hardware=A)
    project.pytest(KERNELS=2, FACTOR=1.04, hardware=B).expect(1, "times as far from the float32 golden", "which fails")


def test_a_tolerance_of_the_users_is_not_widened(project):
    project.update(hardware=A)
    project.configure("[[tool.snapshot.tolerance]]\natol = 0.01")
    project.pytest(KERNELS=2, hardware=B).expect(1, "1 failed")


@pytest.mark.parametrize(("arguments", "cost"), [(["-k", "bfloat16"], 0.02), ([], 0.5)])
def test_nothing_widens_without_a_float32_golden_or_with_one_of_other_numbers(project, arguments, cost):
    project.update(*arguments, COST=cost, hardware=A)
    result = project.pytest("-k", "bfloat16", KERNELS=2, COST=cost, hardware=B).expect(1, "1 failed")
    assert "float32 golden" not in result.output
