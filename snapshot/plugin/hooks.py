"""The entry point for pytest. A suite that never uses the fixture imports neither numpy nor h5py."""

import argparse
from pathlib import Path
from types import ModuleType

import pytest

from snapshot.errors import SnapshotError
from snapshot.hardware.devices import named_device, named_hardware
from snapshot.plugin import phases
from snapshot.plugin.mode import CONFIG, MODE, mode_of
from snapshot.plugin.root_warnings import RootWarnings
from snapshot.plugin.strays import STRAYS, Strays
from snapshot.plugin.summary import RunSummary
from snapshot.project.config import load_config
from snapshot.runs.collected import COLLECTED, CollectedTests
from snapshot.runs.evidence import RunEvidence, WorkerEvidence
from snapshot.runs.items import root_of
from snapshot.text import visible

_SHORT_NAME = "golden_snapshot_short_name"
_OTHER_OWNER = pytest.StashKey[str]()  # The plugin that has the fixture name `snapshot`, if it is not this one.


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.register(phases, "golden_snapshot_phases")
    # This module gets the `snapshot` fixture once all plugins are known. It is registered now so that a conftest
    # comes after it, since of two fixtures with one name the later wins.
    pluginmanager.register(ModuleType(_SHORT_NAME), _SHORT_NAME)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("goldens", "golden-snapshot")
    flags = {
        "--goldens-update": "accept the values that are new or fail in this run",
        "--goldens-all": "with --goldens-update: also record the values that pass",
        "--goldens-pending": "with --goldens-update: leave the values pending instead of accepting them",
        "--goldens-strict": "fail a test that leaves one of its goldens unused, even under strict = false",
    }
    for flag, text in flags.items():
        group.addoption(flag, action="store_true", help=text)
    # For commands that study a run: leave every value in this folder, and change nothing in the project.
    group.addoption("--goldens-observe", type=Path, help=argparse.SUPPRESS)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "golden(**options, id=None): options for the snapshot checks of a test")
    try:
        settings = config.stash[CONFIG] = load_config(root_of(config))
        named_hardware(), named_device()  # A mistake in either variable should stop the run at once.
    except SnapshotError as error:
        raise pytest.UsageError(visible(str(error))) from None
    config.stash[MODE] = mode_of(config)
    register = config.pluginmanager.register
    register(config.stash.setdefault(COLLECTED, CollectedTests(config)), "golden_snapshot_collected")
    register(config.stash.setdefault(STRAYS, Strays()), "golden_snapshot_strays")
    if hasattr(config, "workerinput"):
        register(WorkerEvidence(), "golden_snapshot_evidence")
    else:
        register(evidence := RunEvidence(config, settings.goldens), "golden_snapshot_evidence")
        register(RunSummary(config, evidence), "golden_snapshot_summary")
        register(RootWarnings(settings.root), "golden_snapshot_roots")


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    """Take the name `snapshot` unless another plugin has it: syrupy deletes the files of tests that stop using it."""
    manager = session.config.pluginmanager
    for name, plugin in manager.list_name_plugin():
        found = getattr(plugin, "snapshot", None)
        is_fixture = hasattr(found, "_fixture_function_marker") or hasattr(found, "_pytestfixturefunction")
        if is_fixture and not name.endswith("conftest.py"):  # A conftest overrides ours in pytest's usual way.
            session.config.stash[_OTHER_OWNER] = name
            return
    vars(manager.get_plugin(_SHORT_NAME))["snapshot"] = pytest.fixture(name="snapshot")(phases.provide_snapshot)


def pytest_report_header(config: pytest.Config) -> str | None:
    if (owner := config.stash.get(_OTHER_OWNER, None)) is None:
        return None
    return f"golden-snapshot: the `snapshot` fixture is {owner}'s; use `golden_snapshot` for goldens"
