import os
from pathlib import Path

import click

from snapshot.cli.root import find_config
from snapshot.config import Config
from snapshot.errors import OptionError
from snapshot.store.files import locked
from snapshot.store.model import is_inner_path
from snapshot.store.move import Plan, move, plan_move
from snapshot.store.rename import Rename
from snapshot.text import counted, visible


@click.command("move")
@click.argument("old")
@click.argument("new")
def command(old: str, new: str) -> None:
    """Follow a renamed folder, file, class or test, on all hardware.

    OLD and NEW are pytest's node ids. No golden is overwritten.

    \b
    Examples:
      snapshot move tests/test_model.py tests/test_layers.py
      snapshot move tests/test_model.py::test_add tests/test_model.py::TestOps::test_add
    """
    config = find_config()
    with locked(config.pending):
        plan = _plan(config, old, new)
        move(config.goldens, config.pending, plan)
    moved = counted(sum(len(source.keys) for source in plan.sources), "golden")
    hardware = ", ".join(sorted({source.place.hardware for source in plan.sources}))
    click.echo(visible(f"moved {moved} to {new}" + (f" on {hardware}" if hardware else "")))
    if not (config.root / plan.rename.new_path).exists():
        click.echo(visible(f"{plan.rename.new_path} does not exist; until it does, `snapshot prune` finds them unused"))


def _plan(config: Config, old: str, new: str) -> Plan:
    (old_path, _, old_test), (new_path, _, new_test) = old.partition("::"), new.partition("::")
    olds, news = _readings(config, old_path), _readings(config, new_path)
    for base, path in olds.items():
        new_path = max(news.items(), key=lambda one: ((config.root / one[1]).exists(), one[0] == base))[1]
        rename = Rename(path, old_test, new_path, new_test or old_test)
        for reading in dict.fromkeys([rename, rename.without_axes()]):
            plan = plan_move(config.goldens, config.pending, reading)
            if plan.sources or plan.carried:
                _refuse_mistakes(reading)
                return plan
    raise OptionError(
        f"no golden is filed under {old}; `snapshot list` shows the ids. "
        "A test with id= in its golden marker is filed under that id"
    )


def _readings(config: Config, given: str) -> dict[Path, str]:
    """A path may start from the current folder, as in pytest's summary, or from the root, as in a failure."""
    found = {}
    for base in (Path.cwd(), config.root):
        path = Path(os.path.normpath(base / given.replace("\\", "/")))
        if path.is_relative_to(config.root) and is_inner_path(inner := path.relative_to(config.root).as_posix()):
            found[base] = inner
    if not found:
        raise OptionError(f"{given!r} is not a test file or a folder inside {config.root}")
    return found


def _refuse_mistakes(rename: Rename) -> None:
    if (rename.old_path, rename.old_test) == (rename.new_path, rename.new_test):
        raise OptionError("OLD and NEW name the same goldens; device and dtype are no part of a golden's id")
    if rename.old_path.endswith(".py") != rename.new_path.endswith(".py") or (rename.new_test and not rename.old_test):
        raise OptionError("give OLD and NEW in the same form, like tests/test_a.py::test_old tests/test_a.py::test_new")
