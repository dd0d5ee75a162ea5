"""Carry out `snapshot init`: set up the drivers in a clone, and write a workflow."""

import os
import shlex
import sys
from pathlib import Path

from snapshot.config import Config
from snapshot.errors import StoreError
from snapshot.git.attributes import DRIVER, add_attributes, attributes_file, in_force
from snapshot.git.repository import Repository, find_repository
from snapshot.git.workflow import workflow_of
from snapshot.output import say, warn
from snapshot.store.files import replacing
from snapshot.store.model import all_stores
from snapshot.text import visible


def init(config: Config, *, github: bool) -> None:
    repository = find_repository(config.goldens, "run `git init` first")
    workflow = workflow_of(config.root.resolve(), repository.top) if github else None
    attributes = attributes_file(repository, config.root, config.goldens)
    if add_attributes(repository, config.goldens, attributes):
        say(f"wrote {_shown(attributes)}; commit it")
    if not in_force(repository, config.goldens):
        raise StoreError(
            f"a rule in .git/info/attributes, or in a .gitattributes nearer to the stores than {_shown(attributes)}, "
            "gives them another diff or merge driver; take diff= and merge= out of it, and run this again"
        )
    changed = _configure(repository)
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


def _configure(repository: Repository) -> bool:
    """Add the drivers to the clone's git configuration, and return whether anything changed."""
    # Python is named by its full path, since editors run git without the virtual environment on PATH. -P keeps it
    # from importing any file of the checkout, which may be a stranger's branch.
    drivers = f"{shlex.quote(Path(sys.executable).as_posix())} -P -m snapshot.cli.drivers"
    merge = f"{drivers.replace('%', '%%')} merge"
    settings = {
        f"diff.{DRIVER}.textconv": f"{drivers} text --",
        f"diff.{DRIVER}.xfuncname": "^== (.*)  [0-9a-f]+$",
        f"merge.{DRIVER}.driver": f"{merge} -- %O %A %B %P",
        f"merge.{DRIVER}.recursive": f"{DRIVER}-ancestors",
        f"merge.{DRIVER}-ancestors.driver": f"{merge} --ancestors -- %O %A %B %P",
    }
    stale = [key for key in settings if repository.ask("config", "--local", "--get", key) != settings[key]]
    for key in stale:
        repository.run("config", "--local", "--replace-all", key, settings[key])
    return bool(stale)


def _shown(path: Path) -> str:
    return visible(os.path.relpath(path))


def warn_if_ignored(repository: Repository, goldens: Path) -> None:
    """Warn if git ignores the stores. Many projects ignore *.h5 because of model weights."""
    goldens = goldens.resolve()
    if rule := repository.ignoring([*all_stores(goldens)] or [goldens / "test_any" / "cpu-any.h5"]):
        advice = "remove that rule" if not rule.endswith(".h5") else f"put !*.h5 in {goldens.name}/.gitignore"
        warn(visible(f"warning: git ignores stores ({rule}), so no commit will hold them; {advice}"))
