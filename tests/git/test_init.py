import sys

import pytest

from snapshot.hardware.probes import x86_level
from support.branches import LISTING, STORE, record
from support.commands import command
from support.optional import require, require_program
from support.repository import commit, start
from support.scratch import Scratch

WORKFLOW = ".github/workflows/goldens.yml"


def attribute(project, name, path):
    return project.git("check-attr", name, "--", path).stdout.split()[-1]


@pytest.mark.parametrize(
    "held",
    [
        b"",
        b"*.png binary",
        b"* text=auto\r\n# \xff\r\n",
        b"*.h5 filter=lfs diff=lfs merge=lfs -text\n",
        b"*.h5 binary\n",
    ],
)
def test_it_keeps_what_gitattributes_holds_and_a_second_run_changes_nothing(project, held):
    path = start(project).root / ".gitattributes"
    path.write_bytes(held)
    command(project, "init", "--github").expect(0, "wrote .gitattributes", "are now set up")
    assert path.read_bytes().startswith(held)
    assert path.read_bytes().splitlines()[:-3] == held.splitlines()
    assert path.read_bytes().count(b"\r\n") == (path.read_bytes().count(b"\n") if b"\r" in held else 0)
    assert attribute(project, "merge", STORE) == attribute(project, "merge", LISTING) == "snapshot"
    assert (attribute(project, "filter", STORE) == "lfs") == (b"lfs" in held)
    assert attribute(project, "merge", "models/weights.h5") != "snapshot"

    once = project.files(".")
    assert "wrote" not in command(project, "init", "--github").expect(0, "were already set up").output
    assert project.files(".") == once


def test_it_wins_again_after_git_lfs_track(project):
    require_program("git-lfs")
    command(start(project), "init").expect(0)
    project.git("lfs", "track", "*.h5").expect(0)
    assert attribute(project, "merge", STORE) == "lfs"
    command(project, "init").expect(0)
    assert (attribute(project, "merge", STORE), attribute(project, "filter", STORE)) == ("snapshot", "lfs")
    assert len((project.root / ".gitattributes").read_text().splitlines()) == 4


def test_a_rule_that_it_cannot_outrank_is_named(project):
    start(project).write("goldens/.gitattributes", "*.h5 binary\n")
    command(project, "init").expect(2, "nearer to the stores")


def test_goldens_beside_the_project_are_covered_from_the_top(tmp_path):
    project = Scratch(tmp_path / "clone" / "py")
    project.configure('dir = "../!goldens"')
    command(start(project, cwd=".."), "init").expect(0)
    assert attribute(project, "merge", "../!goldens/test_it/laptop.h5") == "snapshot"


def test_outside_a_repository_nothing_is_written(project):
    command(project, "init", "--github").expect(2, "not in a git repository", "git init")
    assert list(project.files(".")) == ["pyproject.toml"]


def test_an_edited_workflow_stays(project):
    start(project).write(WORKFLOW, "name: mine\n")
    command(project, "init", "--github").expect(0, "kept", "delete it to get a new one")
    assert (project.root / WORKFLOW).read_text() == "name: mine\n"


PACKAGE = '[project]\nname = "model"\n[project.optional-dependencies]\ndocs = []\ntest = ["golden-snapshot{}"]\n'


LOCK = '[[package]]\nname = "golden-snapshot"\n'
HASHED = f"./vendor/golden_snapshot-0.1.0.whl --hash=sha256:{'0' * 64}"


