import os
import shlex
import sys
from pathlib import Path

import click

from snapshot.cli.ignored import warn_if_ignored
from snapshot.cli.root import find_config
from snapshot.cli.workflow import workflow_of
from snapshot.errors import StoreError
from snapshot.store.attributes import DRIVER, add_attributes, attributes_file, in_force
from snapshot.store.files import replacing
from snapshot.store.git import Repository, find_repository
from snapshot.text import visible


@click.command("init")
@click.option("--github", is_flag=True, help="Also write a GitHub Actions workflow, unless there is one already.")
def command(github: bool) -> None:
    """Make `git diff` show the numbers in stores, and `git merge` merge them golden by golden.

    It adds two patterns to .gitattributes, which you commit, and the drivers to this clone's git configuration.
    So run it once in each clone, and again if your Python environment moves.

    \b
    Example:
      snapshot init --github
    """
    config = find_config()
    repository = find_repository(config.goldens, "run `git init` first")
    workflow = workflow_of(config.root.resolve(), repository.top) if github else None
    attributes = attributes_file(repository, config.root, config.goldens)
    if add_attributes(repository, config.goldens, attributes):
        click.echo(f"wrote {_shown(attributes)}; commit it")
    if not in_force(repository, config.goldens):
        raise StoreError(
            f"a rule in .git/info/attributes, or in a .gitattributes nearer to the stores than {_shown(attributes)}, "
            "gives them another diff or merge driver; take diff= and merge= out of it, and run this again"
        )
    changed = _configure(repository)
    click.echo(f"git's diff and merge drivers {'are now' if changed else 'were already'} set up in this clone")
    if workflow and not os.path.lexists(workflow.path):
        with replacing(workflow.path) as out:
            out.write(workflow.text.encode())
        click.echo(f"wrote {_shown(workflow.path)}; list your hardware in it, and commit it")
        if not workflow.installs_plugin:
            click.echo("no requirement says where golden-snapshot comes from: add it to the workflow's install step")
    elif workflow:
        click.echo(f"kept {_shown(workflow.path)} as it is; delete it to get a new one")
    warn_if_ignored(repository, config.goldens)


def _configure(repository: Repository) -> bool:
    """Says whether anything changed."""
    # By its full path, since editors run git without the environment on PATH. With -P, so that no file of the
    # checkout, which may be a stranger's branch, is imported.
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
