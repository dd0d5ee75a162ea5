"""Carry out `snapshot list`."""

from collections.abc import Iterator

from snapshot.config import Config
from snapshot.inventory.wording import coverage_lines
from snapshot.output import say
from snapshot.report.records import golden_record, json_array
from snapshot.selection import Selection
from snapshot.store.model import Recorded, all_stores
from snapshot.store.reader import open_store


def list_goldens(config: Config, selection: Selection, *, as_json: bool) -> None:
    found = list(selected_goldens(config, selection))
    if as_json:
        say(json_array(golden_record(*one) for one in found))
    elif found:
        say("\n".join(coverage_lines(found)))
    else:
        say("no golden fits -k and --hardware" if selection else "no goldens yet; run `snapshot update`")


def selected_goldens(config: Config, selection: Selection) -> Iterator[Recorded]:
    """Yield the selected goldens of the working tree. The data of each can be read until the next is asked for."""
    for path in all_stores(config.goldens):
        if selection.takes_hardware(path.stem):
            with open_store(config.goldens, path) as store:
                yield from (Recorded(store.place, one) for one in store.goldens() if selection.takes(store.place, one))
