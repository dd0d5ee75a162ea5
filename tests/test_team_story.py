"""Two people on different CPUs and a GPU job share one repository. No golden is lost, and every warning is true."""

import re

import pytest

from support.pending import held, zipped
from support.repository import commit, start

AVX2, ARM, H100 = "cpu-x86_64-avx2", "cpu-arm64", "cuda-sm90-h100"
TESTS = """
import attention, words

ON_GPU = os.environ["SNAPSHOT_HARDWARE"].startswith("cuda")

def test_scores(snapshot):
    snapshot.check(np.arange(1.0, 3.0) * attention.SCALE + 0.125 * ON_GPU, name="out")

def test_greeting(snapshot):
    snapshot.check(words.GREETING, name="out")

def test_legacy(snapshot):
    snapshot.check(7, name="out")

if ON_GPU:
    def test_kernel(snapshot):
        snapshot.check(8, name="out")
"""


def stale(result):
    """The test and the hardware of each golden that the output calls stale."""
    return re.findall(r"^  test_it.py::(\w+) out on (\S+)$", result.output.partition("may now be stale")[2], re.M)


def failing(clone, hardware):
    result = clone.pytest(hardware=hardware)
    assert result.code in (0, 1), result.output
    return [(test, hardware) for test in re.findall(r"^FAILED test_it.py::(\w+)", result.output, re.M)]


# The control is in this test: stale goldens fail, and an outdated artifact is refused.
@pytest.mark.slow
def test_two_people_two_branches_and_a_gpu_job(project, tmp_path):
    origin = tmp_path / "origin.git"

    def clone(name, *options):
        project.git("clone", "-q", *options, origin.as_uri(), tmp_path / name).expect(0)
        return type(project)(tmp_path / name)

    def share(person, message, branch):
        commit(person, message)
        person.git("push", "-q", "origin", f"HEAD:{branch}").expect(0)

    def gpu_job(name, branch):
        """As GitHub runs a pull request: on its merge into main, in a clone of that one commit."""
        server = clone(f"{name}-server")
        server.git("merge", "-q", "--no-ff", f"origin/{branch}").expect(0)
        server.git("push", "-q", "origin", f"HEAD:refs/heads/{name}").expect(0)
        runner = clone(name, "--depth=1", "--branch", name)
        runner.git("checkout", "-q", "--detach").expect(0)
        failed = failing(runner, H100)
        return failed, zipped(runner.root / "goldens-pending", tmp_path / f"{name}.zip")

    ann = start(project)
    ann.git("init", "-q", "--bare", "-b", "main", origin).expect(0)
    ann.git("remote", "add", "origin", origin).expect(0)
    ann.write("attention.py", "SCALE = 1.0")
    ann.write("words.py", "GREETING = 'hello'")
    ann.test(TESTS)
    ann.snapshot("init").expect(0)
    for hardware in (AVX2, H100):
        assert stale(ann.update(hardware=hardware)) == []
    share(ann, "Record goldens", "main")

    # Ann changes the scores on a branch. Her first push is soon out of date.
    ann.git("checkout", "-q", "-b", "scale").expect(0)
    ann.write("attention.py", "SCALE = 2.0")
    warned = stale(ann.update(hardware=AVX2))
    share(ann, "Scale the scores", "scale")
    failed, out_of_date = gpu_job("first", "scale")
    assert warned == failed == [("test_scores", H100)]
    ann.write("attention.py", "SCALE = 3.0")
    ann.update(hardware=AVX2)
    share(ann, "Scale them further", "scale")

    # Meanwhile Bob changes the text on main. His CPU had borrowed Ann's golden.
    bob = clone("bob")
    bob.snapshot("init").expect(0)
    bob.write("words.py", "GREETING = 'good day'")
    warned = stale(bob.update(hardware=ARM))
    assert warned == failing(bob, AVX2) + failing(bob, H100) == [("test_greeting", AVX2), ("test_greeting", H100)]
    assert stale(bob.snapshot("accept").expect(0, "2 changed")) == []
    share(bob, "Greet more politely", "main")

    # Both branches changed one store, which only a clone with the merge driver can merge.
    ann.git("pull", "-q", "--no-rebase", "origin", "main").expect(0)
    share(ann, "Merge", "scale")

    # The job now runs on a merge with later work of Bob's, which Ann has not fetched.
    bob.write("tools.py", "")
    share(bob, "Add tools", "main")
    failed, right = gpu_job("second", "scale")
    assert failed == [("test_scores", H100)]
    ann.write("NOTES.md", "Why three.")
    commit(ann, "Explain the scale")
    before = ann.files()
    ann.snapshot("accept", out_of_date).expect(1, "other code, which differs in attention.py")
    bob.snapshot("accept", right).expect(1, "which this clone lacks")
    bob.git("fetch", "-q").expect(0)
    bob.snapshot("accept", right).expect(1, "other code, which differs in attention.py")
    assert ann.files() == before
    assert bob.git("status", "--porcelain").stdout == ""
    assert stale(ann.snapshot("accept", right).expect(0, f"accepted 1 golden on {H100}")) == []
    commit(ann, "Accept the GPU's scores")
    ann.git("pull", "-q", "--no-rebase", "origin", "main").expect(0)
    share(ann, "Merge", "main")

    # Bob renames one test and deletes another, and Ann prunes. Neither has a GPU.
    bob.git("pull", "-q", "--ff-only").expect(0)
    bob.test(re.sub(r"def test_legacy.*\n.*\n", "", TESTS).replace("test_scores", "test_attention"))
    rename = ["move", "test_it.py::test_scores", "test_it.py::test_attention"]
    bob.pytest(hardware=ARM).expect(1, f"snapshot {' '.join(rename)}")
    bob.snapshot(*rename).expect(0)
    share(bob, "Rename a test and delete one", "main")
    ann.git("pull", "-q", "--ff-only", "origin", "main").expect(0)
    ann.snapshot("prune", "--yes", hardware=AVX2).expect(0, "deleted 1 unused golden", "another machine may still use")

    assert held(ann) == {
        (AVX2, "test_attention", "out"): [3.0, 6.0],
        (H100, "test_attention", "out"): [3.125, 6.125],
        **{(hardware, "test_greeting", "out"): "good day" for hardware in (AVX2, ARM, H100)},
        (H100, "test_kernel", "out"): 8,
        (H100, "test_legacy", "out"): 7,
    }
    assert [failing(ann, hardware) for hardware in (AVX2, ARM, H100)] == [[], [], []]
    ann.snapshot("verify").expect(0)
