import shutil

import pytest

from snapshot.store.model import Place
from support.commands import command, recorded, recorded_tests
from support.optional import require
from support.plugins import subtests_plugins
from support.scratch import Scratch
from support.values import golden, save

HERE, NEAR, FAR = "cpu-x86_64-avx2", "cpu-x86_64-avx512", "cuda-sm90-h100"


def record(project, file, keys, hardware=(HERE, NEAR, FAR), value=1):
    """Each key is like "test name" or "test name dtype"."""
    goldens = [golden(value, **dict(zip(("test", "name", "dtype"), key.split(), strict=False))) for key in keys]
    for one in hardware:
        save(project.root / "goldens", goldens, Place(file, one))


def pruned(project, *arguments, code=0, **options):
    """What `prune --yes` deletes."""
    before = recorded(project)
    result = project.snapshot("prune", "--yes", *arguments, hardware=HERE, **options)
    assert result.code == code, result.output
    after = recorded(project)
    assert after.items() <= before.items()
    return {" ".join(filter(None, key[1:])) for key in before.keys() - after.keys()}


def everywhere(*keys):
    return {f"{key} {hardware}" for key in keys for hardware in (HERE, NEAR, FAR)}


@pytest.fixture
def stale(project):
    """One unused golden of each kind; gives what should go."""
    project.test("""
        from snapshot import matrix

        def test_kept(snapshot):
            snapshot.check(1, name="out")

        def test_plain():
            pass

        @pytest.mark.xdist_group("one")
        @pytest.mark.parametrize("n", [1])
        def test_sizes(snapshot, n):
            snapshot.check(1, name="out")

        class TestOps:
            @matrix(device=["cpu", "tpu"], dtype=["float32"])
            def test_add(self, snapshot, device, dtype):
                snapshot.check(1, name="out")

        @pytest.mark.golden(id="given")
        def test_marked(snapshot):
            snapshot.check(1, name="out")
    """)
    project.write("conftest.py", "import sys\nsys.modules.update(torch=None, jax=None, tensorflow=None)")
    used = ["test_kept out", "test_sizes[1] out", "TestOps::test_add out float32", "given out"]
    here = ["test_kept old", "test_plain out", "test_sizes[2] out", "TestOps::test_add out float16"]
    gone = ["test_gone out", "test_gone[1] out", "TestOps::test_gone out", "TestGone::test_add out", "test_marked out"]
    record(project, "test_it.py", used + here + gone)
    record(project, "sub/test_deleted.py", ["test_deleted out"])
    return everywhere("test_deleted out") | {f"{key} {HERE}" for key in here + gone}


def test_unused_goldens_are_listed_and_deleted_only_with_yes(project, stale):
    files = project.files()
    project.snapshot("prune", hardware=HERE).expect(
        0,
        f"sub/test_deleted.py::test_deleted out on {HERE}, {NEAR}, {FAR}: its file is gone",
        f"test_it.py::TestGone::test_add out on {HERE}: its test is gone",
        f"  test_it.py::TestGone::test_add out on {NEAR}, {FAR}: no such test was found here",
        f"`snapshot prune --yes --hardware {NEAR} --hardware {FAR}`",
        f"test_it.py::test_sizes[2] out on {HERE}: its parameter is gone",
        f"test_it.py::TestOps::test_add out [float16] on {HERE}: its parameter is gone",
        f"test_it.py::test_kept old on {HERE}: its test passed without using it",
        f"{len(stale)} unused goldens: add --yes",
    )
    assert project.files() == files
    assert pruned(project) == stale
    assert not (project.root / "goldens/sub").exists()
    command(project, "verify").expect(0)
    assert "unused golden" not in project.pytest(hardware=HERE).expect(0).output


@pytest.mark.parametrize("mode", ["loadgroup", pytest.param("each", marks=pytest.mark.slow)])
def test_xdist_prunes_the_same(project, stale, mode):
    project.plugins = ["xdist"]
    assert pruned(project, "-n2", f"--dist={mode}") == stale


