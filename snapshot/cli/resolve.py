import click

from snapshot.config import find_config
from snapshot.git.resolve import resolve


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
    raise SystemExit(resolve(find_config(), "ours" if ours else "theirs" if theirs else None))
