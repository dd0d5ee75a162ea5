"""`rms`, `up_to`, `ignore` and `tolerances`, and the corners of the older options."""

import ml_dtypes
import numpy as np
import pytest

from snapshot.compare.options import OptionSet, parse_options
from snapshot.compare.paths import path_matches
from snapshot.compare.tolerance import Policy
from snapshot.compare.verdict import compare
from support.values import passes, report, value

RNG = np.random.default_rng(0)
VECTORS = np.linalg.qr(RNG.normal(size=(2, 6, 6)))[0]


def passes_as(dtype, golden, actual, **options):
    option_sets = (OptionSet(parse_options(options), "the call"),) if options else ()
    return compare(value(golden), value(actual), Policy(option_sets, dtype)).passed


def test_outliers_never_excuse_every_element():
    assert not passes(1.0, 500.0, outliers=3)
    assert not passes([1, 2], [5, 6], outliers=3)
    assert passes([1.0, 2.0], [1.0, 500.0], outliers=3)


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2"])
@pytest.mark.parametrize("golden", [np.float32(3), np.linspace(1, 2, 500, dtype=np.float32)])
def test_a_wide_result_of_a_float8_test_may_not_be_a_quarter_too_large(dtype, golden):
    assert not passes_as(dtype, golden, golden * np.float32(1.24))
    assert passes_as(dtype, golden, golden * np.float32(1.01))


def test_ulps_are_those_of_the_dtype_that_a_float_was_computed_in():
    moved = float(np.float32(1) + 2 * np.finfo(np.float32).eps)
    assert passes_as("float32", 1.0, moved, ulps=2)
    assert not passes_as("float32", 1.0, moved, ulps=1)
    assert not passes_as("", 1.0, moved, ulps=2)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.complex64])
def test_rms_bounds_the_errors_together(dtype):
    golden = np.full(100, 100, dtype)
    actual = golden.copy()
    actual[0] = 80
    assert passes(golden, actual, rms=2) and not passes(golden, actual, rms=1.9)
    assert not passes(golden, actual, rms=2, atol=19)
    assert "the RMS error is 2, allowed 1.9" in (text := report(golden, actual, rms=1.9))
    assert "would pass with rms=2" in text and "e+308" not in text


def test_rms_excuses_no_nan_and_no_integer_beside_floats():
    assert not passes([1.0, 2.0], [1.0, np.nan], rms=100)
    assert not passes({"x": 1.0, "id": 1}, {"x": 1.0, "id": 2}, rms=100)


@pytest.mark.parametrize("dtype", [np.float64, np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, np.int16])
def test_up_to_allows_its_flips_and_no_others(dtype):
    golden = (VECTORS * 100).astype(dtype)
    signs = np.array([[1, -1, 1, 1, -1, 1], [-1, 1, 1, 1, 1, 1]])
    flips = {"sign": -1, "column_sign": signs[:, None, :], "row_sign": signs[:, :, None], None: 1 - 2 * np.eye(6)}
    for flipped, factor in flips.items():
        actual = (golden.astype(float) * factor).astype(dtype)
        for up_to in ("sign", "column_sign", "row_sign"):
            assert passes(golden, actual, up_to=up_to) == (flipped in (up_to, "sign"))


def test_up_to_allows_a_phase_but_no_sign_for_each_element_of_a_vector():
    golden = VECTORS[0] + 1j * VECTORS[1]
    assert passes(golden, golden * np.exp(1j * np.arange(6)), up_to="column_sign")
    assert not passes(golden, golden * np.exp(1j * np.arange(6)), up_to="sign")
    assert not passes(golden, golden * 1.01j, up_to="sign")
    for up_to in ("column_sign", "row_sign"):
        assert not passes([1.0, 2.0, 3.0], [1.0, -2.0, 3.0], up_to=up_to)