def test_a_full_run_counts_them(project, stale):
    project.plugins = ["xdist"]
    project.configure("strict = false")
    for arguments in ([], [".", "-n1"]):
        project.pytest(*arguments, hardware=HERE).expect(0, f"{len(stale)} unused goldens: see `snapshot prune`")


def test_collecting_alone_finds_the_files_and_tests_that_are_gone(project, stale):
    gone = {key for key in stale if any(word in key.lower() for word in ("gone", "marked", "deleted"))}
    assert pruned(project, "--collect-only") == gone


def test_naming_a_hardware_deletes_what_is_listed_for_it_and_no_other(project, stale):
    gone = {key for key in stale if any(word in key.lower() for word in ("gone", "marked", "deleted"))}
    assert pruned(project, "--hardware", "CUDA-*") == {key.replace(HERE, FAR) for key in gone if HERE in key}
    project.snapshot("prune", "--yes", "--hardware", "rocm", hardware=HERE).expect(0, "no unused goldens on rocm")


def test_a_path_keeps_the_goldens_of_absent_files_elsewhere(project, stale):
    assert pruned(project, "test_it.py") == stale - everywhere("test_deleted out")


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    project = Scratch(tmp_path_factory.mktemp("template"))
    tests = """
        @pytest.mark.parametrize("n", [1, 2])
        def test_sizes(snapshot, n):
            if n == 1 and "FAULT" in os.environ:
                exec(compile(os.environ["FAULT"], "fault", "exec"))
            snapshot.check(1, name="out")

        @pytest.mark.parametrize("dtype", ["float16", "float32"])
        def test_dtypes(snapshot, dtype):
            snapshot.check(1, name=dtype, dtype="float32")

        class TestOps:
            @pytest.mark.slow
            def test_add(self, snapshot):
                snapshot.check(1, name="out")

        @pytest.mark.golden(id="shared")
        class TestShared:
            def test_one(self, snapshot):
                snapshot.check(1, name="one")

        @pytest.mark.golden(id="shared")
        def test_two(snapshot):
            snapshot.check(1, name="two")

        for name in ["test_made"]:
            vars()[name] = lambda snapshot: snapshot.check(1, name="out")
    """
    keys = ["test_sizes[1] out", "test_sizes[2] out", "TestOps::test_add out", "shared one", "shared two"]
    keys += ["test_dtypes float16 float32", "test_dtypes float32 float32", "test_made out"]
    for file in ("test_a.py", "test_b.py", "sub/test_c.py"):
        project.test(tests, file)
        record(project, file, keys, [HERE, FAR])
    project.write(
        "conftest.py",
        """
        import os

        def pytest_collection_modifyitems(items):
            if "SHARD" in os.environ:
                del items[::2]
        """,
    )
    # It shows that prune did its work, and gives a full run something to count.
    record(project, "test_deleted.py", ["test_deleted out"], [HERE])
    return project


PARTIAL = {
    "-k": (["-k", "float16 or two or 1"], {}, 0),
    "-k that takes nothing": (["-k", "nothing"], {}, 0),
    "-m": (["-m", "not slow"], {}, 0),
    "node ids": (["test_a.py::test_sizes[1]", "test_a.py::test_two", "test_b.py::TestShared"], {}, 0),
    "--deselect": (["--deselect=test_a.py::test_sizes[2]", "--deselect=test_b.py::TestShared"], {}, 0),
    "--ignore": (["--ignore=sub", "--ignore-glob=*_b.py"], {}, 0),
    "python_functions": (["-o", "python_functions=test_one test_two test_made"], {}, 0),
    "-x": (["-x"], {"FAULT": "1 / 0"}, 1),
    "--setup-only": (["--setup-only"], {}, 0),
    "a shard": ([], {"SHARD": 1}, 0),
    "a subfolder": ([], {"cwd": "sub"}, 0),
    "Ctrl-C": ([], {"FAULT": "raise KeyboardInterrupt"}, 1),
    "pytest.exit": ([], {"FAULT": "pytest.exit('enough', 0)"}, 2),
}


