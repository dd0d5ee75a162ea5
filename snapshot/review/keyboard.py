"""Read single key presses from the terminal."""

import os
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import click

# The escape sequences that arrow and function keys send. Their last letter must not count as a key.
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
        """Yield the keys pressed until Ctrl-D or until the terminal closes. SIGHUP and SIGTERM act like Ctrl-C.

        click.getchar is not used because it switches the terminal's mode for each key, which drops keys typed ahead.
        """
        terminal = sys.stdin.fileno()
        settings = termios.tcgetattr(terminal)
        handlers = {one: signal.signal(one, signal.default_int_handler) for one in (signal.SIGHUP, signal.SIGTERM)}
        tty.setcbreak(terminal, termios.TCSANOW)
        try:
            yield _read(terminal)
        finally:
            # Ignore SIGHUP from here on: a closing terminal sends several, and the decisions are not saved yet.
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
