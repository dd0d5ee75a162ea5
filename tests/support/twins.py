"""Run the same traces three times: to record them, with rounding noise, and with noise and a bug."""

import re
from textwrap import dedent

# A program multiplies its numbers by FACTOR, or by NOISE if it has a bug of its own to switch on with BUG.
_SETTINGS = """
NOISE = 1 + 2**-23 if "NOISE" in os.environ else 1.0
BUG = "BUG" in os.environ
FACTOR = NOISE * (1.5 if BUG else 1)
X = np.linspace(1, 2, 8, dtype=np.float32)
"""


def noise_passes_and_bugs_fail(project, tests):
    """Assert that each test passes with noise and differs with its bug. Return the failures by the test's name."""
    project.test(_SETTINGS + dedent(tests))
    project.update()
    passed = re.search(r"(\d+) passed(, \d+ warnings?)? in ", project.pytest(NOISE=1).expect(0).output)[1]
    output = project.pytest("-rN", NOISE=1, BUG=1).expect(1, f" {passed} failed").output
    failures = failures_in(output)
    assert len(failures) == int(passed), output
    for message in failures.values():
        assert "differs at" in message and "Error" not in message and "not repeatable" not in message, message
    return failures


def failures_in(output):
    """Return the text of each failure in the output of `pytest -rN`, by the test's name."""
    parts = re.split(r"^_+ (test_\S+) _+$", output, flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))