@pytest.fixture
def suite(template, project):
    shutil.copytree(template.root, project.root, dirs_exist_ok=True)
    return project


@pytest.mark.parametrize("how", PARTIAL)
def test_a_partial_run_prunes_nothing_that_is_in_use(suite, how):
    arguments, options, code = PARTIAL[how]
    spared = how in ("node ids", "Ctrl-C", "pytest.exit")
    assert pruned(suite, *arguments, code=code, **options) == (set() if spared else {f"test_deleted out {HERE}"})


def test_the_same_goldens_are_pruned_once_their_checks_are_gone(suite):
    path = suite.root / "test_a.py"
    path.write_text(path.read_text().replace("snapshot.check(", "dict(value="))
    own = {key for key in recorded(suite) if key[0] == "test_a.py" and key[4] == HERE}
    assert len(pruned(suite) - {f"test_deleted out {HERE}"}) == len(own) == 8


@pytest.mark.parametrize("how", ["-k", "node ids", "--ignore", "-x", "a shard", "a subfolder"])
def test_a_partial_run_counts_nothing(suite, how):
    arguments, options, code = PARTIAL[how]
    assert "unused golden" not in suite.pytest(*arguments, hardware=HERE, **options).expect(code).output


def test_last_failed_prunes_nothing_that_is_in_use(suite):
    suite.pytest("test_a.py", hardware=HERE, FAULT="1 / 0").expect(1)
    assert pruned(suite, "--lf") == {f"test_deleted out {HERE}"}


def test_a_crash_prunes_nothing_that_is_in_use(suite):
    assert pruned(suite, code=9, FAULT="os._exit(9)") == set()
    suite.plugins = ["xdist"]
    assert pruned(suite, "-n1", "test_a.py", code=1, FAULT="os._exit(9)") == set()


def test_a_test_that_did_not_pass_keeps_its_goldens(project):
    project.plugins = [*subtests_plugins(), "rerunfailures"]
    project.test("""
        import unittest

        @pytest.fixture
        def broken_teardown():
            yield
            1 / 0

        @pytest.mark.skip
        def test_marked_skip(snapshot): ...
        def test_skips(snapshot): pytest.skip()
        def test_skips_without_the_fixture(): pytest.importorskip("no_such_module")
        def test_fails(snapshot): 1 / 0
        def test_misses_another(snapshot): snapshot.check(1, name="renamed")
        def test_teardown(snapshot, broken_teardown): ...
        def test_setup(snapshot, no_such_fixture): ...
        @pytest.mark.xfail
        def test_xfail(snapshot): 1 / 0
        @pytest.mark.xfail
        def test_xpass(snapshot): ...
        @pytest.mark.parametrize("n", [])
        def test_no_parameters(snapshot, n): ...

        @pytest.mark.flaky(reruns=1)
        def test_retried(snapshot, request):
            assert request.node.execution_count == 2

        def test_subtest(subtests, request):
            with subtests.test():
                pytest.skip()

        @pytest.mark.parametrize("dtype", ["float32", pytest.param("float16", marks=pytest.mark.skip)])
        def test_dtypes(snapshot, dtype): ...

        @pytest.mark.usefixtures("snapshot")
        class TestUnit(unittest.TestCase):
            def test_subtest(self):
                with self.subTest():
                    self.skipTest("no")

        def test_passes(snapshot): ...
    """)
    tests = "marked_skip skips skips_without_the_fixture fails misses_another teardown setup xfail xpass retried"
    keys = [f"test_{name} out" for name in [*tests.split(), "no_parameters[1]", "subtest", "passes"]]
    record(project, "test_it.py", [*keys, "test_dtypes out float16", "TestUnit::test_subtest out"])
    assert pruned(project, code=1) == {f"test_passes out {HERE}"}


