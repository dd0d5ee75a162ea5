"""The GitHub Actions workflow that `init --github` writes."""

import json
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from snapshot.config import read_toml
from snapshot.errors import OptionError
from snapshot.roots import PENDING

_TEST_GROUPS = ("test", "tests", "testing", "dev")
_REQUIREMENTS = (
    "requirements.txt",
    *(
        form.format(name)
        for name in _TEST_GROUPS
        for form in ("requirements-{}.txt", "{}-requirements.txt", "requirements/{}.txt")
    ),
)
# A requirement that says where this package comes from: a URL, a path, or a table of uv or Poetry.
_WITH_SOURCE = r"[/=]golden[-_.]snapshot|golden[-_.]snapshot((\[.*?\])? *@|': \{[^}]*'(git|path|url)')"

_TEMPLATE = """\
# Written by `snapshot init --github`, which will not overwrite it.
name: goldens

on:
  pull_request:
  push:
    branches: [main, master]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    name: ${{ matrix.name }}
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false # each hardware must get to upload its values
      matrix:
        include:
          - { name: linux-x86_64, runner: ubuntu-latest }
          - { name: linux-arm64, runner: ubuntu-24.04-arm }
          # A runner of your own runs the code of every pull request, so require approval for those from forks.
          # - { name: h100, runner: [self-hosted, h100] }
    defaults:
      run:
        shell: bash
        working-directory: <folder>
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0 # the summary needs the commit that the branch started from
          lfs: true # the credentials stay, since the summary fetches the stores of that commit

      - uses: actions/setup-python@v6
        with:
          python-version: "<python>"

      - name: Install the project and its requirements
        run: |
          <install>

      - name: Run the tests
        run: |
          snapshot --version # fails plainly if nothing above has installed it
          python -m pytest

      - name: Verify the stores
        if: ${{ !cancelled() }}
        run: snapshot verify

      - name: Summarise the values that differ on this hardware
        if: ${{ failure() }}
        run: snapshot diff --pending --format markdown >> "$GITHUB_STEP_SUMMARY"

      - name: Summarise the goldens that the pull request changes
        if: ${{ !cancelled() && github.event_name == 'pull_request' && strategy.job-index == 0 }}
        env:
          BASE: ${{ github.base_ref }}
        run: snapshot diff --base "origin/$BASE" --format markdown >> "$GITHUB_STEP_SUMMARY"

      - name: Upload the pending values, for `snapshot accept`
        if: ${{ failure() }}
        uses: actions/upload-artifact@v7
        with:
          name: goldens-pending-${{ matrix.name }}
          path: <pending>
          include-hidden-files: true
          if-no-files-found: ignore
          overwrite: true
"""


@dataclass(frozen=True)
class Workflow:
    path: Path
    text: str
    installs_plugin: bool  # Whether the project's files say where golden-snapshot comes from.


def workflow_of(root: Path, top: Path) -> Workflow:
    """Return the workflow for the project in `root`. `top` is the top folder of the clone."""
    if not root.is_relative_to(top):
        raise OptionError(f"the goldens are in another repository than the project, {top}; write the workflow by hand")
    folder = root.relative_to(top).as_posix()
    if not folder.isprintable() or re.search(r"\$\{\{|[*?\[]|^[!#~]", folder):
        raise OptionError(f"GitHub would read the folder {folder!r} as an expression or a pattern; rename it")
    commands, requirements = _install(root)
    installs_plugin = re.search(_WITH_SOURCE, requirements, re.IGNORECASE) is not None
    if not installs_plugin:
        commands.insert(0, "# Install golden-snapshot here, from your wheel, folder or git URL: it is not on PyPI.")
    fields = {
        "folder": json.dumps(folder, ensure_ascii=False),
        "pending": json.dumps(f"{Path(folder, PENDING).as_posix()}/", ensure_ascii=False),
        "python": f"{sys.version_info.major}.{sys.version_info.minor}",
        "install": "\n          ".join(commands),
    }
    name = "-".join(["goldens", *re.findall(r"\w+", folder)])
    text = re.sub(r"<(\w+)>", lambda field: fields[field[1]], _TEMPLATE)
    return Workflow(top / ".github" / "workflows" / f"{name}.yml", text, installs_plugin)


def _install(root: Path) -> tuple[list[str], str]:
    """Return the commands that install the project's requirements, and the text that declares them.

    The commands never install golden-snapshot from an index by name, since only the user knows where their copy comes
    from.
    """
    settings = read_toml(root / "pyproject.toml")
    project, groups = settings.get("project", {}), settings.get("dependency-groups", {})
    extras = project.get("optional-dependencies", {}) if isinstance(project, dict) else None
    if not isinstance(extras, dict) or not isinstance(groups, dict):
        raise OptionError("pyproject.toml: project, its optional-dependencies and dependency-groups must be tables")
    extras, groups = ({name: table[name] for name in _TEST_GROUPS if name in table} for table in (extras, groups))
    declared = str([project.get("dependencies"), extras, groups])
    pip = "python -m pip install"
    # uv and Poetry can declare a requirement's source where pip does not read it, so pip would search the index.
    uv = settings.get("tool", {}).get("uv")
    if uv or (root / "uv.lock").is_file():
        wanted = "".join([*(f" --extra {name}" for name in extras), *(f" --group {name}" for name in groups)])
        return [f"{pip} uv", f"uv sync{wanted}", 'echo "$PWD/.venv/bin" >> "$GITHUB_PATH"'], f"{declared} {uv}"
    if poetry := settings.get("tool", {}).get("poetry"):
        wanted = "".join(f" --extras {name}" for name in extras)
        activate = 'echo "$(poetry env info --path)/bin" >> "$GITHUB_PATH"'
        return [f"{pip} poetry", f"poetry install{wanted}", activate], f"{declared} {poetry}"
    files = [name for name in _REQUIREMENTS if (root / name).is_file()]
    wanted = "".join([*(f" -r {name}" for name in files), *(f" --group {name}" for name in groups)])
    if project or "build-system" in settings or (root / "setup.py").is_file():
        wanted += f" -e '.[{','.join(extras)}]'" if extras else " -e ."
    declared += "".join((root / name).read_text("utf-8", "replace") for name in files)
    return [f"{pip} --upgrade pip", *([pip + wanted] if wanted else [])], declared
