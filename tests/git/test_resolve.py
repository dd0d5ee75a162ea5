"""No clone here has run `snapshot init`."""

import numpy as np
import pytest

from snapshot.store.model import Place
from support.branches import LISTING, STORE, assert_settled, by_name, diverge, record, unmerged
from support.commands import command
from support.pending import held, leave
from support.repository import start
from support.scratch import Scratch
from support.values import PLACE, golden, store_bytes

# Both sides change "both". Each also changes, adds and deletes a golden of its own.
BASE = {"both": 1.0, "ours": 1.0, "theirs": 1.0, "ours_gone": 1.0, "theirs_gone": 1.0}
OURS = {"both": 2.0, "ours": 2.0, "theirs": 1.0, "ours_new": 2.0, "theirs_gone": 1.0}
THEIRS = {"both": 3.0, "ours": 1.0, "theirs": 3.0, "ours_gone": 1.0, "theirs_new": 3.0}
MERGED = {"ours": 2.0, "theirs": 3.0, "ours_new": 2.0, "theirs_new": 3.0}
# Enough in common for git to take one store for another, renamed.
BULK = {"bulk": np.arange(20_000.0).tolist(), **{f"same{number}": 0.5 for number in range(10)}}


@pytest.mark.parametrize("action", ["merge", "cherry-pick", "rebase"])
def test_different_goldens_merge_to_the_bytes_that_an_update_would_write(project, action):
    diverge(start(project), BASE, OURS, THEIRS | {"both": 1.0})
    project.git(action, "other").expect(1)
    command(project, "resolve").expect(0, f"resolved {STORE}")
    assert_settled(project)
    project.git(action, "--continue", GIT_EDITOR="true").expect(0)
    expected = [golden(number, name) for name, number in (MERGED | {"both": 2.0}).items()]
    assert (project.root / STORE).read_bytes() == store_bytes(expected)
    command(project, "resolve").expect(0, "no store is in conflict")


@pytest.mark.parametrize(("side", "both", "lfs"), [("ours", 2.0, False), ("theirs", 3.0, True)])
def test_a_real_conflict_is_named_and_waits_for_a_side(project, side, both, lfs):
    diverge(start(project, lfs=lfs), BASE, OURS, THEIRS)
    project.git("merge", "other").expect(1)
    for _ in range(2):
        result = command(project, "resolve").expect(1, f"test_it.py::test_it both on {PLACE.hardware}: changed on both")
        assert result.output.count("conflict:") == 1
    assert STORE in unmerged(project)
    text = (project.root / LISTING).read_text()
    assert text.count("<<<<<<<") == 1
    assert "2.0\n=======\n== test_it both" in text
    assert "3.0\n>>>>>>>" in text

    command(project, "resolve", f"--{side}").expect(0, f"took {side}: test_it.py::test_it both")
    assert by_name(project) == MERGED | {"both": both}
    assert_settled(project)
    assert project.git("cat-file", "blob", f":{STORE}").stdout.startswith("version https://git-lfs") == lfs


def test_a_value_accepted_during_the_conflict_settles_it(project):
    diverge(start(project), BASE, OURS, THEIRS)
    project.git("merge", "other").expect(1)
    leave(project.root / "goldens-pending", "test_it", was=2.0, both=4.0)
    command(project, "accept").expect(0)
    command(project, "resolve").expect(0, "kept 1 golden accepted since")
    assert by_name(project) == MERGED | {"both": 4.0}
    assert_settled(project)


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "conflict", "for_ours", "for_theirs"),
    [
        ({}, {"a": 1}, {"b": 2}, None, {"a": 1, "b": 2}, None),
        ({}, {"a": 1, "b": 1}, {"a": 2}, "added on both sides", {"a": 1, "b": 1}, None),
        ({"a": 1}, {}, {"a": 1, "b": 2}, None, {"b": 2}, None),
        ({"a": 1, "b": 1}, {"a": 1}, {"b": 1}, None, {}, None),
        ({"a": 1, "b": 1}, {}, {"a": 2, "b": 1}, "deleted in ours, changed in theirs", {}, None),
        ({"a": 1, "b": 1}, {}, {"a": 2, "b": 1}, "deleted in ours, changed in theirs", None, {"a": 2}),
        ({"a": 1, "b": 1}, {"a": 2, "b": 1}, {}, "changed in ours, deleted in theirs", {"a": 2}, None),
    ],
)
def test_a_store_that_was_added_or_deleted(project, base, ours, theirs, conflict, for_ours, for_theirs):
    diverge(start(project), base, ours, theirs)
    project.git("merge", "other").expect(1)
    if conflict:
        command(project, "resolve").expect(1, conflict)
        assert "a" in by_name(project)
        command(project, "resolve", "--theirs" if for_theirs else "--ours").expect(0)
    else:
        command(project, "resolve").expect(0)
    assert by_name(project) == (for_theirs or for_ours)
    assert_settled(project)


