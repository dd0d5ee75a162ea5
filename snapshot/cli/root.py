"""Find the project from any folder inside it."""

from pathlib import Path

from snapshot.config import PENDING, Config, load_config

# The files that make a folder pytest's rootdir, each with the text that it must hold for that.
_SETTINGS = {
    "pytest.toml": b"",
    ".pytest.toml": b"",
    "pytest.ini": b"",
    ".pytest.ini": b"",
    "pyproject.toml": b"tool.pytest",
    "tox.ini": b"[pytest]",
    "setup.cfg": b"[tool:pytest]",
}


def find_config() -> Config:
    return load_config(find_root(Path.cwd()))


def find_root(start: Path) -> Path:
    """The rootdir that pytest would choose; where nothing marks one, the nearest folder with goldens."""
    folders = [start, *start.parents]
    for folder in folders:
        for name, text in _SETTINGS.items():
            if (folder / name).is_file() and text in (folder / name).read_bytes():
                return folder
    for names in (["pyproject.toml"], ["setup.py"], ["goldens", PENDING]):
        for folder in folders:
            if any((folder / name).exists() for name in names):
                return folder
    return start