@pytest.mark.parametrize(
    ("files", "install"),
    [
        ({}, None),
        ({"pyproject.toml": PACKAGE.format("")}, None),
        ({"requirements.txt": "golden-snapshot  # from https://example.com/golden-snapshot"}, None),
        ({"pyproject.toml": PACKAGE.format(""), "uv.lock": ""}, None),
        ({"pyproject.toml": PACKAGE.format("[html] @ file:///wheel")}, "pip install -e '.[test]'"),
        ({"pyproject.toml": "[dependency-groups]\ndev = ['golden-snapshot @ file:///a']"}, "pip install --group dev"),
        (
            {"pyproject.toml": PACKAGE.format(""), "requirements.txt": "", "requirements-dev.txt": HASHED},
            "-r requirements-dev.txt python -m pip install -r requirements.txt python -m pip install -e '.[test]'",
        ),
        ({"pyproject.toml": PACKAGE.format(""), "../uv.lock": LOCK}, "uv sync --locked --all-packages --extra test"),
        ({"poetry.lock": LOCK}, "poetry install"),
    ],
)
def test_the_workflow_installs_what_the_project_declares_and_passes_actionlint(tmp_path, files, install):
    actionlint = require_program("actionlint")
    project = Scratch(tmp_path / "clone" / "my #1 project")
    for name, text in files.items():
        project.write(name, text)
    result = command(start(project, cwd=".."), "init", "--github").expect(0)
    assert ("write the workflow's install step" in result.output) == (install is None)
    (path,) = (tmp_path / "clone" / ".github" / "workflows").iterdir()
    project.run(actionlint, path).expect(0)
    code = "\n".join(line.partition("# ")[0] for line in path.read_text().splitlines())
    assert (install or "exit 1") in " ".join(code.split())
    assert ("pip install" in code) == (install is not None)
    assert "golden-snapshot" not in code
    assert 'path: "my #1 project/goldens-pending/"' in code


@pytest.mark.slow
def test_the_steps_of_the_workflow_do_their_work(project, tmp_path):
    require("yaml")
    import yaml

    project.test("def test_it(snapshot):\n    snapshot.check(float(os.environ['X']), name='out')")
    command(start(project), "init", "--github").expect(0)
    project.git("update-ref", "refs/remotes/origin/main", commit(project)).expect(0)
    project.update(X=1.5)
    commit(project)
    text = (project.root / WORKFLOW).read_text()
    workflow = yaml.safe_load(text)
    assert workflow["permissions"] == {"contents": "read"}
    assert "pull_request_target" not in text
    steps = workflow["jobs"]["test"]["steps"]
    assert steps[-1]["with"]["include-hidden-files"]

    summary, bash = tmp_path / "summary.md", require_program("bash")
    _install, _kernels, *scripts = [step["run"] for step in steps if "run" in step]
    for script, code in zip(scripts, [1, 0, 0, 0], strict=True):
        project.run(bash, "-e", "-c", script, X=2.5, BASE="main", GITHUB_STEP_SUMMARY=summary).expect(code)
    assert "changed" in summary.read_text()
    assert "added" in summary.read_text()
    assert list((project.root / steps[-1]["with"]["path"]).rglob("*.h5"))


def test_the_workflow_keeps_hosted_runners_at_one_level(project, tmp_path):
    require("yaml")
    import yaml

    command(start(project), "init", "--github").expect(0)
    steps = yaml.safe_load((project.root / WORKFLOW).read_text())["jobs"]["test"]["steps"]
    assert steps[0]["with"]["fetch-depth"] == 0
    (step,) = [step for step in steps if "X64" in step.get("if", "")]
    project.run(require_program("bash"), "-e", "-c", step["run"], GITHUB_ENV=tmp_path / "env").expect(0)
    variables = dict(line.split("=", 1) for line in (tmp_path / "env").read_text().splitlines())
    assert {x86_level({"X86_V3": True, "X86_V4": on, "AVX512_SPR": on}, variables) for on in (False, True)} == {"avx2"}
    # numpy accepts the names, and then has none of those kernels in use.
    script = "import numpy._core._multiarray_umath as m; print(*filter(m.__cpu_features__.get, m.__cpu_dispatch__))"
    only_numpy = {"NPY_DISABLE_CPU_FEATURES": variables["NPY_DISABLE_CPU_FEATURES"]}
    active = project.run(sys.executable, "-W", "error", "-c", script, **only_numpy).expect(0).stdout
    assert "AVX512" not in active
    assert "X86_V4" not in active


def test_it_warns_if_git_ignores_stores_and_its_advice_mends_that(project):
    start(project).write(".gitignore", "*.h5\n")
    command(project, "init").expect(0, "git ignores stores (.gitignore:1:*.h5)", "put !*.h5 in goldens/.gitignore")
    record(project, {"out": 1})
    command(project, "diff").expect(0, "git ignores stores")
    project.write("goldens/.gitignore", "!*.h5\n")
    assert "warning" not in command(project, "init").expect(0).output
    commit(project)
    assert STORE in project.git("ls-files").stdout
