"""Set up git's diff and merge drivers in a clone, and warn of a rule that keeps stores out of git."""

import os
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from snapshot.errors import StoreError
from snapshot.git.repository import Repository
from snapshot.git.run import run_git
from snapshot.output import warn
from snapshot.store.files import replacing
from snapshot.store.listing import is_listing_file
from snapshot.store.model import all_stores
from snapshot.text import visible

_DRIVER = "snapshot"
_COMMENT = "# Goldens are shown and merged one by one, in a clone where `snapshot init` has been run."
# A store's signature contains CR LF, so -text keeps git from converting its line endings.
_SETTINGS = {".h5": f"-text diff={_DRIVER} merge={_DRIVER}", ".txt": f"merge={_DRIVER}"}
_ANY_STORE = "test_any/cpu-any.h5"  # It stands for a store that is yet to be written.
_NAMES_PER_COMMAND = 50  # Windows limits a command line to 32,767 characters.


def attributes_file(repository: Repository, root: Path, goldens: Path) -> Path:
    """Return the project's .gitattributes, or the repository's if the goldens are outside the project."""
    inside = root.resolve().is_relative_to(repository.top) and goldens.resolve().is_relative_to(root.resolve())
    return (root.resolve() if inside else repository.top) / ".gitattributes"


def attributes_apply(repository: Repository, goldens: Path) -> bool:
    """Return whether git would run the drivers, both for existing stores and for a new one."""
    stores = [path.with_suffix(".h5") for path in goldens.glob("*/**/*.txt") if is_listing_file(path)]
    stores.append(goldens / _ANY_STORE)
    found = _attributes(repository, [*stores, *(path.with_suffix(".txt") for path in stores)])
    return all(setting == _DRIVER for (name, key), setting in found.items() if key == "merge" or name.endswith(".h5"))


def add_attributes(repository: Repository, goldens: Path, path: Path) -> bool:
    """Put our lines last, where they take precedence, and keep every other byte. Return whether the file changed."""
    if path.is_symlink():
        raise StoreError(f"{path} is a link, which git does not read; replace it with a file")
    if attributes_apply(repository, goldens):
        return False
    folder = goldens.resolve().relative_to(path.parent).as_posix()
    below = "" if folder == "." else f"{_escape_glob(folder)}/"
    lines = [_COMMENT, *(f"{_quoted(f'{below}*/**/*{suffix}')} {_SETTINGS[suffix]}" for suffix in _SETTINGS)]
    # Any id can name hardware, so the patterns are wide. Other files keep the drivers that they have.
    for (name, key), setting in _attributes(repository, _other_files(goldens)).items():
        if setting not in ("unspecified", _DRIVER):
            pattern = _quoted("/" + _escape_glob((repository.top / name).relative_to(path.parent).as_posix()))
            lines.append(f"{pattern} " + {"set": key, "unset": f"-{key}"}.get(setting, f"{key}={setting}"))
    ours = list(map(os.fsencode, lines))
    before = path.read_bytes() if path.exists() else b""
    end = b"\r\n" if b"\r\n" in before else b"\n"
    kept = b"".join(line for line in before.splitlines(keepends=True) if line.rstrip(b"\r\n") not in ours)
    after = kept + (end if kept and not kept.endswith(b"\n") else b"") + b"".join(line + end for line in ours)
    if after != before:
        with replacing(path) as out:
            out.write(after)
    return after != before


def configure_drivers(repository: Repository) -> bool:
    """Add the drivers to the clone's git configuration, and return whether anything changed."""
    # Python is named by its full path, since editors run git without the virtual environment on PATH. -P keeps it
    # from importing any file of the checkout, which may be a stranger's branch.
    drivers = f"{shlex.quote(Path(sys.executable).as_posix())} -P -m snapshot.cli.drivers"
    merge = f"{drivers.replace('%', '%%')} merge"
    settings = {
        f"diff.{_DRIVER}.textconv": f"{drivers} text --",
        f"diff.{_DRIVER}.xfuncname": "^== (.*)  [0-9a-f]+$",
        f"merge.{_DRIVER}.driver": f"{merge} -- %O %A %B %P",
        f"merge.{_DRIVER}.recursive": f"{_DRIVER}-ancestors",
        f"merge.{_DRIVER}-ancestors.driver": f"{merge} --ancestors -- %O %A %B %P",
    }
    stale = [key for key in settings if repository.ask("config", "--local", "--get", key) != settings[key]]
    for key in stale:
        repository.run("config", "--local", "--replace-all", key, settings[key])
    return bool(stale)


def warn_if_ignored(repository: Repository, goldens: Path) -> None:
    """Warn if git ignores the stores. Many projects ignore *.h5 because of model weights."""
    goldens = goldens.resolve()
    paths = [*all_stores(goldens)] or [goldens / _ANY_STORE]
    # check-ignore refuses literal pathspecs. Starting each path with ./ turns off pathspec magic instead.
    names = b"".join(os.fsencode(f"./{path.relative_to(repository.top).as_posix()}\0") for path in paths)
    done = run_git(repository.top, "--no-literal-pathspecs", "check-ignore", "--verbose", "-z", "--stdin", given=names)
    words = os.fsdecode(done.stdout).split("\0")
    rules = zip(words[::4], words[1::4], words[2::4], strict=False)  # The file, the line and the pattern of each.
    if rule := next((":".join(rule) for rule in rules if not rule[2].startswith("!")), None):
        advice = "remove that rule" if not rule.endswith(".h5") else f"put !*.h5 in {goldens.name}/.gitignore"
        warn(visible(f"warning: git ignores stores ({rule}), so no commit will hold them; {advice}"))


def _attributes(repository: Repository, paths: Sequence[Path]) -> dict[tuple[str, str], str]:
    names = [repository.name_of(path) for path in paths if path.resolve().is_relative_to(repository.top)]
    words: list[str] = []
    for start in range(0, len(names), _NAMES_PER_COMMAND):
        words += repository.entries(
            "check-attr", "-z", "diff", "merge", "--", *names[start : start + _NAMES_PER_COMMAND]
        )
    return {(name, key): setting for name, key, setting in zip(words[::3], words[1::3], words[2::3], strict=True)}


def _other_files(goldens: Path) -> list[Path]:
    found = sorted(path for suffix in _SETTINGS for path in goldens.glob(f"*/**/*{suffix}"))
    return [
        path
        for path in found
        if path.is_file() and not path.is_symlink() and not is_listing_file(path.with_suffix(".txt"))
    ]


def _escape_glob(name: str) -> str:
    return re.sub(r"[\\*?\[]|^[!#]", r"\\\g<0>", name)


def _quoted(pattern: str) -> str:
    if not re.search(r'[\s"]', pattern):
        return pattern
    return '"' + re.sub(r'["\\\n\r\t]', lambda found: f"\\{ord(found[0]):03o}", pattern) + '"'
