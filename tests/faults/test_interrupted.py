"""A writer that is killed, interrupted or out of space leaves each store whole, and needs no clean-up by hand."""

import shutil
from itertools import count

import pytest

pytest.importorskip("resource")

from support.faults import AtStep, FileSizeLimit, killed_while_writing_in_place

HERE = "cpu-x86_64-avx2"
TEST = """
def test_changes(snapshot):
    snapshot.check(np.arange(5000.0) * int(os.environ["N"]), name="large")
    snapshot.check(os.environ["N"], name="small")

def test_stays(snapshot):
    snapshot.check(np.arange(5000))
"""


class Change:
    """From N=1 to N=2: one store changes, and one is new."""

    def __init__(self, project, command):
        self.project, self._command = project, command
        project.test(TEST, "test_old.py")
        project.update(N=1, hardware=HERE)
        project.test(TEST, "sub/test_new.py")
        if command[0] == "accept":
            project.pytest(N=2, hardware=HERE).expect(1)
        self._start = shutil.copytree(project.root, project.root.with_name("start"))
        self.old = project.files()
        self.run().expect(0)
        self.new = project.files()

    def run(self, fault=None):
        return self.project.snapshot(*self._command, N=2, hardware=HERE, fault=fault)

    def restart(self):
        shutil.rmtree(self.project.root)
        shutil.copytree(self._start, self.project.root)

    def assert_whole_then_finish(self, *, tidy):
        found = self.project.files()
        for name in self.new:
            assert found.get(name) in (self.old.get(name), self.new[name]), name
        assert not tidy or found.keys() <= self.new.keys()
        self.run().expect(0)
        assert self.project.files() == self.new
        assert not self.project.pending()


@pytest.mark.parametrize(
    ("command", "blow"),
    [("update", "SIGKILL"), ("update", "SIGINT"), ("accept", "SIGKILL"), ("accept", "SIGINT"), ("accept", "ENOSPC")],
)
def test_at_each_step(project, tmp_path, command, blow):
    change, steps = Change(project, [command]), []
    for step in count():
        change.restart()
        struck = tmp_path / f"struck-{step}"
        result = change.run(AtStep(step, blow, struck))
        if not struck.exists():
            break
        steps.append(struck.read_text())
        assert "Traceback" not in result.output, steps[-1]
        if blow != "ENOSPC":
            assert result.code != 0, steps[-1]
        elif result.code:
            assert "No space left" in result.output
        else:  # it struck a step that can be done without
            assert project.files() == change.new
        change.assert_whole_then_finish(tidy=blow != "SIGKILL")
    assert sum(step.startswith("os.rename") for step in steps) == 4  # two stores and their listings


def test_a_writer_that_is_killed_while_it_writes_in_place_is_found_out(project):
    change = Change(project, ["update"])
    change.restart()
    assert change.run(killed_while_writing_in_place).code == -9
    with pytest.raises(AssertionError, match=f"^[a-z_/]+{HERE}.h5"):
        change.assert_whole_then_finish(tidy=False)


@pytest.mark.parametrize("command", ["update", "accept"])
def test_a_disk_that_fills_up_in_the_middle_of_a_file(project, command):
    project.plugins.append("no:cacheprovider")  # pytest 8.0 does not survive a failure to write its own cache
    change = Change(project, [command])
    for size in (100, 5_000, 60_000):  # the last fits a pending file, but no store
        change.restart()
        result = change.run(FileSizeLimit(size))
        result.expect(1 if command == "update" else 2, "cannot write", ".h5: File too large")
        assert project.files() == change.old
        assert not (project.root / "goldens/sub").exists()
        change.assert_whole_then_finish(tidy=True)


def test_a_full_disk_does_not_change_the_verdict_of_a_run(project):
    project.test(TEST)
    project.update(N=1)
    project.pytest("-p", "no:cacheprovider", N=2, fault=FileSizeLimit(5_000)).expect(1, "1 failed, 1 passed", "warning")
    assert not project.pending()


def test_what_a_killed_writer_left_goes_with_the_next_write_of_any_store(project, tmp_path):
    project.test(TEST, "sub/test_killed.py")
    for step in count():
        assert project.snapshot("update", N=1, fault=AtStep(step, "SIGKILL", tmp_path / "struck")).code == -9
        if project.files():
            break
    theirs = project.write("goldens/.notes.tmp", "not ours")
    project.snapshot("verify").expect(0)
    project.test(TEST, "test_other.py")
    project.update("test_other.py", N=1, hardware="cuda-sm90-h100")
    assert set(project.files()) == {theirs.name, "test_other/cuda-sm90-h100.h5", "test_other/cuda-sm90-h100.txt"}
    assert not (project.root / "goldens/sub").exists()


def test_ctrl_c_among_the_tests_accepts_nothing_and_loses_nothing(project):
    project.test("""
        import signal

        def test_first(snapshot):
            snapshot.check(1)

        def test_second(snapshot):
            snapshot.check(2)
            signal.signal(signal.SIGINT, signal.default_int_handler)
            signal.raise_signal(signal.SIGINT)
    """)
    project.snapshot("update").expect(1, "nothing is accepted")
    assert not project.files()
    assert [value.node for value in project.pending()] == ["test_it.py::test_first"]


WRITER = """
import io, pathlib, resource
import numpy as np, pytest
from snapshot.errors import StoreError
from snapshot.store.files import replacing
from snapshot.store.model import Golden, Key, Place
from snapshot.store.writer import write_store
from snapshot.values.flatten import flatten

VALUE, _ = flatten({"packed": np.tri(400), "plain": np.arange(999.0), "stacked": [np.ones(2)] * 40})
PATH = pathlib.Path("store.h5")

def write(out):
    write_store(out, Place("test_it.py", "cpu-arm64"), [Golden(Key("test_it", "out", ""), VALUE)])

def written():
    with replacing(PATH, sync=False) as out:
        write(out)
    return PATH.read_bytes()

whole = written()
for size in [*range(0, len(whole), 300), len(whole) - 1]:
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
    with pytest.raises(StoreError, match="File too large"):
        written()
resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)

class Interrupted(io.BytesIO):
    # HDF5 goes on calling the stream while the error is being raised. Python drops that error if it has to search a
    # base class for a name that has by chance left its cache. So, as with a real file, all are in the class itself.
    seek, tell, truncate, flush = io.BytesIO.seek, io.BytesIO.tell, io.BytesIO.truncate, io.BytesIO.flush
    steps = 0

    def write(self, data):
        self.steps -= 1
        if self.steps == 0:
            raise KeyboardInterrupt
        return super().write(data)

(counting := Interrupted()).steps = 0
write(counting)
assert counting.steps < -5
for steps in range(1, 1 - counting.steps):
    with pytest.raises(KeyboardInterrupt), Interrupted() as out:
        out.steps = steps
        write(out)
assert written() == whole
"""


def test_a_full_disk_or_ctrl_c_in_the_middle_of_hdf5s_work_is_reported_as_such(fresh_project):
    """HDF5 must also go on working, and must not crash the process when that ends."""
    fresh_project.write("writer.py", WRITER)
    assert not fresh_project.module("writer").expect(0).output.strip()
