"""Carry out `snapshot list` and `snapshot show`."""

import json
import sys
from collections.abc import Iterator

from snapshot.config import Config
from snapshot.errors import OptionError
from snapshot.inventory.wording import coverage_lines, golden_lines, golden_record
from snapshot.output import say
from snapshot.selection import Selection
from snapshot.store.model import Recorded, all_stores
from snapshot.store.reader import open_store


def list_goldens(config: Config, selection: Selection, *, as_json: bool) -> None:
    found = list(selected_goldens(config, selection))
    if as_json:
        say("[" + ",\n ".join(json.dumps(golden_record(*one)) for one in found) + "]")
    elif found:
        say("\n".join(coverage_lines(found)))
    else:
        say("no golden fits -k and --hardware" if selection else "no goldens yet; run `snapshot update`")


def show(config: Config, selection: Selection, test: str | None, name: str | None) -> None:
    of_test = Selection((test,) if test else (), root=config.root)
    shown = False
    for place, golden in selected_goldens(config, selection):
        if name in (None, golden.key.name) and of_test.takes(place, golden):
            sys.stdout.writelines(f"{line}\n" for line in golden_lines(place, golden))
            shown = True
    if not shown:
        raise OptionError("no golden fits; `snapshot list` shows what is recorded")


def selected_goldens(config: Config, selection: Selection) -> Iterator[Recorded]:
    """Yield the selected goldens of the working tree. The data of each can be read until the next is asked for."""
    for path in all_stores(config.goldens):
        if selection.takes_hardware(path.stem):
            with open_store(config.goldens, path) as store:
                yield from (Recorded(store.place, one) for one in store.goldens() if selection.takes(store.place, one))
