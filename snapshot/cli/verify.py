import click

from snapshot.config import find_config
from snapshot.verify.command import verify


@click.command("verify")
@click.option("--fix", is_flag=True, help="Rewrite each .txt that is missing or stale. No store changes.")
def command(fix: bool) -> None:
    """Read every stored byte against its digest, and check the statistics and each .txt.

    Exits 1 if anything is wrong.

    \b
    Example:
      snapshot verify --fix
    """
    raise SystemExit(verify(find_config(), fix=fix))
