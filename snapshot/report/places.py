"""Say where a series or a picture changed, in its own terms."""

from snapshot.compare.differences import ArrayDifference
from snapshot.compare.shapes import Departure, Pixels, picture_of
from snapshot.text import counted


def index_text(difference: ArrayDifference, index: int) -> str:
    """Return a position in a series, like "index 24" or "index 24 (epoch 3)"."""
    position = tuple(index if size > 1 else 0 for size in difference.golden.shape)
    named = difference.labels[0].at(position) if difference.labels else {}
    labels = ", ".join(f"{name} {text[:80]}" for name, text in named.items() if text.lstrip("#") != str(index))
    return f"index {index:,}" + (f" ({labels})" if labels else "")


def departure_text(difference: ArrayDifference, departure: Departure) -> str:
    text = f"it matches until it departs at {index_text(difference, departure.position)}"
    if 0 < departure.first_moved < departure.position:
        text += f"; within tolerance, it first moves at {index_text(difference, departure.first_moved)}"
    return text


def pixels_text(difference: ArrayDifference, pixels: Pixels) -> str:
    return (
        f"as a picture: {pixels.changed:,} of {counted(pixels.total, 'pixel')} changed, {box_text(difference, pixels)}"
    )


def box_text(difference: ArrayDifference, pixels: Pixels) -> str:
    """Return where the changed pixels lie, like "in rows 3 to 9 and column 4, in the red channel"."""

    def span(noun: str, ends: tuple[int, int]) -> str:
        return f"{noun} {ends[0]}" if ends[0] == ends[1] else f"{noun}s {ends[0]} to {ends[1]}"

    picture = picture_of(difference.golden)
    assert picture
    text = f"in {span('row', pixels.rows)} and {span('column', pixels.columns)}"
    if picture.batch > 1:
        text += f" of {len(pixels.pictures):,} of the {picture.batch:,} pictures"
    if len(pixels.channels) == picture.channels:
        return text + (", in all channels" if picture.channels > 1 else "")
    *rest, last = pixels.channels
    return text + (f", in the {', '.join(rest)} and {last} channels" if rest else f", in the {last} channel")
