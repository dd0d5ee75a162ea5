"""`snapshot show`: print a golden, or write it to a file."""

import sys
from collections.abc import Iterator
from pathlib import Path

import click

from snapshot.commands.options import find_config, selection_options
from snapshot.commands.overwriting import refuse_among_goldens, refuse_tracked
from snapshot.errors import OptionError
from snapshot.files.formats import write_file
from snapshot.git.repository import ProjectAtCommit
from snapshot.loading import running_hardware
from snapshot.output import say
from snapshot.project.project import Project
from snapshot.project.selection import Selection
from snapshot.report.goldens import provenance_text
from snapshot.store.files import replacing
from snapshot.store.listing import block_lines, full_title
from snapshot.store.model import Recorded
from snapshot.text import listed, size_text, visible
from snapshot.values.sketches import require_elements

_PRINTED = 4 << 20  # In bytes. A larger golden is summarised.


@click.command("show")
@click.argument("test", required=False)
@click.argument("name", required=False)
@selection_options
@click.option("--rev", metavar="REV", help="Take the golden from this git revision.")
@click.option(
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the golden to this .npy, .npz, .safetensors, .json, .csv, .png or .txt file.",
)
def command(
    test: str | None,
    name: str | None,
    keywords: tuple[str, ...],
    hardware: tuple[str, ...],
    rev: str | None,
    output: Path | None,
) -> None:
    """Print a golden with the setup that it was recorded under, or write it to a file.

    TEST is a node id, or any text that -k takes. Every golden that fits is printed, and a large one is summarised.

    With --output, numpy's formats get float32 in place of bfloat16, and a text like =1+1 gets a leading ' in a CSV. No
    tracked file is replaced.

    \b
    Examples:
      snapshot show tests/test_model.py::test_layer logits --hardware cuda-sm90-h100
      snapshot show tests/test_model.py::test_layer logits --rev v1.0 --output logits.npy
    """
    if not test and not keywords:
        raise click.UsageError("name a test or a golden; `snapshot list` shows them")
    config = find_config()
    refuse_among_goldens(config, output)
    refuse_tracked(output)
    selection, of_test = Selection(keywords, hardware, config.root), Selection((test or "",), root=config.root)
    with Project(config) if rev is None else ProjectAtCommit(config, rev) as project:
        found = []
        for one in selection.goldens_in(project):
            if name in (None, one.golden.key.name) and of_test.takes(*one):
                found.append(one)
                if not output:
                    sys.stdout.writelines(f"{line}\n" for line in _lines(one))
        if not found:
            raise OptionError(f"no golden fits{f' in {rev}' if rev else ''}; `snapshot list` shows what is recorded")
        if output:
            _export(project, _only(project, found), output)


def _lines(found: Recorded) -> Iterator[str]:
    place, golden = found
    yield f"{visible(place.file)} on {place.hardware}"
    yield provenance_text(golden.provenance)
    yield from block_lines(golden, whole=golden.value.nbytes <= _PRINTED)
    if golden.value.nbytes > _PRINTED:
        size = size_text(golden.value.nbytes)
        yield f"this is a summary of {size}; for all of it, add --output FILE, or call snapshot.load"


def _only(project: Project, found: list[Recorded]) -> Recorded:
    """Return the one golden that was selected. Among those of one key, it is the one that this machine would use."""
    if len(found) > 1 and len({(one.place.file, one.golden.key) for one in found}) == 1:
        by_hardware = {one.place.hardware: one for one in found}
        if order := project.order(running_hardware(project.config), by_hardware):
            return by_hardware[order[0]]
    if len(found) > 1:
        titles = listed([f"  {full_title(one.place, one.golden.key)}" for one in found])
        raise OptionError("\n".join(["--output takes one golden; choose with NAME, -k or --hardware among:", *titles]))
    return found[0]


def _export(project: Project, found: Recorded, output: Path) -> None:
    require_elements(found.golden.value)
    with project.open(found.place) as store, replacing(output) as out:
        write_file(output, store.golden(found.golden.key).value, out)
    say(f"wrote {full_title(found.place, found.golden.key)} to {visible(str(output))}")
