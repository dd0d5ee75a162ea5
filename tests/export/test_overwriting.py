"""--output replaces no file that the user would miss, and writes no formula."""

import csv

import numpy as np
import pytest

from support.branches import record
from support.commands import command
from support.optional import require
from support.repository import commit, start


@pytest.fixture
def repo(project):
    record(start(project), {"out": [1.0, 2.0]})
    for name, text in {"test_a.py": "X = 1", "notes.md": "### Notes", "a.json": "[1]", "b.json": "[2]"}.items():
        project.write(name, text)
    commit(project)
    return project


@pytest.mark.parametrize("name", ["test_a.py", "notes.md", "a.json", "untracked.py", ".env", "Makefile"])
@pytest.mark.parametrize("sides", [[], ["b.json", "b.json"]], ids=["goldens", "files"])
def test_a_report_replaces_no_other_file(repo, name, sides):
    for untracked in "untracked.py", ".env", "Makefile":
        repo.write(untracked, "X = 2")
    before = repo.files("")
    command(repo, "diff", *sides, "--format", "text", "--output", name).expect(2, f"would replace {name}")
    assert repo.files("") == before


@pytest.mark.parametrize("form", ["text", "markdown", "html", "json"])
def test_a_report_replaces_an_earlier_one_even_if_that_is_tracked(repo, form):
    require(*["jinja2", "PIL"] * (form == "html"))
    reports = []
    for change in ([1.0, 2.0], [1.0, 3.0], [1.0, 2.0]):
        record(repo, {"out": change})
        command(repo, "diff", "--format", form, "--output", "report.out").expect(0)
        repo.git("add", "report.out").expect(0)
        reports.append((repo.root / "report.out").read_bytes())
    assert reports[0] != reports[1] != reports[2]


def test_a_report_replaces_an_empty_file_and_an_untracked_one_with_its_suffix(repo):
    for name, text in {"empty.tmp": "", "old.md": "Anything"}.items():
        path = repo.write(name, text)
        command(repo, "diff", "--output", name).expect(0)
        assert "no changes" in path.read_text()


def test_a_golden_is_not_written_over_a_tracked_file(repo):
    command(repo, "show", "test_it", "--output", "a.json").expect(2, "which git tracks")
    assert (repo.root / "a.json").read_text() == "[1]"
    repo.git("rm", "-q", "--cached", "a.json").expect(0)
    command(repo, "show", "test_it", "--output", "a.json").expect(0)
    assert (repo.root / "a.json").read_text() == "[1.0, 2.0]\n"


def test_texts_do_not_become_formulas(project):
    formulas = ["=1+1", "@SUM(A1)", "+1+1", "-A1", " =1", "\t=1"]
    harmless = ["-1.5e3", "a=b", "a\r=1", "a\n=1"]
    texts = np.array(formulas + harmless)
    record(project, {"out": {"=name": texts, "number": np.full(len(texts), -np.inf)}})
    command(project, "show", "test_it", "--output", "o.csv").expect(0, "put ' before 7 texts")
    with (project.root / "o.csv").open(newline="") as file:
        head, *rows = csv.reader(file)
    assert sorted(head) == ["'=name", "number"]
    assert [row[head.index("'=name")] for row in rows] == [f"'{text}" for text in formulas] + harmless
    assert {row[head.index("number")] for row in rows} == {"-inf"}
