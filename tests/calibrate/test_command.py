import shutil
import tomllib

import pytest

from support.commands import command

OLD, NEW, THIRD = "cuda-sm80-a100", "cuda-sm90-h100", "cuda-sm100-b200"
FILE = "goldens/test_it/tolerances.toml"
NOISY = """
    def noisy(size=1000):
        seed = None if "CHANCE" in os.environ else 1
        noise = float(os.environ.get("CHANCE") or os.environ.get("NOISE", 0))
        values = np.linspace(1, 2, size) * float(os.environ.get("FACTOR", 1))
        return (values * (1 + noise * np.random.default_rng(seed).uniform(-1, 1, size))).astype("float32")
"""
TWO_TESTS = f"""{NOISY}
    def test_a(snapshot):
        snapshot.check({{"out": noisy(), "steady": np.ones(3), "steps": 3}}, name="out")

    def test_b(snapshot):
        snapshot.check(noisy(), name="out")
"""


def entries(project):
    return tomllib.loads((project.root / FILE).read_text("utf-8"))["tolerance"]


def test_other_setups_get_the_wide_bound_and_the_recording_setup_does_not(project):
    project.test(TWO_TESTS)
    project.update(hardware=OLD)
    goldens = project.files()
    project.pytest(hardware=NEW, NOISE=1e-2).expect(1, "2 failed")
    pending = project.files("goldens-pending")

    project.snapshot("calibrate", "--env", f"SNAPSHOT_HARDWARE={NEW} NOISE=1e-2", hardware=OLD).expect(
        0, "measured 2 goldens: 2 with noise", f"wrote {FILE} (2 arrays)", "better recorded per hardware"
    )
    after = project.files()
    assert after.pop("test_it/tolerances.toml")
    assert after == goldens
    assert pending.items() <= project.files("goldens-pending").items()
    assert [(entry["test"], entry.get("path"), entry["hardware"]) for entry in entries(project)] == [
        ("test_a", "out", OLD),
        ("test_b", None, OLD),
    ]
    (noise,) = entries(project)[0]["noise"]
    assert (noise["setup"], noise["on"], noise["run"]) == ("other", OLD, f"NOISE=1e-2 SNAPSHOT_HARDWARE={NEW}")

    project.pytest(hardware=THIRD, NOISE=1.2e-2).expect(0)
    project.pytest(hardware=OLD, NOISE=1e-2, OMP_NUM_THREADS=61).expect(0)
    project.pytest(hardware=NEW, NOISE=5e-2).expect(
        1, "2 failed", f"calibrated for another setup in {FILE}", "the noise measured was 0.0056", "NOISE=1e-2"
    )
    project.pytest(hardware=NEW, FACTOR=1.015).expect(1, "2 failed", "their RMS is")
    project.pytest(hardware=OLD, NOISE=1e-2).expect(1, "2 failed", "for the same setup", "no noise was measured")

    project.update("-k", "test_b", hardware=OLD, FACTOR=3)
    project.pytest("-k", "test_b", hardware=NEW, FACTOR=3, NOISE=1e-2).expect(1, "is for an earlier golden")


def test_the_file_depends_on_the_runs_alone_and_a_partial_run_keeps_the_rest(project):
    project.test(TWO_TESTS)
    project.update(hardware=OLD)
    first, second = "OMP_NUM_THREADS=61 NOISE=1e-3", "OMP_NUM_THREADS=62 NOISE=2e-3"
    project.snapshot("calibrate", "--env", first, "--env", second, hardware=OLD).expect(0)
    written, (a, b) = project.files(), entries(project)
    (project.root / FILE).unlink()
    project.write("sub/README", "")
    project.snapshot("calibrate", "--env", second, "--env", first, "..", cwd="sub", hardware=OLD).expect(0)
    assert project.files() == written

    project.snapshot("calibrate", "-k", "test_b", "--env", first, hardware=OLD).expect(0, "measured 1 golden:")
    assert entries(project)[0] == a
    assert entries(project)[1]["other"]["largest"] == pytest.approx(b["other"]["largest"] / 2, rel=0.02)
    project.snapshot("calibrate", "--env", "HARMLESS='a b'", hardware=OLD).expect(0, f"removed {FILE}")
    assert not (project.root / FILE).exists()


