"""Run a command that starts no pytest inside this process, which saves starting one."""

from contextlib import chdir

from click.testing import CliRunner

from snapshot.cli.main import main
from snapshot.store.model import all_stores
from snapshot.store.reader import Store
from support.scratch import Result


def command(project, *arguments, cwd=""):
    with chdir(project.root / cwd):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    return Result(result.exit_code, result.output, "")


def recorded(project):
    """The digest of every golden, by (file, test, name, dtype, hardware)."""
    found = {}
    for path in all_stores(project.root / "goldens"):
        with Store.open(path) as store:
            keys = store.keys()
            found |= {(store.place.file, *key, store.place.hardware): store.digest(key) for key in keys}
    return found


def recorded_tests(project):
    return {key[1] for key in recorded(project)}


def pending_tests(project):
    return {value.golden.key.test for value in project.pending()}
