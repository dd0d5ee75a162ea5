"""Merge listings from their text alone, because git gives a driver only one file at a time."""

from collections.abc import Mapping
from typing import NamedTuple

from snapshot.git.merge_stores import Merge, merge_places, three_way
from snapshot.store.listing import HEAD_LINE, TITLE_LINE
from snapshot.store.model import Place


class Listing(NamedTuple):
    head: str
    place: Place  # Its file name is escaped, as in the listing.
    blocks: dict[str, str]  # Keyed by title. Goldens that share a title are kept together.


def parse_listing(text: str) -> Listing | None:
    head, *parts = text.replace("\r\n", "\n").removesuffix("\n").split("\n\n")
    if not (place := HEAD_LINE.fullmatch(head)):
        return None
    blocks: dict[str, str] = {}
    for part in parts:
        if not (title := TITLE_LINE.fullmatch(part.partition("\n")[0])):
            return None
        blocks[title[1]] = blocks.get(title[1], "") + f"\n{part}\n"
    return Listing(head, Place(place[1], place[2]), blocks)


def merge_listings(base: Listing | None, ours: Listing, theirs: Listing) -> tuple[str, Merge[str, str]] | None:
    """Return the merged head line and blocks, or None if the three are not versions of one listing."""
    place = merge_places(base.place if base else None, ours.place, theirs.place)
    if place is None:
        return None
    blocks = three_way(base.blocks if base else {}, ours.blocks, theirs.blocks, _title_lines, str)
    return (ours if place == ours.place else theirs).head, blocks


def marked(head: str, ours: Mapping[str, str], theirs: Mapping[str, str]) -> str:
    """Return one listing, with git's conflict markers around each block that differs between the sides."""
    parts = [f"{head}\n"]
    for title in sorted(ours.keys() | theirs.keys()):
        our, their = ours.get(title, ""), theirs.get(title, "")
        parts.append(our if our == their else f"\n<<<<<<< ours\n{our[1:]}=======\n{their[1:]}>>>>>>> theirs\n")
    return "".join(parts)


def _title_lines(blocks: str) -> tuple[str, ...]:
    """Return the title lines of the blocks. They end in digests, so they identify the values."""
    return tuple(line for line in blocks.split("\n") if line.startswith("== "))
