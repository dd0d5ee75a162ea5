"""Run git, and open the stores that it holds, Git LFS included."""

import os
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from snapshot.errors import SnapshotError, StoreError
from snapshot.store.reader import LFS_POINTER, Store

_ADVICE = "use a revision in which it is whole"
_SHALLOW_ADVICE = "fetch it with `git fetch --unshallow`, or give actions/checkout `fetch-depth: 0`"
_POINTER_BYTES = 1024  # The largest pointer that the Git LFS specification allows.
# If the user has set any of these options or variables, `git lfs smudge` may just print the pointer again.
_LFS_FETCH_ALL = ("-c", "lfs.fetchinclude=", "-c", "lfs.fetchexclude=", "-c", "lfs.skipdownloaderrors=false")
_NOT_INHERITED = {"GIT_LFS_SKIP_SMUDGE", "GIT_LFS_SKIP_DOWNLOAD_ERRORS"}


class GitError(SnapshotError):
    """git is not installed, or a git command failed."""


@dataclass(frozen=True)
class Repository:
    """A git clone. Commands run in `top`, so paths are relative to it. Paths are literal, never patterns."""

    top: Path

    def run(self, *arguments: str) -> str:
        """Run git and return its output, decoded so that file names in it can be used as paths."""
        done = _git(self.top, *arguments)
        if done.returncode:
            raise GitError(f"`git {arguments[0]}` failed: {_reason(done)}")
        return os.fsdecode(done.stdout)

    def ask(self, *arguments: str) -> str | None:
        """Run git and return the one line that it prints, or None if it fails."""
        done = _git(self.top, *arguments)
        return None if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")

    def entries(self, *arguments: str) -> list[str]:
        """Run a git command that was given -z, and return the entries that it lists."""
        return self.run(*arguments).split("\0")[:-1]

    def name_of(self, path: Path) -> str:
        """Return git's name for a file or folder in the working tree."""
        return path.resolve().relative_to(self.top).as_posix()

    def ignoring(self, paths: Iterable[Path]) -> str | None:
        """Return the first rule that would keep one of these files out of a commit, like .gitignore:3:*.h5."""
        # check-ignore refuses literal pathspecs. Starting each path with ./ turns off pathspec magic instead.
        names = b"".join(os.fsencode(f"./{path.relative_to(self.top).as_posix()}\0") for path in paths)
        done = _git(self.top, "--no-literal-pathspecs", "check-ignore", "--verbose", "-z", "--stdin", given=names)
        words = os.fsdecode(done.stdout).split("\0")
        rules = zip(words[::4], words[1::4], words[2::4], strict=False)
        return next((":".join(rule) for rule in rules if not rule[2].startswith("!")), None)

    def head(self) -> str | None:
        """Return the commit at HEAD, or None before the first commit."""
        if found := self._find_commit("HEAD"):
            return found
        branch = self.ask("symbolic-ref", "--quiet", "HEAD")
        if branch is None or self.ask("rev-parse", "--verify", "--quiet", branch):
            raise GitError("HEAD names a commit that git cannot read; check the repository with `git fsck`")
        return None

    def commit(self, revision: str) -> str:
        if not revision or revision.startswith("-"):
            raise GitError(f"{revision!r} is not a revision; name a branch, a tag or a commit")
        if found := self._find_commit(revision):
            return found
        if self._find_commit(f"origin/{revision}"):
            raise GitError(f"unknown revision {revision!r}; did you mean {f'origin/{revision}'!r}?")
        if self._is_shallow():
            raise GitError(f"unknown revision {revision!r} in this shallow clone; {_SHALLOW_ADVICE}")
        raise GitError(f"unknown revision {revision!r}; name a branch, a tag or a commit, or `git fetch` it first")

    def merge_base(self, revision: str) -> str:
        """Return the commit where HEAD branched off from `revision`."""
        commit, head = self.commit(revision), self.head()
        if head and (base := self.ask("merge-base", commit, head)):
            return base
        if self._is_shallow():
            raise GitError(
                f"this shallow clone lacks the commit where HEAD branched off from {revision!r}; {_SHALLOW_ADVICE}"
            )
        raise GitError(f"HEAD and {revision!r} have no commit in common; name the branch that this one started from")

    def open_blob(self, blob: str, origin: str, advice: str = _ADVICE) -> Store:
        """Open a store in git. `blob` is an object id, COMMIT:PATH or :STAGE:PATH. `origin` names it in messages."""
        with _temporary() as out:
            done = _git(self.top, "cat-file", "blob", "--", blob, out=out)
            if done.returncode:
                raise GitError(f"git cannot read {origin}: {_reason(done)}")
            return self._store(out, origin, advice)

    def open_file(self, path: Path, origin: str, advice: str = _ADVICE) -> Store:
        """Open a file that holds a store or a Git LFS pointer to one. git may give a driver either."""
        if is_pointer(path):
            return self._store(path.open("rb"), origin, advice)
        return Store.open(path, origin, advice)

    def _store(self, stream: IO[bytes], origin: str, advice: str) -> Store:
        stream.seek(0)
        head = stream.read(_POINTER_BYTES)
        if not head.startswith(LFS_POINTER):
            stream.seek(0)
            return Store(stream, origin, advice)
        stream.close()
        with _temporary() as out:
            done = _git(self.top, *_LFS_FETCH_ALL, "lfs", "smudge", given=head, out=out)
            if done.returncode and self.ask("lfs", "version") is None:
                raise StoreError(f"{origin} is kept in Git LFS, which is not installed; install git-lfs")
            if done.returncode:
                raise StoreError(
                    f"{origin} is kept in Git LFS, which cannot fetch it ({_reason(done)}); run `git lfs fetch --all`"
                )
            out.seek(0)
            return Store(out, origin, advice)

    def _find_commit(self, revision: str) -> str | None:
        # This takes two steps, because a revision like :/text would read the ^{commit} suffix as part of its text.
        found = self.ask("rev-parse", "--verify", "--quiet", revision)
        if found is None or not found.isalnum():  # For ^main, git prints an id that starts with a caret.
            return None
        return self.ask("rev-parse", "--verify", "--quiet", f"{found}^{{commit}}")

    def _is_shallow(self) -> bool:
        return self.ask("rev-parse", "--is-shallow-repository") == "true"


