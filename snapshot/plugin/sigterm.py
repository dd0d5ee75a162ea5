"""Let SIGTERM end an update as Ctrl-C does, so that the finished tests' values stay pending and scratch files go."""

import os
import signal
import sys
import threading

import pytest


def interrupt_on_sigterm(config: pytest.Config) -> None:
    """A handler that the project has set is left in place."""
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
