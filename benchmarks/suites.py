"""The little pytest projects that speed.py times, and how one of them is run."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path


@dataclass(frozen=True)
class Tool:
    """One way to check a test's `arrays`, which have `NAMES`."""

    title: str
    fixture: str
    check: str
    # Looking up a plugin makes pytest scan all installed packages, as any ordinary run does. So all name one.
    plugins: tuple[str, ...] = ("empty",)
    record: tuple[str, ...] = ()  # pytest's arguments for recording
    has_tolerance: bool = True
    source: Path | None = None  # A folder with another version of this package.


_EACH = "for name, array in zip(NAMES, arrays): "

NOTHING = Tool("no check", "", _EACH + "pass")
OURS = Tool(
    "golden-snapshot",
    "snapshot",
    _EACH + "snapshot.check(array, name=name)",
    ("golden_snapshot",),
    ("--goldens-update",),
)
NUMPY = Tool(
    "np.load + assert_allclose",
    "",
    _EACH + "np.save(f'goldens/{case}-{name}.npy', array) if RECORD else "
    "np.testing.assert_allclose(array, np.load(f'goldens/{case}-{name}.npy'), rtol=1e-5, atol=1e-5)",
)
# These two check all of a test's arrays in one call, which is their quickest way.
SYRUPY = Tool(
    "syrupy",
    "snapshot",
    "assert dict(zip(NAMES, arrays.tolist())) == snapshot",
    ("syrupy",),
    ("--snapshot-update",),
    has_tolerance=False,
)
REGRESSIONS = Tool(
    "pytest-regressions",
    "ndarrays_regression",
    "ndarrays_regression.check(dict(zip(NAMES, arrays)), default_tolerance=dict(rtol=1e-5, atol=1e-5))",
    ("regressions", "pytest-datadir"),
    ("--regen-all",),
)

_TEST = """
import atexit
import os
import pathlib
import time
import numpy as np
import pytest

RECORD = "RECORD" in os.environ
FACTOR = np.float32(os.environ.get("FACTOR", 1))
NOISE = np.random.default_rng(0).uniform(-1, 1, 65521).astype(np.float32) * np.float32(os.environ.get("NOISE", 0))
BUMP = float(os.environ.get("BUMP", 0))
NAMES = [f"a{{number}}" for number in range({arrays})]
MAKING = []
atexit.register(lambda: pathlib.Path("making").write_text(str(sum(MAKING))))

@pytest.mark.parametrize("case", range({tests}))
def test_it(case, {fixture}):
    began = time.perf_counter()
    arrays = np.random.default_rng(case).random(({arrays}, {size}), np.float32)
    arrays *= FACTOR
    for start in range(0, arrays.size, NOISE.size):  # It goes in pieces, so that it costs no memory.
        piece = arrays.reshape(-1)[start : start + NOISE.size]
        piece += NOISE[: piece.size]
    if case == 0:
        arrays[0, 0] += BUMP
    MAKING.append(time.perf_counter() - began)
    {check}
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    mib: float  # peak resident memory


class Suite:
    """`tests` tests that each check `arrays` arrays of `size` float32. Only the tool's own plugins are loaded."""

    def __init__(self, folder: Path, tool: Tool, tests: int, arrays: int, size: int) -> None:
        self.folder = folder
        self.tool = tool
        (folder / "goldens").mkdir(parents=True)
        # Or pytest would walk the peers' thousands of files, and that would count as their time.
        (folder / "pytest.ini").write_text("[pytest]\nnorecursedirs = .* goldens test_it __snapshots__\n")
        (folder / "empty.py").touch()
        text = _TEST.format(tests=tests, arrays=arrays, size=size, fixture=tool.fixture, check=tool.check)
        (folder / "test_it.py").write_text(text)

    def record(self) -> Cost:
        return self.pytest(*self.tool.record, RECORD=1)

    def pytest(self, *arguments: str, **variables: object) -> Cost:
        return self.run(sys.executable, "-m", "pytest", "-q", *arguments, **variables)

    def pytest_without_making(self, **variables: object) -> Cost:
        """Leave out the time that the tests take to make their arrays. It varies by more than a quick check takes."""
        cost, making = self.pytest(**variables), self.folder / "making"
        return replace(cost, seconds=cost.seconds - float(making.read_text()))

    def snapshot(self, *arguments: str, **variables: object) -> Cost:
        return self.run(str(Path(sys.executable).with_name("snapshot")), *arguments, **variables)

    def run(self, *command: str, **variables: object) -> Cost:
        environment = {
            **os.environ,
            "PYTHONDONTWRITEBYTECODE": "",  # or peers would be compiled again in every run
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PYTEST_ADDOPTS": " ".join(f"-p {plugin}" for plugin in self.tool.plugins),
            **({"PYTHONPATH": str(self.tool.source)} if self.tool.source else {}),
            **{name: str(value) for name, value in variables.items()},
        }
        log = self.folder.with_name(f"{self.folder.name}.log")
        with log.open("wb") as out:
            start = time.perf_counter()
            process = subprocess.Popen(command, cwd=self.folder, env=environment, stdout=out, stderr=out)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            sys.exit(f"{' '.join(command)} failed for {self.tool.title}:\n{log.read_text()[-3000:]}")
        return Cost(seconds, usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10))
