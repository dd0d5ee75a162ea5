"""A command in a real pseudo-terminal."""

import os
import re
import select
import subprocess
import sys

import pytest

from support.scratch import Result

termios = pytest.importorskip("termios", reason="there are no pseudo-terminals")

# Only a controlling terminal turns Ctrl-C into a signal, and a CI job may have been started with that ignored.
_START = """
import os, signal
os.login_tty(os.dup(0))
signal.signal(signal.SIGINT, signal.default_int_handler)
{prelude}
from snapshot.cli.main import main
main()
"""


class Terminal:
    def __init__(self, project, *arguments, prelude=""):
        self._master, slave = os.openpty()
        self._before = termios.tcgetattr(self._master)
        self.process = subprocess.Popen(
            [sys.executable, "-c", _START.format(prelude=prelude), *arguments],
            cwd=project.root,
            env=project.environment(),
            stdin=slave,
            stdout=slave,
            stderr=slave,
        )
        os.close(slave)
        self.raw = b""
        self._seen = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.hang_up()

    def hang_up(self):
        if self._master is not None:
            os.close(self._master)
            self._master = None

    def _read(self):
        """Say whether more may come."""
        assert select.select([self._master], [], [], 120)[0], f"it waits after:\n{self.text}"
        try:
            data = os.read(self._master, 1 << 16)
        except OSError:
            return False
        self.raw += data
        return bool(data)

    @property
    def text(self):
        return re.sub(r"\x1b\[[?\d;]*[a-z]|\r", "", self.raw.decode(errors="replace"))

    def question(self):
        """What was printed up to the next prompt."""
        while (end := self.text.find("[q]uit?", self._seen)) < 0:
            assert self._read(), self.text
        shown, self._seen = self.text[self._seen : end], end + 1
        return shown

    def press(self, keys):
        os.write(self._master, keys.encode())

    def finish(self):
        while self._read():
            pass
        code = self.process.wait()
        assert termios.tcgetattr(self._master) == self._before, "the terminal was not restored"
        return Result(code, self.text, "")
