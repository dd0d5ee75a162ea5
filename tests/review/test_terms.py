"""A report speaks in the terms of its comparison, and ends in a command that works."""

import html
import re
import shlex

import numpy as np
import pytest

from snapshot import Generation
from support.branches import by_name
from support.diffs import CPU, H100, diff, leave_pending, record, records
from support.optional import require
from support.pending import leave, zipped
from support.repository import commit, start

X = np.linspace(1, 2, 48, dtype=np.float32).reshape(6, 8)
FORMS = ["text", "markdown", "html"]


def kinds(n):
    """Each is in a report of its own, which shows it in full."""
    return {
        "matrix": X + n,
        "curve": X.ravel() * (1 + n),
        "leaves": {"a": X + n, "b": n, "c": ["x", "y"][n], "d": X[n:], f"only{n}": 1},
        "story": f"one {n} three",
        "reply": Generation(str(n), tokens=[n]),
    }


def shown(project, form, *arguments):
    """The words of a report, without a page's markup."""
    if form == "html":
        require("jinja2", "PIL")
    report = diff(project, f"--format={form}", *arguments).expect(0).stdout
    if form == "html":
        report = re.sub(r"(?s)<(style|script|footer)>.*?</\1>", "", report)
    return report if form == "text" else html.unescape(re.sub(r"<[^>]*>|`", " ", report))


def run_last(project, report):
    program, *words = shlex.split(re.findall(r"(?:snapshot|git) [^\n]*", report)[-1])
    return getattr(project, program)(*words).expect(0)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("arguments", "old", "new"),
    [
        ([], "commit", "working tree"),
        (["--base", "HEAD"], "base", "branch"),
        (["--pending"], "golden", "pending"),
        (["--across", H100, CPU], H100, CPU),
    ],
)
def test_both_sides_go_by_their_names(project, form, arguments, old, new):
    for hardware in (CPU, H100):
        record(start(project), hardware, **kinds(0))
    commit(project)
    record(project, CPU, **kinds(1))
    for name, obj in kinds(1).items():
        leave_pending(project, name, obj, H100, kinds(0)[name])
    for name in kinds(0):
        report = shown(project, form, *arguments, "-k", name)
        assert "actual" not in report and (old == "golden" or "the golden " not in report)
        assert min(report.count(old), report.count(new)) > 1


@pytest.mark.parametrize("form", FORMS)
def test_the_last_command_accepts_what_the_report_shows_and_no_more(project, form):
    record(project, **{"it's": 1, "other": 1})
    for name in ("it's", "other"):
        leave_pending(project, name, 2, replaces=1)
    report = shown(project, form, "--pending", "-k", "it's")
    assert form == "text" or "Waiting to be accepted: 1 changed" in report
    run_last(project, report)
    assert by_name(project) == {"it's": 2, "other": 1}


def test_the_commands_name_the_artifact_and_json_has_one_for_each_test(project):
    record(project, a=1.0)
    leave(project.root / "job", "test_it", was=1.0, a=4.0)
    zipped(project.root / "job", project.root / "the job.zip")
    (found,) = records(project, "--pending", "the job.zip")
    assert found["sides"] == ["the goldens", "the pending values"]
    assert "reject" not in shown(project, "text", "--pending", "the job.zip")
    run_last(project, found["next"])
    assert by_name(project) == {"a": 4.0}


@pytest.mark.parametrize("form", FORMS)
def test_every_other_report_ends_in_a_command_that_works(project, form):
    for n in (0, 1):
        commit(start(project))
        record(project, CPU, out=X + n)
        record(project, H100, out=X * (2 + n))
        np.save(project.root / f"{n}.npy", X + n)
    assert H100 in run_last(project, shown(project, form, "--across", CPU, H100)).output
    assert "test_it" in run_last(project, shown(project, form, "--base", "HEAD")).output
    run_last(project, shown(project, form, "0.npy", "1.npy")).expect(0, "1 within tolerance")
    run_last(project, shown(project, form))
    assert len(project.git("diff", "--cached", "--name-only").stdout.split()) == 4


@pytest.mark.parametrize("form", FORMS)
def test_hardware_that_stayed_behind_is_what_to_do_next(project, form):
    for hardware in (CPU, H100):
        record(start(project), hardware, out=1)
    commit(project)
    record(project, CPU, out=2)
    assert shown(project, form, "--base", "HEAD").split()[-3:] == ["snapshot", "accept", "ARTIFACT.zip"]


@pytest.mark.parametrize("order", [(CPU, H100), (H100, CPU)])
def test_across_flags_a_nan_on_either_hardware(project, order):
    record(project, CPU, out=np.where(X > 1.9, np.nan, X), lone=X * np.nan, fine=X)
    record(project, H100, out=X, fine=2 * X)
    assert {one["name"] for one in records(project, "--across", *order) if one["suspicious"]} == {"out", "lone"}
    assert (
        re.findall(r"suspicious: on (\S+) there are more NaN", shown(project, "text", "--across", *order)) == [CPU] * 2
    )


@pytest.mark.parametrize("form", FORMS)
def test_the_figure_in_a_heading_is_found_again_in_the_details(project, form):
    was = np.geomspace(3, 0.02, 60)
    record(start(project), loss=was)
    commit(project)
    record(project, loss=was * np.append(np.ones(30), np.linspace(1.75, 3.76, 30)))
    report = shown(project, form)
    assert "absolute 0.177, relative 2.76" in report and "off by" not in report
    assert form == "text" or "moved by up to 0.177" in report
