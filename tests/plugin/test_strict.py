"""A test that passes without using a golden of its own hardware fails, and says how to remove it."""

import re
import shlex

import pytest

from support import fake_gpu
from support.commands import recorded

CPU, ARM, H100 = "cpu-x86_64-avx2", "cpu-arm64", "cuda-sm90-h100"
TESTS = """
OLD = "OLD" in os.environ

def test_dropped(snapshot):
    snapshot.check(1, name="kept")
    if OLD:
        snapshot.check(2, name="dropped")

if OLD:
    def test_no_fixture(snapshot):
        snapshot.check(1, name="out")
else:
    def test_no_fixture():
        pass

@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_dtypes(snapshot, dtype):
    if OLD or dtype == "float32":
        snapshot.check(np.ones(2, dtype), name="out")

def test_anywhere(snapshot):
    if OLD:
        snapshot.check("text", name="out", hardware="any")

@pytest.fixture
def checks_last(snapshot):
    yield
    snapshot.check(1, name="last")

def test_teardown(checks_last):
    pass

def test_late_fixture(request):
    request.getfixturevalue("snapshot").check(1)

def test_skipped(snapshot):
    if not OLD:
        pytest.skip()
    snapshot.check(1)

def test_reference(snapshot):
    snapshot.check(1, name="one")

@pytest.mark.golden(id="test_reference")
class TestSharing:
    def test_it(self, snapshot):
        snapshot.check(2, name="two")

@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_one_dtype_for_all(snapshot, dtype):
    snapshot.check(dtype, name=f"error in {dtype}", dtype="float32")

@pytest.mark.parametrize("dtype", ["float32", "float64"] if OLD else ["float32"])
def test_fewer_cases(snapshot, dtype):
    snapshot.check(1, name="out")
"""
UNUSED = [
    "test_anywhere out on any",
    f"test_dropped dropped on {CPU}",
    f"test_dtypes out [float64] on {CPU}",
    f"test_no_fixture out on {CPU}",
]


@pytest.fixture
def dropped(project):
    project.test(TESTS)
    project.update(OLD=1, hardware=CPU)
    return project


def reported(result):
    """The goldens that the run's summary lists."""
    summary = result.output.partition("short test summary")[0].rpartition("passed without using")[2]
    return sorted(re.findall(r"^  test_it.py::(.*)$", summary, re.M))


def follow_advice(project, result, **options):
    """Run the first command that the output gives, and return the name and hardware of each golden that it deletes."""
    before = recorded(project)
    command = re.search(r"gone on purpose: snapshot (.*)", result.output)[1]
    project.snapshot(*shlex.split(command), **options).expect(0)
    return sorted((key[2], key[4]) for key in before.keys() - recorded(project).keys())


def test_a_test_fails_for_a_golden_that_it_left_unused(dropped):
    result = dropped.pytest(hardware=CPU).expect(1, "3 failed, 9 passed, 1 skipped, 1 error in")
    assert reported(result) == UNUSED
    dropped.plugins = ["rerunfailures"]
    dropped.pytest("-k", "dropped or no_fixture", "--reruns=1", hardware=CPU).expect(1, "2 failed", "2 rerun")


def test_without_strict_the_same_run_is_green(dropped):
    assert reported(dropped.pytest(OLD=1, hardware=CPU).expect(0)) == []
    dropped.configure("strict = false")
    assert reported(dropped.pytest(hardware=CPU).expect(0)) == UNUSED
    dropped.pytest("--goldens-strict", hardware=CPU).expect(1, "3 failed", "1 error")


def test_a_borrowed_golden_is_only_noted(dropped):
    dropped.plugins = ["xdist"]
    result = dropped.pytest("-n1", "-k", "not anywhere", hardware=ARM).expect(0)
    assert reported(result) == [f"{title} (borrowed)" for title in UNUSED[1:]]


@pytest.mark.parametrize(
    "selection",
    [["test_it.py::test_reference"], ["--lf", "-k", "reference"], ["test_it.py::test_one_dtype_for_all[float32]"]],
)
def test_a_test_that_runs_alone_does_not_answer_for_one_that_shares_its_id(dropped, selection):
    assert reported(dropped.pytest(*selection, hardware=CPU).expect(0, "1 passed")) == []


def test_an_update_passes_and_its_command_removes_them_all(dropped):
    result = dropped.update(hardware=CPU)
    assert reported(result) == UNUSED
    assert len(follow_advice(dropped, result, hardware=CPU)) == len(UNUSED)
    dropped.pytest(hardware=CPU).expect(0)


