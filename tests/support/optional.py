"""Skip a test whose framework, plugin or program is absent, unless this run must have them all."""

import os
import shutil
from importlib.util import find_spec

import pytest


def require(*modules):
    """Does not import them: a scratch project may be all that needs them."""
    for module in modules:
        if find_spec(module) is None:
            _absent(module)


def require_program(name):
    return shutil.which(name) or _absent(name)


def _absent(name):
    if os.environ.get("GOLDENS_REQUIRE_ALL"):
        pytest.fail(f"{name} is not installed, and GOLDENS_REQUIRE_ALL is set", pytrace=False)
    pytest.skip(f"{name} is not installed", allow_module_level=True)
