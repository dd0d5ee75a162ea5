import pytest

from support.forked import CAN_FORK, Forked
from support.scratch import Scratch

_SLOW = (
    *("tests/frameworks/", "tests/faults/", "tests/scale/"),
    *("tests/review/test_html.py", "tests/review/test_meanings.py"),  # These drive a browser.
    # These start many processes that cannot be forked: through a shell, through pip, or from a command itself.
    *(
        "tests/calibrate/test_command.py",
        "tests/flaky/test_command.py",
        "tests/formats/test_v1_bare.py",
        "tests/importing/test_import.py",
    ),
    *("tests/test_docs.py::test_examples_run", "tests/test_install.py"),
    "tests/test_false_passes.py",
)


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
        if item.nodeid.startswith(_SLOW):
            item.add_marker(pytest.mark.slow)
