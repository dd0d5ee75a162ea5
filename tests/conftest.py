import pytest

from support.scratch import Scratch


@pytest.fixture
def project(tmp_path):
    return Scratch(tmp_path / "project")
