"""Find a project's root: the folder with its configuration and goldens, from which its test files are named.

That is pytest's rootdir, unless the rootdir is only a subfolder of a project with goldens.
"""

import os
import tomllib
from collections.abc import Collection, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

PENDING = "goldens-pending"

# The files that make a folder pytest's rootdir, each with the text that it must contain to count.
_ROOT_FILES = {
    "pytest.toml": b"",
    ".pytest.toml": b"",
    "pytest.ini": b"",
    ".pytest.ini": b"",
    "pyproject.toml": b"tool.pytest",
    "tox.ini": b"[pytest]",
    "setup.cfg": b"[tool:pytest]",
}
_INSTALLED = {"site-packages", "dist-packages"}


def find_root(start: Path) -> Path:
    """Return the root of a pytest run that starts in this folder."""
    return root_for(_rootdir(start))


def root_for(rootdir: Path) -> Path:
    """Return the nearest folder that has goldens or their configuration, or else `rootdir` itself."""
    return rootdir if _is_root(rootdir) else next(_roots_above(rootdir), rootdir)


@lru_cache
def file_name(path: Path, root: Path) -> str:
    """Return the name that a test file's goldens are filed under. An installed file gets the name of its source."""
    for folder in path.parents:
        if folder == root:
            break
        if folder.name in _INSTALLED and (source := _source_of(path.relative_to(folder), root)):
            return source.relative_to(root).as_posix()
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def _source_of(module: Path, root: Path) -> Path | None:
    """Return the one file that a module was installed from, such as src/pkg/test_it.py for pkg/test_it.py."""
    folders = [root]
    for _ in range(4):
        if found := [folder / module for folder in folders if (folder / module).is_file()]:
            return found[0] if len(found) == 1 else None
        folders = [inner for folder in folders for inner in folder.glob("[!.]*/") if _may_hold_sources(inner)]
    return None


def _may_hold_sources(folder: Path) -> bool:
    if not os.access(folder, os.X_OK):
        return False
    is_environment = any((folder / name).exists() for name in ("pyvenv.cfg", "conda-meta"))
    return not is_environment and folder.name not in ("build", "node_modules", *_INSTALLED)


def second_roots(root: Path, files: Collection[str] = ()) -> Iterator[str]:
    """Yield a warning for each other root under which the same tests are filed in other runs."""
    for outer in _roots_above(root):
        if (theirs := outer / str((_table(outer) or {}).get("dir", "goldens")) / root.relative_to(outer)).is_dir():
            yield (
                f"warning: the root is {root}, but runs from {outer} file the same tests in {theirs}; "
                "keep one of the two sets of goldens"
            )
    for folder in sorted({root / parent for file in files for parent in Path(file).parents[:-1]}):
        if folder.name in _INSTALLED:
            yield (
                f"warning: tests ran from {folder}, and {root} has no single source for them, "
                "so they do not share the goldens of a run from the source; start pytest in the folder of their project"
            )
        elif folder.is_relative_to(root) and _is_project(folder) and _is_root(folder):
            yield (
                f"warning: the root is {root}, but {folder} has goldens or [tool.snapshot] of its own, "
                "which this run did not use; run its tests apart, or remove those"
            )


def is_our_name(tool: str) -> bool:
    """Return whether a table under [tool] in pyproject.toml is meant for this plugin, however it is spelled."""
    return tool.lower().replace("_", "-") in ("snapshot", "golden-snapshot")


def _rootdir(start: Path) -> Path:
    """Return the rootdir that pytest would choose. If no file marks one, use the nearest folder with goldens."""
    folders = [start, *start.parents]
    for folder in folders:
        for name, text in _ROOT_FILES.items():
            if (folder / name).is_file() and text in (folder / name).read_bytes():
                return folder
    for names in (["pyproject.toml"], ["setup.py"], ["goldens", PENDING]):
        for folder in folders:
            if any((folder / name).exists() for name in names):
                return folder
    return start


def _roots_above(folder: Path) -> Iterator[Path]:
    """Yield the roots above a folder, nearest first, without leaving its git repository."""
    for inner, outer in zip([folder, *folder.parents], folder.parents, strict=False):
        if (inner / ".git").exists():
            return
        if _is_project(outer) and _is_root(outer):
            yield outer


def _is_project(folder: Path) -> bool:
    return any((folder / name).is_file() for name in (*_ROOT_FILES, "setup.py"))


def _is_root(folder: Path) -> bool:
    return _table(folder) is not None or any(any((folder / name).rglob("*.h5")) for name in ("goldens", PENDING))


def _table(folder: Path) -> dict[str, Any] | None:
    """Return `[tool.snapshot]`, or None if there is none. A faulty one is empty here; loading it reports the fault."""
    try:
        data = (folder / "pyproject.toml").read_bytes()
    except OSError:
        return None
    if b"snapshot" not in data.lower():
        return None
    try:
        tools = tomllib.loads(data.decode("utf-8-sig")).get("tool", {})
        names = [name for name in tools if is_our_name(name)]
        return dict(tools[names[0]]) if names else None
    except (ValueError, TypeError, AttributeError):
        return {}
