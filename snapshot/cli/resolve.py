import click

from snapshot.cli.root import find_config
from snapshot.report.conflicts import resolution_lines
from snapshot.store.conflicts import Resolution, resolve, unmerged
from snapshot.store.files import locked
from snapshot.store.git import find_repository
from snapshot.store.merge import Side
from snapshot.text import visible


@click.command("resolve")
@click.option(
    "--ours", is_flag=True, help="Where both sides changed a golden, keep ours (in a rebase: the upstream's)."
)
@click.option("--theirs", is_flag=True, help="Where both sides changed a golden, keep theirs (in a rebase: yours).")
def command(ours: bool, theirs: bool) -> None:
    """Settle a git conflict in stores, golden by golden, rewrite their .txt, and stage both.

    Run it when a merge, rebase or cherry-pick has stopped; it needs no `snapshot init`. A golden that both
    sides changed is named, and its store stays in conflict (exit 1) until you choose a side. Goldens that only
    one side changed are merged whichever you choose.

    \b
    Example:
      git merge main || snapshot resolve
    """
    if ours and theirs:
        raise click.UsageError("give --ours or --theirs, not both")
    side: Side | None = "ours" if ours else "theirs" if theirs else None
    config = find_config()
    repository = find_repository(config.goldens)
    result = Resolution()
    if files := unmerged(repository, config.goldens):
        with locked(config.pending):
            result = resolve(repository, config.goldens, files, side)
    for line in resolution_lines(result, side):
        click.echo(line)
    for error in result.errors:
        click.echo(visible(str(error)), err=True)
    raise SystemExit(2 if result.errors else 1 if result.clashes and not side else 0)
