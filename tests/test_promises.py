import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
LINES = (ROOT / "docs/promises.md").read_text("utf-8").splitlines()
ROWS = [
    line[2:-2].split(" | ") for line in LINES if line.startswith("| ") and not line.endswith(("control |", "--- |"))
]


def test_the_page_has_rows():
    assert ROWS


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row[0])
def test_each_row_names_a_test_and_a_control_that_exist(row):
    _, test, control = row
    file, name = re.fullmatch(r"`(tests/[\w/]+\.py)::(\w+)`", test).groups()
    assert f"def {name}(" in (ROOT / file).read_text("utf-8")
    if not control.startswith("In the test: "):
        elsewhere, other = re.match(r"`(?:(tests/[\w/]+\.py)::)?(test_\w+)`", control).groups()
        assert other != name
        assert f"def {other}(" in (ROOT / (elsewhere or file)).read_text("utf-8")
