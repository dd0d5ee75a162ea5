"""Run git, open the stores that it holds, Git LFS included, and find those that differ between two revisions."""

import os
import subprocess
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from snapshot.errors import SnapshotError, StoreError
from snapshot.output import warn
from snapshot.project.config import Config
from snapshot.project.project import Project
from snapshot.store.model import Key, all_stores, folder_of, is_store
from snapshot.store.reader import LFS_POINTER, Store, open_store
from snapshot.text import visible

ANY_STORE = "test_any/cpu-any.h5"  # It stands for a store that is yet to be written.

SUBMODULE = "160000"  # The mode that git gives one.

_ADVICE = "use a revision in which it is whole"
_IF_SHALLOW = "a shallow clone needs `git fetch --unshallow`, or `fetch-depth: 0` in actions/checkout"
_POINTER_BYTES = 1024  # The largest pointer that the Git LFS specification allows.
# If the user has set any of these variables or options, `git lfs smudge` may just print the pointer again.
_NOT_INHERITED = {"GIT_LFS_SKIP_SMUDGE", "GIT_LFS_SKIP_DOWNLOAD_ERRORS"}
_LFS_FETCH_ALL = ("-c", "lfs.fetchinclude=", "-c", "lfs.fetchexclude=", "-c", "lfs.skipdownloaderrors=false")


class GitError(SnapshotError):
    """git is not installed, or a git command failed."""


class OutsideGitError(GitError):
    """There is no repository here, or no git."""


class IndexState(NamedTuple):
    left_out: set[Path]  # The files outside a sparse checkout, and the submodules that are not checked out.
    unmerged: set[Path]


class Repository:
    """A git clone. Commands run in `top`, so paths are relative to it. Paths are literal, never patterns."""

    def __init__(self, top: Path) -> None:
        self.top = top

    def run(self, *arguments: str, given: bytes = b"") -> str:
        """Run git and return its output, decoded so that file names in it can be used as paths."""
        done = _run_git(self.top, *arguments, given=given)
        if done.returncode:
            raise GitError(f"`git {arguments[0]}` failed: {_reason_of(done)}")
        return os.fsdecode(done.stdout)

    def ask(self, *arguments: str) -> str | None:
        """Run git and return the one line that it prints, or None if it fails."""
        done = _run_git(self.top, *arguments)
        return None if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")

    def entries(self, *arguments: str) -> list[str]:
        """Run a git command that was given -z, and return the entries that it lists."""
        return self.run(*arguments).split("\0")[:-1]

    def name_of(self, path: Path) -> str:
        """Return git's name for a file or folder in the working tree."""
        return path.resolve().relative_to(self.top).as_posix()

    def index_state(self) -> IndexState:
        state = IndexState(set(), set())
        for entry in self.entries("ls-files", "-z", "-t", "--stage"):
            about, _, name = entry.partition("\t")
            tag, mode, _, stage = about.split()
            if stage != "0":
                state.unmerged.add(self.top / name)
            elif tag == "S" or (mode == SUBMODULE and not (self.top / name / ".git").exists()):
                state.left_out.add(self.top / name)
        return state

    def head(self) -> str | None:
        """Return the commit at HEAD, or None before the first commit."""
        if found := self._find_commit("HEAD"):
            return found
        branch = self.ask("symbolic-ref", "--quiet", "HEAD")
        if branch is None or self.ask("rev-parse", "--verify", "--quiet", branch):
            raise GitError("HEAD names a commit that git cannot read; check the repository with `git fsck`")
        return None

    def commit(self, revision: str) -> str:
        """Return the id of the commit that the user named."""
        if not revision or revision.startswith("-"):
            raise GitError(f"{revision!r} is not a revision; name a branch, a tag or a commit")
        if found := self._find_commit(revision):
            return found
        raise GitError(
            f"unknown revision {revision!r}; name a commit, a tag or a branch, like origin/main; {_IF_SHALLOW}"
        )

    def merge_base(self, revision: str, head: str = "HEAD") -> str:
        """Return the commit where `head` branched off from `revision`."""
        if found := self.ask("merge-base", self.commit(revision), self.commit(head)):
            return found
        raise GitError(f"{head} and {revision} have no commit in common; {_IF_SHALLOW}")

    def open_blob(self, blob: str, origin: str, advice: str = _ADVICE) -> Store:
        """Open a store in git. `blob` is an object id, COMMIT:PATH or :STAGE:PATH. `origin` names it in messages."""
        stream = self._output_file(f"git cannot read {origin}", "cat-file", "blob", "--", blob)
        return self._store(stream, origin, advice)

    def open_file(self, path: Path, origin: str, advice: str = _ADVICE) -> Store:
        """Open a file that holds a store or a Git LFS pointer to one. git may give a driver either."""
        if is_pointer(path):
            return self._store(path.open("rb"), origin, advice)
        return Store.open(path, origin, advice)

    def _store(self, stream: IO[bytes], origin: str, advice: str) -> Store:
        head = stream.read(_POINTER_BYTES)
        if head.startswith(LFS_POINTER):
            stream.close()
            problem = (
                f"{origin} is kept in Git LFS, which cannot fetch it; install git-lfs, and run `git lfs fetch --all`"
            )
            stream = self._output_file(problem, *_LFS_FETCH_ALL, "lfs", "smudge", given=head)
        stream.seek(0)
        return Store(stream, origin, advice)

    def _output_file(self, problem: str, *arguments: str, given: bytes = b"") -> IO[bytes]:
        """Run git, and return its output as a temporary file that has no name. The caller closes it."""
        with ExitStack() as on_error:
            out = on_error.enter_context(tempfile.TemporaryFile())
            if (done := _run_git(self.top, *arguments, given=given, out=out)).returncode:
                raise StoreError(f"{problem} ({_reason_of(done)})")
            on_error.pop_all()
        out.seek(0)
        return out

    def _find_commit(self, revision: str) -> str | None:
        # This takes two steps, because a revision like :/text would read the ^{commit} suffix as part of its text.
        found = self.ask("rev-parse", "--verify", "--quiet", revision)
        if found is None or not found.isalnum():  # For ^main, git prints an id that starts with a caret.
            return None
        return self.ask("rev-parse", "--verify", "--quiet", f"{found}^{{commit}}")