@pytest.mark.parametrize(
    ("pattern", "path", "expected"),
    [
        ("layers.*", '["layers.0.bias"]', True),
        ("model.layers.0.bias", 'model["layers.0.bias"]', True),
        ('["layers.0.bias"]', '["layers.0.bias"]', True),
        ("run", "run.seconds", True),
        ("run", "running", False),
        ("a", '["a.b"]', False),
        ("x[1]", "x[1][0].y", True),
        ("h.3", "<h.3#2@float16>[0]", True),
        ("h.3#1", "<h.3>", True),
        ("h.3", "<h.30>", False),
        ("weights.*.bias", '<weights#7>["up.bias"]', True),
    ],
)
def test_paths_match_as_people_type_them(pattern, path, expected):
    assert path_matches(pattern, path) == expected


RUN = """
    def test_it(snapshot):
        moved = float(os.environ.get("MOVED", 0))
        value = {"up.bias": 1.0 + moved, "loss": float(os.environ.get("LOSS", 2)), "steps": 3 + int(moved > 0)}
        value["run"] = {"seconds": moved, "handle": object(), **({"pid": 7} if moved else {})}
        snapshot.check(value, ignore=["run.*", "absent"], tolerances={"*.bias": {"atol": 0.1}, "steps": {"atol": 1}})
"""


def test_options_by_path_hold_in_the_test_and_in_the_review(project):
    project.test(RUN)
    project.update()
    project.pytest(MOVED=0.05).expect(0)
    project.pytest(MOVED=0.5).expect(1, "atol=0.1 (the call, for *.bias)")
    project.pytest(MOVED=0.05, LOSS=2.01).expect(1, "loss")
    project.update("--all", "--pending", MOVED=0.05)
    project.snapshot("diff", "--pending").expect(0, "1 within tolerance")


def test_a_pattern_of_a_call_must_match_and_a_full_run_names_rules_that_match_nothing(project):
    project.test("""
        @pytest.mark.golden(tolerances={"elsewhere": {"atol": 1}})
        def test_it(snapshot):
            weights = {"layers.0.bias": float(os.environ.get("BIAS", 1)), "at": os.getpid()}
            snapshot.check(weights, tolerances={os.environ.get("PATTERN", "at"): {"exact": True}})
    """)
    rules = [
        'path = "layers.*"\natol = 1',
        'ignore = ["at"]',
        'path = "layer.*"\natol = 9',
        'hardware = "tpu-*"\natol = 9',
    ]
    project.configure("".join(f"[[tool.snapshot.tolerance]]\n{rule}\n" for rule in rules))
    project.update()
    output = project.pytest(BIAS=1.5).expect(0, "matched no check in this run: pyproject.toml, rule 3").output
    assert "rule 1" not in output and "rule 4" not in output
    assert "rule 3" not in project.pytest("-k", "test_it").expect(0).output
    project.pytest(PATTERN="layer.*").expect(1, "tolerances has 'layer.*', which matches nothing in this value")


def test_a_trace_can_leave_out_steps_and_set_their_options(project):
    project.test("""
        def test_it(snapshot):
            def run():
                for _ in range(int(os.environ["N"])):
                    snapshot.tap(1.0, "log")
                snapshot.tap({"x": float(os.environ["N"]), "pid": os.getpid()}, "state")
            snapshot.trace(run, ignore=["log", "state.pid"], tolerances={"state": {"atol": 1.5}})
    """)
    project.update(N=2)
    project.pytest(N=1).expect(0)
    project.pytest(N=4).expect(1, "first differs at state")


@pytest.mark.parametrize(("path", "expected"), [("picture", True), ("*", False)])
def test_a_rules_rms_reaches_the_integers_that_it_names(path, expected):
    was, now = ({"picture": np.full(9, grey, np.uint8), "loss": 1.0} for grey in (100, 101))
    rule = OptionSet(parse_options({"rms": 2}), "a rule", is_rule=True, path=path)
    assert compare(value(was), value(now), Policy((rule,))).passed == expected
