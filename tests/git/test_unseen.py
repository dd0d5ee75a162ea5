"""No command replaces or deletes what it has not seen."""

import shutil

import h5py
import pytest

from support.branches import LISTING, STORE, by_name, diverge, record
from support.commands import command, recorded_tests
from support.pending import leave
from support.repository import commit, start
from support.scratch import Scratch
from support.values import PLACE

HERE = PLACE.hardware
TESTS = "".join(
    f"def test_{name}(snapshot): snapshot.check(np.arange(3.0) * int(os.environ.get('N', 1)))\n"
    for name in ("one", "two", "three")
)
LEFT_OUT = "is left out of this checkout, which is sparse"


@pytest.fixture
def repo(project):
    start(project).test(TESTS)
    project.update(hardware=HERE)
    commit(project)
    return project


def leave_out(project, *patterns):
    project.git("sparse-checkout", "set", "--no-cone", "/*", *(f"!{one}" for one in patterns)).expect(0)


def assert_nothing_changed(project):
    project.git("sparse-checkout", "disable").expect(0)
    assert project.git("status", "--porcelain", "goldens").stdout == ""


@pytest.mark.parametrize(
    "setting", [["--no-cone", "/*", "!/goldens/"], ["--no-cone", "/*", "!*.h5"], ["--cone", "--sparse-index", "src"]]
)
def test_a_store_that_a_sparse_checkout_leaves_out_is_not_replaced(repo, setting):
    repo.git("sparse-checkout", "set", *setting).expect(0)
    repo.snapshot("update", "-k", "one", hardware=HERE, N=2).expect(1, f"{HERE}.h5 {LEFT_OUT}", "sparse-checkout add")
    command(repo, "accept", "--force").expect(2, LEFT_OUT)
    command(repo, "verify", "--fix").expect(0, "not verified: 1 store that this sparse checkout leaves out")
    assert command(repo, "list").stdout == "not listed: 1 store that this sparse checkout leaves out\n"
    command(repo, "diff").expect(0, "no changes")
    assert_nothing_changed(repo)
    repo.update("-k", "one", hardware=HERE, N=2).expect(0, "0 added, 1 changed")


def test_nor_by_an_import(repo):
    repo.write("one.json", "[0.0, 2.0, 4.0]")
    leave_out(repo, "/goldens/")
    repo.snapshot("import", "one.json", "test_it.py::test_one", "--force", hardware=HERE).expect(2, LEFT_OUT)
    assert_nothing_changed(repo)


def test_a_sparse_checkout_updates_what_it_has_and_what_is_new(repo):
    repo.update(hardware="rocm-a")
    commit(repo)
    leave_out(repo, "rocm-*")
    repo.test(TESTS, "test_new.py")
    repo.update(hardware=HERE, N=2).expect(0, "3 added, 3 changed")


def test_a_diff_reads_the_stores_that_are_left_out_from_git(repo):
    repo.git("switch", "-qc", "feature").expect(0)
    repo.update("-k", "one", hardware=HERE, N=2)
    repo.update("-k", "two", hardware="rocm-a")
    commit(repo)
    leave_out(repo, "/goldens/")
    output = command(repo, "diff", "--base", "main").expect(0, "1 changed", "1 added").output
    assert "removed" not in output


@pytest.mark.parametrize("pattern", ["rocm-*", "/goldens/test_new/"], ids=["source", "target"])
def test_a_move_needs_every_store_of_both_names(repo, pattern):
    repo.update(hardware="rocm-a")
    record(repo, {"other": 1.0}, PLACE._replace(file="test_new.py"))
    commit(repo)
    leave_out(repo, pattern)
    command(repo, "move", "test_it.py", "test_new.py").expect(2, LEFT_OUT)
    assert_nothing_changed(repo)
    command(repo, "move", "test_it.py", "test_new.py").expect(0, "moved 6 goldens")


def test_a_test_file_that_is_left_out_is_not_gone(repo):
    repo.test("def test_other(): pass", "test_other.py")
    leave_out(repo, "/test_it.py")
    repo.snapshot("prune", "--yes", hardware=HERE).expect(0, "no unused goldens")
    assert_nothing_changed(repo)
    (repo.root / "test_it.py").unlink()
    repo.snapshot("prune", "--yes", hardware=HERE).expect(0, "deleted 3 unused goldens")


