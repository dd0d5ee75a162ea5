"""A scratch project whose processes are forked from a warm one: quick to start, and open to faults."""

import gc
import multiprocessing
import os
import runpy
import sys
import traceback
from pathlib import Path
from tempfile import mkdtemp

import pytest
from _pytest.config import default_plugins

from support.scratch import Result, Scratch

if "forkserver" not in multiprocessing.get_all_start_methods():
    pytest.skip("needs fork and POSIX signals", allow_module_level=True)

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(
    [
        *(f"_pytest.{name}" for name in default_plugins),
        *["click", "email.parser", "filelock", "numpy.ma", "numpy.random", "pdb", "rich.progress", "unittest"],
        *(f"snapshot.plugin.{name}" for name in ("attempt", "fixture", "hooks", "update")),
    ]
)
_PATIENCE = 120  # seconds, after which a process counts as hung


class Forked(Scratch):
    """`fault` is a function that the new process calls first."""

    def start(self, module, *arguments, fault=None, **variables):
        temporary = mkdtemp(dir=self.root.parent)  # a killed process cannot clear its own
        environment = self.environment(TMPDIR=temporary, **variables)
        return Started(self.root, environment, [module, *map(str, arguments)], fault)

    def pytest(self, *arguments, **options):
        return self.start("pytest", *arguments, **options).result()

    def snapshot(self, *arguments, **options):
        return self.start("snapshot", *arguments, **options).result()


class Started:
    def __init__(self, root, environment, command, fault):
        self._output, end = CONTEXT.Pipe(duplex=False)
        self._process = CONTEXT.Process(target=_main, args=(end, root, environment, command, fault), daemon=True)
        self._process.start()
        end.close()

    def result(self):
        chunks = []
        with self._output:
            while (answered := self._output.poll(_PATIENCE)) and (chunk := os.read(self._output.fileno(), 1 << 16)):
                chunks.append(chunk)
        if not answered:
            self._process.kill()
        self._process.join()
        assert answered, "the process hangs"
        return Result(self._process.exitcode, b"".join(chunks).decode(errors="replace"), "")


def _main(output, root, environment, command, fault):
    os.chdir(root)
    os.environ.clear()
    os.environ.update(environment)
    sys.stdout, sys.stderr = (os.fdopen(os.dup2(output.fileno(), number), "w", 1, "utf-8") for number in (1, 2))
    sys.modules["tempfile"].tempdir = None
    gc.freeze()  # else pytest's last collections walk, and so copy, all that was preloaded
    sys.dont_write_bytecode = True
    sys.argv = command
    if fault:
        fault(Path(root))
    try:
        runpy.run_module(command[0], run_name="__main__")
    except KeyboardInterrupt:
        traceback.print_exc()
        sys.exit(130)