def test_every_run_takes_the_tests_that_failed_last(project):
    project.test(TWO_TESTS)
    project.update(hardware=OLD)
    project.pytest("-k", "test_b", hardware=NEW, NOISE=1e-2).expect(1)
    project.snapshot("calibrate", "--lf", "--env", f"SNAPSHOT_HARDWARE={NEW} NOISE=1e-2", hardware=OLD).expect(0)
    assert [entry["test"] for entry in entries(project)] == ["test_b"]


def test_a_regression_is_not_taken_for_noise_but_chance_is(project):
    project.test(TWO_TESTS)
    project.update(hardware=OLD)
    arguments = "calibrate", "--env", f"SNAPSHOT_HARDWARE={NEW}"
    project.snapshot(*arguments, hardware=OLD, FACTOR=1.01).expect(1, "this is a change and not noise")
    assert not (project.root / FILE).exists()
    project.snapshot(*arguments, hardware=OLD, CHANCE=1e-3).expect(0, "unchanged settings, 5 times")
    project.pytest(hardware=OLD, CHANCE=1e-3).expect(0)


def test_what_is_no_noise_is_reported_and_the_rest_calibrated(project):
    project.test(f"""{NOISY}
    VALUES = {{
        "shape": (np.ones(3), np.ones(4)),
        "integer": ([1, 2], [1, 3]),
        "text": ("a", "b"),
        "nan": ([1.0, 2.0], [1.0, np.nan]),
        "large": ([1.5, 2.0], [1.5, 0.0]),
        "whole": ([1.0, 2000.0], [1.0, 2001.0]),
    }}

    @pytest.mark.parametrize("case", VALUES)
    def test_it(snapshot, case):
        snapshot.check(VALUES[case]["NOISE" in os.environ])

    def test_noisy(snapshot):
        snapshot.check(noisy())

    def test_breaks(snapshot):
        snapshot.check(noisy())
        assert "NOISE" not in os.environ, "broken on purpose"
    """)
    project.update()
    project.snapshot("calibrate", "--env", "NOISE=1e-3").expect(
        1,
        "another shape",
        *(f"test_it[{case}] #1 on" for case in ("integer", "large", "whole")),
        "this cannot be noise",
        "the text differs",
        "to or from NaN or infinity",
        "tests failed with NOISE=1e-3",
        "broken on purpose",
    )
    assert [entry["test"] for entry in entries(project)] == ["test_noisy"]


def test_artifacts_add_other_hardware(project, tmp_path):
    project.test(TWO_TESTS)
    project.update(hardware=OLD)
    project.pytest(hardware=NEW, NOISE=1e-3).expect(1)
    archive = shutil.make_archive(tmp_path / "h100", "zip", project.root / "goldens-pending")
    project.snapshot("calibrate", "--from", archive, "--env", "A=1", hardware=OLD).expect(0)
    assert [noise["on"] for noise in entries(project)[0]["noise"]] == [NEW]
    project.pytest(hardware=NEW, NOISE=1e-3).expect(0)


def test_by_default_it_tries_this_cpus_other_kernels_and_thread_counts(project):
    project.test("""
        def test_it(snapshot):
            rng = snapshot.rng
            a, b = rng.standard_normal((2, 200, 200), "float32")
            snapshot.check(np.exp(a) @ b * (1 + 1e-3 * (os.environ.get("ATEN_CPU_CAPABILITY") == "default")))
    """)
    project.update(ATEN_CPU_CAPABILITY="")
    project.snapshot("calibrate", "-W", "error", ATEN_CPU_CAPABILITY="").expect(0, " kernels; ", " thread")
    assert any(noise["run"].endswith("kernels") for noise in entries(project)[0]["noise"])
    project.pytest(ATEN_CPU_CAPABILITY="default").expect(0)


def test_unusable_input_changes_nothing(project):
    for text in ("", "A", "=1", "A='1"):
        command(project, "calibrate", "--env", text).expect(2, "--env takes variables like")
    command(project, "calibrate", "--from", ".").expect(2, "no pending values")
    project.snapshot("calibrate").expect(2, "no tests ran")
    project.test(TWO_TESTS)
    project.snapshot("calibrate", "--env", "A=1").expect(1, "it has no golden")
    assert not project.files()

    project.update()
    project.write(FILE, "<<<<<<< ours")
    project.pytest().expect(0)  # no value differs, so it is not read
    project.pytest(NOISE=1e-6).expect(1, "2 failed", f"{FILE} is damaged", "delete it")
    project.snapshot("calibrate").expect(2, f"{FILE} is damaged")
    assert (project.root / FILE).read_text() == "<<<<<<< ours"
