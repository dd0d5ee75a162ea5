"""Loaded with -p by `snapshot flaky`: run the tests of a plan in its order, and log what each did.

The plan is JSON, with `order` (null to list the tests and run none) and `restoring`. The log lies beside it, and is
written a line at a time, so that it shows which test ended the process.
"""

import json
import sys
from collections.abc import Callable, Generator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy.random  # noqa: F401  # numpy imports this lazily, but its state must be read before the first test.
import pytest

from snapshot.project.node_ids import file_of
from snapshot.runs.items import node_of, root_of
from snapshot.runs.outcome import outcome_of

State = dict[str, Any]


class _Setting(NamedTuple):
    module: str
    get: Callable[[Any], Any]  # Its result must be comparable with ==.
    set: Callable[[Any, Any], object]


def _accessors(module: str, getter: str, setter: str) -> _Setting:
    return _Setting(module, lambda found: getattr(found, getter)(), lambda found, to: getattr(found, setter)(to))


def _jax_option(name: str) -> _Setting:
    return _Setting("jax", lambda jax: getattr(jax.config, name), lambda jax, to: jax.config.update(name, to))


def _numpy_generator(random: Any) -> tuple[Any, ...]:
    kind, words, *rest = random.get_state()
    return kind, words.tolist(), *rest


def _environment(os: Any) -> dict[str, str]:
    return {name: text for name, text in os.environ.items() if name != "PYTEST_CURRENT_TEST"}


def _set_environment(os: Any, to: Mapping[str, str]) -> None:
    for name in _environment(os).keys() - to.keys():
        del os.environ[name]
    os.environ.update(to)


RESEEDED = ("Python's global generator", "numpy's global generator")  # pytest-randomly reseeds these for each test.
_SETTINGS = {
    RESEEDED[0]: _accessors("random", "getstate", "setstate"),
    RESEEDED[1]: _Setting("numpy.random", _numpy_generator, lambda random, to: random.set_state(to)),
    "numpy's error handling": _Setting("numpy", lambda numpy: numpy.geterr(), lambda numpy, to: numpy.seterr(**to)),
    "the environment": _Setting("os", _environment, _set_environment),
    "the working directory": _accessors("os", "getcwd", "chdir"),
    "torch's global generator": _Setting(
        "torch",
        lambda torch: torch.get_rng_state().numpy().tobytes(),
        lambda torch, to: torch.set_rng_state(torch.frombuffer(bytearray(to), dtype=torch.uint8)),
    ),
    "torch's default dtype": _accessors("torch", "get_default_dtype", "set_default_dtype"),
    "torch's thread count": _accessors("torch", "get_num_threads", "set_num_threads"),
    "torch's gradient mode": _accessors("torch", "is_grad_enabled", "set_grad_enabled"),
    "torch's matmul precision": _accessors("torch", "get_float32_matmul_precision", "set_float32_matmul_precision"),
    "torch's deterministic algorithms": _accessors(
        "torch", "are_deterministic_algorithms_enabled", "use_deterministic_algorithms"
    ),
    "jax's 64-bit mode": _jax_option("jax_enable_x64"),
    "jax's matmul precision": _jax_option("jax_default_matmul_precision"),
}


def read() -> State:
    """Return the state of those modules that have been imported."""
    state = {}
    for name, setting in _SETTINGS.items():
        if module := sys.modules.get(setting.module):
            with suppress(Exception):  # A test may have mocked it, or deleted the working directory.
                state[name] = setting.get(module)
    return state


def changes_since(before: State) -> State:
    return {name: now for name, now in read().items() if name in before and before[name] != now}


def restore(before: State) -> None:
    for name in changes_since(before):
        # A failure here is harmless, since every finding is confirmed by runs that restore nothing.
        with suppress(Exception):
            _SETTINGS[name].set(sys.modules[_SETTINGS[name].module], before[name])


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


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--goldens-trial", type=Path, help="the plan of one run of `snapshot flaky`")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    options, path = vars(config.option), config.option.goldens_trial
    options |= {name: setting for name, setting in _OVERRIDDEN.items() if name in options}
    plan = json.loads(path.read_bytes())
    if plan["order"] is None:
        options |= {"collectonly": True}
    else:
        # Import only the planned tests' files, as when a user names these tests, since an import can change state too.
        files = dict.fromkeys(file_of(node) for node in plan["order"])
        config.args = [str(root_of(config) / file) for file in files]
        options |= {"collectonly": False, "pyargs": False, "continue_on_collection_errors": True}
    config.pluginmanager.register(_PlannedRun(plan["order"], plan["restoring"], path.with_suffix(".log")))


class _PlannedRun:
    def __init__(self, order: list[str] | None, restoring: bool, log: Path) -> None:
        self._order = order
        self._restoring = restoring
        self._log = log
        self._reports: list[pytest.TestReport] = []
        self._clean: State = {}  # The state that the running test should leave behind.
        # For each fixture, the earlier values of the state that it changed.
        self._before_fixture: dict[object, State] = {}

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
        self._reports, self._clean = [], read()
        before = dict(self._clean)
        result = yield
        changed = list(changes_since(before))
        if getattr(item.config.option, "randomly_reset_seed", False):
            changed = [name for name in changed if name not in RESEEDED]
        if self._restoring:
            restore(self._clean)
        worst = min(self._reports, key=lambda report: _WORST_FIRST.index(_outcome_name(report)), default=None)
        self._write(
            node=node_of(item),
            outcome=_outcome_name(worst) if worst else "skipped",
            error=_error(worst) if worst else "",
            uses=[use for report in self._reports if (outcome := outcome_of(report)) for use in outcome.uses],
            changed=changed,
        )
        return result

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, object, object]:
        """Keep the state that a fixture sets for many tests from being restored while the fixture lives."""
        if not self._restoring or fixturedef.scope == "function":
            return (yield)
        before = read()
        result = yield
        changes = changes_since(before)
        self._before_fixture[fixturedef] = {name: before[name] for name in changes}
        self._clean |= changes
        return result

    def pytest_fixture_post_finalizer(self, fixturedef: Any) -> None:
        self._clean |= self._before_fixture.pop(fixturedef, {})


def _outcome_name(report: pytest.TestReport) -> str:
    if report.skipped:
        return "xfailed" if hasattr(report, "wasxfail") else "skipped"
    return "passed" if report.passed else "failed"  # An attempt that gets rerun also counts as failed.


def _error(report: pytest.TestReport) -> str:
    if _outcome_name(report) != "failed":
        return ""
    crash = getattr(report.longrepr, "reprcrash", None)
    return str(crash.message if crash else report.longrepr).strip().partition("\n")[0]