LOOP = """
    from snapshot import matrix

    class TestOther:
        def test_it(self): ...

    if "OLD" in os.environ:
        def test_gone(snapshot):
            snapshot.check(1)

    {decorator}
    def test_loop(snapshot, request{parameters}):
        if "OLD" not in os.environ and request.node.name.endswith("[float16]"):
            pytest.skip()
        for n in range(5 if "OLD" in os.environ else 1):
            snapshot.check(n, name=f"step {{n}}"{options})
"""
# The test's decorator, its parameters and the options of its checks.
LOOPS = {
    "plain": ("", "", ""),
    "for all hardware": ("", "", ", hardware='any'"),
    "beside a skipped dtype": ("@matrix(dtype=['float32', 'float16'])", ", dtype", ""),
    "with dtype=": ("@matrix(dtype=['float32', 'float16'])", ", dtype", ", dtype=dtype"),
    "with a dtype that no case has": ("@matrix(dtype=['float32', 'int8'])", ", dtype", ", dtype='float64'"),
    "for all hardware, beside an absent device": ("@matrix(device=['cpu', 'tpu'])", ", device", ", hardware='any'"),
    "with an id of its own": ("@pytest.mark.golden(id='loop')", "", ""),
    "with a shared id": ("@pytest.mark.golden(id='loop')\n    @matrix(path=['fast', 'slow'])", ", path", ""),
    "with a known divergence": ("", "", ") or snapshot.check('OLD' in os.environ, name='known'"),
}


def test_a_loop_that_made_five_checks_makes_one(project):
    """The command of each failure works from the folder of the run, and removes nothing else."""
    project.write("conftest.py", "import sys\nsys.modules.update(torch=None, jax=None, tensorflow=None)")
    files = {f"test_{re.sub('[^a-z]', '_', kind)}.py": loop for kind, loop in LOOPS.items()}
    for file, (decorator, parameters, options) in files.items():
        project.test(LOOP.format(decorator=decorator, parameters=parameters, options=options), f"my tests/{file}")
    project.update(OLD=1)
    project.configure('[[tool.snapshot.known]]\nname = "known"\nreason = "it differs"')
    result = project.pytest(cwd="my tests").expect(1, f"passed without using {4 * len(files)} goldens")
    for file in files:
        before = recorded(project)
        command = re.search(rf"gone on purpose: snapshot (prune --yes --hardware \S+ {file}\S*)$", result.output, re.M)
        project.snapshot(*shlex.split(command[1]), cwd="my tests").expect(0)
        deleted = sorted((key[0], key[2]) for key in before.keys() - recorded(project).keys())
        assert deleted == [(f"my tests/{file}", f"step {n}") for n in range(1, 5)]
    project.pytest().expect(0)


@pytest.mark.parametrize(("recorded_cases", "cases"), [("loop", "float32"), ("float32", "loop")])
def test_a_case_that_gives_its_dtype_fails_alone_and_beside_one_that_never_ran(project, recorded_cases, cases):
    decorator, parameters, options = LOOPS["with dtype="]
    project.test(LOOP.format(decorator=decorator, parameters=parameters, options=options))
    project.update("-k", recorded_cases, OLD=1)
    result = project.pytest("-k", cases).expect(1, "passed without using 4 goldens")
    assert len(follow_advice(project, result)) == 4


@pytest.mark.parametrize("dtypes", [["float32"], ["float32", "float16"]])
def test_a_check_that_one_case_files_under_the_dtype_of_another(project, dtypes):
    project.test(f"""
        @pytest.mark.parametrize("dtype", ["float32", "float16"])
        def test_it(snapshot, dtype):
            snapshot.check(1, name="out")
            for filed in {dtypes} if dtype == "float16" and "DROP" not in os.environ else ():
                snapshot.check(2, name="master", dtype=filed)
    """)
    project.update()
    assert reported(project.pytest().expect(0)) == []
    if len(dtypes) == 1:
        project.pytest("-k", "float32").expect(0)
        project.snapshot("prune", "--yes", "--hardware=*", "test_it.py::test_it[float32]").expect(0, "no unused")
    result = project.pytest(DROP=1).expect(1)
    assert [name for name, _ in follow_advice(project, result, DROP=1)] == ["master"] * len(dtypes)


