"""Merge two descendants of a store, or of its listing, golden by golden.

git merges a store and its listing separately. Both go through `_three_way`, so that they still match afterwards.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Generic, Literal, NamedTuple, TypeVar

from snapshot.store.listing import HEAD_LINE, TITLE_LINE, full_title
from snapshot.store.model import Golden, Key, Place
from snapshot.store.reader import Store

HOW_TO_DECIDE = "keep one side with `snapshot resolve --ours` or `--theirs`, then run the tests"

Side = Literal["ours", "theirs"]
_Key = TypeVar("_Key")
_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Conflict(Generic[_Item]):
    """An item that the two sides changed in different ways. None means that the item is absent."""

    base: _Item | None
    ours: _Item | None
    theirs: _Item | None


@dataclass(frozen=True)
class Merge(Generic[_Key, _Item]):
    settled: dict[_Key, _Item]
    conflicts: dict[_Key, Conflict[_Item]]

    def taking(self, side: Side | None) -> dict[_Key, _Item]:
        """Return all items, with conflicts decided for `side`. Without a side, use ours, or theirs if we have none."""
        taken = {
            key: {"ours": one.ours, "theirs": one.theirs, None: one.ours or one.theirs}[side]
            for key, one in self.conflicts.items()
        }
        return self.settled | {key: item for key, item in taken.items() if item is not None}


def _three_way(
    base: Mapping[_Key, _Item],
    ours: Mapping[_Key, _Item],
    theirs: Mapping[_Key, _Item],
    value: Callable[[_Item], Hashable],
    metadata: Callable[[_Item], object],
) -> Merge[_Key, _Item]:
    """Merge items by key. Only their `value` can conflict, and their `metadata` decides between equal values."""
    merge: Merge[_Key, _Item] = Merge({}, {})
    for key in {**ours, **theirs}:
        old, our, their = items = base.get(key), ours.get(key), theirs.get(key)
        was, our_value, their_value = (None if item is None else value(item) for item in items)
        if old is not None and our is not None and was == our_value == their_value:
            taken = their if metadata(our) == metadata(old) else our
        elif their_value in (was, our_value):
            taken = our
        elif our_value == was:
            taken = their
        else:
            merge.conflicts[key] = Conflict(old, our, their)
            continue
        if taken is not None:
            merge.settled[key] = taken
    return merge


def merge_stores(base: Store | None, ours: Store | None, theirs: Store | None) -> Merge[Key, Golden]:
    """Merge the goldens of three stores. The result can be read only while the stores are open."""
    old, our, their = ({one.key: one for one in store.goldens()} if store else {} for store in (base, ours, theirs))
    return _three_way(old, our, their, lambda one: one.value.digest, lambda one: (one.provenance, one.options))


def merge_places(base: Place | None, ours: Place, theirs: Place) -> Place | None:
    """Return the merged place, following a renamed test file, or None if the three are not versions of one store.

    git pairs files by similarity, so it can mistake the store of one hardware for a rename of another's.
    """
    if len({place.hardware for place in (base, ours, theirs) if place}) > 1:
        return None
    return ours if theirs in (base, ours) else theirs if ours == base else None


def conflict_lines(place: Place, merge: Merge[Key, Golden], label: str = "conflict") -> Iterator[str]:
    """Yield a line for every conflict. The list is never shortened, since the user must decide each one."""
    for key, one in sorted(merge.conflicts.items()):
        if one.ours and one.theirs:
            digests = f"ours {one.ours.value.digest[:12]}, theirs {one.theirs.value.digest[:12]}"
            what = f"{'changed' if one.base else 'added'} on both sides ({digests})"
        else:
            what = "changed in ours, deleted in theirs" if one.ours else "deleted in ours, changed in theirs"
        yield f"{label}: {full_title(place, key)}: {what}"


class Listing(NamedTuple):
    head: str
    place: Place  # Its file name is escaped, as in the listing.
    blocks: dict[str, str]  # Keyed by title. Goldens that share a title are kept together.


def parse_listing(text: str) -> Listing | None:
    """Split a listing into its blocks, or return None if the text is something else."""
    head, *paragraphs = text.replace("\r\n", "\n").removesuffix("\n").split("\n\n")
    if not (place := HEAD_LINE.fullmatch(head)):
        return None
    blocks: dict[str, str] = {}
    for block in paragraphs:
        if not (title := TITLE_LINE.fullmatch(block.partition("\n")[0])):
            return None
        blocks[title[1]] = blocks.get(title[1], "") + f"\n{block}\n"
    return Listing(head, Place(place[1], place[2]), blocks)


def merge_listings(base: Listing | None, ours: Listing, theirs: Listing) -> tuple[str, Merge[str, str]] | None:
    """Return the merged head line and blocks, or None if the three are not versions of one listing."""
    place = merge_places(base.place if base else None, ours.place, theirs.place)
    if place is None:
        return None
    blocks = _three_way(base.blocks if base else {}, ours.blocks, theirs.blocks, _title_lines, str)
    return (ours if place == ours.place else theirs).head, blocks


def with_conflict_markers(head: str, ours: Mapping[str, str], theirs: Mapping[str, str]) -> str:
    """Return one listing, with git's conflict markers around each block that differs between the sides."""
    parts = [f"{head}\n"]
    for title in sorted(ours.keys() | theirs.keys()):
        our, their = ours.get(title, ""), theirs.get(title, "")
        parts.append(our if our == their else f"\n<<<<<<< ours\n{our[1:]}=======\n{their[1:]}>>>>>>> theirs\n")
    return "".join(parts)


def _title_lines(blocks: str) -> tuple[str, ...]:
    """Return the title lines of the blocks. They end in digests, so they identify the values."""
    return tuple(line for line in blocks.split("\n") if line.startswith("== "))
