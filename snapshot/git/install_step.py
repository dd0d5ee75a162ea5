"""The commands with which the workflow installs a project."""

import re
from pathlib import Path

from snapshot.config import read_toml
from snapshot.errors import OptionError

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


def install_commands(root: Path, top: Path) -> list[str]:
    """Return the commands, or none unless the project's files say where golden-snapshot comes from.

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
