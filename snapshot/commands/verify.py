"""`snapshot verify`: check what a test run takes on trust: the data behind each digest, statistics and listings."""

import math
import os
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

import click

from snapshot.commands.options import find_config
from snapshot.errors import StoreError
from snapshot.git.unseen import WorkingTree
from snapshot.output import progress, say
from snapshot.store.files import locked, refuse_links_out, replacing, writing
from snapshot.store.listing import is_listing_file, listing, lost_titles, title
from snapshot.store.model import Key, all_stores, is_store
from snapshot.store.reader import Store, open_store
from snapshot.store.tolerances import all_tolerances, read_tolerances
from snapshot.text import counted, listed, visible
from snapshot.values.statistics import statistics_of
from snapshot.values.tree import CONTAINERS, Leaf, Statistics

_FIX = "run `snapshot verify --fix`"
_MERGE_AGAIN = "merge again and run `snapshot resolve`"
_EXTRA_BYTES = 1 << 20  # A listing is read up to twice its expected size, plus this much.


class Verified(NamedTuple):
    goldens: int = 0  # The number of undamaged goldens.
    findings: tuple[str, ...] = ()
    mended: tuple[str, ...] = ()


@click.command("verify")
@click.option("--fix", is_flag=True, help="Rewrite each .txt that is missing or stale. No store changes.")
def command(fix: bool) -> None:
    """Read every stored byte against its digest, and check the statistics and each .txt.

    Exits 1 if anything is wrong.

    If a .txt lists values that its store lacks, a merge may have kept only one side's store. Other commands refuse to
    rewrite it until those values are recorded again, or --fix gives them up. They also refuse a store that a sparse
    checkout leaves out.

    \b
    Example:
      snapshot verify --fix
    """
    config = find_config()
    results = []
    with locked(config.pending) if fix and config.goldens.exists() else nullcontext():
        stores = list(all_stores(config.goldens))
        with progress(len(stores)) as step:
            for path in stores:
                step(path.relative_to(config.goldens).as_posix())
                results.append(verify_store(config.goldens, path, fix=fix))
        results += [*_verify_strays(config.goldens, fix=fix), *_verify_tolerances(config.goldens)]
        results += _verify_links(config.goldens, config.root)
    for result in results:
        say(*map(visible, listed([*result.mended, *result.findings])))
    if left_out := WorkingTree(config.goldens).left_out_text(config.goldens):
        say(f"not verified: {left_out}")
    elif not stores:
        say(visible(f"there are no goldens in {config.goldens}"))
    findings = sum(len(result.findings) for result in results)
    whole = counted(sum(result.goldens for result in results), "golden")
    say(f"verified {whole} in {counted(len(stores), 'store')}: {counted(findings, 'finding')}")
    raise SystemExit(1 if findings else 0)


def verify_store(goldens: Path, path: Path, *, fix: bool) -> Verified:
    """Verify a store and its listing.

    With `fix`, rewrite a wrong listing unless the store is damaged. The caller must then hold the lock.
    """
    try:
        with open_store(goldens, path) as store:
            digests = store.digests()
            if damage := tuple(_damage_findings(store)):
                return Verified(len(digests) - len(damage), damage)
            derived = listing(store.place, store.goldens()).encode()
        return _verify_listing(goldens, path.with_suffix(".txt"), derived, digests, fix)._replace(goldens=len(digests))
    except StoreError as error:
        return Verified(findings=(str(error),))


def _damage_findings(store: Store) -> Iterator[str]:
    """Yield one finding for each damaged golden."""
    for key in store.keys():  # noqa: SIM118
        try:
            for leaf in store.golden(key).value.leaves:
                if leaf.kind not in CONTAINERS and not _matches_index(leaf):
                    what = f"{title(key)} {leaf.path}".rstrip()
                    raise store.damaged(f"its index has wrong statistics for {what}")
        except StoreError as error:
            yield str(error)


