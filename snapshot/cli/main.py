"""The command group. A subcommand's module is imported only when it runs, so that --help is quick."""

import io
import sys
from importlib import import_module
from typing import Any

import click

from snapshot.errors import SnapshotError, unknown
from snapshot.text import visible_lines

# For each subcommand, the module in `snapshot.commands` that defines it as `command`, and its summary.
_COMMANDS = {
    "update": ("update", "Run the tests, and accept what is new or fails."),
    "accept": ("accept", "Make pending values the goldens."),
    "reject": ("reject", "Drop pending values."),
    "review": ("review", "Step through pending values in the terminal."),
    "import": ("importing.command", "Make goldens of files, such as another plugin's references."),
    "diff": ("diff.command", "Show how goldens have changed, or how two files differ."),
    "list": ("list", "List the goldens, by test and hardware."),
    "show": ("show", "Print a golden, or write it to a file."),
    "log": ("log", "Show the commits that moved a golden, and how far."),
    "verify": ("verify", "Check every stored byte and every listing."),
    "prune": ("prune", "List or delete goldens that no test uses."),
    "move": ("move", "Follow a renamed file, class or test."),
    "calibrate": ("calibrate.command", "Measure harmless noise, and write tolerances from it."),
    "flaky": ("flaky.command", "Find goldens that depend on chance or on test order."),
    "resolve": ("resolve", "Settle a git conflict in stores, golden by golden."),
    "init": ("init", "Set up git's drivers, and a GitHub workflow."),
}


class _UnusableInput(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in _COMMANDS:
            ctx.fail(str(unknown("command", cmd_name, _COMMANDS)))
        module, _ = _COMMANDS[cmd_name]
        command: click.Command = import_module(f"snapshot.commands.{module}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in _COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # click handles this by exiting quietly.
            raise
        except (SnapshotError, OSError) as error:
            raise _UnusableInput(visible_lines(str(error))) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="golden-snapshot")
def main() -> None:
    """Record, review and re-baseline the goldens of a pytest project.

    Exit codes: 0 for success, 1 for failed tests or findings, 2 for bad usage or unusable input.

    \b
    Example:
      snapshot update tests/test_model.py
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A console may lack some characters of a golden.
