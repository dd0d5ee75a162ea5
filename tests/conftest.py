from pathlib import Path

import pytest

from support.forked import CAN_FORK, Forked
from support.scratch import Scratch

_SLOW_FOLDERS = [Path(__file__).with_name(name) for name in ("frameworks", "faults", "scale")]


@pytest.fixture
def project(tmp_path):
    """A little project whose pytest and snapshot processes are forked, which is several times quicker."""
    return (Forked if CAN_FORK else Scratch)(tmp_path / "project")


@pytest.fixture
def fresh_project(tmp_path):
    """A little project whose processes start from nothing, for tests of what happens on import."""
    return Scratch(tmp_path / "project")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent in _SLOW_FOLDERS:
            item.add_marker(pytest.mark.slow)
