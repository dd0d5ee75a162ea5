"""`snapshot import`: make goldens of files, such as another plugin's references."""

import os
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import click

from snapshot.accept.settle import Choices, settle
from snapshot.commands.accept import say_acceptance
from snapshot.commands.importing.fit import Fitted, Misfit, cast
from snapshot.commands.importing.matching import (
    Match,
    References,
    Target,
    check_named,
    checked_by,
    collect,
    folder_matches,
    homes_of,
    tests_named,
)
from snapshot.compare.explain import explain
from snapshot.compare.verdict import compare
from snapshot.errors import OptionError, SnapshotError
from snapshot.files.formats import FORMATS, WITHOUT_DTYPES, read_file
from snapshot.files.plain import array_of
from snapshot.hardware.ids import ANY, parse_id
from snapshot.output import say, warn
from snapshot.project.config import find_config
from snapshot.project.node_ids import paths_meant, split_node
from snapshot.project.project import Project
from snapshot.report.differences import differences_lines
from snapshot.store.listing import full_title
from snapshot.store.model import Golden, Key, Place
from snapshot.store.pending import Pending
from snapshot.store.spool import Spool
from snapshot.text import counted, listed, visible
from snapshot.values.dtypes import FLOATS, dtype_name
from snapshot.values.flatten import flatten
from snapshot.values.tree import Value, leaf_of, value_of


@dataclass
class Import:
    """One run of the command, with its options."""

    project: Project
    name: str | None
    dtype: str
    hardware: str | None
    force: bool
    _notes: list[str] = field(default_factory=list)

    def file(self, path: Path, node: str) -> int:
        if path.suffix.lower() in FORMATS.keys() - {".csv", ".txt"}:  # The form of those may depend on the test.
            read_file(path)  # A bad file is refused before any test runs.
        file, test = split_node(node)
        targets = tests_named(collect(self._located(file)), test, self.dtype)
        with checked_by(targets) as checked:
            checks = [one for target in targets for one in checked[target.identity.node]]
            checks.sort(key=lambda one: one.place.hardware != self.hardware)
            if not checks and not self.name:
                raise OptionError(
                    f"{node} failed, was skipped or checked nothing here; "
                    "give --name, which is '#1' for a first unnamed check"
                )
            match = Match(path, targets[0], check_named(checks, self.name, self.dtype) if checks else None)
            return self._accept([self._value(match)])

    def folder(self, folder: Path, tests: str | None) -> int:
        config = self.project.config
        targets = collect(tests and self._located(tests))
        references = References(folder, targets, [config.goldens, config.pending])
        named = {target: references.of_test(target) for target in targets}
        # A file that is named after no test may be named after a check, which only a run shows.
        unnamed = {path.parent for path in set(references.files).difference(*named.values())}
        chosen = [one for one in targets if one.has_fixture and (named[one] or unnamed & set(homes_of(one.path)))]
        left = dict.fromkeys(references.files, "no test or check has its name")
        for target, paths in named.items():
            reason = "has no one check that it fits" if target.has_fixture else "does not use the snapshot fixture yet"
            left |= dict.fromkeys(paths, f"{target.identity.node} {reason}")
        values, code = [], 0
        with checked_by(chosen) as checked, closing(Spool()) as spool:
            for target in chosen:
                for match in folder_matches(references, target, checked[target.identity.node]):
                    try:
                        value = self._value(match)
                        kept = replace(value.golden, value=spool.keep(value.golden.value))
                        values.append(replace(value, golden=kept))
                        left.pop(match.path, None)
                    except SnapshotError as error:
                        left[match.path], code = str(error), 2
            code = max(code, self._accept(values) if values else 0)
        if left:
            say(f"{counted(len(left), 'file')} left over:")
            say(*(visible(f"  {_shown(path)}: {why}") for path, why in left.items()))
        if not values and not code:
            raise OptionError(f"no file in {folder} fits a test, so nothing is imported")
        return code

    def _located(self, given: str) -> str:
        root = self.project.config.root
        file, test = split_node(given)
        paths = [root / path for path in paths_meant(file, root).values()]
        if not (path := next((one for one in paths if one.exists()), None)):
            raise OptionError(f"the project has no {file}; name a test like tests/test_model.py::test_layer")
        return f"{path}::{test}" if test else str(path)

    def _value(self, match: Match) -> Pending:
        path, target, check = match
        provenance = {"imported": path.name}
        if not check:
            key = Key(target.identity.id, self.name or "#1", self.dtype or target.dtype)
            place = Place(target.identity.file, self.hardware or self._hardware_of(target, key))
            title = f"{key.name} [{key.dtype}]" if key.dtype else key.name
            self._note(
                path, f"its test failed, was skipped or checked nothing here, so it is the golden {title} as it is"
            )
            return Pending(place, Golden(key, _unfitted(path, key.dtype), provenance), target.identity.node, None)
        place = check.place._replace(hardware=self.hardware or check.place.hardware)
        try:
            fitted = Fitted(path, check.golden.value)
        except Misfit as misfit:
            raise OptionError(f"{path.name} does not fit {check.node}, so it is not imported: {misfit}") from None
        new = Pending(place, replace(check.golden, value=fitted.value, provenance=provenance), check.node, None)
        if fitted.rounded and path.suffix.lower() not in (*WITHOUT_DTYPES, ".txt"):
            self._note(path, f"rounded to {' and '.join(sorted(fitted.rounded))}, which the test checks")
        if place.hardware in (check.place.hardware, ANY):
            policy = self.project.recorded_policy(check.recorded, new.recorded, check.node)
            if failures := compare(fitted.value, check.golden.value, policy).failures:
                self._note(path, f"{check.node} will fail: {next(iter(differences_lines(explain(failures[:1]))))}")
        return new

    def _hardware_of(self, target: Target, key: Key) -> str:
        config = self.project.config
        if any(rule.files_for_any(target.identity.node, key.name, key.dtype) for rule in config.for_any):
            return ANY
        if not (hardware := config.machine().id_for(target.device)):
            raise OptionError(f"this machine lacks the device of {target.identity.node}; import with --hardware")
        return hardware

    def _note(self, path: Path, note: str) -> None:
        self._notes.append(visible(f"{_shown(path)}: {note}"))

    def _accept(self, values: Sequence[Pending]) -> int:
        result, _ = settle(self.project, lambda: Choices(accepted=values), force=self.force)
        kept = [one.value for one in result.refused if one.reason == "changed"]
        code = result.exit_code
        result.refused = [one for one in result.refused if one.reason != "changed"]
        # A first golden for other hardware is no change, so it leaves none behind.
        changed = {(one.place.file, one.golden.key) for one in result.changed}
        result.stale = {(place, key) for place, key in result.stale if (place.file, key) in changed}
        say_acceptance(result)
        say(*listed(list(dict.fromkeys(self._notes)), 50) if result.settled else ())
        titles = [full_title(one.place, one.golden.key) for one in kept]
        warn(*listed([f"kept the golden that {title} has; import with --force to replace it" for title in titles]))
        return code