def _matches_index(leaf: Leaf) -> bool:
    """Return whether a leaf's statistics match the index. This reads all its data, which also checks its digest."""
    if leaf.statistics:
        found = statistics_of(leaf._replace(statistics=None))
        return found is not None and _statistics_agree(found, leaf.statistics)
    for _ in leaf.source.blocks():
        pass
    return True


def _statistics_agree(found: Statistics, indexed: Statistics) -> bool:
    """Return whether the statistics are equal, allowing for rounding in the mean.

    The mean is a sum whose last digits may depend on the machine. No verdict uses it.
    """
    if found._replace(mean=None) != indexed._replace(mean=None):
        return False
    if found.mean is None or indexed.mean is None:
        return found.mean is indexed.mean
    largest = max(abs(found.low or 0), abs(found.high or 0))
    return math.isclose(found.mean, indexed.mean, rel_tol=2e-5, abs_tol=1e-12 * largest)


def _verify_listing(goldens: Path, path: Path, derived: bytes, digests: dict[Key, str], fix: bool) -> Verified:
    name = _name(goldens, path)
    # A listing escapes the carriage returns in its values, so any CR LF was added by the checkout.
    found = _read_start(path, 2 * len(derived) + _EXTRA_BYTES).replace(b"\r\n", b"\n") if path.is_file() else b""
    if found == derived:
        return Verified()
    lost = lost_titles(found, digests)
    lists = f"{counted(len(lost), 'value')} that the store lacks, first {min(lost)}" if lost else ""
    if not fix:
        state = "does not match its store" if path.exists() else "is missing"
        advice = f"it lists {lists}. If a merge kept only one side's store, {_MERGE_AGAIN}; else " if lost else ""
        return Verified(findings=(f"{name} {state}; {advice}{_FIX}",))
    refuse_links_out(path.parent, goldens)
    with replacing(path) as out:
        out.write(derived)
    return Verified(mended=(f"rewrote {name}" + (f", which listed {lists}" if lost else ""),))


def _verify_strays(goldens: Path, *, fix: bool) -> Iterator[Verified]:
    """Find listings that have no store. Usually git ignored the store, or someone deleted it by hand."""
    tree = WorkingTree(goldens)
    for path in sorted(goldens.glob("*/**/*.txt")):
        store = path.with_suffix(".h5")
        if not is_store(store) or os.path.lexists(store) or not is_listing_file(path) or tree.leaves_out(store):
            continue
        if fix:
            refuse_links_out(path.parent, goldens)
            with writing(path):
                path.unlink()
            yield Verified(mended=(f"removed {_name(goldens, path)}, which has no store",))
        else:
            advice = f"restore it, and see that git does not ignore it; or, to remove its listing, {_FIX}"
            yield Verified(findings=(f"{_name(goldens, store)} is missing; {advice}",))


def _verify_links(goldens: Path, root: Path) -> Iterator[Verified]:
    """Find test folders among the goldens that are links. A test run follows them, but commands do not."""
    for path in sorted(goldens.glob("*/**/*")):
        tests = root / path.relative_to(goldens)
        if path.is_symlink() and path.is_dir() and (tests.is_dir() or tests.with_name(f"{tests.name}.py").is_file()):
            advice = "put the folder in its place, or link the whole folder of goldens"
            yield Verified(findings=(f"{_name(goldens, path)} is a link, so its stores are not verified; {advice}",))


def _verify_tolerances(goldens: Path) -> Iterator[Verified]:
    for path in all_tolerances(goldens):
        try:
            read_tolerances(goldens, path)
        except StoreError as error:
            yield Verified(findings=(str(error),))


def _read_start(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as stream:
            return stream.read(limit)
    except OSError as error:
        raise StoreError(f"cannot read {path}: {error.strerror}; check its permissions") from None


def _name(goldens: Path, path: Path) -> str:
    return path.relative_to(goldens.parent).as_posix()
