from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import click
import pytest

from snapshot.cli.running import PASS_ON, exit_code
from snapshot.config import Config, load_config
from snapshot.errors import StoreError
from snapshot.report.unused import unused_lines
from snapshot.store.files import locked
from snapshot.store.pending import Pending, pending_files, read_pending_file
from snapshot.store.prune import Stamp, Unused, prune, renamed, stamps
from snapshot.text import counted, visible


class _Listener:
    """A plugin of the run."""

    config: Config
    before: dict[Path, Stamp]
    unused: Unused | None = None

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self.config = load_config(session.config.rootpath)
        self.before = stamps(self.config.goldens)
        self._earlier = set(pending_files(self.config.pending))

    def left(self) -> Iterator[Pending]:
        """What this run has left pending."""
        for path in pending_files(self.config.pending):
            if path not in self._earlier:
                with suppress(StoreError):  # another run has cleared it
                    yield from read_pending_file(path)

    @pytest.hookimpl(optionalhook=True)
    def pytest_goldens_unused(self, unused: Unused) -> None:
        self.unused = unused


@click.command("prune", context_settings=PASS_ON)
@click.option("--yes", is_flag=True, help="Delete the unused goldens.")
@click.argument("pytest_args", nargs=-1, type=click.UNPROCESSED)
def command(yes: bool, pytest_args: tuple[str, ...]) -> None:
    """Run the tests, and list the goldens that they show to be unused.

    On all hardware: the test file or the test is gone. On this hardware only: a parameter is gone, or the test
    passed without using the name. After a rename, use `snapshot move` instead. Other arguments go to pytest.

    \b
    Example:
      snapshot prune --yes tests/test_model.py
    """
    listener = _Listener()
    code = pytest.main(list(pytest_args), plugins=[listener])
    if (unused := listener.unused) is None:
        click.echo("the tests did not run to their end, so nothing is pruned", err=True)
        raise SystemExit(exit_code(code) or 2)
    for line in unused_lines(unused):
        click.echo(line)
    errors: list[StoreError] = unused.errors
    if not unused.goldens:
        click.echo("no unused goldens")
    elif yes:
        with locked(listener.config.pending):
            kept = renamed(listener.config.goldens, unused, listener.left())
            rest = Unused({place: keys for place, keys in unused.goldens.items() if place.file not in kept})
            deleted, failures = prune(listener.config.goldens, rest, listener.before)
        for file, node in kept.items():
            click.echo(
                visible(
                    f"kept those of {file}, since {node} lacks a golden and has the value of one of them; "
                    "follow a rename with `snapshot move`, or else `snapshot accept`, and prune again"
                )
            )
        click.echo(f"deleted {counted(deleted, 'unused golden')}")
        errors = errors + failures
    else:
        click.echo(
            f"{counted(unused.count, 'unused golden')}: add --yes to delete, or follow a rename with `snapshot move`"
        )
    for error in errors:
        click.echo(visible(f"not pruned: {error}"), err=True)
    raise SystemExit(2 if errors else 0 if code == pytest.ExitCode.NO_TESTS_COLLECTED else exit_code(code))
