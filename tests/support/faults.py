"""Faults for a forked process. They come from outside the product: audit hooks, limits and capabilities."""

import ctypes
import errno
import fcntl
import os
import resource
import signal
import sys
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import pytest

_WRITES = os.O_WRONLY | os.O_RDWR


def _on_changes(root, react):
    """Call `react` before each change to the goldens or the pending folder."""

    def hook(event, arguments):
        changes = event in ("os.mkdir", "os.rename", "os.remove", "os.rmdir")
        changes = changes or (event == "open" and arguments[2] & _WRITES)
        if changes and str(arguments[0]).startswith(str(root / "goldens")):
            react(event, Path(arguments[0]))

    sys.addaudithook(hook)


@dataclass
class AtStep:
    """Strike just before a change, counted from 0, and say so by making the file `struck`."""

    step: int
    blow: str  # a signal's name, or ENOSPC
    struck: Path

    def __call__(self, root):
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it as ignored
        steps = count()

        def react(event, path):
            if next(steps) == self.step:
                self.struck.write_text(f"{event} {path}")
                if self.blow == "ENOSPC":
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
                signal.raise_signal(getattr(signal, self.blow))

        _on_changes(root, react)


def killed_while_writing_in_place(root):
    """Leave half of the new store under the old one's name, as a writer without a temporary file would."""

    def react(event, path):
        if event == "os.rename" and path.is_relative_to(root / "goldens") and path.name.endswith(".h5.tmp"):
            data = path.read_bytes()
            path.with_name(path.stem[1:]).write_bytes(data[: len(data) // 2])
            signal.raise_signal(signal.SIGKILL)

    _on_changes(root, react)


def without_locks(root):
    """Grant every lock, as a file system without them does."""
    fcntl.flock = lambda *_: None


@dataclass
class PauseBeforeRename:
    """Stop with the old store read and the new one written, until told to go on."""

    paused: Any
    resume: Any

    def __call__(self, root):
        def react(event, path):
            if event == "os.rename" and path.is_relative_to(root / "goldens"):
                self.paused.set()
                self.resume.wait(120)

        _on_changes(root, react)


@dataclass
class TellWhenWaiting:
    """Set an event on the second try for a lock, which shows that the first was turned away."""

    waiting: Any

    def __call__(self, root):
        tries = count(1)
        sys.addaudithook(lambda event, _: event == "fcntl.flock" and next(tries) == 2 and self.waiting.set())


@dataclass
class FileSizeLimit:
    """Writes beyond it fail halfway, as on a full disk."""

    size: int

    def __call__(self, root):
        resource.setrlimit(resource.RLIMIT_FSIZE, (self.size, self.size))


def capped(root):
    """At most 256 MiB more memory, where the system can cap that, and 60 s of processor time."""
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
    if sys.platform == "linux":
        size = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + (256 << 20)
        resource.setrlimit(resource.RLIMIT_AS, (size, size))


def bound_by_permissions(root):
    """Root may write anywhere, until it gives up CAP_DAC_OVERRIDE."""
    if os.geteuid() == 0:
        libc = ctypes.CDLL(None)
        header, sets = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
        libc.capget(header, sets)
        sets[0] &= ~2
        libc.capset(header, sets)
    with pytest.raises(PermissionError):
        (root / "probe").touch()
