"""The suite in test_distilgpt2.py under other CPU kernels, and with a planted bug."""

import re
import shutil
from pathlib import Path

import pytest

from support.optional import require
from support.scratch import Scratch

require("torch", "transformers")

ROOT = Path(__file__).parents[2]
SUITE = "tests/frameworks/test_distilgpt2.py"


def copy_of_suite(folder):
    project = Scratch(folder)
    project.write(SUITE, (ROOT / SUITE).read_text())
    shutil.copytree(ROOT / "tests/support", folder / "support")
    return project


@pytest.fixture
def committed(tmp_path):
    """With this repository's goldens and rules."""
    project = copy_of_suite(tmp_path)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    shutil.copytree(ROOT / "goldens" / SUITE.removesuffix(".py"), tmp_path / "goldens" / SUITE.removesuffix(".py"))
    return project


@pytest.mark.parametrize("capability", ["avx2", "default"])
def test_the_committed_goldens_pass_on_other_kernels(committed, capability):
    committed.pytest("-k", "cpu", ATEN_CPU_CAPABILITY=capability).expect(0, ": 4 passed")


def test_a_scaled_layer_fails_in_both_dtypes(committed):
    result = committed.pytest("-k", "cpu", PLANT_LAYER_SCALE=1.25)
    result.expect(1, "2 failed", "hidden [float32] differs", "hidden [bfloat16] differs", "[4] (item 4)")
    assert "(item 3)" not in result.output  # the layers before it are as they were


def test_without_a_rule_only_bfloat16_needs_goldens_of_its_own(tmp_path):
    project = copy_of_suite(tmp_path)
    # Named, because these switches do not give every CPU another id.
    first = {"hardware": "cpu-first"}
    other = {"hardware": "cpu-other", "ATEN_CPU_CAPABILITY": "default", "ONEDNN_MAX_CPU_ISA": "SSE41"}
    project.update("-k", "cpu", **first)
    before = project.files()
    result = project.pytest("-k", "cpu", **other)
    differing = sorted(
        re.findall(r": (\w+) \[(\w+)\] differs from .* \(borrowed from cpu-first\)$", result.output, re.M)
    )
    result.expect(1 if differing else 0, "4 borrowed from cpu-first")
    assert {dtype for _, dtype in differing} <= {"bfloat16"}
    if not differing:
        pytest.skip("this CPU has no second set of kernels that changes bfloat16")
    project.update("-k", "cpu", **other)
    own = [(golden["name"], golden["dtype"]) for golden in project.listed() if golden["hardware"] == "cpu-other"]
    assert sorted(own) == sorted(set(differing))
    assert before.items() <= project.files().items()
    project.pytest("-k", "cpu", **other).expect(0, "4 passed")
