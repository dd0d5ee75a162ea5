import json

import click

from snapshot.cli.recorded import recorded
from snapshot.cli.root import find_config
from snapshot.cli.selection import Selection, selection_options
from snapshot.report.inventory import coverage_lines, golden_record


@click.command("list")
@selection_options
@click.option("--json", "as_json", is_flag=True, help="Print an array with one object for each golden.")
def command(keywords: tuple[str, ...], hardware: tuple[str, ...], as_json: bool) -> None:
    """List the goldens: how many each test has on each hardware.

    \b
    Example:
      snapshot list -k test_model --json
    """
    selection = Selection(keywords, hardware)
    found = [*recorded(find_config(), selection)]
    if as_json:
        click.echo("[" + ",\n ".join(json.dumps(golden_record(*one)) for one in found) + "]")
    elif found:
        click.echo("\n".join(coverage_lines(found)))
    else:
        click.echo("no golden fits -k and --hardware" if selection else "no goldens yet; run `snapshot update`")
