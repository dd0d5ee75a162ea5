"""Plant a bug in the suites of list operations and of a second back end, and read its report."""

import platform
import re

from support.optional import require
from support.suites import copy_suite, plant

require("torch")

FOREACH = "tests/frameworks/test_foreach.py"
SECOND_BACKEND = "tests/frameworks/test_second_backend.py"
PORTABLE_KERNELS = {"ATEN_CPU_CAPABILITY": "default", "ONEDNN_MAX_CPU_ISA": "SSE41", "MKL_CBWR": "COMPATIBLE"}


def test_a_looped_path_that_drops_nan_and_a_refusal_that_is_gone(project):
    copy_suite(project, FOREACH)
    project.write(
        "conftest.py",
        """
        import torch

        torch.maximum = torch.fmax
        torch.neg = torch.logical_not
        torch._foreach_neg = lambda tensors: [~one for one in tensors]
        """,
    )

    result = project.pytest("-k", "cpu-float32-maximum or cpu-bool-neg or cpu-float32-add")

    result.expect(1, "2 failed, 1 passed", "[2] (item 2): 7 of 38 elements", "no tolerance would pass")
    assert re.search(r"index +input a +input b +golden +actual\n +\[0\] +-6.75 +nan +nan +-6.75\n", result.output)
    result.expect(1, "the golden is an error, the actual a sequence", 'the golden raised RuntimeError: "Negation')
    # The refusal may be re-recorded. Two paths that disagree may not.
    assert [value.golden.key.test for value in project.pending()] == ["test_foreach[neg]"]


def test_another_kernel_set_passes_on_the_same_goldens_but_for_a_wrong_epsilon(project):
    """The second back end of a machine without a GPU."""
    copy_suite(project, SECOND_BACKEND)
    plant(project, SECOND_BACKEND, "eps=1e-5", "eps=1e-3")

    result = project.pytest("-k", "cpu", "-rfx", **PORTABLE_KERNELS)

    result.expect(1, "1 failed", "FAILED tests/frameworks/test_second_backend.py::test_layer[cpu-float32-layer_norm]")
    result.expect(1, "42 of 48 elements (87.5%)", "(borrowed from cpu-x86_64-avx2)")
    result.expect(1, "recorded without ATEN_CPU_CAPABILITY, now default")
    if platform.machine() in ("x86_64", "AMD64"):  # every arm64 kernel set has a fused multiply-add
        result.expect(1, "goldens on cpu-x86_64-sse4", "1 known to diverge", "have no fused multiply-add")
    assert [value.golden.key.test for value in project.pending()] == ["test_layer[layer_norm]"]
