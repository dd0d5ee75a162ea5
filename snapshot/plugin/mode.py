"""What a run does with values that are new or differ."""

import os
import signal
import sys
import tempfile
import threading
from pathlib import Path
from typing import NamedTuple

import pytest

from snapshot.project.config import Config
from snapshot.runs.evidence import is_pruning


class Mode(NamedTuple):
    destination: Path  # The folder where tests leave their values.
    mismatch_passes: bool = False  # A mismatch that is left there does not fail its test.
    records_all: bool = False  # Values that pass are left there too.
    accepts: bool = False  # The values are accepted at the end of the run.
    observes: bool = False  # `calibrate` or `flaky` studies the values, so the project's pending folder is left alone.
    prunes: bool = False  # `snapshot prune` lists the unused goldens itself, and learns only from tests that pass.
    is_strict: bool = False  # A test fails if it leaves a golden of its own hardware unused.


CONFIG = pytest.StashKey[Config]()
MODE = pytest.StashKey[Mode]()


def mode_of(config: pytest.Config) -> Mode:
    """Read the mode from the command line."""
    option, pending = config.option, config.stash[CONFIG].pending
    if option.goldens_observe:
        return Mode(option.goldens_observe.absolute(), mismatch_passes=True, records_all=True, observes=True)
    if not option.goldens_update:
        if option.goldens_all or option.goldens_pending:
            raise pytest.UsageError("--goldens-all and --goldens-pending go with --goldens-update")
        if is_pruning(config):
            return Mode(pending, prunes=True)
        return Mode(pending, is_strict=option.goldens_strict or config.stash[CONFIG].strict)
    _interrupt_on_sigterm(config)
    if option.goldens_pending:
        return Mode(pending, mismatch_passes=True, records_all=option.goldens_all)
    if hasattr(config, "workerinput"):
        # A folder for each worker: two that run the same test must not clear each other's values.
        destination = Path(config.workerinput["goldens_destination"], config.workerinput["workerid"])
    else:
        scratch = tempfile.TemporaryDirectory(prefix="snapshot-update-")
        config.add_cleanup(scratch.cleanup)
        destination = Path(scratch.name)
    return Mode(destination, mismatch_passes=True, records_all=option.goldens_all, accepts=True)


def _interrupt_on_sigterm(config: pytest.Config) -> None:
    """Let SIGTERM end an update as Ctrl-C does, so that the finished tests' values stay pending and scratch files go.

    A handler that the project has set is left in place.
    """
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        return
    signal.signal(signal.SIGTERM, _interrupt)
    config.add_cleanup(_restore)
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=_restore)  # A pool ends its workers with SIGTERM.


def _interrupt(*_: object) -> None:
    raise KeyboardInterrupt


def _restore() -> None:
    if signal.getsignal(signal.SIGTERM) is _interrupt:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