def _unfitted(path: Path, dtype: str) -> Value:
    """Return a file's own value. If its format has no dtypes, its floats, or its one array, get that of the key."""
    leaves = list(flatten(read_file(path))[0].leaves)
    for at, leaf in enumerate(leaves if dtype and path.suffix.lower() in WITHOUT_DTYPES else ()):
        if (leaf.kind in FLOATS and dtype in FLOATS) or (leaf.is_numeric and len(leaves) == 1):
            with suppress(ValueError):
                leaves[at] = leaf_of(leaf.path, dtype, cast(array_of(leaf), dtype)[0])
    return value_of(leaves)


def _shown(path: Path) -> str:
    return os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)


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
    With a folder, TEST is the file or folder of tests to look in.

    \b
    Examples:
      snapshot import logits.npy tests/test_model.py::test_layer --name logits --hardware cuda-sm90-h100
      snapshot import tests
    """
    if source.is_dir() and (name or dtype):
        raise click.UsageError("--name and --dtype go with one file; a folder's files take theirs from the tests")
    job = Import(
        Project(find_config()), name, dtype_name(dtype) if dtype else "", hardware and parse_id(hardware), force
    )
    if source.is_dir():
        raise SystemExit(job.folder(source, test))
    if not test:
        raise click.UsageError("name the test that the file is for, like tests/test_model.py::test_layer")
    raise SystemExit(job.file(source, test))
