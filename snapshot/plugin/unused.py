"""Tell whether a test can be judged for unused goldens right after its call."""

import pytest


def may_check_in_teardown(item: pytest.Item) -> bool:
    """Return whether a fixture or a finalizer of the test may still make a check after its call."""
    if not isinstance(item, pytest.Function):
        return True
    info = item._fixtureinfo
    asked = {name for found in info.name2fixturedefs.values() for fixture in found for name in fixture.argnames}
    return "request" in info.argnames or not asked.isdisjoint(("snapshot", "golden_snapshot"))
