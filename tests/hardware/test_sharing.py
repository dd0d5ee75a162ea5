"""Goldens that all hardware shares, and stores that `separate_by` keeps apart."""

import platform

import numpy as np
import pytest

from snapshot.errors import OptionError
from snapshot.project.config import load_config
from support.commands import command, recorded
from support.repository import commit, start

CPU, H100 = "cpu-x86_64-avx2", "cuda-sm90-h100"


def filed(project):
    return {(test, hardware) for _, test, _, _, hardware in recorded(project)}


def test_any_in_a_call_a_marker_a_rule_and_a_trace(project):
    project.configure("""
        borrow = false
        [[tool.snapshot.tolerance]]
        test = "*test_rule"
        name = "text"
        hardware = "any"
        [[tool.snapshot.tolerance]]
        test = "*test_noisy"
        hardware = "cuda-*"
        atol = 0.5
    """)
    project.test("""
        X = os.environ.get("X", "1")
        def test_call(snapshot): snapshot.check(X, hardware="any")
        @pytest.mark.golden(hardware="any")
        def test_marker(snapshot): snapshot.check(X)
        def test_rule(snapshot): snapshot.check(X, name="text")
        def test_trace(snapshot): snapshot.trace(lambda: snapshot.tap(np.full(2, float(X)), "x"), hardware="any")
        def test_noisy(snapshot): snapshot.check(1 + float(os.environ.get("NOISE", 0)), hardware="any")
    """)
    project.update(hardware=CPU)
    assert sorted(project.files()) == ["test_it/any.h5", "test_it/any.txt"]
    assert "borrowed" not in project.pytest(hardware=H100, NOISE=0.25).expect(0, "5 passed").output
    project.pytest(hardware=CPU, NOISE=0.25).expect(1, "1 failed")  # Rules select on the running hardware.
    assert "stale" not in project.update(hardware=H100, X=2).expect(0, "on any: 0 added, 4 changed").output
    project.pytest(hardware=CPU, X=2).expect(0)
    assert project.pending() == []


def test_a_project_moves_to_any_with_one_update_and_a_prune(project):
    project.test("def test_it(snapshot): snapshot.check('text')")
    project.update(hardware=CPU)
    project.configure("hardware = 'any'\nseparate_by = ['os']")
    project.pytest(hardware=CPU).expect(1, "is missing: it has no golden on any")
    project.configure("hardware = 'any'")
    project.update(hardware=CPU).expect(0, "on any: 1 added", "without using", f"#1 on {CPU}")
    project.snapshot("prune", "--yes", hardware=CPU).expect(0, "deleted 1")
    assert filed(project) == {("test_it", "any")}


def test_a_shorter_id_is_used_before_a_neighbour(project):
    project.test("def test_it(snapshot): snapshot.check(os.environ['X'])")
    project.update(hardware="rocm", X="all")
    project.update(hardware="rocm-gfx950", X="own")
    project.pytest(hardware="rocm-gfx942", X="all").expect(0)


def test_a_name_in_separate_by_that_is_not_installed_is_pointed_out(project):
    project.test("def test_it(snapshot): snapshot.check(1.0)")
    project.configure('separate_by = ["nunpy", "numpy"]')
    for shown in (project.update(), project.pytest("-q"), project.pytest("-W", "error")):
        shown.expect(0)
        assert shown.output.count("separate_by names") == shown.output.count("separate_by names 'nunpy'") == 1


def test_separate_by_gives_each_system_and_version_its_store(project):
    start(project).test("def test_it(snapshot): snapshot.check(float(os.environ['X']))")
    project.update(hardware=CPU, X=1)
    commit(project)
    project.configure("""
        separate_by = ["os", "NumPy", "not-installed"]
        [[tool.snapshot.tolerance]]
        hardware = "cpu-x86_64-avx2"
        atol = 0.5
    """)
    own = f"{CPU}+{platform.system().lower()}+numpy{'.'.join(np.__version__.split('.')[:2])}+no_not_installed"
    project.pytest(hardware=CPU, X=1.25).expect(0, f"goldens on {own}: 1 passed; 1 borrowed from {CPU}")
    for _ in range(2):
        project.pytest(hardware=CPU, X=3).expect(1)
    assert len(project.pending()) == 1
    command(project, "accept").expect(0, f"on {own}: 1 added")
    assert filed(project) == {("test_it", CPU), ("test_it", own)}
    project.write("show.py", "import snapshot; print(snapshot.load('test_it.py::test_it'))")
    assert project.module("show", hardware=CPU).expect(0).stdout == "3.0\n"
    project.pytest(hardware=f"{CPU}+other+numpy99.0", X=3).expect(0, f"borrowed from {own}")
    for name in ("verify", "diff", "list"):
        command(project, name).expect(0, *[own] * (name != "verify"))
    project.test("def test_other(): pass")
    project.snapshot("prune", "--yes", hardware=CPU).expect(0)
    assert filed(project) == {("test_it", CPU)}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("hardware = 'cuda'", 'hardware can only be "any"'),
        ("strict = 'yes'", "true or false"),
        ("separate_by = 'os'", "must list"),
        ("separate_by = ['../x']", "must list"),
        ("separate_by = ['torch>=2']", "must list"),
        ("[[tool.snapshot.tolerance]]\nhardware = 'any'\npath = 'a'", "whole golden"),
        ("[[tool.snapshot.tolerance]]\nhardware = 'any'\nsetup = 'same'", "whole golden"),
    ],
)
def test_mistakes_in_the_configuration(project, text, expected):
    project.configure(text)
    with pytest.raises(OptionError, match=expected):
        load_config(project.root)
