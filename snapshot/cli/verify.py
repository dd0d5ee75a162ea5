from contextlib import nullcontext

import click

from snapshot.cli.observe import progress
from snapshot.cli.root import find_config
from snapshot.store.files import locked
from snapshot.store.model import all_stores
from snapshot.store.verify import verify_links, verify_store, verify_strays, verify_tolerances
from snapshot.text import counted, listed, visible


@click.command("verify")
@click.option("--fix", is_flag=True, help="Rewrite each .txt that is missing or stale. No store changes.")
def command(fix: bool) -> None:
    """Read every stored byte against its digest, and check the statistics and each .txt.

    Exits 1 if anything is wrong.

    \b
    Example:
      snapshot verify --fix
    """
    config, results = find_config(), []
    with locked(config.pending) if fix and config.goldens.exists() else nullcontext():
        stores = list(all_stores(config.goldens))
        with progress(len(stores)) as step:
            for path in stores:
                step(path.relative_to(config.goldens).as_posix())
                results.append(verify_store(config.goldens, path, fix=fix))
        results += [*verify_strays(config.goldens, fix=fix), *verify_tolerances(config.goldens)]
        results += verify_links(config.goldens, config.root)
    for result in results:
        for line in listed([*result.mended, *result.findings]):
            click.echo(visible(line))
    findings = sum(len(result.findings) for result in results)
    whole = counted(sum(result.goldens for result in results), "golden")
    click.echo(f"verified {whole} in {counted(len(stores), 'store')}: {counted(findings, 'finding')}")
    raise SystemExit(1 if findings else 0)
