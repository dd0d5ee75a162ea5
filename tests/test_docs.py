"""Play each page of the manual, top to bottom, in a scratch project.

- A block with title="path" is written to that path.
- In a console block each `$ ` line runs, and must exit 0, or N if it ends in `# exits N`. Every other line must
  be in its output, where `...` stands for anything.
- A python or toml block without a title must stand word for word in a test or in pyproject.toml.
- `<!-- needs: torch -->` skips the page without that module.
"""

import re
from pathlib import Path
from textwrap import dedent

import pytest

from support.optional import require, require_program

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r'^( *)(`{3,})(\w*)(?: title="([^"]+)")?\n(.*?)^\1\2$', re.MULTILINE | re.DOTALL)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


def blocks(page):
    return [(kind, title, dedent(body)) for _, _, kind, title, body in BLOCK.findall(page.read_text("utf-8"))]


def squeezed(text):
    return " ".join(text.split())


@each_page
def test_examples_run(page, project):
    for needs in re.findall(r"<!-- needs: (.+?) -->", page.read_text("utf-8")):
        require(*needs.split())
        project.plugins += [name for name in needs.split() if name in ("xdist", "syrupy")]
    sources = [ROOT / "pyproject.toml", *(ROOT / "tests").rglob("*.py")]
    for kind, title, body in blocks(page):
        if title:
            project.write(title, body)
        elif kind == "console":
            play(project, body)
        elif kind in ("python", "toml"):
            found = any(squeezed(body) in squeezed(source.read_text("utf-8")) for source in sources)
            assert found, f"this excerpt is in no test:\n{body}"


def play(project, console):
    for step in re.split(r"^\$ ", console, flags=re.MULTILINE)[1:]:
        command, *expected = step.splitlines()
        code = re.search(r"# exits (\d+)$", command)
        output = project.run(require_program("bash"), "-c", command).expect(int(code[1]) if code else 0).output
        for line in expected:
            pattern = ".*".join(map(re.escape, squeezed(line).split("...")))
            assert re.search(pattern, squeezed(output)), f"{command}\ndid not print\n{line}\nbut\n{output}"


@each_page
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text("utf-8"))
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)$", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT).as_posix()})" not in readme] == []


def test_the_architecture_names_only_files_that_exist():
    named = set(re.findall(r"`([a-z_/]+\.py)`", (ROOT / "docs/architecture.md").read_text("utf-8")))
    files = [path.as_posix() for folder in ("snapshot", "tests") for path in (ROOT / folder).rglob("*.py")]
    assert named
    assert [name for name in named if not any(file.endswith(f"/{name}") for file in files)] == []