@pytest.mark.parametrize("has_cases", [True, False])
def test_a_check_for_all_hardware_that_only_one_device_makes(project, has_cases):
    fake_gpu.install(project)
    project.test(f"""
        DEVICES = ["cpu", "cuda"] if "FAKE_GPU" in os.environ else ["cpu"]
        if "cuda" in DEVICES:
            import torch

        def check_on(snapshot, device):
            snapshot.check(1, name="everywhere", hardware="any", device=device)
            if os.environ.get("DROP") != device:
                snapshot.check(2, name=f"only {{device}}", hardware="any", device=device)

        if {has_cases}:
            @pytest.mark.parametrize("device", DEVICES)
            def test_it(snapshot, device):
                check_on(snapshot, device)
        else:
            def test_it(snapshot):
                for device in DEVICES:
                    check_on(snapshot, device)
    """)
    project.update(**fake_gpu.H100)
    assert reported(project.pytest(**fake_gpu.H100).expect(0)) == []
    assert reported(project.pytest().expect(0)) == ["test_it only cuda on any (borrowed)"]
    project.pytest(DROP="cuda", **fake_gpu.H100).expect(1, "test_it only cuda on any")
    result = project.pytest(DROP="cpu", hardware=ARM).expect(1)
    assert follow_advice(project, result, DROP="cpu") == [("only cpu", "any")]


def test_each_command_names_all_functions_that_share_the_id(project):
    project.test("""
        pytestmark = pytest.mark.golden(id="shared")

        def test_first(snapshot):
            for name in os.environ["NAMES"]:
                snapshot.check(1, name=name)

        def test_second(snapshot):
            snapshot.check(1, name="c")
    """)
    project.update(NAMES="ab")
    result = project.pytest(NAMES="a").expect(1, "2 errors")
    assert [name for name, _ in follow_advice(project, result, NAMES="a")] == ["b"]


def test_a_trace_whose_error_is_caught_has_not_used_its_golden(project):
    project.test("""
        def test_it(snapshot):
            try:
                snapshot.trace(lambda: snapshot.tap(np.ones(2), "x")[int(os.environ["AT"])], name="run")
            except IndexError:
                pass
    """)
    project.update(AT=0)
    project.pytest(AT=0).expect(0)
    result = project.pytest(AT=5).expect(1, "passed without using 1 golden")
    assert [name for name, _ in follow_advice(project, result, AT=5)] == ["run"]


def test_workers_answer_together_for_a_shared_id(project):
    project.plugins = ["xdist"]
    decorator, parameters, options = LOOPS["with a shared id"]
    project.test(LOOP.format(decorator=decorator, parameters=parameters, options=options))
    project.update(OLD=1)
    project.pytest("-n2").expect(1, "2 errors", "passed without using 4 goldens")


@pytest.mark.parametrize("fixer", [fake_gpu.H100, {"hardware": ARM}], ids=["on the GPU", "on a laptop"])
def test_a_test_that_stops_checking_on_a_gpu(project, fixer):
    fake_gpu.install(project)
    project.test("""
        if "FAKE_GPU" in os.environ:
            import torch

        def test_it(snapshot):
            if "OLD" in os.environ:
                snapshot.check(1, name="out", device="cuda")  # As a tensor on the GPU names its device.
    """)
    project.update(OLD=1, **fake_gpu.H100)
    result = project.pytest(**fake_gpu.H100).expect(1, "1 failed")
    assert follow_advice(project, result, **fixer) == [("out", H100)]
    project.pytest(**fake_gpu.H100).expect(0)


def test_the_command_spares_what_other_hardware_checks_in_cases_that_do_not_run_here(project):
    project.test("""
        ON_GPU = os.environ["SNAPSHOT_HARDWARE"].startswith("cuda")

        @pytest.mark.parametrize("dtype", ["float32", "float16", *["bfloat16"] * ON_GPU])
        def test_it(snapshot, dtype):
            if dtype == "float16" and not ON_GPU:
                pytest.skip()
            snapshot.check(1, name="kept")
            if "OLD" in os.environ and dtype == "float32":
                snapshot.check(1, name="dropped")
    """)
    project.update(OLD=1, hardware=H100)
    project.update(hardware=CPU)
    files = project.files()
    advice = f"snapshot prune --yes --hardware {H100} test_it.py::test_it"
    project.snapshot("prune", "--yes", "test_it.py::test_it", hardware=CPU).expect(0, "kept 1 golden", advice)
    assert project.files() == files
    result = project.pytest(hardware=H100).expect(1, advice)
    assert follow_advice(project, result, hardware=CPU) == [("dropped", H100)]
    project.pytest(hardware=H100).expect(0)


def test_strict_waits_for_checks_in_teardown(project):
    project.test("""
        @pytest.fixture
        def checks_last(snapshot):
            yield
            snapshot.check(1, name=os.environ["NAME"])

        def test_it(checks_last):
            pass
    """)
    project.update(NAME="old")
    project.update(NAME="new")
    project.pytest(NAME="new").expect(1, "1 error", "test_it old on")
