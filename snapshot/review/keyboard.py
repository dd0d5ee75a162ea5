"""Single key presses from the terminal."""

import os
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import click

# What arrows and function keys send. Their last letter must not count as a key.
_SEQUENCE = re.compile(rb"\x1b(\[[0-?]*[ -/]*[@-~]|O.|.)?", re.DOTALL)

if sys.platform == "win32":

    @contextmanager
    def key_presses() -> Iterator[Iterator[str]]:
        yield iter(click.getchar, "")

else:
    import termios
    import tty

    @contextmanager
    def key_presses() -> Iterator[Iterator[str]]:
        """They end with Ctrl-D or with the terminal. Being hung up on or terminated is like Ctrl-C.

        click.getchar switches the terminal for each key, which drops the keys that were typed ahead.
        """
        terminal = sys.stdin.fileno()
        settings = termios.tcgetattr(terminal)
        handlers = {one: signal.signal(one, signal.default_int_handler) for one in (signal.SIGHUP, signal.SIGTERM)}
        tty.setcbreak(terminal, termios.TCSANOW)
        try:
            yield _read(terminal)
        finally:
            # A closing terminal hangs up more than once, and what was decided has yet to be saved.
            for one, handler in (handlers | {signal.SIGHUP: signal.SIG_IGN}).items():
                signal.signal(one, handler)
            with suppress(termios.error):
                termios.tcsetattr(terminal, termios.TCSAFLUSH, settings)

    def _read(terminal: int) -> Iterator[str]:
        while typed := os.read(terminal, 4096):
            keys, end, _ = _SEQUENCE.sub(b"", typed).partition(b"\x04")
            yield from keys.decode("ascii", "ignore")
            if end:
                return
