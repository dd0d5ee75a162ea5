import pytest


@pytest.fixture
def project(tmp_path):
    from support.forked import Forked

    return Forked(tmp_path / "project")
