"""`snapshot import`: make goldens of files, such as another plugin's references."""

import json
import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import click

from snapshot.accept.settle import Choices, settle
from snapshot.commands.importing.fit import Misfit, fitted, unfitted
from snapshot.commands.importing.matching import References, Target, check_named, checked_by, collect, targets_named
from snapshot.commands.options import find_config
from snapshot.compare.options import OptionSet, parse_options, recorded_options
from snapshot.compare.tolerance import Policy
from snapshot.compare.verdict import compare
from snapshot.errors import OptionError, SnapshotError
from snapshot.files.formats import options_of
from snapshot.hardware.ids import ANY, parse_id
from snapshot.output import say, warn
from snapshot.project.config import Config
from snapshot.project.node_ids import split_node
from snapshot.project.project import Project
from snapshot.report.finding import Finding
from snapshot.store.listing import full_title
from snapshot.store.model import Golden, Key, Place
from snapshot.store.pending import Pending
from snapshot.store.spool import Spool
from snapshot.text import counted, listed, some, visible
from snapshot.values.dtypes import dtype_name

_UNPAIRED = "its folder and name lead to no single check of a test that ran to its end; import it by itself"


class _Options(NamedTuple):
    name: str | None
    dtype: str
    hardware: str | None
    force: bool


class _Imported(NamedTuple):
    """A file as a value that can be accepted, with what the user should know about it."""

    path: Path
    value: Pending
    note: str = ""
    cure: Sequence[str] = ()  # Lines that say how its test would pass.


@click.command("import")
@click.argument("source", type=click.Path(exists=True, path_type=Path), metavar="FILE or FOLDER")
@click.argument("test", required=False)
@click.option("--name", help="The name of the check. It is needed if the test has several, or cannot run here.")
@click.option("--dtype", help="The dtype of the check, if the test has several or cannot run here.")
@click.option("--hardware", metavar="ID", help="The hardware that the file is right for. By default, this machine.")
@click.option("--force", is_flag=True, help="Replace a golden that exists.")
def command(
    source: Path, test: str | None, name: str | None, dtype: str | None, hardware: str | None, force: bool
) -> None:
    """Make a file the golden of TEST, or the references of pytest-regressions or pytest-arraydiff those of their tests.

    The tests are run, to see the names, dtypes and forms of what they check. The numbers come from the files alone.
    With a folder, TEST is the file or folder of tests to look in. The references of test_a.py lie beside it, in
    test_a/ or in reference/.

    For a trace, the keys of the file name its steps, like h.0, state#2 and result.

    A file whose structure or shape does not fit its check is refused. References that are left over are named, so you
    can move one test at a time. Delete them when the tests pass. The pd_hdf files of pytest-arraydiff cannot be
    imported; run `snapshot update` while the old comparison still passes.

    For the Expectations of transformers, write each entry to a text or JSON file, and import it with --hardware. The
    key ("rocm", None) is the id rocm, ("cuda", (8, 6)) is cuda-sm86, and (None, None) is any.

    \b
    Examples:
      snapshot import logits.npy tests/test_model.py::test_layer --name logits --hardware cuda-sm90-h100
      snapshot import tests
    """
    if source.is_dir() and (name or dtype):
        raise click.UsageError("--name and --dtype go with one file; a folder's files take theirs from the tests")
    options = _Options(name, dtype_name(dtype) if dtype else "", hardware and parse_id(hardware), force)
    with Project(find_config()) as project:
        if source.is_dir():
            raise SystemExit(_import_folder(project, source, test, options))
        if not test:
            raise click.UsageError("name the test that the file is for, like tests/test_model.py::test_layer")
        raise SystemExit(_import_file(project, source, test, options))


def _import_file(project: Project, path: Path, node: str, options: _Options) -> int:
    file, test = split_node(node)
    targets = targets_named(collect(project.config.root, file), test, options.dtype)
    with checked_by(targets) as checked:
        checks = [one for target in targets for one in checked[target.identity.node]]
        checks.sort(key=lambda one: one.place.hardware != options.hardware)
        if checks:
            imported = _for_check(project, path, check_named(checks, options.name, options.dtype), options)
        elif options.name:
            imported = _as_it_is(project.config, path, targets[0], options)
        else:
            raise OptionError(
                f"{node} failed, was skipped or checked nothing here; "
                "give --name, which is '#1' for a first unnamed check"
            )
        return _accept(project, [imported], options)


