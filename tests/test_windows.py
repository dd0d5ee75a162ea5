"""What only Windows can show. .ci/windows runs these under Wine."""

import json
import subprocess
import sys

import pytest

from snapshot.text import command_line
from support.commands import command
from support.pending import held, zipped

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="needs Windows or Wine")

CPU = "cpu-x86_64-avx2"
TEST = """
@pytest.mark.parametrize("word", ["a b&c", "it's"])
def test_it(snapshot, word):
    snapshot.check(float(os.environ["X"]), name="out")
"""


def in_cmd(project, line):
    """Type a line into cmd.exe, with this Python in place of the program."""
    line = command_line(sys.executable) + " " + line
    done = subprocess.run(line, shell=True, cwd=project.root, env=project.environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_update_fail_and_accept_with_backslashes_and_the_suggested_command(fresh_project):
    project = fresh_project
    project.configure("dir = 'data\\goldens'")
    project.test(TEST, "tests/deep/test_it.py")
    project.update("tests\\deep\\test_it.py", X=1, hardware=CPU).expect(0, "2 added")
    assert b"\r" not in project.files("data/goldens")[f"tests/deep/test_it/{CPU}.txt"]
    output = project.pytest(X=2, hardware=CPU, cwd="tests").expect(1, "2 failed").output
    zipped(project.root / "goldens-pending", project.root / "run.zip")
    suggested = next(line for line in output.splitlines() if line.startswith("to accept: "))
    assert suggested == 'to accept: snapshot accept -k "tests/deep/test_it.py::test_it[a b&c]"'
    assert "1 changed" in in_cmd(project, "-m " + suggested.removeprefix("to accept: "))
    assert list(held(project, "data/goldens").values()) == [2, 1]
    command(project, "accept", ".\\run.zip", "-k", "tests\\deep\\test_it.py::test_it[it's]").expect(0, "1 changed")
    assert list(held(project, "data/goldens").values()) == [2, 2]
    command(project, "verify").expect(0)


def test_a_reader_that_holds_a_file_open_leaves_both_as_they_were(fresh_project):
    project = fresh_project
    project.test(TEST)
    project.plugins = ["xdist"]
    project.update(X=1, hardware=CPU)
    before = project.files()
    folder = project.root / "goldens" / "test_it"
    with (folder / f"{CPU}.h5").open("rb"):
        project.snapshot("update", X=2, hardware=CPU).expect(1, "close any program that has it open")
    assert project.files() == before
    with (folder / f"{CPU}.txt").open("rb"):
        command(project, "accept").expect(2, "close any program that has it open")
    assert project.files() == before
    command(project, "accept").expect(0, "2 changed")
    # The workers have read the store, and must have let go of it by the time that it is replaced.
    project.update("-n1", X=3, hardware=CPU).expect(0, "2 changed")
    assert list(held(project).values()) == [3, 3]
    command(project, "verify").expect(0)


def test_any_word_of_a_suggested_command_arrives_as_it_is(fresh_project):
    fresh_project.write("words.py", "import json, sys; print(json.dumps(sys.argv[1:]))")
    words = ["a b", "a&b|c>d", 'say "a & b"', "it's", "a\\", 'a\\"b', "%PATH%", "$HOME", "5%%\\$", "^(a,b;c=d)!", ""]
    assert json.loads(in_cmd(fresh_project, command_line("words.py", *words))) == words
