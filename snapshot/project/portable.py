"""Take the folders of this machine out of a text that is to be stored."""

import os
import re
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

ROOT = "<root>"

_INSTALLED = ("site-packages", "dist-packages")
_SEPARATOR = r"(?:/|\\{1,2})"  # An OSError gives its path with repr, which doubles a backslash.


def portable(text: str, root: Path, basetemp: Path | None = None, tmp_path: Path | None = None) -> str:
    """Return the text with fixed names for the root, the temporary folders, the installed packages and home.

    Home is not called ~, or a program that had stopped expanding that would give the same text.
    """
    temporary = Path(tempfile.gettempdir())
    # Each folder, a pattern for the part below it that varies from run to run, and the name for the two together.
    folders = [
        (root, "", ROOT),
        *((Path(one), "", "<site-packages>") for one in sys.path if Path(one).name in _INSTALLED),
        (temporary, _SEPARATOR + "tmp[a-z0-9_]{8}", "<tmp>"),
        (temporary, "", "/tmp"),
    ]
    folders += [(folder, "", name) for folder, name in [(basetemp, "<basetemp>"), (tmp_path, "<tmp_path>")] if folder]
    with suppress(RuntimeError):  # A container's user may have no home.
        folders.append((Path.home(), "", "<home>"))
    folders += [(Path(os.path.realpath(folder)), below, name) for folder, below, name in folders]
    # One folder may lie in another, so the deepest comes first.
    ordered = sorted((one for one in folders if one[0].name), key=lambda one: -len(one[0].parts))
    patterns = (_SEPARATOR.join(map(re.escape, folder.as_posix().split("/"))) + below for folder, below, _ in ordered)
    any_folder = "|".join(f"(?P<n{number}>{pattern})" for number, pattern in enumerate(patterns))

    def named(found: re.Match[str]) -> str:
        name = next(name for number, (_, _, name) in enumerate(ordered) if found[f"n{number}"])
        rest = re.sub(_SEPARATOR, "/", found["rest"])
        # pytest numbers the folders that it makes, in the order in which the tests ask for them.
        return name + (re.sub(r"^(/[^/]*?)\d+(?=/|$)", r"\1", rest) if name == "<basetemp>" else rest)

    return re.sub(rf"(?<![\w.-])(?:{any_folder})(?![\w-])(?P<rest>(?:{_SEPARATOR}[\w.-]+)*)", named, text)
