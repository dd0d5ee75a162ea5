"""The GitHub Actions workflow that `init --github` writes."""

import json
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from snapshot.errors import OptionError
from snapshot.project.config import read_toml
from snapshot.project.roots import PENDING

_TEST_GROUPS = ("test", "tests", "testing", "dev")
_REQUIREMENTS = (
    "requirements.txt",
    *(
        form.format(name)
        for name in _TEST_GROUPS
        for form in ("requirements-{}.txt", "{}-requirements.txt", "requirements/{}.txt")
    ),
)
# A requirement that says by a URL or a path where this package comes from.
_WITH_SOURCE = re.compile(r"[/=]golden[-_.]snapshot|golden[-_.]snapshot(\[[^\]]*\])? *@", re.IGNORECASE)


_TO_BE_WRITTEN = [
    "# Replace the last line by what installs your project, and golden-snapshot, which is not on PyPI. For example:",
    "#   python -m pip install ./vendor/golden_snapshot-*.whl && python -m pip install -e '.[test]'",
    'echo "::error::Write the install step of this workflow." && exit 1',
]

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
          fetch-depth: 0 # for the parents of a pull request's merge commit, and the commit that the branch started from
          lfs: true # the credentials stay, since the summary fetches the stores of that commit

      - uses: actions/setup-python@v6
        with:
          python-version: "<python>"

      - name: Install the project and its requirements
        run: |
          <install>

      - name: Use the same kernels on all hosted x86-64 runners, whose CPUs differ
        if: ${{ runner.environment == 'github-hosted' && runner.arch == 'X64' }}
        run: |
          python - >> "$GITHUB_ENV" <<'END'
          from numpy._core._multiarray_umath import __cpu_dispatch__ as features
          print("NPY_DISABLE_CPU_FEATURES=" + " ".join(f for f in features if f.startswith(("AVX512", "X86_V4"))))
          print("ATEN_CPU_CAPABILITY=avx2")
          print("ONEDNN_MAX_CPU_ISA=AVX2")
          print("OPENBLAS_CORETYPE=Haswell")
          print("MKL_CBWR=COMPATIBLE")  # slower, but the only mode that is the same on Intel and AMD
          print("XLA_FLAGS=--xla_cpu_max_isa=AVX2")  # remove this for jax before 0.5 or TensorFlow before 2.19
          END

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
    commands = _install_commands(root, top)
    fields = {
        "folder": json.dumps(folder, ensure_ascii=False),
        "pending": json.dumps(f"{Path(folder, PENDING).as_posix()}/", ensure_ascii=False),
        "python": f"{sys.version_info.major}.{sys.version_info.minor}",
        "install": "\n          ".join(commands or _TO_BE_WRITTEN),
    }
    name = "-".join(["goldens", *re.findall(r"\w+", folder)])
    text = re.sub(r"<(\w+)>", lambda field: fields[field[1]], _TEMPLATE)
    return Workflow(top / ".github" / "workflows" / f"{name}.yml", text, bool(commands))


def _install_commands(root: Path, top: Path) -> list[str]:
    """Return the commands that install the project, or none unless its files say where golden-snapshot comes from.

    Without that, an installer would ask a public index for the name, and run whatever it found there.
    """
    settings = read_toml(root / "pyproject.toml")
    project, groups = settings.get("project", {}), settings.get("dependency-groups", {})
    extras = project.get("optional-dependencies", {}) if isinstance(project, dict) else None
    if not isinstance(extras, dict) or not isinstance(groups, dict):
        raise OptionError("pyproject.toml: project, its optional-dependencies and dependency-groups must be tables")
    extras, groups = ({name: table[name] for name in _TEST_GROUPS if name in table} for table in (extras, groups))
    pip = "python -m pip install"
    # The lock file of a uv workspace lies above its members, and so would its environment.
    if any(_is_locked(folder / "uv.lock") for folder in (root, *root.parents) if folder.is_relative_to(top)):
        wanted = "".join([*(f" --extra {name}" for name in extras), *(f" --group {name}" for name in groups)])
        return [
            f"{pip} uv",
            'export UV_PROJECT_ENVIRONMENT="$RUNNER_TEMP/venv"',
            f"uv sync --locked --all-packages{wanted}",
            'echo "$UV_PROJECT_ENVIRONMENT/bin" >> "$GITHUB_PATH"',
        ]
    if _is_locked(root / "poetry.lock"):
        wanted = "".join(f" --extras {name}" for name in extras)
        return [f"{pip} poetry", f"poetry install{wanted}", 'echo "$(poetry env info --path)/bin" >> "$GITHUB_PATH"']
    # Each gets a command of its own, since pip allows no editable project beside requirements with hashes.
    declared = {f"-r {name}": _text(root / name) for name in _REQUIREMENTS if (root / name).is_file()}
    declared |= {f"--group {name}": str(group) for name, group in groups.items()}
    if project or "build-system" in settings or (root / "setup.py").is_file():
        declared[f"-e '.[{','.join(extras)}]'" if extras else "-e ."] = str([project.get("dependencies"), extras])
    first = [wanted for wanted, text in declared.items() if _WITH_SOURCE.search(text)]
    return [f"{pip} {wanted}" for wanted in dict.fromkeys(["--upgrade pip", *first, *declared])] if first else []


def _is_locked(path: Path) -> bool:
    return path.is_file() and 'name = "golden-snapshot"' in _text(path)


def _text(path: Path) -> str:
    """Return a file's text without comments."""
    return re.sub(r"(?m)(^|\s)#.*", "", path.read_text("utf-8", "replace"))