def _import_folder(project: Project, folder: Path, tests: str | None, options: _Options) -> int:
    config = project.config
    references = References(folder, [config.goldens, config.pending])
    collected = collect(config.root, tests)
    targets = list(filter(references.may_serve, collected))
    imported, code = [], 0
    with checked_by(targets) as checked, closing(Spool()) as spool:
        named = {path for one in collected for path in references.named_after(one, checked[one.identity.node])}
        left = dict.fromkeys(sorted(named), _UNPAIRED)
        for target in targets:
            for path, check in references.pairs(target, checked[target.identity.node]):
                try:
                    one = _for_check(project, path, check, options)
                    kept = replace(one.value.golden, value=spool.keep(one.value.golden.value))
                    imported.append(one._replace(value=replace(one.value, golden=kept)))
                    left.pop(path, None)
                except SnapshotError as error:
                    left[path], code = str(error), 2
        if imported:
            code = max(code, _accept(project, imported, options))
    if left:
        say(f"{counted(len(left), 'file')} left over:")
        say(*(visible(f"  {_shown(path)}: {why}") for path, why in left.items()))
    if others := [visible(_shown(path)) for path in references.files if path not in named]:  # They may be inputs.
        say(f"not imported, since no test or check beside them has their name: {some(others)}")
    if not imported and not code:
        raise OptionError(f"no file in {folder} fits a test, so nothing is imported")
    return code


def _for_check(project: Project, path: Path, check: Pending, options: _Options) -> _Imported:
    """Give a file the key and the form of what a test has checked."""
    try:
        value = fitted(path, check.golden.value, check.golden.options)
    except Misfit as misfit:
        raise OptionError(f"{path.name} does not fit {check.node}, so it is not imported: {misfit}") from None
    place = check.place._replace(hardware=options.hardware or check.place.hardware)
    new = Pending(place, replace(check.golden, value=value, provenance={"imported": path.name}), check.node, None)
    if place.hardware in (check.place.hardware, ANY):
        policy = project.recorded_policy(check.recorded, new.recorded, check.node)
        if not (verdict := compare(value, check.golden.value, policy)).passed:
            finding = Finding(value, check.golden.value, verdict.differences)
            return _Imported(path, new, f"{check.node} will fail: {finding.headline}", _cure(check, finding, policy))
    return _Imported(path, new)


def _cure(check: Pending, finding: Finding, policy: Policy) -> list[str]:
    """Return the lines of a rule that would pass, or the option for a test whose own tolerance overrides rules."""
    ways = [way.given() for one in finding.differences if one.is_array for way in one.measured.would_pass]
    is_rule = not any(one.options.sets_bound and not one.is_rule for one in policy.option_sets)
    for name in ("rtol", "atol"):
        bound = max((way[name] for way in ways if name in way), default=0)
        tried = (OptionSet(parse_options({name: bound}), "", is_rule), *policy.option_sets)
        if finding.golden and compare(finding.golden, check.golden.value, replace(policy, option_sets=tried)).passed:
            if not is_rule:
                return [f"  if that is noise, it would pass with {name}={bound:g} in place of its tolerance"]
            entries = {"test": check.node, "name": check.golden.key.name, name: bound}
            rule = (visible(f"    {key} = {json.dumps(given, ensure_ascii=False)}") for key, given in entries.items())
            return ["  if that is noise, add this to pyproject.toml:", "    [[tool.snapshot.tolerance]]", *rule]
    return []


def _as_it_is(config: Config, path: Path, target: Target, options: _Options) -> _Imported:
    """Take a file for a test that did not run here. The options and the test's parameters give its key."""
    file, node, test = target.identity
    key = Key(test, options.name or "#1", options.dtype or target.dtype)
    is_for_any = any(rule.files_for_any(node, key.name, key.dtype) for rule in config.for_any)
    if not (hardware := options.hardware or (ANY if is_for_any else config.machine().id_for(target.device))):
        raise OptionError(f"this machine lacks the device of {node}; import with --hardware")
    golden = Golden(key, unfitted(path, key.dtype), {"imported": path.name}, recorded_options(options_of(path)))
    title = f"{key.name} [{key.dtype}]" if key.dtype else key.name
    note = f"its test failed, was skipped or checked nothing here, so it is the golden {title} as it is"
    return _Imported(path, Pending(Place(file, hardware), golden, node, None), note)


def _accept(project: Project, imported: Sequence[_Imported], options: _Options) -> int:
    """Make the values goldens, say what came of it, and return the exit code."""
    result, _ = settle(project, lambda: Choices(accepted=[one.value for one in imported]), force=options.force)
    code = result.exit_code
    kept = [one.value for one in result.refused if one.reason == "changed"]
    result.refused = [one for one in result.refused if one.reason != "changed"]
    # A first golden for other hardware is no change, so it leaves none behind.
    changed = {(one.place.file, one.golden.key) for one in result.changed}
    result.stale = {(place, key) for place, key in result.stale if (place.file, key) in changed}
    say(*result.lines())
    warn(*result.problems())
    if result.settled:
        notes = {visible(f"{_shown(one.path)}: {one.note}"): one.cure for one in imported if one.note}
        say(*(line for note in listed(list(notes), 50) for line in (note, *notes.get(note, ()))))
    titles = [full_title(one.place, one.golden.key) for one in kept]
    warn(*listed([f"kept the golden that {title} has; import with --force to replace it" for title in titles]))
    return code


def _shown(path: Path) -> str:
    return os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)
