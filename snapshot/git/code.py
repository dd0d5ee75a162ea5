"""Identify the code that a run ran, and tell how the code that is checked out differs from it.

The code is the content of the tracked files, apart from goldens and prose. Only content is compared, so committing,
amending or rebasing changes nothing unless a file changes.
"""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from xxhash import xxh3_128_hexdigest

from snapshot.git.repository import GitError, Repository, find_repository
from snapshot.project.config import Config
from snapshot.store.model import local_name, stored_name
from snapshot.store.pending import Code, Commit

_PROSE = re.compile(
    r"(.*/)?([^/]*\.(md|markdown|rst|adoc)|(readme|licen[cs]e|copying|notice|authors|changelog|changes|news)(\.txt)?)",
    re.IGNORECASE,
)
_OTHER_GOLDENS = re.compile(r"(.*/)?goldens/.+/([^/]+\.(h5|txt)|tolerances\.toml)")  # Of projects beside this one.
_SUBMODULE, _LINK = "160000", "120000"

Files = dict[str, str]  # git's id of each file's content, by its name in the clone.


def running_code(config: Config) -> Code | None:
    """Return the code that is checked out, or None if git cannot tell."""
    with suppress(GitError):
        return Checkout(config).code()
    return None


class Checkout:
    """The working tree of a project's clone. It is read once."""

    def __init__(self, config: Config) -> None:
        self._clone = clone = find_repository(config.root)
        folders = [Path(os.path.realpath(folder)) for folder in (config.goldens, config.pending)]
        self._ours = tuple(
            f"{folder.relative_to(clone.top).as_posix()}/" for folder in folders if folder.is_relative_to(clone.top)
        )
        self._head = clone.head()

    def code(self) -> Code:
        changes = {stored_name(name): content for name, content in self._changes.items()}
        others = self._clone.entries("ls-files", "-z", "--others", "--exclude-standard", "--directory")
        commits = []
        for commit in (*self._pull_request_head(), self._head):
            files = self._files(commit, self._changes)
            commits.append(Commit(commit, None if files is None else _digest(files)))
        untracked = tuple(stored_name(name) for name in others if self._is_code(name))
        return Code(tuple(commits), tuple(sorted(changes.items())), untracked)

    def differing_from(self, code: Code) -> list[str] | None:
        """Return the files that differ from `code`, or None if it differs and this clone lacks the commit to say how.

        A file that git did not track then is left out, so a new test file can be committed after its run.
        """
        untracked = set(map(local_name, code.untracked))
        folders = tuple(name for name in untracked if name.endswith("/"))

        def was_tracked(name: str) -> bool:
            return name not in untracked and not name.startswith(folders) and f"{name}/" not in untracked

        changes = {local_name(name): content for name, content in code.changes}
        now = self._files(self._head, self._changes) or {}
        now = {name: content for name, content in now.items() if was_tracked(name)}
        if _digest(now) in (commit.digest for commit in code.commits):
            return []
        found = [
            sorted(name for name in now.keys() | then.keys() if now.get(name) != then.get(name))
            for commit in code.commits
            if (then := self._files(commit.id, changes)) is not None
        ]
        return min(found, key=len, default=None)

    def _is_code(self, name: str) -> bool:
        return not (name.startswith(self._ours) or _PROSE.fullmatch(name) or _OTHER_GOLDENS.fullmatch(name))

    def _files(self, commit: str | None, changes: Mapping[str, str | None]) -> Files | None:
        """Return the files of a commit with `changes` applied, or None if this clone lacks the commit."""
        if commit and self._clone.ask("cat-file", "-t", commit) != "commit":
            return None
        entries = self._clone.entries("ls-tree", "-r", "-z", commit) if commit else []
        pairs = (entry.split("\t", 1) for entry in entries)
        files = {name: about.split()[2] for about, name in pairs if self._is_code(name)}
        return {name: content for name, content in (files | dict(changes)).items() if content}

    @cached_property
    def _changes(self) -> dict[str, str | None]:
        """The content of each tracked file that differs from HEAD. A deleted file has None."""
        clone = self._clone
        base = self._head or clone.run("hash-object", "-t", "tree", "--stdin").strip()
        # Unlike `git diff`, this never writes the index. It also lists files that were only touched.
        entries = clone.entries("diff-index", "-z", "--no-renames", "--ignore-submodules=dirty", base, "--")
        found: dict[str, str | None] = {}
        unhashed = []
        for about, name in zip(entries[::2], entries[1::2], strict=True):
            _, mode, _, content, _ = about.split()
            path = clone.top / name
            if not self._is_code(name):
                continue
            if not int(mode):
                found[name] = None
            elif content.strip("0"):
                found[name] = content
            elif mode == _SUBMODULE:
                found[name] = Repository(path).ask("rev-parse", "HEAD")
            elif mode == _LINK and path.is_symlink():
                found[name] = clone.run("hash-object", "--stdin", given=os.fsencode(path.readlink())).strip()
            else:
                unhashed.append(name)
        if unhashed:
            lines = "".join(f'"{_escaped(name)}"\n' for name in unhashed)
            contents = clone.run("hash-object", "--stdin-paths", given=os.fsencode(lines)).split()
            found.update(zip(unhashed, contents, strict=True))
        committed = self._files(self._head, {}) or {}
        return {name: content for name, content in found.items() if content != committed.get(name)}

    def _pull_request_head(self) -> list[str]:
        """Return the head of the pull request, if HEAD is the merge that CI made of it. A person's merge is not."""
        if not self._head:
            return []
        # A shallow clone hides a commit's parents from `git rev-parse`, but they are still in its header.
        header = self._clone.run("cat-file", "commit", self._head).partition("\n\n")[0]
        parents: list[str] = re.findall(r"^parent (\w+)$", header, re.MULTILINE)
        if len(parents) != 2:
            return []
        if reference := os.environ.get("GITHUB_REF"):
            is_trial = reference.endswith("/merge") and os.environ.get("GITHUB_SHA", self._head) == self._head
        else:
            is_trial = self._clone.ask("symbolic-ref", "--quiet", "HEAD") is None
        return parents[1:] if is_trial else []


def _digest(files: Files) -> str:
    entries = sorted(os.fsencode(name) + b"\0" + content.encode() for name, content in files.items())
    return xxh3_128_hexdigest(b"\0".join(entries))


def _escaped(name: str) -> str:
    """Escape a name as git reads it between quotes."""
    return re.sub(r'["\\\n\r]', lambda found: f"\\{ord(found[0]):03o}", name)
