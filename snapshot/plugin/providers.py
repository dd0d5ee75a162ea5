"""The fixtures, and who gets the name `snapshot`."""

import sys
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING

import pytest

from snapshot.hardware.devices import AbsentDeviceError, parse_device
from snapshot.plugin.identity import parameters_of
from snapshot.plugin.phases import begin_attempt

if TYPE_CHECKING:
    from snapshot.plugin.fixture import Snapshot

_SHORT_NAME = "golden_snapshot_short_name"
_PROVIDED: "pytest.StashKey[Snapshot]" = pytest.StashKey()
_RIVAL = pytest.StashKey[str]()


def register(manager: pytest.PytestPluginManager) -> None:
    manager.register(sys.modules[__name__], "golden_snapshot_fixtures")
    # Empty until all plugins are known. It takes its place now, since of two fixtures the later one wins.
    manager.register(ModuleType(_SHORT_NAME), _SHORT_NAME)


@pytest.fixture
def golden_snapshot(request: pytest.FixtureRequest) -> "Snapshot":
    """Compare values with their goldens: snapshot.check(value), or value == snapshot."""
    return _provide(request)


def _provide(request: pytest.FixtureRequest) -> "Snapshot":
    """The same object as golden_snapshot."""
    # Shared through the stash, since one fixture asking for the other would double what pytest spends on them.
    stash = request.node.stash
    if _PROVIDED not in stash:
        from snapshot.plugin.fixture import Snapshot

        stash[_PROVIDED] = Snapshot(begin_attempt(request.node).checks)
        request.addfinalizer(partial(stash.__delitem__, _PROVIDED))
    snapshot: Snapshot = stash[_PROVIDED]
    unittest = sys.modules.get("unittest")
    if unittest and isinstance(request.instance, unittest.TestCase):
        vars(request.instance).update(snapshot=snapshot, golden_snapshot=snapshot)
    return snapshot


@pytest.fixture
def _golden_device_present(request: pytest.FixtureRequest) -> None:
    """Skip a test of `matrix` whose device this machine lacks."""
    from snapshot.plugin.run import run_of

    try:
        run_of(request.config).hardware(parse_device(device := parameters_of(request.node)["device"]))
    except AbsentDeviceError:
        pytest.skip(f"no {device} device")


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    """Another plugin's `snapshot` wins: syrupy would delete the files of tests that stopped using its own."""
    manager = session.config.pluginmanager
    for name, plugin in manager.list_name_plugin():
        found = getattr(plugin, "snapshot", None)
        is_fixture = hasattr(found, "_fixture_function_marker") or hasattr(found, "_pytestfixturefunction")
        if is_fixture and not name.endswith("conftest.py"):  # a conftest overrides ours in pytest's usual way
            session.config.stash[_RIVAL] = name
            return
    vars(manager.get_plugin(_SHORT_NAME))["snapshot"] = pytest.fixture(name="snapshot")(_provide)


def pytest_report_header(config: pytest.Config) -> str | None:
    if _RIVAL not in config.stash:
        return None
    return f"golden-snapshot: the `snapshot` fixture is {config.stash[_RIVAL]}'s; use `golden_snapshot` for goldens"
