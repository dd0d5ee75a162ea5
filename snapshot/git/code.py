"""Identify the code that a run ran, and tell how the code that is checked out differs from it.

The code is the content of the tracked files, apart from goldens and prose, and of the untracked files that the run
imported. Only content is compared, so committing, amending or rebasing changes nothing unless a file changes.

Pending files are uploaded as artifacts, so they hold only digests of the names that git does not have.
"""

import hashlib
import os
import re
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from inspect import getattr_static
from pathlib import Path

from xxhash import xxh3_128_hexdigest

from snapshot.git.repository import SUBMODULE, GitError, Repository, find_repository
from snapshot.project.config import Config
from snapshot.store.model import local_name, stored_name
from snapshot.store.pending import Code, Commit

_PROSE = re.compile(
    r"(.*/)?([^/]*\.(md|markdown|rst|adoc)|(readme|licen[cs]e|copying|notice|authors|changelog|changes|news)(\.txt)?)",
    re.IGNORECASE,
)
_OTHER_GOLDENS = re.compile(r"(.*/)?goldens/.+/([^/]+\.(h5|txt)|tolerances\.toml)")  # Of projects beside this one.
_LINK = "120000"
_INSTALLED = "site-packages"
_GONE = "an untracked file that is gone"

Files = dict[str, str]  # git's id of each file's content, by its name in the clone.


class RunningCode:
    """The code of this process, which grows as tests import more."""

    def __init__(self, config: Config) -> None:
        self._modules: dict[int, object] = {}  # Those that were looked at. Holding them keeps their ids unique.
        self._imported: dict[str, str] = {}
        self._found: tuple[Checkout, Code] | None = None
        with suppress(GitError):
            checkout = Checkout(config)
            self._found = checkout, checkout.code()

    def now(self) -> Code | None:
        """Return None if git cannot tell."""
        if not self._found:
            return None
        checkout, code = self._found
        new = {id(module): module for module in sys.modules.copy().values() if id(module) not in self._modules}
        # An ordinary look at an attribute would make a lazy module import more.
        files = [getattr_static(module, "__file__", None) for module in new.values()]
        with suppress(GitError):
            self._imported = checkout.untracked_among(one for one in files if isinstance(one, str)) | self._imported
            self._modules |= new
        return code._replace(imported=tuple(sorted(self._imported.items())))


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
        untracked = sorted(self._private_digest(name.removesuffix("/")) for name in others if self._is_code(name))
        return Code(tuple(commits), tuple(sorted(changes.items())), tuple(untracked), self._private_digest(""))

    def untracked_among(self, files: Iterable[str]) -> dict[str, str]:
        """Return git's id of each of the project's files that git does not track, by the digest of its name."""
        top, names = self._clone.top, set()
        # A project may hold its Python environment, its temporary files, and other repositories.
        folders = (Path(os.path.realpath(one)) for one in (sys.prefix, sys.base_prefix, tempfile.gettempdir()))
        foreign = {folder for folder in folders if not top.is_relative_to(folder)}
        for path in (Path(os.path.realpath(file)) for file in files if _INSTALLED not in file):
            if path.is_relative_to(top) and foreign.isdisjoint(path.parents):
                name = path.relative_to(top)
                is_nested = any((top / folder / ".git").exists() for folder in name.parents[:-1])
                if name.as_posix() not in self._tracked and path.is_file() and not is_nested:
                    names.add(name.as_posix())
        return {_name_digest(name): content for name, content in self._contents(names).items()}

    def differing_from(self, code: Code) -> list[str] | None:
        """Return the files that differ from `code`, or None if some do and this clone lacks their commit."""
        tracked, imported = self._differing_tracked(code), sorted(self._differing_imports(code))
        return imported + (tracked or []) if imported else tracked

    def _differing_tracked(self, code: Code) -> list[str] | None:
        """A file that git did not track then is left out, so a new test file can be committed after its run."""
        untracked, imported = set(code.untracked), dict(code.imported)

        def was_tracked(name: str) -> bool:
            words = name.split("/")
            paths = ("/".join(words[:end]) for end in range(1, len(words) + 1))
            return _name_digest(name) not in imported and untracked.isdisjoint(map(self._private_digest, paths))

        changes = {local_name(name): content for name, content in code.changes}
        now = {name: content for name, content in self._tracked.items() if was_tracked(name)}
        if _digest(now) in (commit.digest for commit in code.commits):
            return []
        found = [
            sorted(name for name in now.keys() | then.keys() if now.get(name) != then.get(name))
            for commit in code.commits
            if (then := self._files(commit.id, changes)) is not None
        ]
        return min(found, key=len, default=None)

    def _differing_imports(self, code: Code) -> Iterator[str]:
        """A job in another checkout may have generated its untracked code, so there it may be absent or ignored."""
        if not (imported := dict(code.imported)):
            return
        is_from_here = code.checkout == self._private_digest("")
        left_out = f"--exclude={_INSTALLED}" if is_from_here else "--exclude-standard"
        names = self._clone.entries("ls-files", "-z", "--cached", "--others", left_out)
        now = self._contents(
            {one for one in names if _name_digest(one) in imported and (self._clone.top / one).is_file()}
        )
        yield from (name for name, content in now.items() if content != imported[_name_digest(name)])
        if is_from_here and len(now) < len(imported):
            yield _GONE

    def _private_digest(self, name: str) -> str:
        """Return a digest that only this checkout can work out, which makes a guess at the name costly to test."""
        return _name_digest(f"{self._secret}\0{name}")

    @cached_property
    def _secret(self) -> str:
        return f"{self._clone.top} {self._clone.top.stat().st_ino}"

    @cached_property
    def _tracked(self) -> Files:
        return self._files(self._head, self._changes) or {}

    def _contents(self, names: Collection[str]) -> Files:
        if not names:
            return {}
        lines = "".join(f'"{_escaped(name)}"\n' for name in names)
        contents = self._clone.run("hash-object", "--stdin-paths", given=os.fsencode(lines)).split()
        return dict(zip(names, contents, strict=True))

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
            elif mode == SUBMODULE:
                found[name] = Repository(path).ask("rev-parse", "HEAD")
            elif mode == _LINK and path.is_symlink():
                found[name] = clone.run("hash-object", "--stdin", given=os.fsencode(path.readlink())).strip()
            else:
                unhashed.append(name)
        found |= self._contents(unhashed)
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


def _name_digest(name: str) -> str:
    """Unlike XXH3, this cannot be worked backwards."""
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:32]


def _escaped(name: str) -> str:
    """Escape a name as git reads it between quotes."""
    return re.sub(r'["\\\n\r]', lambda found: f"\\{ord(found[0]):03o}", name)
