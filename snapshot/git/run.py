"""Run git. The plugin and the commands both do."""

import os
import re
import subprocess
from pathlib import Path
from typing import IO

from snapshot.errors import SnapshotError

# With either of these, `git lfs smudge` may just print the pointer again.
_NOT_INHERITED = {"GIT_LFS_SKIP_SMUDGE", "GIT_LFS_SKIP_DOWNLOAD_ERRORS"}


class GitError(SnapshotError):
    """git is not installed, or a git command failed."""


class OutsideGitError(GitError):
    """There is no repository here, or no git."""


class Clone:
    """A git clone. Commands run in `top`, so paths are relative to it. Paths are literal, never patterns."""

    def __init__(self, top: Path) -> None:
        self.top = top

    def run(self, *arguments: str, given: bytes = b"") -> str:
        """Run git and return its output, decoded so that file names in it can be used as paths."""
        done = run_git(self.top, *arguments, given=given)
        if done.returncode:
            raise GitError(f"`git {arguments[0]}` failed: {reason_of(done)}")
        return os.fsdecode(done.stdout)

    def ask(self, *arguments: str) -> str | None:
        """Run git and return the one line that it prints, or None if it fails."""
        done = run_git(self.top, *arguments)
        return None if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")

    def entries(self, *arguments: str) -> list[str]:
        """Run a git command that was given -z, and return the entries that it lists."""
        return self.run(*arguments).split("\0")[:-1]

    def head(self) -> str | None:
        """Return the commit at HEAD, or None before the first commit."""
        if found := self._find_commit("HEAD"):
            return found
        branch = self.ask("symbolic-ref", "--quiet", "HEAD")
        if branch is None or self.ask("rev-parse", "--verify", "--quiet", branch):
            raise GitError("HEAD names a commit that git cannot read; check the repository with `git fsck`")
        return None

    def parents(self, commit: str) -> list[str]:
        # A shallow clone hides a commit's parents from `git rev-parse`, but they are still in its header.
        header = self.run("cat-file", "commit", commit).partition("\n\n")[0]
        return re.findall(r"^parent (\w+)$", header, re.MULTILINE)

    def _find_commit(self, revision: str) -> str | None:
        # This takes two steps, because a revision like :/text would read the ^{commit} suffix as part of its text.
        found = self.ask("rev-parse", "--verify", "--quiet", revision)
        if found is None or not found.isalnum():  # For ^main, git prints an id that starts with a caret.
            return None
        return self.ask("rev-parse", "--verify", "--quiet", f"{found}^{{commit}}")


def find_top(path: Path, advice: str = "run this in a clone") -> Path:
    """Return the top folder of the clone that holds `path`. The path need not exist."""
    path = path.resolve()
    folder = next(folder for folder in (path, *path.parents) if folder.is_dir())
    done = run_git(folder, "rev-parse", "--show-toplevel")
    if done.returncode and b"not a git repository" in done.stderr:
        raise OutsideGitError(f"{folder} is not in a git repository; {advice}")
    if done.returncode:
        raise GitError(f"git cannot use the repository at {folder}: {reason_of(done)}")
    return Path(os.fsdecode(done.stdout).removesuffix("\n")).resolve()


def run_git(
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


def reason_of(done: subprocess.CompletedProcess[bytes]) -> str:
    lines = [line.strip() for line in done.stderr.decode(errors="replace").splitlines() if line.strip()]
    errors = [line for line in lines if line.lower().startswith(("fatal", "error"))]
    return (errors or lines or [f"exit code {done.returncode}"])[0].removeprefix("fatal: ")
