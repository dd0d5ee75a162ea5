"""A scratch project whose processes are forked from a warm one: quick to start, and open to faults."""

import gc
import multiprocessing
import os
import pkgutil
import runpy
import sys
import traceback
from multiprocessing.connection import wait
from pathlib import Path
from tempfile import mkdtemp

from _pytest.config import default_plugins

import snapshot
from support.scratch import Result, Scratch

CAN_FORK = "forkserver" in multiprocessing.get_all_start_methods()
CONTEXT = multiprocessing.get_context("forkserver" if CAN_FORK else None)
CONTEXT.set_forkserver_preload(
    [
        *(f"_pytest.{name}" for name in default_plugins),
        *["click", "email.parser", "filelock", "ml_dtypes", "numpy.ma", "numpy.random", "pdb", "unittest"],
        *(
            module.name
            for module in pkgutil.walk_packages(snapshot.__path__, "snapshot.")
            if not module.name.endswith(("__main__", ".html"))
            # These need their libraries, which a forked process must find unimported.
            and not module.name.startswith(("snapshot.values.adapters.", "snapshot.trace.frameworks."))
        ),
        __name__,
    ]
)
_PATIENCE = 900  # Seconds after which a process counts as hung.
# Python and numpy read these as they start, which a forked process has done already.
_READ_AT_START = ("PYTHON", "LC_", "LANG", "NPY_", "OMP_", "OPENBLAS_")


class Forked(Scratch):
    def start(self, module, *arguments, fault=None, cwd="", **variables):
        """`fault` is a function that the new process calls first."""
        temporary = mkdtemp(dir=self.root.parent)  # A killed process cannot clear its own temporary files.
        environment = self.environment(**{"TMPDIR": temporary, **variables})
        return Started(self.root, cwd, environment, [module, *map(str, arguments)], fault)

    def module(self, name, *arguments, **options):
        if any(variable.startswith(_READ_AT_START) for variable in options):
            return super().module(name, *arguments, **options)
        return self.start(name, *arguments, **options).result()


class Started:
    def __init__(self, root, cwd, environment, command, fault):
        self._pipes, ends = zip(CONTEXT.Pipe(duplex=False), CONTEXT.Pipe(duplex=False), strict=True)
        self._process = CONTEXT.Process(target=_main, args=(ends, root, cwd, environment, command, fault), daemon=True)
        self._process.start()
        for end in ends:
            end.close()

    def result(self):
        printed = dict.fromkeys(self._pipes, b"")
        unfinished = list(self._pipes)
        while unfinished and (ready := wait(unfinished, _PATIENCE)):
            for pipe in ready:
                printed[pipe] += (chunk := os.read(pipe.fileno(), 1 << 16))
                if not chunk:
                    unfinished.remove(pipe)
                    pipe.close()
        if unfinished:
            self._process.kill()
        self._process.join()
        assert not unfinished, "the process hangs"
        return Result(self._process.exitcode, *(text.decode(errors="replace") for text in printed.values()))


def _main(pipes, root, cwd, environment, command, fault):
    os.chdir(root / cwd)
    os.environ.clear()
    os.environ.update(environment)
    for name, number, pipe in zip(("stdout", "stderr"), (1, 2), pipes, strict=True):
        setattr(sys, name, os.fdopen(os.dup2(pipe.fileno(), number), "w", 1, "utf-8", "backslashreplace"))
        pipe.close()
    sys.modules["tempfile"].tempdir = None
    multiprocessing.current_process().daemon = False  # A test may start processes of its own.
    multiprocessing.set_start_method(None, force=True)
    gc.freeze()  # Otherwise pytest's last collections would walk, and so copy, all that was preloaded.
    sys.dont_write_bytecode = True
    sys.argv = command
    sys.path.insert(0, os.fspath(Path.cwd()))  # As `python -m` does.
    if fault:
        fault(Path(root))
    try:
        runpy.run_module(command[0], run_name="__main__")
    except KeyboardInterrupt:
        traceback.print_exc()
        sys.exit(130)
