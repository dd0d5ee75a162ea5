"""What a run leaves undone to be quick, and that it loses nothing by it."""

import numpy as np

from snapshot.plugin.held import HeldValues
from snapshot.store.model import Golden, Key, Place
from snapshot.store.pending import Pending
from snapshot.values.flatten import flatten

# Runs each test in a child process and reports it in the parent, as pytest-forked does.
FORKING = """
import os, pickle, pytest
from _pytest.runner import runtestprotocol

def pytest_runtest_protocol(item):
    if not (child := os.fork()):
        with open("reports", "wb") as out:
            pickle.dump([report._to_json() for report in runtestprotocol(item, log=False)], out)
        os._exit(0)
    os.waitpid(child, 0)
    with open("reports", "rb") as reports:
        for report in pickle.load(reports):
            item.ihook.pytest_runtest_logreport(report=pytest.TestReport._from_json(report))
    return True
"""


def test_a_value_within_tolerance_imports_no_report_and_no_h5py(fresh_project):
    fresh_project.test("""
        import sys
        def test_it(snapshot):
            snapshot.check([float(os.environ["NUMBER"])])
            if os.environ["NUMBER"] != "1":
                assert "snapshot.compare.verdict" in sys.modules
                assert sys.modules.keys().isdisjoint({"snapshot.report.failure", "h5py"})
    """)
    fresh_project.update(NUMBER=1)
    fresh_project.pytest(NUMBER=1 + 1e-15).expect(0)


def test_tests_in_forked_processes_record_the_same_bytes(project):
    project.test("""
        def test_tiny(snapshot):
            snapshot.check({"b": [1.0, 2.0], "a": 3}, rtol=1e-3)
        def test_larger(snapshot):
            snapshot.check([0.5] * 500)
    """)
    project.update()
    held = project.files()
    for path in list(project.root.glob("goldens/*/*")):
        path.unlink()
    project.write("conftest.py", FORKING)
    project.update()
    assert project.files() == held


def test_a_value_that_no_longer_has_its_digest_is_not_held(tmp_path):
    array = np.ones(3)
    values = [Pending(Place("test_it.py", "cpu-arm64"), Golden(Key("test_it", "a", ""), flatten(array)[0]), "", None)]
    assert HeldValues(tmp_path).hold(values)
    array[0] = 2
    assert HeldValues(tmp_path).hold(values) is None
