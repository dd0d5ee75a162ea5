"""The entry point for pytest. A suite that never uses the fixture imports neither numpy nor h5py."""

import argparse
import tempfile
from pathlib import Path

import pytest

from snapshot.config import load_config
from snapshot.errors import SnapshotError
from snapshot.hardware.devices import named_device, named_hardware
from snapshot.plugin import phases, providers
from snapshot.plugin.census import CENSUS, Census
from snapshot.plugin.mode import CONFIG, MODE, Mode
from snapshot.plugin.session import Session
from snapshot.plugin.survey import Survey, SurveyHooks, WorkerSurvey
from snapshot.text import visible


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(SurveyHooks)
    pluginmanager.register(phases, "golden_snapshot_phases")
    providers.register(pluginmanager)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("goldens", "golden-snapshot")
    flags = {
        "--goldens-update": "accept the values that are new or fail in this run",
        "--goldens-all": "with --goldens-update: also record the values that pass",
        "--goldens-pending": "with --goldens-update: leave the values pending instead of accepting them",
    }
    for flag, text in flags.items():
        group.addoption(flag, action="store_true", help=text)
    # For commands that study a run: leave every value in this folder, and change nothing in the project.
    group.addoption("--goldens-observe", type=Path, help=argparse.SUPPRESS)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "golden(**options, id=None): options for the snapshot checks of a test")
    try:
        config.stash[CONFIG] = load_config(config.rootpath)
        named_hardware(), named_device()
    except SnapshotError as error:
        raise pytest.UsageError(visible(str(error))) from None
    config.stash[MODE] = _mode(config)
    config.stash[CENSUS] = Census(config)
    register = config.pluginmanager.register
    register(config.stash[CENSUS], "golden_snapshot_census")
    if hasattr(config, "workerinput"):
        register(WorkerSurvey(), "golden_snapshot_survey")
    else:
        register(survey := Survey(config), "golden_snapshot_survey")
        register(Session(config, survey), "golden_snapshot_session")


def _mode(config: pytest.Config) -> Mode:
    option, pending = config.option, config.stash[CONFIG].pending
    if option.goldens_observe:
        return Mode(option.goldens_observe.absolute(), excuses=True, everything=True, observes=True)
    if not option.goldens_update:
        if option.goldens_all or option.goldens_pending:
            raise pytest.UsageError("--goldens-all and --goldens-pending go with --goldens-update")
        return Mode(pending)
    if option.goldens_pending:
        return Mode(pending, excuses=True, everything=option.goldens_all)
    if hasattr(config, "workerinput"):
        # A folder for each worker: two that run the same test must not clear each other's values.
        destination = Path(config.workerinput["goldens_destination"], config.workerinput["workerid"])
    else:
        scratch = tempfile.TemporaryDirectory(prefix="snapshot-update-")
        config.add_cleanup(scratch.cleanup)
        destination = Path(scratch.name)
    return Mode(destination, excuses=True, everything=option.goldens_all, accepts=True)
