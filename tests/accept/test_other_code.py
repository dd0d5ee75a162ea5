"""A pending value is accepted only onto the code that made it."""

import os
import shutil
import sys
from dataclasses import replace

import pytest

from snapshot.git.code import Checkout, RunningCode
from snapshot.project.config import Config
from snapshot.store.pending import Code, Commit, Pending, write_pending
from support.commands import command
from support.optional import require
from support.pending import held
from support.repository import commit, start
from support.scratch import Scratch
from support.terminal import Terminal
from support.values import PLACE, golden


@pytest.fixture
def repo(project, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("GIT_", "GITHUB_"))]:
        monkeypatch.delenv(name)
    start(project).write("model.py", "X = 1")
    project.test("import model\ndef test_it(snapshot): snapshot.check(model.X, name='out')")
    commit(project)
    return project


def code_of(project):
    return RunningCode(Config(project.root)).now()


def differing(project, code):
    return Checkout(Config(project.root)).differing_from(code)


def leave(project, code):
    write_pending(project.root / "goldens-pending", [Pending(PLACE, golden(2), "test_it.py::test_it", None, code=code)])


def shallow_clone(project, branch):
    path = project.root.with_name(f"clone-of-{branch}")
    project.git("clone", "-q", "--depth=1", "--branch", branch, project.root.as_uri(), path).expect(0)
    return Scratch(path)


def test_the_values_of_a_discarded_edit_are_refused_until_forced(repo):
    repo.write("model.py", "X = 2")
    repo.pytest().expect(1)
    assert "other code" not in command(repo, "diff", "--pending").expect(0).output
    repo.git("checkout", "model.py").expect(0)
    command(repo, "diff", "--pending").expect(0, "made from other code")
    command(repo, "accept").expect(1, "refused test_it.py::test_it out", "other code, which differs in model.py;")
    with Terminal(repo, "review") as terminal:
        assert "made from other code" in terminal.question()
        terminal.press("a")
        terminal.finish().expect(1, "differs in model.py", "1 still pending")
    assert held(repo) == {}
    command(repo, "accept", "--force").expect(0, "1 added")
    assert list(held(repo).values()) == [2]


def test_the_values_of_an_edit_that_is_kept_need_no_force(repo):
    repo.write("model.py", "X = 2")
    repo.pytest().expect(1)
    command(repo, "accept").expect(0, "1 added")


def test_only_content_counts_and_goldens_and_prose_do_not(repo):
    repo.write("model.py", "X = 2")
    repo.write("test_new.py", "")
    repo.write("new/folder/test_new.py", "")
    code = code_of(repo)
    for name in ("README.md", "docs/guide.rst", "LICENSE", "goldens/test_it/any.txt", "sub/goldens/test_a/any.h5"):
        repo.write(name, "text")
    commit(repo)
    repo.git("commit", "--amend", "-q", "--allow-empty", "-m", "Other words").expect(0)
    repo.write("artifact.zip", "")
    os.utime(repo.root / "model.py", (1, 1))
    assert differing(repo, code) == []
    repo.write("requirements.txt", "numpy")
    repo.git("add", "requirements.txt").expect(0)
    (repo.root / "test_it.py").unlink()
    repo.write("model.py", "X = 3")
    assert differing(repo, code) == ["model.py", "requirements.txt", "test_it.py"]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such names")
def test_odd_names_links_submodules_and_line_ends(repo):
    odd = ['"quoted', "new\nline", "back\\slash", "ü *", "-dash"]
    for name in odd:
        repo.write(name, "1")
    (repo.root / "link").symlink_to("nowhere")
    repo.write(".gitattributes", "*.py text")
    commit(inner := start(Scratch(repo.root / "inner")))
    commit(repo)
    before = code_of(repo)
    for name in odd:
        repo.write(name, "2")
    (repo.root / "link").unlink()
    (repo.root / "link").symlink_to("elsewhere")
    commit(inner, "Move on")
    repo.write("model.py", "X = 2\r\n")
    assert differing(repo, before) == sorted([*odd, "inner", "link", "model.py"])
    edited = code_of(repo)
    repo.write("model.py", "X = 2\n")
    commit(repo)
    assert differing(repo, edited) == []


