"""`diff` of two files and of two revisions, and `diff` and `review` of artifacts."""

import numpy as np
import pytest

from support.branches import by_name
from support.diffs import CPU, H100, changes, diff, record, records
from support.optional import require
from support.pending import leave, zipped
from support.repository import commit, start
from support.terminal import Terminal


@pytest.fixture
def files(project):
    (project.root / "pyproject.toml").write_text("[tool.snapshot]\nbroken = 1")  # No configuration is read.
    x = np.linspace(1, 2, 50, dtype=np.float32)
    for name, factor in (("a", 1), ("same", 1), ("near", 1 + 1e-6), ("far", 1.001)):
        np.savez(project.root / name, w=x * np.float32(factor), steps=[1, 2])
    return project


def test_two_files(files):
    diff(files, "a.npz", "same.npz", "--exit-code").expect(0, "no changes between a.npz and same.npz")
    diff(files, "a.npz", "near.npz", "--exit-code").expect(0, "within tolerance")
    diff(files, "a.npz", "far.npz").expect(0, "comparing a.npz (A) with far.npz (B)", "1.001")
    diff(files, "a.npz", "far.npz", "--exit-code").expect(1, "outside tolerance")
    for option in ("--rtol=2e-3", "--atol=3e-3", "--ulps=20000", "--dtype=bf16"):
        diff(files, "a.npz", "far.npz", "--exit-code", option).expect(0, "within tolerance")
    diff(files, "a.npz", "near.npz", "--exit-code", "--rtol=0").expect(1, "the command line")


def test_two_files_in_every_format(files):
    require("jinja2", "PIL")
    (found,) = records(files, "a.npz", "far.npz")
    assert (found["within_tolerance"], found["max_error"]) == (False, pytest.approx(0.002, rel=1e-3))
    for name in ("report.md", "report.html"):
        diff(files, "a.npz", "far.npz", "--output", name).expect(0)
        assert "far.npz" in (files.root / name).read_text("utf-8")


def test_two_files_with_bad_usage(files):
    diff(files, "a.npz").expect(2, "give two files")
    diff(files, "--rtol=1").expect(2, "--rtol goes with two files")
    diff(files, "a.npz", "far.npz", "--rtol=-1").expect(2, "rtol must be")
    diff(files, "a.npz", "far.npz", "--output=far.npz").expect(2, "one of the files to compare")
    (files.root / "a.bin").write_bytes(bytes(8))
    diff(files, "a.npz", "a.bin").expect(2, "cannot read a.bin: it is not text")


@pytest.mark.parametrize("lfs", [False, True])
def test_two_revisions(project, lfs):
    start(project, lfs=lfs)
    record(project, a=1.0, b=1.0)
    record(project, H100, a=1.0)
    first = commit(project)
    record(project, a=2.0, c=1.5)
    second = commit(project)
    record(project, a=3.0)
    record(project, H100)  # The working tree plays no part.
    found = records(project, "--base", first, "--head", second)
    assert [(one["change"], one["name"], one["max_error"], one["not_updated"]) for one in found] == [
        ("changed", "a", 1.0, [H100]),
        ("removed", "b", None, []),
        ("added", "c", None, []),
    ]
    assert ("added", "b", CPU) in changes(project, "--base", second, "--head", first)
    diff(project, "--head", first).expect(2, "--head goes with --base")
    diff(project, "--base", first, "--head", "nope").expect(2, "unknown revision 'nope'")


def test_artifacts_are_reviewed_and_left_as_they_are(project):
    record(project, a=1.0, b=1.0)
    leave(project.root / "one", "test_it", was=1.0, a=400.0)
    leave(project.root / "two", "test_it", was=5.0, b=30.0)
    zipped(project.root / "two", project.root / "two.zip")
    before = project.files("one")
    assert changes(project, "--pending", "one", "two.zip") == [("changed", "a", CPU), ("changed", "b", CPU)]
    (project.root / "empty").mkdir()
    diff(project, "--pending", "empty").expect(2, "no pending values in empty")
    with Terminal(project, "review", "one", "two.zip", "--force") as terminal:
        terminal.question()
        terminal.press("ra")
        terminal.finish().expect(0, "accepted 1 golden", "rejected 1 value; 0 undecided")
    assert by_name(project) == {"a": 1.0, "b": 30.0}
    assert project.files("one") == before


def test_numbers_in_text_take_the_float_dtype_of_the_other_file(project):
    np.save(project.root / "a.npy", np.float32([0.1, 2, np.inf]))
    texts = {"same": "0.1 2 inf", "far": "0.1 2.01 inf", "huge": "0.1 2 1e300", "whole": "1 2", "point": "1.0 2.0"}
    for name, text in texts.items():
        project.write(f"{name}.csv", text.replace(" ", "\n"))
    for *pair, code in [
        ("a.npy", "same.csv", 0),
        ("same.csv", "a.npy", 0),
        ("whole.csv", "point.csv", 0),
        ("a.npy", "far.csv", 1),
        ("a.npy", "huge.csv", 1),
    ]:
        diff(project, *pair, "--exit-code").expect(code)


def test_whole_numbers_in_text_may_be_floats_unless_they_are_too_large(project):
    for suffix, first, second, code in [
        ("csv", "a,b\n1,2\n3,4", "a,b\n1.0,2\n3.0,4", 0),
        ("csv", f"id\n{2**53 + 1}", f"id\n{2**53}.0", 1),
        ("json", "[0, 1.5]", "[0.0, 1.5]", 0),
        ("json", "[1, 1.5]", "[0.0, 1.5]", 1),
    ]:
        project.write(f"a.{suffix}", first)
        project.write(f"b.{suffix}", second)
        diff(project, f"a.{suffix}", f"b.{suffix}", "--exit-code").expect(code)


def test_dtype_compares_floats_of_different_dtypes(project):
    x = np.linspace(1, 2, 50)
    for name, array in {"f16": np.float16(x), "f32": np.float32(x), "f64": x, "far": x * 1.001}.items():
        np.save(project.root / name, array)
    diff(project, "f32.npy", "f64.npy", "--exit-code").expect(1, "another dtype", "give the coarser one as --dtype")
    for first, second, dtype, code in [
        ("f32", "f64", "float32", 0),
        ("f64", "f32", "float32", 0),
        ("f16", "f32", "float16", 0),
        ("f32", "far", "float32", 1),
        ("f32", "f64", "float64", 1),
    ]:
        shown = diff(project, f"{first}.npy", f"{second}.npy", "--exit-code", "--dtype", dtype)
        shown.expect(code, "outside tolerance" if code else "within tolerance")
        assert "another dtype" not in shown.output
