"""Loaded with -p into the runs of `snapshot calibrate` and `snapshot flaky`."""

import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_sessionfinish(session: pytest.Session) -> None:
    """A mismatch passes in these runs, so they must not decide what --lf selects next."""
    session.config.option.cacheshow = True  # set this late, it only keeps pytest from writing that down