@pytest.mark.parametrize("settle", [("checkout", "other", "--"), ("rm", "-qf")])
def test_a_listing_that_alone_is_in_conflict_follows_its_store(project, settle):
    diverge(start(project), BASE, OURS, THEIRS)
    project.git("merge", "other").expect(1)
    project.git(*settle, STORE).expect(0)
    assert unmerged(project) == [LISTING]
    command(project, "resolve").expect(0)
    assert by_name(project) == (THEIRS if "other" in settle else {})
    assert_settled(project)


@pytest.mark.parametrize("drivers", [False, True])
def test_a_change_follows_a_renamed_test_file(project, drivers):
    def move():
        record(project, {})
        record(project, BULK | {"a": 1}, Place("test_new.py", PLACE.hardware))

    start(project)
    if drivers:
        command(project, "init").expect(0)
    diverge(project, BULK | {"a": 1}, move, BULK | {"a": 2})
    project.git("merge", "other").expect(0 if drivers else 1)
    command(project, "resolve").expect(0)
    assert [path.name for path in (project.root / "goldens").iterdir()] == ["test_new"]
    assert by_name(project) == BULK | {"a": 2}
    assert_settled(project)


@pytest.mark.parametrize("drivers", [False, True])
def test_a_change_never_lands_on_other_hardware_whose_store_looks_alike(project, drivers):
    def replace_hardware():
        record(project, {})
        record(project, BULK | {"a": 1}, Place(PLACE.file, "cpu-arm64"))

    start(project)
    if drivers:
        command(project, "init").expect(0)
    diverge(project, BULK | {"a": 1}, replace_hardware, BULK | {"a": 2})
    project.git("merge", "other").expect(1)
    assert "goldens/test_it/cpu-arm64.h5" in unmerged(project)
    command(project, "resolve").expect(1, f"test_it a on {PLACE.hardware}: deleted in ours")
    command(project, "resolve", "--theirs").expect(0)
    found = held(project)
    assert (found["cpu-arm64", "test_it", "a"], found[PLACE.hardware, "test_it", "a"]) == (1, 2)
    assert_settled(project)


def test_a_project_in_a_subfolder_leaves_every_other_conflict_alone(tmp_path):
    project = Scratch(tmp_path / "clone" / "py [1]")
    project.configure('dir = "data/my goldens"')
    others = ["../README.md", "data/my goldens/test_it/notes.txt", "data/my goldens/test_it/inputs.h5"]

    def side(named):
        def change():
            record(project, named, folder="data/my goldens")
            for name in others:
                project.write(name, f"{named}\n")

        return change

    diverge(start(project, cwd=".."), side({"a": 1, "b": 1}), side({"a": 2, "b": 1}), side({"a": 1, "b": 2}))
    project.git("merge", "other").expect(1)
    before = [(project.root / name).read_bytes() for name in others]
    project.snapshot("resolve", cwd="data").expect(0, "resolved py [1]/data/my goldens/test_it/")
    assert [(project.root / name).read_bytes() for name in others] == before
    assert len(project.git("diff", "--name-only", "--diff-filter=U").stdout.splitlines()) == len(others)
    project.git("add", *others).expect(0)
    (project.root / others[2]).unlink()
    assert by_name(project, "data/my goldens") == {"a": 2, "b": 2}


def test_a_damaged_side_changes_nothing(project):
    diverge(start(project), BASE, OURS, lambda: (project.root / STORE).write_bytes(b"\0damaged"))
    project.git("merge", "other").expect(1)
    before = project.files()
    command(project, "resolve", "--theirs").expect(2, f"{STORE} in theirs is damaged", "git checkout")
    assert project.files() == before
    assert unmerged(project) == [STORE]


def test_bad_usage(project):
    command(project, "resolve").expect(2, "not in a git repository")
    command(start(project), "resolve", "--ours", "--theirs").expect(2, "not both")
    assert not (project.root / "goldens-pending").exists()
