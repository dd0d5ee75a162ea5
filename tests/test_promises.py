import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
# An item has the promise on its first line. Its second has the test and, unless that has its own, the control.
ITEMS = re.findall(r"^- (.+)\n(.*)", (ROOT / "docs/promises.md").read_text("utf-8"), re.MULTILINE)
NAMES = re.compile(r"  `(tests/[\w/]+\.py)::(\w+)`(?:, `(?:(tests/[\w/]+\.py)::)?(test_\w+)`)?")


def test_the_page_has_items():
    assert ITEMS


@pytest.mark.parametrize("item", ITEMS, ids=lambda item: item[0])
def test_each_item_names_a_test_and_a_control_that_exist(item):
    file, name, elsewhere, control = NAMES.fullmatch(item[1]).groups()
    source = (ROOT / file).read_text("utf-8")
    assert f"def {name}(" in source
    if control:
        assert control != name
        assert f"def {control}(" in (ROOT / (elsewhere or file)).read_text("utf-8")
    else:
        assert "# The control is in this test: " in source.partition(f"def {name}(")[0].rpartition("\n\n\n")[2]
