"""Copy one of this repository's suites into a scratch project, to plant a bug in it."""

import shutil
from pathlib import Path

ROOT = Path(__file__).parents[2]


def copy_suite(project, file):
    """With its committed goldens and the repository's rules."""
    project.write(file, (ROOT / file).read_text("utf-8"))
    stores = Path("goldens", file).with_suffix("")
    shutil.copytree(ROOT / stores, project.root / stores)
    shutil.copy(ROOT / "pyproject.toml", project.root)


def plant(project, file, right, wrong):
    path = project.root / file
    source = path.read_text("utf-8")
    assert source.count(right) == 1, f"{file} must hold {right!r} once"
    path.write_text(source.replace(right, wrong), "utf-8")
