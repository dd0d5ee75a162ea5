"""Keep --output from replacing a file that the user would miss."""

import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from snapshot.errors import OptionError
from snapshot.git.repository import GitError, find_repository
from snapshot.project.config import Config

# How a report begins as text, Markdown, HTML and JSON.
_REPORT = re.compile(
    rb"comparing .* with |no changes between "
    rb"|### .*\s+(?s:.*)Comparing "
    rb"|\s*<!doctype html>(?s:.*)default-src 'none'; img-src data:"
    rb'|\[(\]\s*\Z|\{"file": .*"within_tolerance": )'
)
_HEAD_BYTES = 4096


def refuse_among_goldens(config: Config, output: Path | None) -> None:
    if output and output.resolve().is_relative_to(config.goldens.resolve()):
        raise OptionError(f"--output lies among the goldens; name a file outside {config.dir}")


def refuse_tracked(output: Path | None) -> None:
    if output and _has_content(output) and _is_tracked(output):
        raise OptionError(f"--output would replace {output}, which git tracks; name another file, or delete it first")


def refuse_other_than_report(output: Path | None, suffixes: Collection[str]) -> None:
    """A report may replace an earlier one, or an untracked file that is named like one."""
    if not output or not _has_content(output):
        return
    with output.open("rb") as stream:
        if _REPORT.match(stream.read(_HEAD_BYTES)):
            return
    refuse_tracked(output)
    if output.suffix.lower() not in suffixes:
        raise OptionError(f"--output would replace {output}, which is no report; name another file, or delete it first")


def _has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def _is_tracked(path: Path) -> bool:
    with suppress(GitError):
        repository = find_repository(path)
        return bool(repository.entries("ls-files", "-z", "--", repository.name_of(path)))
    return False
