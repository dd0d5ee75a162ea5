"""Large arrays: what is read, and how much memory a whole run takes beyond the array itself."""

import shutil
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="peak memory is read through `resource`")

SUITE = """
    from conftest import note_peak

    def test_it(snapshot, monkeypatch):
        global array  # it stays, so that freeing it hides nothing that is allocated later
        array = np.empty((int(os.environ["MIB"]), 1 << 18), np.float32, order=os.environ.get("ORDER", "C"))
        array[:] = (1 + snapshot.rng.random(1 << 18, np.float32)) * np.float32(os.environ.get("FACTOR", 1))
        if "REPEATED" in os.environ:
            array[:] = array[0, 0]
        if "NO_READ" in os.environ:
            monkeypatch.delattr("snapshot.store.reader.FileSource.blocks")
            monkeypatch.delattr("snapshot.store.reader.FileSource.read")
        note_peak()
        snapshot.check(array)
"""
CONFTEST = """
    import resource, sys
    def note_peak():
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        with open("peaks", "a") as out:
            print(peak >> (20 if sys.platform == "darwin" else 10), file=out)
    def pytest_unconfigure():
        note_peak()
"""


@pytest.fixture
def large(project):
    project.test(SUITE)
    project.write("conftest.py", CONFTEST)
    yield project
    shutil.rmtree(project.root)


def extra_mib(project):
    before, after = map(int, (project.root / "peaks").read_text().split()[-2:])
    return after - before


def test_256_mib_is_decided_without_a_read_or_within_64_mib(large):
    large.update(MIB=256)
    assert extra_mib(large) <= 64
    large.pytest(MIB=256, NO_READ=1).expect(0)
    large.pytest(MIB=256, NO_READ=1, FACTOR=1.000001).expect(1, "AttributeError")  # the guard does guard
    for order in "CF":
        large.pytest(MIB=256, FACTOR=1.000001, ORDER=order).expect(0)
        assert extra_mib(large) <= 64


def test_256_mib_that_are_compressed_are_written_and_read_within_64_mib(large):
    large.update(MIB=256, REPEATED=1)
    assert extra_mib(large) <= 64
    assert sum(map(len, large.files().values())) < 1 << 20
    large.pytest(MIB=256, REPEATED=1, FACTOR=1.000001).expect(0)
    assert extra_mib(large) <= 64


def test_1_gib_that_differs_everywhere_takes_64_mib_and_a_short_report(large):
    large.update(MIB=1024)
    result = large.pytest(MIB=1024, FACTOR=-3).expect(1, "268,435,456 of 268,435,456 elements (100%)")
    assert extra_mib(large) <= 64
    assert len(result.output.splitlines()) < 40
