"""`snapshot reject`: drop pending values."""

from pathlib import Path

import click

from snapshot.accept.settle import Choices, settle
from snapshot.commands.options import find_config, selection_options
from snapshot.errors import StoreError
from snapshot.output import say
from snapshot.project.project import Project
from snapshot.project.selection import Selection
from snapshot.store.files import writing
from snapshot.store.pending import Pending, pending_files, read_pending_file
from snapshot.text import counted


@click.command("reject")
@selection_options
def command(keywords: tuple[str, ...], hardware: tuple[str, ...]) -> None:
    """Drop pending values. No golden changes.

    \b
    Example:
      snapshot reject -k test_logits --hardware 'cuda-*'
    """
    config = find_config()
    selection = Selection(keywords, hardware, config.root)
    if not pending_files(config.pending):
        say("nothing is pending")
        return
    unreadable: list[Path] = []

    def choose() -> Choices:
        waiting: list[Pending] = []
        for path in pending_files(config.pending):
            try:
                waiting += read_pending_file(path)
            except StoreError:
                if selection:  # There is no way to tell whether an unreadable file is selected.
                    raise
                with writing(path):
                    path.unlink()
                unreadable.append(path)
        return Choices(rejected=selection.among(waiting), waiting=waiting)

    _, choices = settle(Project(config), choose)
    also = f" and {counted(len(unreadable), 'unreadable file')}" if unreadable else ""
    say(f"rejected {counted(len(choices.rejected), 'pending value')}{also}")