def test_a_submodule_that_is_not_checked_out_is_not_written_into(project):
    start(project).test(TESTS)
    project.update(hardware=HERE)
    commit(start(Scratch(project.root / "goldens")))
    commit(project)
    shutil.rmtree(project.root / "goldens")
    (project.root / "goldens").mkdir()
    project.snapshot("update", "-k", "one", hardware=HERE).expect(1, "git submodule update --init")
    assert not project.files()


@pytest.mark.slow
def test_calibration_keeps_a_file_of_tolerances_that_is_left_out(project):
    start(project).test("def test_it(snapshot): snapshot.check(np.arange(1.0, 9) * float(os.environ.get('N', 1)))")
    project.update()
    project.snapshot("calibrate", "--env", "N=1.000000001").expect(0, "wrote")
    commit(project)
    leave_out(project, "tolerances.toml")
    project.snapshot("calibrate", "--env", "N=1.000000002").expect(2, f"tolerances.toml {LEFT_OUT}")
    assert_nothing_changed(project)


@pytest.fixture(params=["added", "changed"])
def one_sided(project, request):
    """A merge has kept our store, and the listing with their golden."""
    base = {"a": 1.0, "m": 1.0} | ({"z": 1.0} if request.param == "changed" else {})
    diverge(start(project), base, base | {"a": 2.0}, base | {"z": 3.0})
    project.git("merge", "other").expect(1)
    return project


def keep_our_store(project):
    project.git("checkout", "--ours", STORE).expect(0)
    commit(project)


@pytest.mark.parametrize(
    "arguments",
    [
        ["update"],
        ["accept"],
        ["prune", "--yes"],
        ["move", "test_it.py", "test_new.py"],
        ["move", "test_it.py::test_it", "test_it.py::test_new"],
    ],
    ids=" ".join,
)
def test_no_command_hides_that_a_merge_lost_a_golden(one_sided, arguments):
    keep_our_store(one_sided)
    leave(one_sided.root / "goldens-pending", "test_other", out=1.0)
    checks = "snapshot.check(2.0, name='a'); snapshot.check(1.0, name='z')" if "z" in by_name(one_sided) else "pass"
    one_sided.test(f"def test_it(snapshot): {checks}\ndef test_another(snapshot): snapshot.check(1)")
    before = one_sided.files()
    code = 1 if arguments == ["update"] else 2
    one_sided.snapshot(*arguments, hardware=HERE).expect(code, "lists 1 value that its store lacks: test_it z.")
    assert one_sided.files() == before
    command(one_sided, "verify", "--fix").expect(0, "test_it z")
    assert "lacks" not in one_sided.snapshot(*arguments, hardware=HERE).output
    assert one_sided.files() != before


def test_recording_the_lost_golden_again_mends_both(one_sided):
    keep_our_store(one_sided)
    leave(one_sided.root / "goldens-pending", "test_it", was=by_name(one_sided).get("z"), z=4.0)
    command(one_sided, "accept").expect(0)
    command(one_sided, "verify").expect(0)


def test_a_store_that_is_still_in_conflict_can_be_updated(one_sided):
    leave(one_sided.root / "goldens-pending", "test_it", was=1.0, m=5.0)
    command(one_sided, "accept").expect(0)
    command(one_sided, "resolve").expect(0)
    assert by_name(one_sided) == {"a": 2.0, "m": 5.0, "z": 3.0}


def test_resolve_says_what_a_store_lacks_that_was_staged_by_hand(project):
    diverge(start(project), {"a": 1.0}, {"a": 2.0}, {"a": 3.0, "z": 3.0})
    project.git("merge", "other").expect(1)
    project.git("add", STORE).expect(0)
    command(project, "resolve").expect(0, f"{STORE} lacks 2 values that its listing had: test_it a, test_it z;")


def test_a_store_that_was_deleted_comes_back_only_whole_or_without_its_listing(repo):
    (repo.root / STORE).unlink()
    repo.snapshot("update", "-k", "one", hardware=HERE).expect(1, "lists 2 values", "test_three #1, test_two #1")
    repo.update(hardware=HERE)
    assert repo.git("status", "--porcelain").stdout == ""
    for name in (STORE, LISTING):
        (repo.root / name).unlink()
    repo.update("-k", "one", hardware=HERE)
    assert recorded_tests(repo) == {"test_one"}


def test_recording_all_repairs_data_that_another_program_changed(repo):
    whole = repo.files()
    with h5py.File(repo.root / STORE, "r+") as file:
        file[next(name for name in file if "test_two" in name)][1] = 9.0
    command(repo, "verify").expect(1, "does not match its digest")
    repo.update("--all", hardware=HERE).expect(0, "0 added, 1 changed")
    assert repo.files() == whole