def test_before_the_first_commit(project):
    start(project).write("model.py", "X = 1")
    project.git("add", "model.py").expect(0)
    code = code_of(project)
    commit(project)
    assert differing(project, code) == []
    project.write("model.py", "X = 2")
    assert differing(project, code) == ["model.py"]


def test_a_commit_that_the_clone_lacks_is_judged_by_its_content(repo):
    code = code_of(repo)
    commit(repo, "Change nothing")
    clone = shallow_clone(repo, "main")
    assert clone.git("cat-file", "-e", code.commits[0].id).code
    assert differing(clone, code) == []
    clone.write("model.py", "X = 2")
    leave(clone, code)
    command(clone, "accept").expect(1, f"commit {code.commits[0].id[:10]}, which this clone lacks", "git fetch")


def test_only_the_merge_of_a_pull_request_counts_as_its_head(repo, monkeypatch):
    repo.git("branch", "feature").expect(0)
    repo.write("other.py", "")
    commit(repo)
    repo.git("checkout", "-q", "feature").expect(0)
    repo.write("model.py", "X = 2")
    commit(repo)
    repo.git("checkout", "-q", "-b", "trial", "main").expect(0)
    repo.git("merge", "-q", "feature").expect(0)
    runner, author = shallow_clone(repo, "trial"), shallow_clone(repo, "feature")

    def code_under(**variables):
        with monkeypatch.context() as patch:
            for name, setting in variables.items():
                patch.setenv(name, setting)
            return code_of(runner)

    trials, merges = [code_under(GITHUB_REF="refs/pull/7/merge")], [code_under()]
    runner.git("checkout", "-q", "--detach").expect(0)
    trials += [code_under()]
    merges += [
        code_under(GITHUB_REF="refs/heads/main"),
        code_under(GITHUB_REF="refs/pull/7/merge", GITHUB_SHA="0" * 40),
    ]
    assert [differing(repo, code) for code in trials + merges] == [[]] * 5
    assert [differing(author, code) for code in trials + merges] == [[]] * 2 + [None] * 3
    author.write("model.py", "X = 3")
    assert [differing(author, code) for code in trials + merges] == [["model.py"]] * 2 + [None] * 3


def test_outside_git_and_without_a_code_nothing_is_checked(repo, tmp_path):
    outside = Scratch(tmp_path / "outside")
    assert code_of(outside) is None
    for project, code in ((outside, code_of(repo)), (repo, None)):
        project.write("model.py", "X = 5")
        leave(project, code)
        command(project, "accept").expect(0, "1 added")


@pytest.mark.parametrize(
    "code",
    [Code((), (), ()), Code((Commit("--all", None),), (), ()), Code((Commit(None, None),), ((1, None),), ())],
)
def test_a_malformed_code_is_damage(repo, code):
    leave(repo, code)
    command(repo, "accept").expect(2, "is damaged")


def test_a_value_of_other_code_does_not_keep_the_right_one_out(repo):
    old = code_of(repo)
    repo.write("model.py", "X = 2")
    leave(repo, code_of(repo))
    write_pending(repo.root / "goldens-pending", [replace(repo.pending()[0], golden=golden(1), code=old)])
    command(repo, "accept").expect(1, "1 added", "differs in model.py")
    assert list(held(repo).values()) == [2]


def test_git_is_asked_once_and_only_by_a_run_that_leaves_values(repo):
    repo.test(
        """
        @pytest.mark.parametrize("n", range(3))
        def test_it(snapshot, n):
            snapshot.check(os.environ.get("X", ""))
        """
    )
    log = repo.root.with_name("git.log")
    repo.update()
    repo.update(GIT_TRACE=log)
    repo.pytest(GIT_TRACE=log).expect(0)
    assert not log.exists()
    repo.pytest(GIT_TRACE=log, X=1).expect(1, "3 values pending")
    assert log.read_text().count("git diff-index") == 1