def test_files_that_were_not_collected_cleanly_keep_their_goldens(project):
    sources = {
        "test_gpu.py": "pytest.importorskip('no_such_module')",
        "test_skipped.py": "pytest.skip('no', allow_module_level=True)",
        "test_import.py": "import no_such_module",
        "test_syntax.py": "def (",
        "test_class.py": "class TestBad:\n    @pytest.mark.parametrize('n', [1])\n    def test_it(self): ...",
        "ignored/test_ignored.py": "",
        "test_emptied.py": "",
    }
    project.write("conftest.py", "collect_ignore = ['ignored']")
    for file, source in sources.items():
        project.test(source, file)
        record(project, file, [f"{file.removesuffix('.py')} out"])
    (project.root / "test_link.py").symlink_to("unmounted/test_link.py")
    record(project, "test_link.py", ["test_link out"])
    assert "unused golden" not in project.pytest("--continue-on-collection-errors").expect(1).output
    assert pruned(project, code=1) == {f"test_emptied out {HERE}"}


def test_tests_that_exist_only_on_other_machines_keep_their_goldens(project):
    project.test("""
        GPU = False
        if GPU:
            from shared import TestImported, Base

            def test_gpu(snapshot): ...

            @pytest.mark.golden(id="given")
            def test_marked(snapshot): ...

            class TestInherits(Base): ...

        class TestOps:
            def test_cpu(self): ...
            if GPU:
                def test_gpu(self, snapshot): ...
    """)
    kept = ["test_gpu[1]", "given", "TestImported::test_it", "TestInherits::test_it", "TestOps::test_gpu"]
    record(project, "test_it.py", [f"{test} out" for test in [*kept, "test_gone"]])
    project.test(
        """
        for device in ["cpu"]:
            globals()[f"test_add_{device}"] = lambda: None
        """,
        "test_generated.py",
    )
    record(project, "test_generated.py", ["test_add_cuda out"], [FAR])
    record(project, "test_generated.py", ["test_mul_cpu out"], [HERE])
    assert pruned(project) == {f"test_gone out {HERE}", f"test_mul_cpu out {HERE}"}


def test_cases_that_a_library_generates_only_on_a_gpu_keep_their_goldens(project):
    require("parameterized")
    project.test("""
        import unittest
        from parameterized import parameterized

        @pytest.fixture(autouse=True)
        def attach(request, snapshot):
            request.instance.check = snapshot.check

        class TestOps(unittest.TestCase):
            @parameterized.expand(["cpu", "gpu"] if "GPU" in os.environ else ["cpu"])
            def test_add(self, name):
                self.check(1, name="out")
    """)
    project.update("--all", hardware=HERE, GPU=1)  # The GPU's machine may have the same CPU as the laptop.
    project.update("--all", hardware=FAR, GPU=1)
    assert len(recorded(project)) == 4
    assert pruned(project) == set()
    assert "unused golden" not in project.pytest(hardware=HERE).expect(0).output


@pytest.mark.parametrize(
    "skip", ["pytest.importorskip('no_such_module')", "pytestmark = pytest.mark.skip", "__test__ = False"]
)
def test_a_renamed_file_that_runs_only_on_a_gpu_keeps_its_goldens(project, skip):
    record(project, "test_old.py", ["test_kernel out"], [FAR])
    project.test(f"{skip}\ndef test_kernel(snapshot): snapshot.check(1, name='out')", "test_new.py")
    project.test("pytest.importorskip('no_such_module')", "test_also_skipped.py")
    files = project.files()
    project.snapshot("prune", "--yes", hardware=HERE).expect(0, "kept 1", "snapshot move test_old.py test_new.py")
    assert project.files() == files
    assert pruned(project, "--ignore=test_new.py") == set()


