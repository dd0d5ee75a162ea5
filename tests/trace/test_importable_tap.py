import sys

from snapshot import tap


def test_it_returns_its_argument_outside_a_trace():
    thing = object()
    assert tap(thing, "anything") is thing


def test_importing_it_loads_no_library(fresh_project):
    code = "import sys; from snapshot import tap; print([n for n in ('pytest', 'h5py', 'numpy') if n in sys.modules])"
    assert fresh_project.run(sys.executable, "-c", code).expect(0).stdout.strip() == "[]"


def test_it_is_a_step_inside_a_trace_and_only_there(project):
    project.write("model.py", "from snapshot import tap\n\ndef model(x):\n    return tap(x * 1.5, 'inner') + 1\n")
    project.test("""
        from model import model

        def test_it(snapshot):
            x = np.float32([0.1, 0.2]) * np.float32(os.environ.get("FACTOR", 1))
            with pytest.raises(ZeroDivisionError):
                snapshot.trace(lambda: 1 / 0, name="broken")
            assert (model(x) == x * 1.5 + 1).all()
            snapshot.trace(lambda: model(x), name="forward")
    """)
    project.update().expect(0, "a trace of 1 step")
    project.pytest(FACTOR=1.01).expect(1, "first differs at inner")