def find_repository(path: Path, advice: str = "run this in a clone") -> Repository:
    """Return the clone that holds `path`. The path need not exist."""
    path = path.resolve()
    folder = next(folder for folder in (path, *path.parents) if folder.is_dir())
    done = _run_git(folder, "rev-parse", "--show-toplevel")
    if done.returncode and b"not a git repository" in done.stderr:
        raise OutsideGitError(f"{folder} is not in a git repository; {advice}")
    if done.returncode:
        raise GitError(f"git cannot use the repository at {folder}: {_reason_of(done)}")
    return Repository(Path(os.fsdecode(done.stdout).removesuffix("\n")).resolve())


def _run_git(
    folder: Path, *arguments: str, given: bytes = b"", out: IO[bytes] | int = subprocess.PIPE
) -> subprocess.CompletedProcess[bytes]:
    environment = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
    if "GIT_WORK_TREE" not in environment:
        # A hook in a linked worktree gets GIT_DIR alone, which makes git treat any folder as the top.
        environment.pop("GIT_DIR", None)
    environment |= {"LC_ALL": "C", "GIT_LITERAL_PATHSPECS": "1"}
    try:
        return subprocess.run(
            ["git", *arguments], cwd=folder, env=environment, input=given, stdout=out, stderr=subprocess.PIPE
        )
    except FileNotFoundError:
        raise OutsideGitError("git is not installed, or is not on PATH; install it") from None


def _reason_of(done: subprocess.CompletedProcess[bytes]) -> str:
    lines = [line.strip() for line in done.stderr.decode(errors="replace").splitlines() if line.strip()]
    errors = [line for line in lines if line.lower().startswith(("fatal", "error"))]
    return (errors or lines or [f"exit code {done.returncode}"])[0].removeprefix("fatal: ")


def warn_if_ignored(repository: Repository, goldens: Path) -> None:
    """Warn if git ignores the stores. Many projects ignore *.h5 because of model weights."""
    goldens = goldens.resolve()
    paths = [*all_stores(goldens)] or [goldens / ANY_STORE]
    # check-ignore refuses literal pathspecs. Starting each path with ./ turns off pathspec magic instead.
    names = b"".join(os.fsencode(f"./{path.relative_to(repository.top).as_posix()}\0") for path in paths)
    done = _run_git(repository.top, "--no-literal-pathspecs", "check-ignore", "--verbose", "-z", "--stdin", given=names)
    words = os.fsdecode(done.stdout).split("\0")
    rules = zip(words[::4], words[1::4], words[2::4], strict=False)  # The file, the line and the pattern of each.
    if rule := next((":".join(rule) for rule in rules if not rule[2].startswith("!")), None):
        advice = "remove that rule" if not rule.endswith(".h5") else f"put !*.h5 in {goldens.name}/.gitignore"
        warn(visible(f"warning: git ignores stores ({rule}), so no commit will hold them; {advice}"))


