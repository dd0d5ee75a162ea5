"""What git does after `snapshot init`."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from snapshot.cli import drivers
from support.branches import LISTING, STORE, assert_settled, by_name, diverge, record, unmerged
from support.commands import command
from support.repository import commit, start
from support.scratch import Scratch
from support.values import golden, store_bytes

# git starts a new Python for each call of a driver, so the quick suite has only one case of each behaviour.
WITH_AND_WITHOUT_LFS = [pytest.param(False, id="git"), pytest.param(True, id="lfs", marks=pytest.mark.slow)]


def initialised(project, **options):
    command(start(project, **options), "init").expect(0)
    return project


@pytest.mark.parametrize("lfs", WITH_AND_WITHOUT_LFS)
def test_diff_shows_numbers_that_the_listing_is_too_short_for(project, lfs):
    numbers = np.arange(200.0)
    record(initialised(project, lfs=lfs), {"logits": numbers})
    commit(project)
    numbers[130] = 130.125
    record(project, {"logits": numbers})
    assert "130.125" not in (project.root / LISTING).read_text()
    project.git("diff", "--", STORE).expect(
        0, "-      128.0 129.0 130.0 ", "+      128.0 129.0 130.125 ", "@@ test_it logits"
    )


def test_a_patch_without_textconv_applies(project, tmp_path):
    record(initialised(project), {"out": 1.0})
    commit(project)
    record(project, {"out": 2.0})
    project.git("diff", "--binary", "--no-textconv", f"--output={tmp_path / 'patch'}").expect(0)
    project.git("checkout", ".").expect(0)
    project.git("apply", tmp_path / "patch").expect(0)
    assert by_name(project) == {"out": 2.0}


def test_a_damaged_store_is_described_so_that_git_log_goes_on(project):
    result = CliRunner().invoke(drivers.main, ["text", str(project.write("damaged.h5", "damaged"))])
    assert result.exit_code == 0
    assert result.output.startswith("# not read as a store")
    assert "\nsha256 " in result.output


@pytest.mark.slow
@pytest.mark.parametrize(("action", "lfs"), [("merge", True), ("rebase", False), ("cherry-pick", True)])
def test_neighbouring_goldens_merge_cleanly(project, action, lfs):
    base = {"a": 1, "b": 1, "c": 1}
    diverge(initialised(project, lfs=lfs), base, {"a": 2, "b": 1, "c": 1, "d": 2}, {"a": 1, "b": 3, "e": 3})
    project.git(action, "other").expect(0)
    expected = [golden(number, name) for name, number in {"a": 2, "b": 3, "d": 2, "e": 3}.items()]
    assert (project.root / STORE).read_bytes() == store_bytes(expected)
    assert project.git("cat-file", "blob", f"HEAD:{STORE}").stdout.startswith("version https://git-lfs") == lfs
    assert_settled(project)


def test_a_store_that_both_sides_add_merges_cleanly(project):
    diverge(initialised(project), {}, {"a": 1}, {"b": 2})
    project.git("merge", "other").expect(0)
    assert by_name(project) == {"a": 1, "b": 2}
    assert_settled(project)


@pytest.mark.parametrize("lfs", WITH_AND_WITHOUT_LFS)
def test_a_real_conflict_names_the_golden_and_keeps_both_sides(project, lfs):
    diverge(initialised(project, lfs=lfs), {"a": 1, "b": 1}, {"a": 22, "b": 1}, {"a": 33, "b": 3})
    result = project.git("merge", "other").expect(1, "conflict: test_it.py::test_it a on", "snapshot resolve --ours")
    assert "test_it b" not in result.output
    assert unmerged(project) == [STORE, LISTING]
    assert by_name(project) == {"a": 22, "b": 3}
    by_drivers = project.files()
    command(project, "resolve").expect(1)
    assert project.files() == by_drivers
    command(project, "resolve", "--theirs").expect(0)
    assert by_name(project) == {"a": 33, "b": 3}
    assert_settled(project)


@pytest.mark.slow
def test_ancestors_that_clash_decide_nothing(project):
    """Each branch has merged the other and kept its own value, so there are two common ancestors."""
    diverge(initialised(project), {"a": 1}, {"a": 2}, {"a": 3})
    project.git("merge", "-s", "ours", "other").expect(0)
    project.git("checkout", "other").expect(0)
    project.git("merge", "-s", "ours", "main~").expect(0)
    project.git("merge", "main").expect(1, "conflict: test_it.py::test_it a on")
    assert unmerged(project) == [STORE, LISTING]


def test_a_side_that_is_damaged_is_a_conflict(project):
    diverge(initialised(project), {"a": 1}, {"a": 2}, lambda: (project.root / STORE).write_bytes(b"\0damaged"))
    project.git("merge", "other").expect(1, f"cannot merge {STORE}: their side is damaged")
    assert by_name(project) == {"a": 2}


def test_other_text_among_the_stores_merges_as_it_always_did(project):
    def notes(*lines):
        return lambda: project.write("goldens/test_it/notes.txt", "\n\n\n".join(lines))

    diverge(initialised(project), notes("a", "b", "c"), notes("A", "b", "c"), notes("a", "b", "C"))
    project.git("merge", "other").expect(0)
    assert project.files() == {"test_it/notes.txt": b"A\n\n\nb\n\n\nC"}


def test_a_subfolder_crlf_a_bare_path_and_modules_in_the_checkout_are_no_obstacle(tmp_path):
    folder = 'data/my [old] "goldens"' if os.name == "posix" else "data/my [old] goldens"
    project = Scratch(tmp_path / "clone" / "py")
    project.configure(f"dir = '{folder}'")
    initialised(project, cwd="..")
    project.git("config", "core.autocrlf", "true")
    project.write("../click.py", "raise SystemExit('imported from the checkout')")
    diverge(project, {"a": 1, "b": 1}, {"a": 2, "b": 1}, {"a": 1, "b": 2}, folder)
    git_only = str(Path(shutil.which("git")).parent)
    project.git("merge", "other", PATH=git_only).expect(0)
    assert by_name(project, folder) == {"a": 2, "b": 2}
    command(project, "verify").expect(0)


@pytest.mark.slow
def test_a_clone_that_has_only_pointers_fetches_the_sides_and_merges_them_whole(project, tmp_path):
    diverge(initialised(project, lfs=True), {"a": 1, "b": 1}, {"a": 2, "b": 1}, {"a": 1, "b": 2})
    project.git("clone", "-q", project.root.as_uri(), tmp_path / "clone").expect(0)
    clone = Scratch(tmp_path / "clone")
    clone.git("lfs", "install", "--local").expect(0)
    command(clone, "init").expect(0)
    assert (clone.root / STORE).read_bytes().startswith(b"version https://git-lfs")
    clone.git("merge", "origin/other").expect(0)
    assert by_name(clone) == {"a": 2, "b": 2}
    assert_settled(clone)
