"""A renamed test is told how to get its goldens back."""

import re
import shlex

from snapshot.store.model import Place
from support.commands import command, recorded
from support.values import golden, save

HARDWARE = ["cpu-arm64", "cpu-x86_64-avx2", "cuda-sm90-h100"]


def record(project, file, values):
    for hardware in HARDWARE:
        goldens = [golden(value, name="#1", test=test) for test, value in values.items()]
        save(project.root / "goldens", goldens, Place(file, hardware))


def suggestions(result):
    return {tuple(shlex.split(found)) for found in re.findall(r"snapshot move (.*\.py.*)", result.output)}


def test_the_suggested_moves_bring_all_hardware_along(project):
    project.test("""
        @pytest.mark.parametrize("n", [1, 2])
        def test_new(snapshot, n): snapshot.check("function")

        class TestNew:
            def test_a(self, snapshot): snapshot.check("class")
            def test_b(self, snapshot): snapshot.check("class")

        @pytest.mark.parametrize("n", ["it's new", "kept"])
        def test_sizes(snapshot, n): snapshot.check("parameter")

        def test_arrived(snapshot): snapshot.check("travelled")
    """)
    project.test("def test_it(snapshot): snapshot.check('file')", "sub/test_new.py")
    project.test("def test_stays(): ...", "test_left.py")
    old = {"test_old[1]": "function", "test_old[2]": "function", "TestOld::test_a": "class", "TestOld::test_b": "class"}
    record(project, "test_it.py", old | {"test_sizes[old]": "parameter", "test_sizes[kept]": "parameter"})
    record(project, "test_old.py", {"test_it": "file"})
    record(project, "test_left.py", {"test_arrived": "travelled"})
    count = len(recorded(project))
    moves = suggestions(project.pytest("test_it.py", "sub", hardware=HARDWARE[0]).expect(1))
    assert moves == {
        ("test_it.py::test_old", "test_it.py::test_new"),
        ("test_it.py::TestOld", "test_it.py::TestNew"),
        ("test_it.py::test_sizes[old]", "test_it.py::test_sizes[it's new]"),
        ("test_left.py::test_arrived", "test_it.py::test_arrived"),
        ("test_old.py", "sub/test_new.py"),
    }
    # An update records them afresh here, which leaves the other hardware behind, and says so.
    assert suggestions(project.update(hardware=HARDWARE[0])) == moves
    for move in moves:
        command(project, "move", *move).expect(0)
    assert len(recorded(project)) == count
    assert "unused golden" not in project.pytest(hardware=HARDWARE[2]).expect(0).output


def test_a_golden_in_use_or_of_another_value_is_not_suggested(project):
    project.test("""
        def test_alive(snapshot): snapshot.check("copied")
        def test_copy(snapshot): snapshot.check("copied")
        def test_changed(snapshot): snapshot.check("new")
    """)
    project.test("def test_alive(snapshot): snapshot.check('copied')", "test_other.py")
    record(project, "test_it.py", {"test_alive": "copied", "test_gone": "old"})
    record(project, "test_other.py", {"test_alive": "copied"})
    result = project.pytest("test_it.py::test_copy", "test_it.py::test_changed", hardware=HARDWARE[0])
    assert not suggestions(result.expect(1, "2 failed"))


def test_each_store_is_opened_a_fixed_number_of_times_however_many_goldens_are_missing(project):
    project.test("""
        import sys

        def test_new(snapshot):
            opened = []
            sys.addaudithook(lambda event, arguments: event == "open" and opened.append(str(arguments[0])))
            for n in range(500):
                snapshot.check(0, name=str(n))
            print("opened", sum(path.endswith(".h5") for path in opened), "stores")
    """)
    record(project, "test_other.py", {f"test_{n}": 0 for n in range(50)})
    project.pytest(hardware=HARDWARE[2]).expect(1, "opened 1 stores")
