from pathlib import Path

import click

from snapshot.config import find_config
from snapshot.hardware.ids import parse_id
from snapshot.importing.command import Import
from snapshot.project import Project
from snapshot.values.dtypes import dtype_name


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
