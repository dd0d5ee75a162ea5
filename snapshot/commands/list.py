"""`snapshot list`: count the goldens of each test on each hardware."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import click

from snapshot.commands.options import selection_options
from snapshot.output import say
from snapshot.project.config import Config, find_config
from snapshot.project.selection import Selection
from snapshot.report.records import golden_record, json_array
from snapshot.store.model import Recorded, all_stores
from snapshot.store.reader import open_store
from snapshot.text import counted, first_few, table, visible


def coverage_lines(recorded: Sequence[Recorded]) -> Iterator[str]:
    """Yield a table that counts goldens, with a row for each test and a column for each hardware."""
    counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    names: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for place, golden in recorded:
        counts[place.file, golden.key.test][place.hardware] += 1
        names[place.file, golden.key.test][f"{golden.key.name} [{golden.dtype}]"] = None
    tests = sorted(counts)
    hardware = sorted({place.hardware for place, _ in recorded})
    yield from table(
        [
            ["test", *(visible("::".join(test)) for test in tests)],
            *([one, *(str(counts[test][one] or "-") for test in tests)] for one in hardware),
            ["goldens", *(visible(first_few(list(names[test]), 4)) for test in tests)],
        ]
    )
    yield f"{counted(len(recorded), 'golden')} of {counted(len(tests), 'test')}"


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


@click.command("list")
@selection_options
@click.option("--json", "as_json", is_flag=True, help="Print an array with one object for each golden.")
def command(keywords: tuple[str, ...], hardware: tuple[str, ...], as_json: bool) -> None:
    """List the goldens: how many each test has on each hardware.

    \b
    Example:
      snapshot list -k test_model --json
    """
    config = find_config()
    list_goldens(config, Selection(keywords, hardware, config.root), as_json=as_json)
