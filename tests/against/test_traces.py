"""A trace against a reference, without a framework, through real pytest processes."""

import re

import pytest

MODEL = """
    from collections import namedtuple
    import ml_dtypes

    def forward(tap, dtype="float32", names="layers.{}", bugs={}, wrap=lambda x: x, unwrap=lambda x: x):
        rng, dtype = np.random.default_rng(0), getattr(ml_dtypes, dtype, dtype)
        x = rng.normal(size=(16, 64)).astype(dtype)
        for number in range(4):
            weights = (rng.normal(size=(64, 64)) / 8).astype(dtype).astype(float)
            x = ((x.astype(float) + np.tanh(x.astype(float) @ weights)) * bugs.get(str(number), 1)).astype(dtype)
            x = unwrap(tap(wrap(x), names.format(number)))
            assert x.dtype == dtype
        return x

    def test_reference(snapshot):
        snapshot.trace(lambda: forward(snapshot.tap), name="forward")

    def test_port(snapshot):
        given = eval(os.environ.get("PORT", "{}"))
        options = {"name": "forward", "against": "test_reference", "rename": {"blocks.*": "layers.*"}}
        options |= eval(os.environ.get("OPTIONS", "{}"))
        snapshot.trace(lambda: forward(snapshot.tap, **{"names": "blocks.{}"} | given), **options)
"""


@pytest.fixture
def model(project):
    project.test(MODEL)
    project.update().expect(0, "1 not judged", "an update does not judge checks against a reference")
    return project


def port(project, *arguments, options=None, **given):
    return project.pytest("-k", "port", *arguments, PORT=repr(given), OPTIONS=repr(options or {}))


@pytest.mark.parametrize("dtype", ["float64", "float32", "bfloat16", "float16"])
def test_one_reference_judges_every_dtype_and_names_the_step_with_the_bug(model, dtype):
    port(model, dtype=dtype).expect(0, "1 passed")
    port(model, dtype=dtype, bugs={"2": 1.02}).expect(
        1,
        "first differs at blocks.2, step 3 of 4, against layers.2 of test_reference [float32]",
        "the other 3 steps match",
        "a check against a reference never records",
    )


def test_a_factor_in_a_small_residual_branch_fails_in_bfloat16(project):
    project.test("""
        import ml_dtypes

        def run(tap, dtype, gain=1.0):
            rng = np.random.default_rng(0)
            x = tap(rng.normal(size=(64, 256)).astype(dtype), "embedding").astype(float)
            tap((x + gain * 0.5 * rng.normal(size=x.shape)).astype(dtype), "block")

        def test_reference(snapshot):
            snapshot.trace(lambda: run(snapshot.tap, "float32"))

        def test_port(snapshot):
            gain = float(os.environ.get("GAIN", 1))
            snapshot.trace(lambda: run(snapshot.tap, ml_dtypes.bfloat16, gain), against="test_reference")
    """)
    project.update()
    project.pytest().expect(0, "2 passed")
    project.pytest(GAIN=1.012).expect(1, "first differs at block", "what it adds to embedding is 1.012")


def test_a_half_precision_step_may_be_noisy_in_some_rows_but_not_in_all(project):
    project.test("""
        import ml_dtypes

        def run(tap, dtype, errors=0.0):
            x, noise = np.random.default_rng(0).normal(size=(2, 64, 256))
            tap((x + errors * noise).astype(dtype), "block")

        def test_reference(snapshot):
            snapshot.trace(lambda: run(snapshot.tap, "float32"))

        def test_port(snapshot):
            rows = int(os.environ["ROWS"])
            errors = 0.045 * np.sqrt(64 / rows) * (np.arange(64) < rows)[:, None]  # Their RMS is always the same.
            snapshot.trace(lambda: run(snapshot.tap, ml_dtypes.bfloat16, errors), against="test_reference")
    """)
    project.update(ROWS=64)
    project.pytest(ROWS=24).expect(0, "2 passed")
    project.pytest(ROWS=64).expect(1, "first differs at block", "of its elements moved by more than 1.7%")


def test_float32_keeps_its_own_bound(model):
    port(model, bugs={"1": 1.00002}).expect(1, "first differs at blocks.1")


# The control is in this test: the same update records the reference.
def test_a_port_never_records_and_leaves_nothing_pending(model):
    model.plugins.append("xdist")
    before, buggy = model.files(), repr({"bugs": {"1": 2}})
    assert [one["test"] for one in model.listed()] == ["test_reference"]
    for workers in ([], ["-n", "2"]):
        assert "to accept" not in model.pytest(*workers, PORT=buggy).expect(1, "1 failed, 1 passed").output
        for flags in [["--goldens-all"]] if workers else [[], ["--goldens-pending", "--goldens-all"]]:
            model.pytest("--goldens-update", *flags, *workers, "-k", "port", PORT=buggy).expect(0, "1 not judged")
        assert model.files() == before
        assert not model.pending()


