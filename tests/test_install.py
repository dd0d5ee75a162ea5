"""The built package, installed outside the checkout and used as a new user would."""

import shutil
import site
import sys
from pathlib import Path

import pytest

from support.optional import require
from support.scratch import Scratch

require("hatchling", "pip")

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_new_user_goes_through_the_loop(tmp_path, source):
    checkout = Scratch(tmp_path / "checkout")
    shutil.copytree(ROOT / "snapshot", checkout.root / "snapshot", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, checkout.root)
    # The dependencies are borrowed from this environment, so that no index is needed.
    offline = ["--no-deps", "--no-build-isolation", "--no-index"]
    if source == "wheel":
        checkout.run(sys.executable, "-m", "pip", "wheel", *offline, "-w", tmp_path, ".").expect(0)
        (target,) = tmp_path.glob("*.whl")
    else:
        for command in (["init"], ["add", "."], ["commit", "-m", "All"]):
            checkout.git(*command).expect(0)
        target = f"git+{checkout.root.as_uri()}"
    checkout.run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv").expect(0)
    scripts = tmp_path / "venv" / ("Scripts" if sys.platform == "win32" else "bin")
    (packages,) = (tmp_path / "venv").rglob("site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))

    user = Scratch(tmp_path / "user")

    def run(program, *arguments, **variables):
        return user.run(scripts / program, *arguments, PYTHONPATH="", **variables)

    run("python", "-m", "pip", "install", "--ignore-installed", *offline, target).expect(0)
    run("python", "-c", "import snapshot; print(snapshot.__file__)").expect(0, str(packages))
    assert (packages / "snapshot/py.typed").exists()
    user.test("def test_it(snapshot): snapshot.check(np.float32([1, os.environ['X']]), name='out')")
    run("python", "-m", "pytest", X=2).expect(1, "out [float32] is missing")
    run("snapshot", "update", X=2).expect(0)
    run("python", "-m", "pytest", X=2).expect(0)
    run("python", "-m", "pytest", X=3).expect(1, "1 of 2 elements")
    run("snapshot", "accept").expect(0)
    run("python", "-m", "pytest", X=3).expect(0)
    run("snapshot", "diff", "--pending", "--format", "html", "--output", "report.html").expect(0)
