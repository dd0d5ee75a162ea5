import os
import shutil

import pytest

from snapshot.errors import StoreError
from snapshot.git.repository import GitError, find_repository, is_pointer
from support.repository import commit, start
from support.values import golden, save, value

STORE = "goldens/test_it/cpu-x86_64-avx2.h5"


@pytest.fixture(autouse=True)
def plain_git(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path))


def record(project, number):
    save(project.root / "goldens", [golden([number, 2.0])])
    return commit(project)


def digests(store):
    with store:
        return [one.value.digest for one in store.goldens()]


@pytest.mark.parametrize("lfs", [False, True])
def test_blobs_open_by_revision_stage_and_id(project, lfs, monkeypatch):
    first = record(start(project, lfs=lfs), 1.0)
    record(project, 5.0)
    monkeypatch.setenv("GIT_LFS_SKIP_SMUDGE", "1")
    project.git("config", "lfs.fetchexclude", "*")
    repository = find_repository(project.root / "goldens" / "not-yet")
    assert repository.run("cat-file", "blob", f"HEAD:{STORE}").startswith("version https") == lfs
    assert digests(repository.open_blob(f"{first}:{STORE}", "it")) == [value([1.0, 2.0]).digest]
    for blob in (f":0:{STORE}", repository.ask("rev-parse", f"HEAD:{STORE}")):
        assert digests(repository.open_blob(blob, "it")) == [value([5.0, 2.0]).digest]
    with pytest.raises(StoreError, match="git cannot read their side"):
        repository.open_blob(f":3:{STORE}", "their side")


def test_a_pointer_in_a_file_is_followed_or_named(project):
    record(start(project, lfs=True), 1.0)
    repository = find_repository(project.root)
    pointer = project.write("pointer", repository.run("cat-file", "blob", f"HEAD:{STORE}"))
    assert is_pointer(pointer) and not is_pointer(project.root / STORE)
    for path in (pointer, project.root / STORE):
        assert digests(repository.open_file(path, "it")) == [value([1.0, 2.0]).digest]
    shutil.rmtree(project.root / ".git/lfs/objects")
    with pytest.raises(StoreError, match="ours is kept in Git LFS, which cannot fetch it"):
        repository.open_file(pointer, "ours")


def test_outside_a_repository_and_without_git(project, monkeypatch):
    with pytest.raises(GitError, match="is not in a git repository"):
        find_repository(project.root)
    monkeypatch.setenv("PATH", str(project.root))
    with pytest.raises(GitError, match="git is not installed"):
        find_repository(project.root)


def test_revisions(project):
    repository = find_repository(start(project).root)
    assert repository.head() is None
    first = commit(project, "First")
    project.git("switch", "-c", "topic")
    second = commit(project, "Second")
    project.git("switch", "main")
    commit(project, "Third")
    assert (repository.commit(":/Second"), repository.merge_base("topic")) == (second, first)
    for revision in ("--output=written", "-h", ""):
        with pytest.raises(GitError, match="is not a revision"):
            repository.merge_base(revision)
    for revision in ("nowhere", "^main", "main..topic", "HEAD:pyproject.toml", "0" * 40):
        with pytest.raises(GitError, match="unknown revision"):
            repository.merge_base(revision)
    project.git("switch", "--orphan", "alone")
    commit(project)
    with pytest.raises(GitError, match="no commit in common"):
        repository.merge_base("main")


def test_a_shallow_clone_says_how_to_deepen_it(project, tmp_path):
    commit(start(project), "First")
    project.git("branch", "base")
    commit(project, "Second")
    project.git("clone", "--depth=1", "--no-single-branch", project.root.as_uri(), tmp_path / "clone").expect(0)
    repository = find_repository(tmp_path / "clone")
    for revision in ("origin/base", "HEAD~1"):
        with pytest.raises(GitError, match=r"shallow clone.*fetch-depth: 0"):
            repository.merge_base(revision)


def test_the_variables_of_a_hook_do_not_move_the_top(project, monkeypatch):
    record(start(project), 1.0)
    monkeypatch.setenv("GIT_DIR", str(project.root / ".git"))
    assert find_repository(project.root / "goldens").top == project.root.resolve()
