"""Which golden `against` leads to, and how a plain value is compared with it."""

import pytest

A100, H100, CPU = "cuda-sm80-a100", "cuda-sm90-h100", "cpu-x86_64-avx2"
PATHS = """
    import ml_dtypes
    from snapshot import matrix

    def product(dtype):
        a, b = np.random.default_rng(0).normal(size=(2, 64, 64)).astype(getattr(ml_dtypes, dtype, dtype))
        return (a.astype(float) @ b.astype(float) * float(os.environ.get("FACTOR", 1))).astype(a.dtype)
"""
PAIR = """
    def test_reference(snapshot):
        if "GONE" not in os.environ:
            snapshot.check(float(os.environ.get("VALUE", 1.5)), name="x")

    def test_port(snapshot):
        snapshot.check(1.5, name="x", against=os.environ.get("AGAINST", "test_reference"))
"""


def test_a_fast_path_in_any_dtype_is_held_to_the_finest_golden_of_a_slow_one(project):
    project.test(
        PATHS
        + """
    @matrix(dtype=["bfloat16", "float64", "float32"])
    def test_slow(snapshot, dtype):
        snapshot.check(product(dtype))

    @pytest.mark.golden(against="test_slow")
    @matrix(dtype=["float64", "float32", "bfloat16", "float16"])
    def test_fast(snapshot, dtype):
        snapshot.check(product(dtype))
    """
    )
    project.update(hardware=CPU)
    project.pytest("-k", "fast", hardware=H100).expect(0, "4 passed")
    failing = project.pytest("-k", "fast", hardware=H100, FACTOR=1.02).expect(1, "4 failed", "would pass with")
    assert f"#1 [bfloat16] differs from test_slow [float64], on {H100} (recorded on {CPU})" in failing.output
    assert not project.pending()


def test_a_test_may_be_its_own_reference_in_another_dtype(project):
    project.test(
        PATHS
        + """
    @matrix(dtype=["float32", "bfloat16"])
    def test_it(snapshot, dtype):
        snapshot.check(product(dtype), against=None if dtype == "float32" else "test_it")
    """
    )
    project.update()
    project.pytest().expect(0, "2 passed")
    project.pytest("-k", "bfloat16").expect(0, "1 passed")
    assert [one["dtype"] for one in project.listed()] == ["float32"]


def test_the_usual_golden_comes_first_then_the_cpus_then_any(project):
    project.test(PAIR)
    project.update(hardware="rocm-gfx942", VALUE=3)
    project.pytest("-k", "port", hardware=H100).expect(1, "recorded on rocm-gfx942")
    project.update(hardware=CPU, VALUE=2)
    project.pytest("-k", "port", hardware=H100).expect(1, f"recorded on {CPU}")
    project.update(hardware=A100)
    project.pytest("-k", "port", hardware=H100).expect(0)


def test_a_reference_is_named_by_its_node_id_its_class_or_its_parameters(project):
    project.test(
        """
        @pytest.mark.parametrize("dtype", ["float32", "float16"])
        @pytest.mark.parametrize("size", [2, 3])
        def test_slow(snapshot, size, dtype):
            snapshot.check(np.full(size, 1.5 if dtype == "float32" else 2.5, dtype))

        class TestInside:
            def test_slow(self, snapshot):
                snapshot.check("inside")

            def test_fast(self, snapshot):
                snapshot.check("inside", against="test_slow")
        """,
        "tests/test_a.py",
    )
    project.test(
        """
        @pytest.mark.parametrize("kernel", ["fused"])
        @pytest.mark.parametrize("size", [2, 3])
        def test_by_parameter(snapshot, size, kernel):
            snapshot.check(np.full(size, 1.5), against="tests/test_a.py::test_slow")

        def test_by_id(snapshot):
            snapshot.check(np.full(3, 2.5), against=os.environ.get("AGAINST", "test_a.py::test_slow[3-float16]"))
        """,
        "tests/test_b.py",
    )
    project.update()
    project.pytest().expect(0, "9 passed")
    project.pytest("-k", "by_id", AGAINST="test_a.py::test_slow").expect(
        1, "is ambiguous; name one of test_slow[2], test_slow[3]"
    )
    project.pytest("-k", "by_id", AGAINST="test_a.py::test_slow[3-bfloat16]").expect(1, "it has none in bfloat16")