# The second test is the first to import the helper, after the run has asked git about its code.
WITH_HELPER = """
    def test_first(snapshot):
        snapshot.check(0, name="out")

    def test_it(snapshot):
        from lib import private_helper
        snapshot.check(private_helper.X, name="out")
"""
HELPER = "lib/private_helper.py"


@pytest.fixture(params=["untracked", "ignored"])
def with_helper(repo, request):
    repo.test(WITH_HELPER)
    repo.write(".gitignore", "lib/" if request.param == "ignored" else "")
    commit(repo)
    repo.write(HELPER, "X = 1")
    return repo


def test_a_value_of_untracked_code_is_refused_once_that_has_changed_or_is_gone(with_helper):
    with_helper.write("not_imported.py", "")
    with_helper.pytest().expect(1)
    with_helper.write("not_imported.py", "Y = 2")
    with_helper.write(HELPER, "X = 2")
    command(with_helper, "accept").expect(1, "1 added", f"other code, which differs in {HELPER};")
    (with_helper.root / HELPER).unlink()
    command(with_helper, "accept").expect(1, "differs in an untracked file that is gone")
    with_helper.write(HELPER, "X = 1")
    with_helper.git("add", "-f", HELPER).expect(0)
    commit(with_helper)
    command(with_helper, "accept").expect(0, "1 added")


def test_code_that_a_job_generated_need_not_be_here_but_a_source_that_is_here_must_match(with_helper):
    job = shallow_clone(with_helper, "main")
    job.write(HELPER, "X = 2")
    job.pytest().expect(1)
    artifact = job.root / "goldens-pending"
    if with_helper.git("check-ignore", HELPER).code:
        command(with_helper, "accept", artifact).expect(1, f"differs in {HELPER}")
        shutil.rmtree(with_helper.root / "lib")
    command(with_helper, "accept", artifact).expect(0)
    assert sorted(held(with_helper).values()) == [0, 2]


@pytest.mark.parametrize("arguments", [["--pending"], []], ids=["left pending", "refused"])
def test_what_the_workers_of_xdist_imported_counts(with_helper, arguments):
    require("xdist")
    with_helper.plugins = ["xdist"]
    obstacle = with_helper.write("goldens", "a file where the folder should be")
    with_helper.snapshot("update", "-n2", *arguments).expect(0 if arguments else 1)
    obstacle.unlink()
    with_helper.write(HELPER, "X = 2")
    command(with_helper, "accept", "-k", "not first").expect(1, f"differs in {HELPER}")


def test_an_environment_and_other_repositories_inside_the_project_are_not_its_code(repo, monkeypatch):
    monkeypatch.setattr(sys, "prefix", str(repo.root / "env"))
    commit(start(Scratch(repo.root / "inner")))
    names = ["env/bin/pytest", "env/lib/os.py", ".tox/lib/site-packages/a.py", "inner/b.py", "model.py"]
    files = [str(repo.root / name if name == "model.py" else repo.write(name, "")) for name in names]
    checkout = Checkout(Config(repo.root))
    assert checkout.untracked_among([*files, __file__, str(repo.root / "absent.py")]) == {}
    assert len(checkout.untracked_among([*files, str(repo.write("environment.py", ""))])) == 1


def test_a_pending_file_holds_no_name_that_git_lacks_and_no_path(with_helper):
    with_helper.write("private_notes.txt", "")
    with_helper.write("private_folder/data.bin", "")
    with_helper.pytest().expect(1, "2 values pending")
    assert any(value.code.imported for value in with_helper.pending())
    for name, data in with_helper.files("goldens-pending").items():
        assert b"private" not in data + name.encode()
        assert os.fsencode(with_helper.root.parent.name) not in data
