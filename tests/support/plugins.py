"""Entry points of other plugins, where they depend on the version of pytest."""

from importlib.util import find_spec

import pytest


def subtests_plugins():
    """pytest 9 has subtests of its own."""
    if pytest.version_tuple >= (9,):
        return []
    if find_spec("pytest_subtests") is None:
        pytest.skip("subtests need pytest 9 or pytest-subtests")
    return ["subtests"]
