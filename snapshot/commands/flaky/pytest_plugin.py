"""Loaded with -p by `snapshot flaky`: run the tests of a plan in its order, and log what each did.

The plan is a JSON list of node ids, or null to list the tests and run none. The log lies beside it. Its first line
names the collected tests, and each test adds a line as it ends, so that the log shows which test ended the process.
"""

import json
import sys
from collections.abc import Callable, Generator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy.random  # numpy imports this lazily, but its state must be read before the first test.
import pytest

from snapshot.project.node_ids import file_of
from snapshot.runs.items import node_of, root_of
from snapshot.runs.outcome import outcome_of

# Options, of pytest and of other plugins, that would spread, reorder, repeat or cut short a run.
_OVERRIDDEN = {
    "dist": "no",
    "randomly_reorganize": False,
    "reruns": 0,
    "maxfail": 0,
    "stepwise": False,
    "stepwise_skip": False,
    "usepdb": False,
}
_WORST_FIRST = ("failed", "xfailed", "skipped", "passed")

_RESEEDED = ("Python's global generator", "numpy's global generator")  # pytest-randomly reseeds these for each test.
# The global state that a test may leave changed: its module, and a function that reads it as something comparable.
_GLOBAL_STATE: dict[str, tuple[str, Callable[[Any], object]]] = {
    _RESEEDED[0]: ("random", lambda random: random.getstate()),
    _RESEEDED[1]: ("numpy.random", lambda random: [numpy.asarray(part).tolist() for part in random.get_state()]),
    "numpy's error handling": ("numpy", lambda numpy: numpy.geterr()),
    "the environment": ("os", lambda os: {**os.environ, "PYTEST_CURRENT_TEST": ""}),
    "the working directory": ("os", lambda os: os.getcwd()),
    "torch's global generator": ("torch", lambda torch: torch.get_rng_state().numpy().tobytes()),
    "torch's default dtype": ("torch", lambda torch: torch.get_default_dtype()),
    "torch's thread count": ("torch", lambda torch: torch.get_num_threads()),
    "torch's gradient mode": ("torch", lambda torch: torch.is_grad_enabled()),
    "torch's matmul precision": ("torch", lambda torch: torch.get_float32_matmul_precision()),
    "torch's deterministic algorithms": ("torch", lambda torch: torch.are_deterministic_algorithms_enabled()),
    "jax's 64-bit mode": ("jax", lambda jax: jax.config.jax_enable_x64),
    "jax's matmul precision": ("jax", lambda jax: jax.config.jax_default_matmul_precision),
}


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--goldens-plan", type=Path, help="the plan of one run of `snapshot flaky`")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    options, path = vars(config.option), config.option.goldens_plan
    options |= {name: setting for name, setting in _OVERRIDDEN.items() if name in options}
    order = json.loads(path.read_bytes())
    if order is None:
        options |= {"collectonly": True}
    else:
        # Import only the planned tests' files, as when a user names these tests, since an import can change state too.
        files = dict.fromkeys(file_of(node) for node in order)
        config.args = [str(root_of(config) / file) for file in files]
        options |= {"collectonly": False, "pyargs": False, "continue_on_collection_errors": True}
    config.pluginmanager.register(_PlannedRun(order, path.with_suffix(".log")))


class _PlannedRun:
    def __init__(self, order: list[str] | None, log: Path) -> None:
        self._order = order
        self._log = log
        self._reports: list[pytest.TestReport] = []

    def _write(self, **entry: Any) -> None:
        with self._log.open("a", encoding="ascii") as log:
            log.write(json.dumps(entry) + "\n")

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """Apply the planned order. By now, every other plugin has finished reordering the tests."""
        if self._order is not None:
            items = {node_of(item): item for item in session.items}
            session.items[:] = [items[node] for node in self._order if node in items]
        self._write(root=str(root_of(session.config)), tests=list(dict.fromkeys(map(node_of, session.items))))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self._reports, before = [], global_state()
        result = yield
        changed = [name for name, now in global_state().items() if before.get(name, now) != now]
        if getattr(item.config.option, "randomly_reset_seed", False):
            changed = [name for name in changed if name not in _RESEEDED]
        worst = min(self._reports, key=lambda report: _WORST_FIRST.index(_outcome_name(report)), default=None)
        uses = [use for report in self._reports if (outcome := outcome_of(report)) for use in outcome.uses]
        self._write(
            node=node_of(item),
            outcome=_outcome_name(worst) if worst else "skipped",
            error=_error(worst) if worst else "",
            checks=[(use.name, use.dtype, use.hardware, use.status) for use in uses],
            changed=changed,
        )
        return result

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)


def global_state() -> dict[str, object]:
    """Return the state of those modules that have been imported."""
    state = {}
    for name, (module, read) in _GLOBAL_STATE.items():
        if module in sys.modules:
            with suppress(Exception):  # A test may have mocked it, or deleted the working directory.
                state[name] = read(sys.modules[module])
    return state


def _outcome_name(report: pytest.TestReport) -> str:
    if report.skipped:
        return "xfailed" if hasattr(report, "wasxfail") else "skipped"
    return "passed" if report.passed else "failed"  # An attempt that gets rerun also counts as failed.


def _error(report: pytest.TestReport) -> str:
    if _outcome_name(report) != "failed":
        return ""
    crash = getattr(report.longrepr, "reprcrash", None)
    return str(crash.message if crash else report.longrepr).strip().partition("\n")[0]
