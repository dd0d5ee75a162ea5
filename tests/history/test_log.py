import json

import numpy as np
import pytest

from snapshot.git.repository import Repository
from support.commands import command
from support.diffs import CPU, H100, record
from support.repository import commit, start

X = np.linspace(1, 2, 8, dtype=np.float32)


def logged(project, *arguments):
    return json.loads(command(project, "log", "--json", *arguments).expect(0).stdout)


def history(project, factors):
    ids = []
    for factor in factors:
        record(project, out=X * np.float32(factor), steady=1)
        ids.append(commit(project, f"Scale by {factor}"))
    return ids


@pytest.mark.parametrize("lfs", [False, True])
def test_each_commit_that_moved_a_golden(project, lfs):
    first, second, third = history(start(project, lfs=lfs), [1, 1.5, 2])
    commit(project, "Nothing")
    found = logged(project, "test_it.py::test_it", "out")
    assert [one["commit"] for one in found] == [third, second, first]
    assert found[0] == {**json.loads(command(project, "list", "--json").stdout)[0], "commit": third}
    assert [one["commit"] for one in logged(project, "-k", "steady")] == [first]
    shown = command(project, "log", "test_it", "out").expect(0, "Scale by 1.5", "by up to 1 (", "added: float32 (8,)")
    assert "in all, over 2 changes: 8 of 8 elements moved by up to 2 (" in shown.stdout
    assert "crept" not in shown.stdout


@pytest.mark.parametrize(
    ("factors", "steps"),
    [
        ([1, 1.00003, 1.00006], 2),  # Each is within tolerance.
        ([5, 1, 1.01, 1.02, 1.03, 1.04], 4),  # An older leap does not hide it.
        ([1, 2, 3, 4, 5], 0),
        ([1, 1.01, 1, 1.01, 1, 1.01], 0),
        ([1, 1.000001, 1.000002, 1.000003, 1.000004], 0),
    ],
)
def test_creep(project, factors, steps):
    history(start(project), factors)
    shown = command(project, "log").expect(0).stdout
    assert f"crept in {steps} small steps" in shown if steps else "crept" not in shown


def test_it_follows_a_move_and_a_removal(project):
    first, second = history(start(project), [1, 2])
    project.test("def test_new(snapshot): pass", "test_new.py")
    command(project, "move", "test_it.py::test_it", "test_new.py::test_new").expect(0)
    moved = commit(project)
    found = logged(project, "test_new.py::test_new", "out")
    assert [(one["commit"], one["test"]) for one in found] == [
        (moved, "test_new"),
        (second, "test_it"),
        (first, "test_it"),
    ]
    assert logged(project, "-k", "out") == found
    command(project, "log", "test_new").expect(0, "renamed from test_it.py::test_it")
    record(project, CPU, "test_new.py")
    gone = commit(project)
    assert [(one["commit"], one["digest"]) for one in logged(project, "-k", "out")][:2] == [
        (gone, None),
        (moved, found[0]["digest"]),
    ]


def test_it_follows_a_check_that_got_a_new_name(project):
    history(start(project), [1, 2])
    record(project, scores=X * 2, steady=1)
    commit(project)
    assert [one["name"] for one in logged(project, "test_it", "scores")] == ["scores", "out", "out"]
    assert "removed" not in command(project, "log").expect(0, "renamed from test_it.py::test_it out").stdout


def test_a_merge_stands_for_its_branch(project):
    (first,) = history(start(project), [1])
    project.git("checkout", "-q", "-b", "other").expect(0)
    history(project, [2, 3])
    project.git("checkout", "-q", "main").expect(0)
    project.git("merge", "--no-ff", "-m", "Merge", "other").expect(0)
    merge = project.git("rev-parse", "HEAD").stdout.strip()
    assert [one["commit"] for one in logged(project, "-k", "out")] == [merge, first]


def test_it_opens_only_the_stores_that_may_hold_the_golden(project, monkeypatch):
    history(start(project), [1])
    record(project, H100, out=1.0)
    for number in range(3):
        record(project, CPU, "test_other.py", other=number)
        commit(project)
    history(project, [2, 3])
    opened, open_blob = [], Repository.open_blob
    monkeypatch.setattr(Repository, "open_blob", lambda *given: opened.append(given[1]) or open_blob(*given))
    assert len(logged(project, "test_it.py::test_it", "out", "--hardware", CPU)) == 3
    assert len(set(opened)) == 3


def test_a_shallow_clone_and_no_history(project):
    command(start(project), "log").expect(2, "no committed golden fits")
    history(project, [1, 2])
    project.git("clone", "-q", "--depth=1", project.root.as_uri(), "shallow").expect(0)
    command(project, "log", cwd="shallow").expect(0, "this clone is shallow")
