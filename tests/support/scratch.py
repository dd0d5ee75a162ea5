"""A little project in a temporary folder, driven through real processes."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

# They would tell a scratch project's processes about this run, or change their hardware.
_NOT_INHERITED = ("PYTEST_", "SNAPSHOT_", "GIT_", "GITHUB_", "FORCE_COLOR", "CI")


@dataclass
class Result:
    code: int
    stdout: str
    stderr: str

    @property
    def output(self):
        return self.stdout + self.stderr

    def expect(self, code, *texts):
        """Assert the exit code, that each text was printed, and that no traceback of ours was."""
        assert self.code == code, self.output
        for text in texts:
            assert text in self.output, f"{text!r} is not in:\n{self.output}"
        assert "Traceback (most recent call last)" not in self.output, self.output
        assert "INTERNALERROR" not in self.output, self.output
        return self


class Scratch:
    """Only this plugin is loaded, unless `plugins` names the entry points of others, like "xdist"."""

    def __init__(self, root):
        self.root = Path(root)
        self.root.mkdir(parents=True, exist_ok=True)
        self.plugins = []
        if not (self.root / "pyproject.toml").exists():
            self.configure("")

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    def test(self, text, name="test_it.py"):
        """Write a test file, after imports of os, numpy and pytest."""
        return self.write(name, f"import os\nimport numpy as np\nimport pytest\n{dedent(text)}")

    def configure(self, text):
        """Write pyproject.toml; `text` follows [tool.snapshot]."""
        return self.write("pyproject.toml", f"[tool.pytest.ini_options]\n[tool.snapshot]\n{dedent(text)}")

    def environment(self, hardware=None, **variables):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}
        plugins = " ".join(f"-p {name}" for name in ["golden_snapshot", *self.plugins])
        return {
            **inherited,
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            # Without caches, a test file that is rewritten within a second is not mistaken for the old one.
            "PYTEST_ADDOPTS": f"{plugins} --assert=plain",
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONUTF8": "1",
            "COLUMNS": "200",
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            # After a commit, a newer git goes on in the background, while a test may be reading or removing .git.
            "GIT_CONFIG_COUNT": "1",
            "GIT_CONFIG_KEY_0": "maintenance.auto",
            "GIT_CONFIG_VALUE_0": "false",
            **{f"GIT_{role}_NAME": "Test" for role in ("AUTHOR", "COMMITTER")},
            **{f"GIT_{role}_EMAIL": "test@example.com" for role in ("AUTHOR", "COMMITTER")},
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            **({"SNAPSHOT_HARDWARE": hardware} if hardware else {}),
            **{name: str(value) for name, value in variables.items()},
        }

    def run(self, *command, cwd="", **variables):
        """Keywords are environment variables; `hardware` is short for SNAPSHOT_HARDWARE."""
        done = subprocess.run(
            list(map(str, command)),
            cwd=self.root / cwd,
            env=self.environment(**variables),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=900,
        )
        return Result(done.returncode, done.stdout, done.stderr)

    def module(self, name, *arguments, **options):
        return self.run(sys.executable, "-m", name, *arguments, **options)

    def pytest(self, *arguments, **options):
        return self.module("pytest", *arguments, **options)

    def snapshot(self, *arguments, **options):
        return self.module("snapshot", *arguments, **options)

    def update(self, *arguments, **options):
        return self.snapshot("update", *arguments, **options).expect(0)

    def git(self, *arguments, **options):
        return self.run("git", *arguments, **options)

    def listed(self):
        return json.loads(self.snapshot("list", "--json").expect(0).stdout)

    def files(self, folder="goldens"):
        """The bytes of every file, by its path below the folder."""
        top = self.root / folder
        return {path.relative_to(top).as_posix(): path.read_bytes() for path in top.rglob("*") if path.is_file()}

    def pending(self):
        from snapshot.store.pending import read_pending

        return read_pending(self.root / "goldens-pending")
