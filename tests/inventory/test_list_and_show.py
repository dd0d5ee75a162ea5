import json

import pytest

from snapshot.cli.main import main
from support.commands import command
from support.forked import CAN_FORK, Forked
from support.scratch import Scratch


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    project = (Forked if CAN_FORK else Scratch)(tmp_path_factory.mktemp("project"))
    project.test(
        """
        def test_add(snapshot): snapshot.check(np.arange(100.0), name="sum")
        def test_addmm(snapshot): snapshot.check("a\\x1b[31m", name="\\x1b[2J")
        """,
        "tests/test_it.py",
    )
    project.update(hardware="cpu-arm64")
    project.update("tests/test_it.py::test_add", hardware="cuda-sm90-h100")
    return project


def test_list_has_a_row_for_each_test_and_a_column_for_each_hardware(recorded):
    lines = command(recorded, "list", cwd="tests").expect(0).stdout.splitlines()
    assert [line.split()[:3] for line in lines[:3]] == [
        ["test", "cpu-arm64", "cuda-sm90-h100"],
        ["tests/test_it.py::test_add", "1", "1"],
        ["tests/test_it.py::test_addmm", "1", "-"],
    ]
    assert "\x1b" not in "".join(lines)


def test_list_as_json(recorded):
    (golden,) = json.loads(command(recorded, "list", "--json", "--hardware", "CUDA-*").expect(0).stdout)
    assert len(golden.pop("digest")) == 32
    assert golden == {
        "file": "tests/test_it.py",
        "test": "test_add",
        "name": "sum",
        "dtype": "float64",
        "hardware": "cuda-sm90-h100",
    }


def test_show_prints_every_element(recorded):
    result = command(recorded, "show", "tests/test_it.py::test_add", "sum", "--hardware", "cpu-arm64")
    result.expect(0, "recorded with", "float64 (100,)")
    assert result.stdout.split()[-100:] == [f"{number}.0" for number in range(100)]
    command(recorded, "show", "addmm").expect(0, r'"a\x1b[31m"')


def test_show_takes_a_node_id_as_pytest_prints_it(project):
    source = """
        from snapshot import matrix
        @matrix(device=["cpu"], dtype=["float32", "float64"], size=[1, 2])
        def test_it(snapshot, device, dtype, size): snapshot.check(np.ones(size, dtype))
    """
    project.test(source, "tests/test_it.py")
    project.update()
    for folder, file in (("", "tests/test_it.py"), ("tests", "test_it.py")):
        result = command(project, "show", f"{file}::test_it[cpu-float32-2]", cwd=folder).expect(0, "float32 (2,)")
        assert result.stdout.count("recorded with") == 1


def test_bad_usage_is_exit_2(recorded):
    command(recorded, "show", "nothing").expect(2, "no golden fits")
    command(recorded, "lsit").expect(2, "did you mean 'list'?")
    recorded.snapshot("update", "--no-such-flag").expect(2, "--no-such-flag")


def test_an_unreadable_store_is_named(project):
    project.write("goldens/test_it/cpu-arm64.h5", "not a store")
    command(project, "list").expect(2, "goldens/test_it/cpu-arm64.h5 is damaged", "restore it from git")


@pytest.mark.parametrize("name", main.list_commands(None))
def test_every_help_has_an_example(name):
    assert f"snapshot {name}" in main.get_command(None, name).help.partition("Example")[2]


def test_under_update_a_conftest_can_set_variables_before_numpy_reads_them(fresh_project):
    fresh_project.write("conftest.py", "import sys\nassert 'numpy' not in sys.modules")
    fresh_project.test("def test_it(snapshot): snapshot.check(1)")
    fresh_project.snapshot("update").expect(0, "1 added")
