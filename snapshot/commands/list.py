"""`snapshot list`: count the goldens of each test on each hardware."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import click

from snapshot.commands.options import find_config, selection_options
from snapshot.git.unseen import WorkingTree
from snapshot.output import say
from snapshot.project.project import Project
from snapshot.project.selection import Selection
from snapshot.report.goldens import golden_record, json_array
from snapshot.store.model import Recorded
from snapshot.text import counted, first_few, table, visible


@click.command("list")
@selection_options
@click.option("--json", "as_json", is_flag=True, help="Print an array with one object for each golden.")
def command(keywords: tuple[str, ...], hardware: tuple[str, ...], as_json: bool) -> None:
    """List the goldens: how many each test has on each hardware.

    \b
    Example:
      snapshot list -k test_model --json
    """
    project = Project(find_config())
    selection = Selection(keywords, hardware, project.config.root)
    found = list(selection.goldens_in(project))
    if as_json:
        say(json_array(golden_record(*one) for one in found))
        return
    if found:
        say("\n".join(_table_lines(found)))
    if left_out := WorkingTree(project.config.goldens).left_out_text(project.config.goldens):
        say(f"not listed: {left_out}")
    elif not found:
        say("no golden fits -k and --hardware" if selection else "no goldens yet; run `snapshot update`")


def _table_lines(recorded: Sequence[Recorded]) -> Iterator[str]:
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
