import json
import re
import shlex

import pytest

from snapshot.errors import OptionError
from snapshot.project.selection import Selection
from support.commands import command
from support.values import PLACE, golden, save

GOLDENS = {
    "add": golden(1.0, "out", "test_add"),
    "add16": golden(1.0, "out", "test_add", "float16"),
    "addmm": golden(1.0, "logits", "test_addmm"),
    "either": golden(1.0, "f(x)", "TestOps::test_or[a or b]"),
    "plain": golden(1.0, "last layer", "TestOps::test_or[a]"),
}


@pytest.mark.parametrize(
    ("keyword", "taken"),
    [
        ("ADD", "add add16 addmm"),
        ("test_it.py::test_add", "add add16"),
        ("test_it.py::TestOps", "either plain"),
        ("test_it.py::TestOps::test_or[a or b]", "either"),
        ("test_it.py::TestOps::test_or[a] or test_it.py::TestOps::test_or[a or b]", "either plain"),
        ("not test_it.py::TestOps::test_or[a or b]", "add add16 addmm plain"),
        ("test_it.py::test_add and float16", "add16"),
        ("test_or[a or b]", "either"),
        ("test_or[a", "either plain"),
        ("logits or add and not float64", "add16 addmm"),
        ("(logits or float16) and add", "add16 addmm"),
        ("not (add or layer)", "either"),
        ("not(add)and(not layer)", "either"),
        ("f(x)", "either"),
        ("last layer", "plain"),
    ],
)
def test_keywords(keyword, taken):
    assert [name for name, one in GOLDENS.items() if Selection((keyword,)).takes(PLACE, one)] == taken.split()


@pytest.mark.parametrize("keyword", ["not (add or layer", "not add)", "add or", "not", "add and and out", "( ) or a"])
def test_a_broken_expression_does_not_select_everything(keyword):
    with pytest.raises(OptionError, match="-k"):
        Selection((keyword,)).takes(PLACE, GOLDENS["add"])


def test_the_command_that_a_failure_prints_accepts_that_test_alone(project):
    project.test(
        r"""
        IDS = ["a", "A", "a or b", "not a", "a][b", "a]::[b", "a] or [b", "(", "", " ", "it's \"$x\"", "*", "-k",
               "x.py::y", "a] or x.py::y[b", "é\n\x1b[31m", "x" * 400]

        @pytest.mark.parametrize("case", IDS, ids=IDS)
        def test_a(snapshot, case):
            snapshot.check(case)

        def test_b(snapshot):
            snapshot.check(1, name="mine")

        @pytest.mark.golden(id="test_b")
        def test_b_generated(snapshot):
            snapshot.check(1, name="theirs")

        @pytest.mark.parametrize("dtype", ["float32", "float16"])
        def test_bb(snapshot, dtype):
            snapshot.check(1)
        """,
        name="this or that/test_it.py",
    )
    output = project.pytest("--tb=short", "-rN").expect(1).output
    commands = re.findall(r"to accept: snapshot (.*)", output)
    left = len(project.pending())
    assert len(commands) == left == 21
    for line in commands:
        command(project, *shlex.split(line)).expect(0, "accepted 1 golden ")
        left -= 1
        assert len(project.pending()) == left


@pytest.mark.parametrize(
    ("keyword", "cwd"),
    [
        ("tests/test_it.py::test_p[long-float32]", ""),
        ("tests\\test_it.py::test_p[long-float32]", ""),
        (".\\test_it.py::test_p[long-float32]", "tests"),
    ],
)
def test_a_node_id_as_pytest_prints_it_selects_exactly_that_test(project, keyword, cwd):
    goldens = [
        golden(1.0, "out", f"test_p[{size}]", dtype) for size in ("long", "tiny") for dtype in ("float32", "float16")
    ]
    project.write("tests/test_it.py", "")
    save(project.root / "goldens", goldens, PLACE._replace(file="tests/test_it.py"))
    found = json.loads(command(project, "list", "--json", "-k", keyword, cwd=cwd).expect(0).stdout)
    assert [(one["test"], one["dtype"]) for one in found] == [("test_p[long]", "float32")]
