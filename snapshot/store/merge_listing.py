"""Merge listings from their text alone: git hands a driver one file at a time."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from snapshot.store.merge import Merge, merge_places, three_way
from snapshot.store.model import Place

_HEAD = re.compile(r"# (.+) on (\S+)\. Derived from \2\.h5; do not edit\.")
_TITLE = re.compile(r"== (.*)  [0-9a-f]+")


class Listing(NamedTuple):
    head: str
    place: Place  # with the file as it is printed
    blocks: dict[str, str]  # by title; goldens that share one are kept together


def is_listing(text: str) -> bool:
    """Whether a text starts as a listing does. Other text files may lie among the stores."""
    return _HEAD.fullmatch(text.partition("\n")[0].removesuffix("\r")) is not None


def is_listing_file(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open(encoding="utf-8", errors="replace") as text:
        return is_listing(text.readline(1 << 14))


def titles_in(text: str) -> set[tuple[str, str]]:
    """Each golden's title and short digest, also between conflict markers."""
    return {(found[1], found[0].rpartition(" ")[2]) for line in text.splitlines() if (found := _TITLE.fullmatch(line))}


def parse_listing(text: str) -> Listing | None:
    head, *parts = text.replace("\r\n", "\n").removesuffix("\n").split("\n\n")
    if not (place := _HEAD.fullmatch(head)):
        return None
    blocks: dict[str, str] = {}
    for part in parts:
        if not (title := _TITLE.fullmatch(part.partition("\n")[0])):
            return None
        blocks[title[1]] = blocks.get(title[1], "") + f"\n{part}\n"
    return Listing(head, Place(place[1], place[2]), blocks)


def merge_listings(base: Listing | None, ours: Listing, theirs: Listing) -> tuple[str, Merge[str, str]] | None:
    """The head line and the blocks. None where the three are not versions of one listing."""
    place = merge_places(base.place if base else None, ours.place, theirs.place)
    if place is None:
        return None
    blocks = three_way(base.blocks if base else {}, ours.blocks, theirs.blocks, _title_lines, str)
    return (ours if place == ours.place else theirs).head, blocks


def marked(head: str, ours: Mapping[str, str], theirs: Mapping[str, str]) -> str:
    """One listing, with git's conflict markers round each block that is not the same in both."""
    parts = [f"{head}\n"]
    for title in sorted(ours.keys() | theirs.keys()):
        our, their = ours.get(title, ""), theirs.get(title, "")
        parts.append(our if our == their else f"\n<<<<<<< ours\n{our[1:]}=======\n{their[1:]}>>>>>>> theirs\n")
    return "".join(parts)


def _title_lines(blocks: str) -> tuple[str, ...]:
    """They end in the digests."""
    return tuple(line for line in blocks.split("\n") if line.startswith("== "))
