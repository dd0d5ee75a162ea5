"""Put the setup that a golden was recorded under into words."""

from collections.abc import Iterator

from snapshot.hardware.provenance import Provenance, differences
from snapshot.text import visible


def provenance_text(recorded: Provenance) -> str:
    return visible(f"recorded with {', '.join(map(' '.join, recorded.items()))}")


def provenance_lines(recorded: Provenance, now: Provenance) -> Iterator[str]:
    for name, was, is_now in differences(recorded, now):
        if was is None:
            yield visible(f"recorded without {name}, now {is_now}")
        else:
            yield visible(f"recorded with {name} {was}, now {is_now or 'without'}")