def test_a_renamed_file_that_was_recorded_again_here_keeps_the_goldens_of_other_hardware(project):
    record(project, "test_old.py", ["test_it out"])
    project.test("def test_it(snapshot): snapshot.check(2, name='out')", "test_new.py")
    project.update(hardware=HERE)
    assert pruned(project) == {f"test_it out {HERE}"}


def test_a_check_that_an_option_turns_off_is_unused(project):
    project.test("""
        def test_it(snapshot):
            if "THOROUGH" in os.environ:
                snapshot.check(1, name="out")
    """)
    record(project, "test_it.py", ["test_it out"])
    assert pruned(project) == {f"test_it out {HERE}"}


def test_a_store_that_was_written_during_the_run_stays(project):
    project.test("""
        import subprocess, sys

        def test_long():
            with open("test_it.py", "a") as file:
                file.write("def test_new(snapshot): snapshot.check(1)\\n")
            subprocess.run([sys.executable, "-m", "snapshot", "update", "-k", "test_new"], check=True)
    """)
    record(project, "test_it.py", ["test_gone out"], [HERE])
    project.snapshot("prune", "--yes", hardware=HERE).expect(2, "was written while the tests ran")
    assert recorded_tests(project) == {"test_gone", "test_new"}


def test_an_unreadable_store_stays_and_the_rest_is_pruned(project):
    record(project, "test_deleted.py", ["test_it out"], [HERE])
    project.write(f"goldens/test_deleted/{FAR}.h5", "version https://git-lfs.github.com/spec/v1")
    project.write("goldens/test_deleted/tolerances.toml", TOLERANCES)
    project.snapshot("prune", "--yes", hardware=HERE).expect(2, "deleted 1 unused golden", "not pruned", "LFS pointer")
    assert set(project.files()) == {f"test_deleted/{FAR}.h5"}


def test_a_damaged_store_for_any_hardware_hides_no_unused_golden_of_this_one(project):
    project.test("def test_it(): ...")
    record(project, "test_it.py", ["test_it out"], [HERE])
    project.write("goldens/test_it/any.h5", "damaged")
    project.snapshot("prune", hardware=HERE).expect(2, f"test_it out on {HERE}: its test passed", "not pruned")


def test_under_an_update_other_hardware_is_not_called_borrowed(project):
    project.test("def test_it(snapshot): ...")
    record(project, "test_it.py", ["test_it out"])
    result = project.snapshot("prune", "--goldens-update", hardware=HERE).expect(0, "1 unused golden")
    assert "borrowed" not in result.output


def test_bad_arguments_prune_nothing(project, stale):
    assert pruned(project, "test_typo.py", code=2) == set()


TOLERANCES = f"""
    format_version = 1
    [[tolerance]]
    test = "test_it"
    name = "out"
    hardware = "{HERE}"
    digest = "{"0" * 32}"
    same = {{ largest = 0.0 }}
    other = {{ largest = 0.0 }}
    noise = []
"""


@pytest.mark.parametrize(("file", "name"), [("test_it.py", "out"), ("test_renamed.py", "out"), ("test_it.py", "new")])
def test_a_rename_that_the_run_shows_is_not_pruned(project, file, name):
    record(project, "test_it.py", ["test_old out", "test_on_gpus_only out"])
    record(project, "test_deleted.py", ["test_deleted other"], value=2)
    project.test(f"def test_new(snapshot): snapshot.check(1, name={name!r})", file)
    project.snapshot("prune", "--yes", hardware=HERE).expect(
        1, f"kept those of test_it.py, since {file}::test_new lacks a golden", "deleted 3 unused"
    )
    assert recorded_tests(project) == {"test_old", "test_on_gpus_only"}
    command(project, "accept").expect(0)
    assert pruned(project, "--hardware=*") == everywhere("test_old out", "test_on_gpus_only out")
