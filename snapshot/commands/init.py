"""`snapshot init`: set up git's drivers in a clone, and write a workflow."""

import os
from pathlib import Path

import click

from snapshot.commands.options import find_config
from snapshot.errors import StoreError
from snapshot.git.repository import find_repository
from snapshot.git.setup import add_attributes, attributes_apply, attributes_file, configure_drivers, warn_if_ignored
from snapshot.git.workflow import workflow_of
from snapshot.output import say
from snapshot.store.files import replacing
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
        say(f"wrote {_shown(attributes)}; commit it")
    if not attributes_apply(repository, config.goldens):
        raise StoreError(
            f"a rule in .git/info/attributes, or in a .gitattributes nearer to the stores than {_shown(attributes)}, "
            "gives them another diff or merge driver; take diff= and merge= out of it, and run this again"
        )
    changed = configure_drivers(repository)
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


def _shown(path: Path) -> str:
    return visible(os.path.relpath(path))
