"""Carry out `snapshot move`."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from snapshot.config import Config
from snapshot.errors import OptionError
from snapshot.move.relocate import Plan, carry_out, plan_move
from snapshot.move.rename import Rename, only_id, with_filed_ids
from snapshot.node_ids import FiledId, filed_ids, parameter_words, paths_meant, split_node
from snapshot.output import say
from snapshot.store.files import locked
from snapshot.store.model import is_inner_path
from snapshot.text import counted, visible


def move(config: Config, old: str, new: str) -> None:
    with locked(config.pending):
        plan = _plan(config, old, new)
        carry_out(config.goldens, config.pending, plan)
    moved = counted(sum(len(source.keys) for source in plan.sources), "golden")
    hardware = ", ".join(sorted({source.place.hardware for source in plan.sources}))
    target = "::".join(filter(None, (plan.rename.new_path, plan.rename.new_test)))
    say(visible(f"moved {moved} to {target}" + (f" on {hardware}" if hardware else "")))
    if not (config.root / plan.rename.new_path).exists():
        say(visible(f"{plan.rename.new_path} does not exist; until it does, `snapshot prune` finds them unused"))


def _plan(config: Config, old: str, new: str) -> Plan:
    """OLD can be read in several ways. Return the plan for the first that has goldens or pending values."""
    (old_path, old_test), (new_path, new_test) = split_node(old), split_node(new)
    olds, news = _paths(config, old_path), _paths(config, new_path)
    for base, path in olds.items():
        new_path = max(news.items(), key=lambda one: ((config.root / one[1]).exists(), one[0] == base))[1]
        typed = Rename(path, old_test, new_path, new_test or old_test)
        if reading := _reading_with_goldens(config, typed):
            rename = with_filed_ids(typed, reading)
            _refuse_mistakes(rename)
            return plan_move(config.goldens, config.pending, rename)
    raise OptionError(
        f"no golden is filed under {old}; `snapshot list` shows the ids. "
        "A test with id= in its golden marker is filed under that id"
    )


def _reading_with_goldens(config: Config, typed: Rename) -> FiledId | None:
    """Return the id that the goldens of OLD are filed under."""
    found = defaultdict(list)
    for reading in filed_ids(typed.old_test):
        trial = replace(typed, old_test=reading.test, is_exact=bool(parameter_words(typed.old_test)))
        plan = plan_move(config.goldens, config.pending, trial)
        if plan.sources or plan.moved_pending:
            # In an id like test_p[long-float32], prefer to leave out the word that is the goldens' own dtype.
            found[reading.dtype not in (None, *plan.dtypes), len(reading.left_out)].append(reading)
    if not found:
        return None
    only_id(typed.old_test, best := found[min(found)])
    return best[-1]


def _paths(config: Config, given: str) -> dict[Path, str]:
    found = {base: path for base, path in paths_meant(given, config.root).items() if is_inner_path(path)}
    if not found:
        raise OptionError(f"{given!r} is not a test file or a folder inside {config.root}")
    return found


def _refuse_mistakes(rename: Rename) -> None:
    if (rename.old_path, rename.old_test) == (rename.new_path, rename.new_test):
        raise OptionError("OLD and NEW name the same goldens; device and dtype are no part of a golden's id")
    if rename.old_path.endswith(".py") != rename.new_path.endswith(".py") or (rename.new_test and not rename.old_test):
        raise OptionError("give OLD and NEW in the same form, like tests/test_a.py::test_old tests/test_a.py::test_new")
