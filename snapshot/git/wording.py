"""The messages of the merge driver and of `snapshot resolve`."""

from collections.abc import Iterator, Sequence

from snapshot.git.conflicts import Resolution
from snapshot.git.merge_stores import Clash, Side
from snapshot.store.listing import full_title
from snapshot.text import counted, visible

HOW_TO_DECIDE = "keep one side with `snapshot resolve --ours` or `--theirs`, then run the tests"


def clash_lines(clashes: Sequence[Clash], label: str = "conflict") -> Iterator[str]:
    """Yield a line for every conflict. The list is never shortened, since the user must decide each one."""
    for place, key, digests in clashes:
        if digests.ours and digests.theirs:
            how = "changed" if digests.base else "added"
            what = f"{how} on both sides (ours {digests.ours[:12]}, theirs {digests.theirs[:12]})"
        else:
            what = "changed in ours, deleted in theirs" if digests.ours else "deleted in ours, changed in theirs"
        yield f"{label}: {full_title(place, key)}: {what}"


def resolution_lines(result: Resolution, side: Side | None) -> Iterator[str]:
    yield from (f"resolved {visible(name)}" for name in result.resolved)
    if result.kept:
        yield f"kept {counted(result.kept, 'golden')} accepted since the conflict arose"
    yield from clash_lines(result.clashes, f"took {side}" if side else "conflict")
    if result.clashes and not side:
        yield f"the .txt beside each store shows both sides; {HOW_TO_DECIDE}"
    elif result.resolved and not result.errors:
        yield "the stores and their listings are staged; go on with git"
    elif not result.errors:
        yield "no store is in conflict"
