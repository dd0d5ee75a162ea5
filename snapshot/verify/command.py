"""Carry out `snapshot verify`."""

from contextlib import nullcontext

from snapshot.config import Config
from snapshot.output import progress, say
from snapshot.store.files import locked
from snapshot.store.model import all_stores
from snapshot.text import counted, listed, visible
from snapshot.verify.findings import verify_links, verify_store, verify_strays, verify_tolerances


def verify(config: Config, *, fix: bool) -> int:
    """Print what is wrong or was mended, and return the exit code."""
    results = []
    with locked(config.pending) if fix and config.goldens.exists() else nullcontext():
        stores = list(all_stores(config.goldens))
        with progress(len(stores)) as step:
            for path in stores:
                step(path.relative_to(config.goldens).as_posix())
                results.append(verify_store(config.goldens, path, fix=fix))
        results += [*verify_strays(config.goldens, fix=fix), *verify_tolerances(config.goldens)]
        results += verify_links(config.goldens, config.root)
    for result in results:
        say(*map(visible, listed([*result.mended, *result.findings])))
    if not stores:
        say(visible(f"there are no goldens in {config.goldens}"))
    findings = sum(len(result.findings) for result in results)
    whole = counted(sum(result.goldens for result in results), "golden")
    say(f"verified {whole} in {counted(len(stores), 'store')}: {counted(findings, 'finding')}")
    return 1 if findings else 0
