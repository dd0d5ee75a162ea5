import sys

import pytest

from snapshot.output import progress


@pytest.mark.parametrize("total", [None, 2])
@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_shows_only_on_a_terminal(capsys, monkeypatch, is_terminal, total):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    with progress(total) as step:
        step("test_it[\x1b[31m]")
    out, err = capsys.readouterr()
    assert not out
    assert "test_it[\\x1b[31m]" in err if is_terminal else not err
