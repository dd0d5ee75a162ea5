"""The folders of the user's machine reach no store."""

import os
import shutil
from pathlib import PurePath

import pytest

from snapshot.project.portable import portable
from support.commands import command

ERRORS = """
    import tempfile
    from pathlib import Path

    @pytest.mark.parametrize("where", ["root", "tmp_path", "factory", "tempfile", "home", "package"])
    def test_it(snapshot, where, tmp_path, tmp_path_factory):
        folder = {
            "root": Path(__file__).parent,
            "tmp_path": tmp_path,
            "factory": tmp_path_factory.mktemp("data"),
            "tempfile": Path(tempfile.mkdtemp()),
            "home": Path.home(),
            "package": Path(np.__file__).parent,
        }[where]
        snapshot.call((folder / "absent" / os.environ.get("NAME", "a.npy")).read_bytes, raises=OSError)
"""


def test_an_error_that_names_a_path_passes_in_another_place_but_not_for_another_file(project, tmp_path):
    project.test(ERRORS)
    project.update(HOME=tmp_path / "ann", USERPROFILE=tmp_path / "ann")
    assert not any(os.fsencode(tmp_path.name) in data for data in project.files().values())
    names = ("<root>", "<tmp_path>", "<tmp>", "~", "<site-packages>/numpy")
    command(project, "show", "test_it").expect(0, *(f"'{name}/absent/a.npy'" for name in names))
    other = type(project)(shutil.copytree(project.root, tmp_path / "bob" / "clone"))
    other.pytest("--basetemp=temporary", HOME=tmp_path / "bob", USERPROFILE=tmp_path / "bob").expect(0, "6 passed")
    other.pytest(NAME="b.npy").expect(1, "6 failed")


@pytest.mark.parametrize(
    ("root", "text", "expected"),
    [
        ("/app", "/app/a and '/app'", "<root>/a and '<root>'"),
        ("/app", "/application /app-2 /srv/app ./app", None),
        ("/", "1 / 2 in /srv/a", None),
        ("C:/my (app)", r"'C:\\my (app)\\data\\a.npy'", "'<root>/data/a.npy'"),
    ],
)
def test_only_a_whole_folder_is_replaced(root, text, expected):
    assert portable(text, PurePath(root)) == (expected or text)


@pytest.mark.slow
def test_the_name_of_a_calibrating_run_holds_no_folder(project, tmp_path):
    project.test("def test_it(snapshot): snapshot.check(np.arange(1.0, 9) * float(os.environ.get('N', 1)))")
    project.update()
    project.snapshot("calibrate", "--env", f"N=1.000000001 LIBRARY='{project.root / 'build'}'").expect(0, "wrote")
    text = project.files()["test_it/tolerances.toml"].decode()
    assert "<root>/build" in text
    assert tmp_path.name not in text
