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
    names = ("<root>", "<tmp_path>", "<basetemp>/data", "<tmp>", "<home>", "<site-packages>/numpy")
    command(project, "show", "test_it").expect(0, *(f"'{name}/absent/a.npy'" for name in names))
    other = type(project)(shutil.copytree(project.root, tmp_path / "bob" / "clone"))
    other.pytest("--basetemp=temporary", HOME=tmp_path / "bob", USERPROFILE=tmp_path / "bob").expect(0, "6 passed")
    other.pytest(NAME="b.npy").expect(1, "6 failed")


PATHS = """
    from pathlib import Path

    HERE = Path(__file__).parent

    @pytest.mark.parametrize("file", [str(HERE / "pytest.ini"), Path(__file__)], ids=str)
    @pytest.mark.parametrize("dtype", ["float32"])
    def test_id(snapshot, file, dtype):
        snapshot.check(np.ones(3, dtype) * int(os.environ.get("N", 1)))

    def test_value(snapshot, tmp_path):
        name = os.environ.get("N", "1")
        snapshot.call(lambda: {"in": HERE / name, "out": tmp_path / name, "many": [HERE / name] * 1000})

    def test_trace(snapshot, tmp_path):
        snapshot.trace(lambda: (snapshot.tap(np.ones(3), "x"), tmp_path / os.environ.get("N", "1")))
"""


def test_paths_in_ids_and_values_reach_no_file_and_mean_the_same_in_another_clone(project, tmp_path):
    project.test(PATHS)
    (project.root / "pytest.ini").touch()
    project.update()
    other = type(project)(shutil.copytree(project.root, tmp_path / "jörg-2" / "clone"))
    other.pytest().expect(0, "4 passed")
    other.pytest(N=2).expect(1, "4 failed", "test_id[float32-<root>/pytest.ini]", "<tmp_path>/2")
    written = [*other.root.glob("goldens*/**/*.*")]
    assert len(written) >= 6
    assert not any(os.fsencode(tmp_path.name) in path.read_bytes() for path in written)
    shutil.rmtree(project.root / "goldens-pending", ignore_errors=True)
    project.snapshot("accept", other.root / "goldens-pending").expect(0, "4 changed")
    project.pytest(N=2).expect(0, "4 passed")


def test_a_path_that_is_stored_as_given_still_passes_where_it_lies_in_the_root(project, tmp_path):
    other = tmp_path / "app"
    project.test(f"""
        from pathlib import Path

        @pytest.mark.parametrize("file", [{str(other)!r} + os.sep + "a"])
        def test_it(snapshot, file):
            path = Path(file + os.environ.get("MORE", ""))
            snapshot.check(path)
            snapshot.call(path.read_bytes, raises=OSError)
    """)
    project.update(HOME=project.root, USERPROFILE=project.root)
    other = type(project)(shutil.copytree(project.root, other))
    other.pytest().expect(0, "2 passed")
    other.pytest(MORE="c").expect(1, "2 differed")


def test_a_path_that_the_test_spells_out_keeps_its_id_where_it_lies_in_the_root(project, tmp_path):
    project.test(f"""
        @pytest.mark.parametrize("route", [{str(project.root / "login")!r}])
        def test_it(snapshot, route): snapshot.check(1)
    """)
    project.update()
    type(project)(shutil.copytree(project.root, tmp_path / "laptop")).pytest().expect(0, "1 passed")


@pytest.mark.parametrize(
    ("right", "wrong"),
    [("Path.home() / 'a'", "Path('~/a')"), ("tmp_path_factory.mktemp('train')", "tmp_path_factory.mktemp('test')")],
)
def test_two_folders_do_not_get_one_name(project, right, wrong):
    project.test(f"""
        from pathlib import Path

        def test_it(snapshot, tmp_path_factory):
            path = {wrong} if "BUG" in os.environ else {right}
            snapshot.check(path)
            snapshot.call((path / "absent").read_bytes, raises=OSError)
    """)
    project.update()
    project.pytest().expect(0, "2 passed")
    project.pytest(BUG=1).expect(1, "2 differed")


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
