"""A store and its listing change together. tests/test_windows.py has the real cause, a reader that holds one open."""

from pathlib import Path

import pytest

from snapshot.errors import StoreError
from support.branches import record


@pytest.mark.parametrize("suffix", [".h5", ".txt"])
@pytest.mark.parametrize(("old", "new"), [({"a": 1}, {"a": 2}), ({"a": 1}, {}), ({}, {"a": 1})])
def test_if_one_file_cannot_change_neither_does(project, monkeypatch, suffix, old, new):
    record(project, old)
    before = project.files()

    def refusing(original):
        def change(*paths, **options):
            if paths[-1].suffix == suffix and (paths[-1].exists() or len(paths) > 1):
                raise PermissionError(13, "Access is denied")
            return original(*paths, **options)

        return change

    for name in ("replace", "unlink"):
        monkeypatch.setattr(Path, name, refusing(getattr(Path, name)))
    with pytest.raises(StoreError, match=f"{suffix}: Access is denied"):
        record(project, new)
    assert project.files() == before