def test_a_port_that_shares_an_id_with_its_reference_cannot_replace_it(project):
    project.test(MODEL.replace("def test_reference", "@pytest.mark.golden(id='shared')\n    def test_reference"))
    project.update()
    before = project.files()
    project.update("-k", "port", PORT=repr({"bugs": {"1": 2}}))
    assert project.files() == before
    project.pytest().expect(0, "2 passed")


def test_a_failure_names_the_worst_step_and_a_tolerance_that_holds_for_all(model):
    bugs = {"0": 1.02, "2": 1.05}
    output = port(model, bugs=bugs).expect(1, "first differs at blocks.0", "the worst step is blocks.2").output
    (bound,) = set(map(float, re.findall(r"would pass with rel_rms=([\d.]+)", output)))
    assert bound == pytest.approx(0.05, abs=0.0011)
    port(model, bugs=bugs, options={"rel_rms": bound}).expect(0)
    output = port(model, bugs=bugs, options={"rel_rms": 0.01}).expect(1, "2% of the reference's RMS, allowed 1%").output
    assert set(re.findall(r"would pass with (\S+)", output)) == {f"rel_rms={bound}"}


def test_the_tolerance_that_would_pass_covers_steps_that_pass_by_their_own(model):
    options = {"tolerances": {"blocks.3": {"rel_rms": 0.2}, "result": {"rel_rms": 0.2}}}
    port(model, bugs={"0": 1.01, "3": 1.125}, options=options).expect(1, "would pass with rel_rms=0.13")


def test_verbose_runs_print_a_table_of_the_steps(model):
    model.plugins.append("xdist")
    assert "RMS error" not in port(model, dtype="bfloat16").expect(0).output
    output = port(model, "-v", "-n", "1", dtype="bfloat16").expect(0, "forward against test_reference").output
    rows = re.findall(r"blocks\.(\d) +layers\.\1 +(0\.\d+)% +(0\.\d+)x\n", output)
    assert [row[0] for row in rows] == list("0123"), output
    assert re.search(r"blocks\.1 +layers\.1 +2% +[\d,]+x +fails", port(model, "-v", bugs={"1": 1.02}).output)
    assert re.search(r"layers\.3 +0% +0\n", model.pytest("-v", "-k", "reference").expect(0).output)


@pytest.mark.parametrize(
    "wrapping",
    [
        "wrap=lambda x: (x,), unwrap=lambda y: y[0]",
        "wrap=lambda x: [x, x.sum()], unwrap=lambda y: y[0]",
        "wrap=lambda x: {'hidden': x}, unwrap=lambda y: y['hidden']",
        "wrap=lambda x: namedtuple('Out', 'hidden cache')(x, None), unwrap=lambda y: y.hidden",
    ],
)
def test_the_golden_is_handed_on_inside_another_container(model, wrapping):
    model.pytest("-k", "port", PORT=f"dict({wrapping})").expect(0)
    model.pytest("-k", "port", PORT=f"dict({wrapping}, bugs={{'1': 1.1}})").expect(1, "at blocks.1", "other 3 steps")


def test_the_summary_counts_the_steps_that_only_one_side_has(model):
    port(model, options={"rename": {"blocks.1": "layers.1", "blocks.3": "layers.3"}}).expect(
        0, "2 steps only in this run (blocks.0, blocks.2); 2 steps only in the reference (layers.0, layers.2)"
    )


def test_the_summary_names_an_item_of_a_step_that_only_the_reference_has(project):
    project.test(MODEL.replace("(snapshot.tap)", "(snapshot.tap, wrap=lambda x: (x, x[0]), unwrap=lambda y: y[0])"))
    project.update()
    port(project).expect(0, "not compared: layers.0[1], layers.1[1]")


def test_the_summary_names_an_item_of_a_step_that_only_this_run_has(model):
    given = "dict(wrap=lambda x: (x, x[0]), unwrap=lambda y: y[0])"
    model.pytest("-k", "port", PORT=given).expect(0, "not compared: blocks.0[1], blocks.1[1]")


def test_a_step_that_clamps_what_its_dtype_cannot_hold_fails_and_keeps_that_dtype(project):
    project.test("""
        def run(tap, dtype):
            x = np.float32([1.5, 0.25, 1e6]).clip(max=np.finfo(dtype).max).astype(dtype)
            assert tap(x, "large").dtype == dtype

        def test_reference(snapshot):
            snapshot.trace(lambda: run(snapshot.tap, "float32"))

        def test_port(snapshot):
            snapshot.trace(lambda: run(snapshot.tap, "float16"), against="test_reference")
    """)
    project.update()
    project.pytest().expect(1, "first differs at large", "1 failed, 1 passed")


