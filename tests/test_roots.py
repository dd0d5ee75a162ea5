"""Wherever a run starts, and whichever copy of a test it runs, it uses the same goldens or says that it does not."""

import shutil

import pytest

from snapshot.project.roots import file_name, find_root
from support.commands import recorded

TEST = "def test_it(snapshot): snapshot.check(float(os.environ.get('VALUE', 1)))"
RULE = "[[tool.snapshot.tolerance]]\ntest = 'sub/test_it.py::*'\natol = 0.5"


@pytest.mark.parametrize("text", ["[project]\nname = 'snapshot-tools'", "[tool.pytest.ini_options]"])
def test_a_subfolder_with_a_pyproject_uses_the_goldens_and_rules_of_the_top(project, text):
    project.configure(RULE)
    project.write("sub/pyproject.toml", text)
    project.test(TEST, "sub/test_it.py")
    project.update(cwd="sub")
    assert {name.rpartition("/")[0] for name in project.files()} == {"sub/test_it"}
    assert "warning" not in project.pytest("sub", VALUE=1.25).expect(0).output
    project.pytest(cwd="sub", VALUE=2).expect(1)
    project.snapshot("accept", "-k", "test_it.py::test_it", cwd="sub").expect(0)
    project.pytest(VALUE=2).expect(0)
    project.snapshot("verify", cwd="sub").expect(0, "verified 1 golden")
    assert {path.name for path in (project.root / "sub").iterdir()} <= {"pyproject.toml", "test_it.py", ".pytest_cache"}


def test_pruning_in_a_subfolder_leaves_the_rest(project):
    project.write("sub/pyproject.toml", "[tool.pytest.ini_options]")
    for file in ("test_top.py", "sub/test_gone.py"):
        project.test(TEST, file)
    project.update()
    for file in ("test_top.py", "sub/test_gone.py"):
        (project.root / file).unlink()
    project.snapshot("prune", "--yes", cwd="sub").expect(0, "deleted 1 unused golden")
    assert {key[0] for key in recorded(project)} == {"test_top.py"}


def test_a_nested_project_keeps_its_goldens_and_a_run_that_splits_them_names_both_roots(project):
    sub = project.root / "sub"
    project.write("sub/pyproject.toml", "[tool.pytest.ini_options]")
    project.test(TEST, "sub/test_it.py")
    project.update("--rootdir=.", cwd="sub")
    assert project.files("sub/goldens")
    assert "warning" not in project.pytest("sub").expect(0).output
    project.update().expect(0, f"the root is {project.root}, but {sub} has goldens")
    for result in (project.pytest("sub"), project.snapshot("verify", cwd="sub")):
        result.expect(0, f"the root is {sub}, but runs from {project.root} file the same tests in")


@pytest.mark.parametrize(
    ("file", "text"), [("pyproject.toml", "[tool.snapshot]"), ("goldens-pending/a.h5", ""), (".git", "gitdir: ..")]
)
def test_a_subfolder_may_declare_itself_a_root(project, file, text):
    project.write("sub/pytest.ini", "")
    assert find_root(project.root / "sub") == project.root
    project.write(f"sub/{file}", text)
    assert find_root(project.root / "sub") == project.root / "sub"


def test_verify_says_where_it_found_nothing(project):
    project.snapshot("verify").expect(0, f"there are no goldens in {project.root / 'goldens'}")


@pytest.mark.parametrize("environment", [".venv", "../elsewhere"])
def test_an_installed_package_uses_the_goldens_of_its_source(project, environment):
    project.write("src/pkg/__init__.py", "")
    source = project.test(TEST, "src/pkg/test_it.py")
    site = (project.root / environment / "lib/python3/site-packages").resolve()
    shutil.copytree(source.parent, site / "pkg")
    project.write("conftest.py", f"import sys\nif '--pyargs' in sys.argv: sys.path.insert(0, {str(site)!r})")
    source.write_text(source.read_text() + "\ndef test_not_installed_yet(snapshot): snapshot.check(2)\n")
    project.update()
    files = project.files()
    project.pytest("--pyargs", "pkg").expect(0, "1 passed")
    project.pytest("--pyargs", "pkg", VALUE=3).expect(1, "src/pkg/test_it.py::test_it")
    assert "kept" not in project.snapshot("prune", "--yes", "--pyargs", "pkg").expect(0, "no unused").output
    assert project.files() == files
    shutil.rmtree(source.parent)
    project.pytest("--pyargs", "pkg").expect(1, f"tests ran from {site}, and {project.root} has no single source")


@pytest.mark.parametrize(
    ("sources", "found"),
    [(["."], "pkg"), (["src", "build/lib"], "src/pkg"), (["libs/one/src"], "libs/one/src/pkg"), (["a", "b"], None)],
)
def test_the_source_of_an_installed_file(project, sources, found):
    installed = ".tox/py/lib/python3/site-packages/pkg"
    for folder in sources:
        project.write(f"{folder}/pkg/test_it.py", "")
    path = project.write(f"{installed}/test_it.py", "")
    assert file_name(path, project.root) == f"{found or installed}/test_it.py"
    assert file_name(path, path.parent) == "test_it.py"