def find_repository(path: Path, advice: str = "run this in a clone") -> Repository:
    """Return the repository that holds `path`. The path need not exist."""
    path = path.resolve()
    folder = next(folder for folder in (path, *path.parents) if folder.is_dir())
    done = _git(folder, "rev-parse", "--show-toplevel")
    if done.returncode and b"not a git repository" in done.stderr:
        raise GitError(f"{folder} is not in a git repository; {advice}")
    if done.returncode:
        raise GitError(f"git cannot use the repository at {folder}: {_reason(done)}")
    return Repository(Path(os.fsdecode(done.stdout).removesuffix("\n")).resolve())


def is_pointer(path: Path) -> bool:
    """Return whether a file is a Git LFS pointer."""
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return stream.read(len(LFS_POINTER)) == LFS_POINTER


@contextmanager
def _temporary() -> Iterator[IO[bytes]]:
    """Yield a temporary file that has no name. It is closed only if the block raises."""
    file = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        yield file
    except BaseException:
        file.close()
        raise


def _git(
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
        raise GitError("git is not installed, or is not on PATH; install it") from None


def _reason(done: subprocess.CompletedProcess[bytes]) -> str:
    lines = [line.strip() for line in done.stderr.decode(errors="replace").splitlines() if line.strip()]
    errors = [line for line in lines if line.lower().startswith(("fatal", "error"))]
    return (errors or lines or [f"exit code {done.returncode}"])[0].removeprefix("fatal: ")
