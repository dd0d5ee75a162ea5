import click

from snapshot.cli.root import find_config
from snapshot.cli.selection import Selection, selection_options
from snapshot.errors import StoreError
from snapshot.store.files import locked, writing
from snapshot.store.pending import Pending, drop, pending_files, read_pending_file
from snapshot.text import counted


@click.command("reject")
@selection_options
def command(keywords: tuple[str, ...], hardware: tuple[str, ...]) -> None:
    """Drop pending values. No golden changes.

    \b
    Example:
      snapshot reject -k test_logits --hardware 'cuda-*'
    """
    folder, selection = find_config().pending, Selection(keywords, hardware)
    if not pending_files(folder):
        click.echo("nothing is pending")
        return
    unreadable = 0
    with locked(folder):
        values: list[Pending] = []
        for path in pending_files(folder):
            try:
                values += read_pending_file(path)
            except StoreError:
                if selection:  # there is no telling whether it is selected
                    raise
                with writing(path):
                    path.unlink()
                unreadable += 1
        chosen = selection.among(values)
        drop(chosen, values)
    also = f" and {counted(unreadable, 'unreadable file')}" if unreadable else ""
    click.echo(f"rejected {counted(len(chosen), 'pending value')}{also}")
