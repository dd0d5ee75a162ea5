"""Files of dumped steps, as a reference and for `import`."""

import numpy as np
import pytest

from support.optional import require

PROGRAM = """
    from pathlib import Path

    def run(tap):
        x = np.linspace(1, 2, 64).astype(os.environ.get("DTYPE", "float32"))
        x = tap((x * float(os.environ.get("FACTOR", 1)), None, {"n": 3}), "in.0")[0]
        for _ in range(2):
            x = tap(np.sqrt(x), "root")
        return {"out": x, "parts": [x[:2], x[:3]]}

    def test_it(snapshot):
        against = Path(os.environ["DUMP"]) if "DUMP" in os.environ else None
        snapshot.trace(lambda: run(snapshot.tap), name="run", against=against)
"""
X = np.linspace(1, 2, 64)


def test_the_keys_of_a_dump_are_the_steps(project):
    project.test(PROGRAM)
    np.savez(project.root / "d.npz", **{"root#2": X**0.25, "in.0": X, "root#1": X**0.5, "other": X})
    project.pytest(DUMP="d.npz", DTYPE="float16").expect(
        0, "1 step only in the reference (other); not compared: in.0[2].n, result"
    )
    project.pytest(DUMP="d.npz", FACTOR=1.001).expect(1, "first differs at in.0, step 1 of 3, against d.npz")
    assert not project.pending()
    assert not project.files()


def test_a_dump_that_cannot_be_used_fails_by_name(project):
    project.test(PROGRAM)
    project.pytest(DUMP="absent.npz").expect(1, "absent.npz: there is no such file")
    project.write("text.npz", "no archive")
    project.pytest(DUMP="text.npz").expect(1, "its reference is unusable: cannot read")
    np.savez(project.root / "twice.npz", **{"root": X, "root#1": X})
    project.pytest(DUMP="twice.npz").expect(1, "names a step that another key names too")


def test_a_check_takes_the_arrays_of_a_file(project):
    project.test("""
        from pathlib import Path

        def test_it(snapshot):
            x = np.linspace(1, 2, 64, dtype=np.float32) * float(os.environ.get("FACTOR", 1))
            snapshot.check({"x": x}, against=Path("d.npz"))
            snapshot.check(x, against=Path("d.npz"))
    """)
    np.savez(project.root / "d.npz", x=X)
    project.pytest().expect(0, "2 passed")
    project.pytest(FACTOR=1.001).expect(1, "2 differed", "differs from d.npz")


@pytest.mark.parametrize("name", ["t.safetensors", "t.npz"])
def test_an_exported_trace_is_a_reference_and_can_be_imported(project, name):
    if name.endswith("safetensors"):
        require("safetensors")
    project.test(PROGRAM)
    project.update()
    (recorded,) = project.listed()
    project.snapshot("show", "-k", "test_it", "--output", name).expect(0)
    project.pytest(DUMP=name, FACTOR=1.001).expect(1, "first differs at in.0", "the other 2 steps match")
    project.update(FACTOR=2)
    project.snapshot("import", name, "test_it.py::test_it", "--force", FACTOR=2).expect(0, "will fail")
    assert [one["digest"] for one in project.listed()] == [recorded["digest"]]
    project.pytest().expect(0)