def test_a_name_may_hold_the_number_of_a_call(model):
    options = {"rename": {f"block#{number + 1}": f"layers.{number}" for number in range(4)}}
    port(model, names="block", options=options).expect(0)
    port(model, names="block", bugs={"0": 1.1}, options=options).expect(1, "at block#1, step 1 of 4, against layers.0")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"against": "test_refrence"}, "its reference test_refrence is missing"),
        ({"against": "test_other.py::test_reference"}, "test_other.py has no such test"),
        ({"name": "backward"}, "test_reference has no golden named backward; it has forward"),
        ({"rename": {}}, "it shares no step with the reference, which has layers.0"),
        ({"rename": {"blocks.*": "layers.*", "head": "out"}}, "rename has 'head', which matches no step"),
        ({"rename": {"blocks.0": "layer.0", "blocks.*": "layers.*"}}, "the reference has no step such as layer.0"),
        ({"rename": {"blocks.*": "layers.0"}}, "rename maps both blocks.0 and blocks.1 to layers.0"),
        ({"rename": {"blocks": "layers.*"}}, "the same number of *"),
        ({"rename": ["blocks"]}, "rename must map names of steps"),
        ({"against": None}, "it needs against="),
        ({"against": "dump.npz"}, "or a pathlib.Path"),
    ],
)
def test_a_mistake_gets_a_clear_error(model, options, message):
    port(model, options=options).expect(1, message)
    assert not model.pending()


def test_a_shape_that_differs_fails_by_name(model):
    model.pytest("-k", "port", PORT="dict(wrap=lambda x: x.T, unwrap=lambda x: x.T)").expect(
        1, "first differs at blocks.0", "another shape", "(16, 64)", "(64, 16)"
    )


def test_steps_may_come_in_any_order(project):
    project.test("""
        def run(tap, names):
            for name in names:
                tap(np.full(4, ord(name) / 7), name)

        def test_reference(snapshot):
            snapshot.trace(lambda: run(snapshot.tap, "abc"))

        @pytest.mark.golden(against="test_reference")
        def test_port(snapshot):
            snapshot.trace(lambda: run(snapshot.tap, "cab"))
    """)
    project.update()
    project.pytest().expect(0, "2 passed")


def test_a_port_without_its_update_fails_on_the_motion(project):
    project.test("""
        def run(tap, dtype, name, rate=0.02):
            state = (300 + 10 * np.sin(np.linspace(0, 2 * np.pi, 64, endpoint=False))).astype(dtype)
            for _ in range(100):
                state = tap(state + rate * (np.roll(state, 1) - 2 * state + np.roll(state, -1)), name)

        def test_reference(snapshot):
            snapshot.trace(lambda: run(snapshot.tap, "float64", "state"))

        @pytest.mark.golden(against="test_reference", rename={"u": "state"})
        def test_port(snapshot):
            snapshot.trace(lambda: run(snapshot.tap, "float32", "u", float(os.environ.get("RATE", 0.02))))
    """)
    project.update()
    project.pytest().expect(0, "2 passed")
    project.pytest(RATE=0).expect(1, "u moves 0% as far as that of the reference")


def test_what_follows_a_coarser_step_is_judged_at_its_precision(project):
    project.test("""
        def run(tap, dtype, factor=1.0):
            x = tap(np.random.default_rng(0).normal(size=512).astype(dtype), "low").astype(np.float32)
            return float(tap(x * np.float32(3 * factor), "high").std())

        def test_reference(snapshot):
            snapshot.trace(lambda: run(snapshot.tap, "float32"))

        def test_port(snapshot):
            factor = float(os.environ.get("FACTOR", 1))
            snapshot.trace(lambda: run(snapshot.tap, "float16", factor), against="test_reference")
    """)
    project.update()
    project.pytest().expect(0, "2 passed")
    project.pytest(FACTOR=1.003).expect(1, "first differs at high")


def test_where_leaves_out_the_padding_and_still_hands_on_the_golden(project):
    project.test("""
        MASK = np.arange(8) >= np.array([[0], [5]])

        def run(tap, padding, factor=1.0):
            x = np.random.default_rng(0).normal(size=(2, 8, 32)).astype(np.float32) * np.float32(factor)
            x[~MASK] = padding
            return tap(x, "block")[:, 0]

        def test_reference(snapshot):
            snapshot.trace(lambda: run(snapshot.tap, 1e3))

        def test_port(snapshot):
            where = None if "WHOLE" in os.environ else MASK.astype(int)
            factor = float(os.environ.get("FACTOR", 1))
            snapshot.trace(lambda: run(snapshot.tap, np.nan, factor), against="test_reference", where=where)
    """)
    project.update()
    project.pytest().expect(0, "2 passed")
    project.pytest(WHOLE=1).expect(1, "first differs at block")
    project.pytest(FACTOR=1.0001).expect(1, "first differs at block", "scaled by 1.0001")
