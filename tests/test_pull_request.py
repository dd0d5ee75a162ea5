"""A pull request from its first commit to its merge, with real git and real test runs."""

import json
import re

from support.optional import require
from support.pending import held, zipped
from support.repository import commit, start
from support.scratch import Scratch

LAPTOP, H100, MI300 = HARDWARE = "cpu-arm64", "cuda-sm90-h100", "rocm-gfx942"


def test_an_author_with_a_laptop_changes_the_numbers_of_three_kinds_of_hardware(tmp_path):
    require("jinja2", "PIL")
    author = start(Scratch(tmp_path / "author"))
    author.write("attention.py", "SCALE = 1.0")
    author.write("norm.py", "EPSILON = 0.5")
    author.test(
        """
        import attention, norm

        OFFSET = {"cpu": 0.0, "cuda": 0.25, "rocm": 0.5}[os.environ["SNAPSHOT_HARDWARE"].partition("-")[0]]

        def test_attention(snapshot):
            snapshot.check(np.arange(1.0, 5.0) * attention.SCALE + OFFSET, name="scores")

        def test_norm(snapshot):
            snapshot.check(np.arange(1.0, 5.0) + norm.EPSILON + OFFSET, name="normed")
        """
    )
    author.snapshot("init").expect(0)
    for hardware in HARDWARE:
        author.update(hardware=hardware)
    commit(author, "Record goldens")

    author.git("checkout", "-q", "-b", "scale").expect(0)
    author.write("attention.py", "SCALE = 2.0")
    author.update(hardware=LAPTOP).expect(0, f"may now be stale: {H100} (1), {MI300} (1)")
    commit(author, "Scale the scores")

    clones = {}
    for hardware in (H100, MI300):
        author.git("clone", "-q", ".", tmp_path / hardware).expect(0)
        clones[hardware] = clone = Scratch(tmp_path / hardware)
        clone.pytest(hardware=hardware).expect(1, "1 failed, 1 passed")
        assert clone.git("status", "--porcelain").stdout == ""
        zipped(clone.root / "goldens-pending", tmp_path / f"{hardware}.zip")
    author.snapshot("accept", f"../{H100}.zip", f"../{MI300}.zip", hardware=LAPTOP).expect(0, "accepted 2 goldens")
    commit(author, "Accept the values from CI")

    # main moves on meanwhile, in the same store; the pull request's diff must not show that.
    author.git("checkout", "-q", "-b", "epsilon", "main").expect(0)
    author.write("norm.py", "EPSILON = 0.75")
    author.update(hardware=LAPTOP)
    commit(author, "Raise epsilon")
    author.git("branch", "-f", "main").expect(0)
    author.git("checkout", "-q", "scale").expect(0)

    reports = {
        form: author.snapshot("diff", "--base", "main", "--format", form).expect(0).stdout
        for form in ("json", "text", "markdown", "html")
    }
    assert sorted((one["hardware"], one["name"], one["change"]) for one in json.loads(reports["json"])) == [
        (hardware, "scores", "changed") for hardware in HARDWARE
    ]
    for form, report in reports.items():
        assert all(word in report for word in (*HARDWARE, "test_attention", "scores")), form
        assert not re.search("test_norm|normed", report), form

    for hardware, clone in clones.items():
        clone.git("pull", "-q", "--ff-only").expect(0)
        clone.pytest(hardware=hardware).expect(0, "2 passed")
        assert clone.pending() == []

    author.git("merge", "epsilon").expect(0, f"Auto-merging goldens/test_it/{LAPTOP}.h5")
    goldens = held(author)
    assert goldens[LAPTOP, "test_attention", "scores"] == [2.0, 4.0, 6.0, 8.0]
    assert goldens[LAPTOP, "test_norm", "normed"] == [1.75, 2.75, 3.75, 4.75]
    assert goldens[H100, "test_attention", "scores"] == [2.25, 4.25, 6.25, 8.25]
    author.snapshot("verify").expect(0)
    author.pytest(hardware=LAPTOP).expect(0, "2 passed")
    assert author.git("status", "--porcelain").stdout == ""
