"""What a run does with values that are new or differ."""

from pathlib import Path
from typing import NamedTuple

import pytest

from snapshot.config import Config


class Mode(NamedTuple):
    destination: Path  # where values are left
    excuses: bool = False  # a mismatch that is left there does not fail its test
    everything: bool = False  # values that pass are left there too
    accepts: bool = False  # at the end of the run
    observes: bool = False  # for commands that study the values: the project's pending folder is left alone


CONFIG = pytest.StashKey[Config]()
MODE = pytest.StashKey[Mode]()
