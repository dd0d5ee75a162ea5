"""`snapshot init`: set up git's drivers in a clone, and write a workflow."""

import os
import re
import shlex
import sys
from pathlib import Path

import click

from snapshot.commands.options import find_config
from snapshot.errors import StoreError
from snapshot.git.repository import ANY_STORE, Repository, find_repository, warn_if_ignored
from snapshot.git.workflow import workflow_of
from snapshot.output import say
from snapshot.store.files import replacing
from snapshot.store.model import all_stores
from snapshot.text import visible

_DRIVER = "snapshot"
_COMMENT = "# Goldens are shown and merged one by one, in a clone where `snapshot init` has been run."
# A store's signature contains CR LF, so -text keeps git from converting its line endings.
_SETTINGS = {".h5": f"-text diff={_DRIVER} merge={_DRIVER}", ".txt": f"merge={_DRIVER}"}


@click.command("init")
@click.option("--github", is_flag=True, help="Also write a GitHub Actions workflow, unless there is one already.")
def command(github: bool) -> None:
    """Make `git diff` show the numbers in stores, and `git merge` merge them golden by golden.

    It adds two patterns to .gitattributes, which you commit, and the drivers to this clone's git configuration.
    So run it once in each clone, and again if your Python environment moves.

    It warns if git ignores the stores, as under a rule like *.h5 for model weights. For a patch that applies, use `git
    diff --binary --no-textconv`.

    The workflow limits GitHub's x86-64 runners to cpu-x86_64-avx2, since their CPUs differ. If your machine has that id
    and disagrees with CI, give the job its own in SNAPSHOT_HARDWARE.

    \b
    Example:
      snapshot init --github
    """
    config = find_config()
    repository = find_repository(config.goldens, "run `git init` first")
    root = config.root.resolve()
    workflow = workflow_of(root, repository.top) if github else None
    is_inside = root.is_relative_to(repository.top) and config.goldens.resolve().is_relative_to(root)
    attributes = (root if is_inside else repository.top) / ".gitattributes"
    if _add_attributes(repository, config.goldens, attributes):
        say(f"wrote {_shown(attributes)}; commit it")
    if not _attributes_apply(repository, config.goldens):
        raise StoreError(
            f"a rule in .git/info/attributes, or in a .gitattributes nearer to the stores than {_shown(attributes)}, "
            "gives them another diff or merge driver; take diff= and merge= out of it, and run this again"
        )
    changed = _configure_drivers(repository)
    say(f"git's diff and merge drivers {'are now' if changed else 'were already'} set up in this clone")
    if workflow and not os.path.lexists(workflow.path):
        with replacing(workflow.path) as out:
            out.write(workflow.text.encode())
        say(f"wrote {_shown(workflow.path)}; list your hardware in it, and commit it")
        if not workflow.installs_plugin:
            say("no requirement or lock file says where golden-snapshot comes from: write the workflow's install step")
    elif workflow:
        say(f"kept {_shown(workflow.path)} as it is; delete it to get a new one")
    warn_if_ignored(repository, config.goldens)


def _attributes_apply(repository: Repository, goldens: Path) -> bool:
    """Return whether git would run the drivers, both for existing stores and for a new one."""
    top = repository.name_of(goldens)
    stores = [*all_stores(goldens), goldens / ANY_STORE]
    names = [Path(top, path.relative_to(goldens)).with_suffix(suffix) for path in stores for suffix in _SETTINGS]
    given = b"".join(os.fsencode(f"{name.as_posix()}\0") for name in names)
    words = repository.run("check-attr", "-z", "--stdin", "diff", "merge", given=given).split("\0")
    found = zip(words[::3], words[1::3], words[2::3], strict=False)
    return all(setting == _DRIVER for name, key, setting in found if key == "merge" or name.endswith(".h5"))


def _add_attributes(repository: Repository, goldens: Path, path: Path) -> bool:
    """Put our lines last, where they take precedence, and keep every other byte. Return whether the file changed."""
    if path.is_symlink():
        raise StoreError(f"{path} is a link, which git does not read; replace it with a file")
    if _attributes_apply(repository, goldens):
        return False
    folder = goldens.resolve().relative_to(path.parent).as_posix()
    below = "" if folder == "." else re.sub(r"[\\*?\[]|^[!#]", r"\\\g<0>", folder) + "/"  # Escaped for a pattern.
    lines = [_COMMENT, *(f"{_quoted(f'{below}*/**/*{suffix}')} {_SETTINGS[suffix]}" for suffix in _SETTINGS)]
    ours = list(map(os.fsencode, lines))
    before = path.read_bytes() if path.exists() else b""
    end = b"\r\n" if b"\r\n" in before else b"\n"
    kept = b"".join(line for line in before.splitlines(keepends=True) if line.rstrip(b"\r\n") not in ours)
    after = kept + (end if kept and not kept.endswith(b"\n") else b"") + b"".join(line + end for line in ours)
    if after != before:
        with replacing(path) as out:
            out.write(after)
    return after != before


def _quoted(pattern: str) -> str:
    if not re.search(r'[\s"]', pattern):
        return pattern
    return '"' + re.sub(r'["\\\n\r\t]', lambda found: f"\\{ord(found[0]):03o}", pattern) + '"'


def _configure_drivers(repository: Repository) -> bool:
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


def _shown(path: Path) -> str:
    return visible(os.path.relpath(path))