def is_pointer(path: Path) -> bool:
    """Return whether a file is a Git LFS pointer."""
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return stream.read(len(LFS_POINTER)) == LFS_POINTER


def store_named(name: str, top: str) -> PurePosixPath | None:
    """Return a store's path below the goldens folder, given git's names for both. Return None for any other file."""
    path = PurePosixPath(name).relative_to(top)
    return path if is_store(path) and len(path.parts) > 1 else None


class CommitStores:
    """The stores of one commit, by their path below the goldens folder. `id` is None before the first commit."""

    def __init__(self, repository: Repository, goldens: Path, id: str | None) -> None:
        self.id = id
        self.top = repository.name_of(goldens)
        self.blobs: dict[PurePosixPath, str] = {}
        self._repository = repository
        for entry in repository.entries("ls-tree", "-r", "-z", id, "--", self.top) if id else ():
            about, _, name = entry.partition("\t")
            _, kind, blob = about.split()
            if kind == "blob" and (path := store_named(name, self.top)):
                self.blobs[path] = blob

    def open(self, path: PurePosixPath) -> Store:
        return self._repository.open_blob(self.blobs[path], f"{self.top}/{path} in commit {self.id!s:.10}")


class ProjectAtCommit(Project):
    """A project with its goldens as they were in a revision. Each can be read only while its store is open."""

    def __init__(self, config: Config, revision: str) -> None:
        super().__init__(config)
        repository = find_repository(config.goldens, "older goldens come from git")
        self.commit = CommitStores(repository, config.goldens, repository.commit(revision))

    def store_paths(self) -> list[PurePosixPath]:
        return list(self.commit.blobs)

    def open_path(self, path: PurePosixPath) -> Store:
        return self.commit.open(path)

    def _list_hardware(self, file: str) -> list[str]:
        folder = folder_of(file)
        return sorted(path.stem for path in self.commit.blobs if path.parent == folder)


class Revision:
    """The stores of one commit, compared with those of `head`, or else with the working tree.

    No store is opened to find the changed ones, since git knows them from its index.
    """

    def __init__(
        self, repository: Repository, goldens: Path, commit: str | None, head: CommitStores | None = None
    ) -> None:
        self._repository = repository
        self._goldens = goldens
        self._old = old = CommitStores(repository, goldens, commit)
        self._head = head
        self._only_in_index: set[PurePosixPath] = set()  # A sparse checkout leaves these out, but has not removed them.
        if head:
            self._present = set(head.blobs)
            touched = [path for path, blob in old.blobs.items() if head.blobs.get(path) != blob]
        else:
            # List the stores on disk, since git would leave out those that are untracked or ignored.
            self._present = {PurePosixPath(path.relative_to(goldens).as_posix()) for path in all_stores(goldens)}
            left_out = (path for path in repository.index_state().left_out if path.is_relative_to(goldens.resolve()))
            stores = (store_named(repository.name_of(path), old.top) for path in left_out)
            self._only_in_index = set(filter(None, stores)) - self._present
            self._present |= self._only_in_index
            options = "--name-only", "-z", "--no-renames", "--no-ext-diff", "--no-textconv"
            names = repository.entries("diff", *options, commit, "--", old.top) if commit else []
            touched = [path for name in names if (path := store_named(name, old.top))]
        self.hardware = {path.stem for path in self._present | old.blobs.keys()}
        self.changed: dict[str, list[str]] = defaultdict(list)  # The hardware, by the folder of a test file.
        for path in sorted((self._present - old.blobs.keys()).union(touched)):
            self.changed[str(path.parent)].append(path.stem)

    def open_old(self, folder: str, hardware: str) -> Store | None:
        path = PurePosixPath(folder, f"{hardware}.h5")
        return self._old.open(path) if path in self._old.blobs else None

    def open_new(self, folder: str, hardware: str) -> Store | None:
        path = PurePosixPath(folder, f"{hardware}.h5")
        if path not in self._present:
            return None
        if self._head:
            return self._head.open(path)
        if path in self._only_in_index:
            return self._repository.open_blob(f":0:{self._old.top}/{path}", f"{self._old.top}/{path} in git's index")
        if is_pointer(self._goldens / path):  # The checkout was made without Git LFS, as in CI.
            return self._repository.open_file(self._goldens / path, f"{self._old.top}/{path}")
        return open_store(self._goldens, self._goldens / path)


def differing_keys(old: Store | None, new: Store | None) -> list[Key]:
    """Return the keys that were changed, added or removed. Only digests are read."""
    if not old or not new:
        return only.keys() if (only := old or new) else []
    before, after = old.keys(), new.keys()
    return [*(key for key in after if old.digest(key) != new.digest(key)), *(key for key in before if key not in new)]
