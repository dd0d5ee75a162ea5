import re
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_each_promise_and_limit_names_a_test_that_exists():
    page = (ROOT / "docs/promises.md").read_text("utf-8")
    rows = [line for line in page.splitlines() if line.startswith("| ") and not re.search(r"\| (test|---) \|$", line)]
    assert rows
    for row in rows:
        named = re.findall(r"`(tests/[\w/]+\.py)::(\w+)`", row)
        assert named and len(named) == row.count("`tests/"), row
        for file, test in named:
            assert f"def {test}(" in (ROOT / file).read_text("utf-8"), f"{file} has no {test}"