def test_a_case_that_has_no_golden_yet_is_not_judged_by_another_case(project):
    project.test("""
        @pytest.mark.parametrize("size", [2, 3])
        def test_slow(snapshot, size):
            snapshot.check(1.5)

        @pytest.mark.parametrize("size", [2, 3])
        def test_fast(snapshot, size):
            snapshot.check(1.5, against="test_slow")
    """)
    project.update("-k", "2")
    project.pytest("-k", "fast").expect(1, "its reference test_slow[3] is missing", "1 failed, 1 passed")


def test_generate_takes_a_reference(project):
    project.test("""
        def test_reference(snapshot):
            snapshot.generate(lambda seed: np.random.randint(100, size=5))

        def test_port(snapshot):
            seed = int(os.environ.get("SEED", 0))
            snapshot.generate(lambda _: np.random.randint(100, size=5), seed=seed, against="test_reference")
    """)
    project.update()
    project.pytest().expect(0, "2 passed")
    project.pytest(SEED=1).expect(1, "differs from test_reference")
    assert not project.pending()


@pytest.mark.parametrize("workers", [[], ["-n", "2"]])
def test_a_cycle_is_named(project, workers):
    project.plugins.append("xdist")
    project.test("""
        def test_a(snapshot):
            snapshot.check(1.5, against=os.environ.get("A"))

        def test_b(snapshot):
            snapshot.check(1.5, against=os.environ.get("B"))
    """)
    cycle = "a cycle of references, in which no test records: test_it.py::test_"
    project.pytest(*workers, A="test_b", B="test_a").expect(1, cycle, "2 failed")
    project.pytest(*workers, "--goldens-update", A="test_b", B="test_a").expect(1, cycle)
    project.update()  # Goldens from before the cycle must not hide it.
    project.pytest(*workers, A="test_b", B="test_a").expect(1, cycle)
    project.pytest(*workers, A="test_a").expect(1, "is its own golden, which is a cycle")


def test_a_golden_that_only_a_port_uses_is_not_unused(project):
    project.test(PAIR)
    project.update()
    before = project.files()
    project.pytest(GONE=1).expect(0, "2 passed")
    project.snapshot("prune", "--yes", GONE=1).expect(0)
    assert project.files() == before
    project.pytest(GONE=1, AGAINST="test_other").expect(1, "passed without using 1 golden")


def test_prune_keeps_a_reference_whose_test_is_gone(project):
    reference, port = PAIR.split("\n\n")
    project.test(reference, "test_a.py")
    project.test(port, "test_b.py")
    project.update()
    (project.root / "test_a.py").unlink()
    project.snapshot("prune", "--yes", AGAINST="test_a.py::test_reference").expect(0)
    assert "unused" not in project.pytest(AGAINST="test_a.py::test_reference").expect(0, "1 passed").output


def test_the_golden_that_a_port_had_before_is_unused(project):
    project.test(PAIR.replace('against=os.environ.get("AGAINST", "test_reference")', ""))
    project.update()
    project.test(PAIR)
    project.pytest().expect(1, "passed without using 1 golden", "FAILED test_it.py::test_port")
    project.snapshot("prune", "--yes").expect(0)
    assert [one["test"] for one in project.listed()] == ["test_reference"]


def test_a_reference_moves_with_its_test(project):
    project.test(PAIR)
    project.update()
    project.test(PAIR.replace("def test_reference", "def test_slow"))
    project.snapshot("move", "test_it.py::test_reference", "test_it.py::test_slow").expect(0)
    project.pytest().expect(1, "test_it.py has no such test", "there are goldens of test_slow", "1 passed")
    project.pytest(AGAINST="test_slow").expect(0, "2 passed")


def test_a_missing_reference_does_not_keep_the_tests_other_checks_from_being_pending(project):
    project.test(PAIR + "        snapshot.check(2, name='own')")
    project.pytest("-k", "port").expect(1, "its reference test_reference is missing", "record it with", "to accept")
    assert [one.golden.key.name for one in project.pending()] == ["own"]


def test_a_check_against_a_trace_without_a_result_is_refused(project):
    project.test("""
        def run(tap):
            tap(np.ones(3) / 3, "state")

        def test_reference(snapshot):
            snapshot.trace(lambda: run(snapshot.tap))

        def test_port(snapshot):
            snapshot.check(None, against="test_reference")
    """)
    project.update()
    project.pytest().expect(1, "its reference is a trace without a result", "1 failed, 1 passed")
