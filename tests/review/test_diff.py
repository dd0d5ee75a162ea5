import json
import re
import shutil
import sys
from itertools import product

import ml_dtypes
import numpy as np
import pytest

from snapshot import Generation
from snapshot.store.reader import Store
from support.diffs import A100, B200, CPU, H100, changes, diff, leave_pending, record, record_hostile, records
from support.optional import require
from support.repository import commit, start
from support.scratch import Scratch
from support.values import value

X = np.linspace(1, 2, 50, dtype=np.float32)


@pytest.fixture
def repo(project):
    return start(project)


def test_a_run_is_reviewed_as_pending_and_then_against_head(repo):
    repo.test("def test_it(snapshot): snapshot.check([1.0, float(os.environ['V'])], name='out', atol=0.01)")
    repo.update(hardware=CPU, V=2)
    commit(repo)
    repo.snapshot("diff", "--exit-code").expect(0, "no changes")
    repo.pytest(hardware=CPU, V=2.5).expect(1)
    head = f"changed test_it.py::test_it out [float64] on {CPU}: 50x tolerance"
    repo.snapshot("diff", "--pending", "--exit-code").expect(1, head, "atol=0.01")
    repo.snapshot("accept").expect(0)
    assert "\x1b" not in repo.snapshot("diff").expect(0, head).output
    (found,) = records(repo)
    added = {"change": "changed", "suspicious": False, "within_tolerance": False, "max_error": 0.5, "not_updated": []}
    leaves = [{"path": "", "change": "changed", "within_tolerance": False, "max_error": 0.5}]
    added |= {"sides": ["HEAD", "the working tree"], "next": f"snapshot log -k test_it.py::test_it --hardware {CPU}"}
    assert found == repo.listed()[0] | added | {"leaves": leaves}


def test_suspicious_changes_come_first_then_the_largest_against_their_tolerance(repo):
    half = X.astype(np.float16)
    record(repo, noise=X, half=half, small=X, large=X, shape=X, nan=X, loop="a tale", gone=1, same=X)
    commit(repo)
    moved = {"noise": np.nextafter(X, 9), "half": half * np.float16(1.05), "small": X + 0.01, "large": X + 1}
    record(repo, **moved, shape=X[1:], nan=X * np.nan, loop="the the the the", new=2, fresh=[np.inf], same=X)
    found = records(repo)
    names = [one["name"] for one in found]
    assert set(names[:3]) == {"nan", "loop", "fresh"}
    assert names[3:] == ["shape", "large", "small", "half", "noise", "gone", "new"]
    assert [one["suspicious"] for one in found] == [True] * 3 + [False] * 7
    assert [one["within_tolerance"] for one in found[3:]] == [False] * 4 + [True, None, None]
    assert re.findall(r"(?m)^\w+ test_it.py::test_it (\w+)", diff(repo).stdout) == names


def test_only_the_first_changes_have_details_whatever_order_they_are_found_in(repo):
    names = ["".join(letters) for letters in product("abcd", repeat=2)]
    record(repo, **dict.fromkeys(names, X))
    commit(repo)
    record(repo, **{name: X + 1 + n for n, name in enumerate(names)})
    full, brief = diff(repo).expect(0, "16 goldens").stdout.split("12 more findings")
    assert re.findall(r"test_it (\w+) ", full + brief) == names[::-1]
    assert (full.count("largest error"), brief.count("largest error"), brief.count("offset by")) == (4, 0, 12)


@pytest.mark.parametrize("lfs", [False, True])
def test_base_is_the_merge_base_and_the_working_tree_counts(project, lfs):
    record(start(project, lfs=lfs), ours=1, theirs=1, dirty=1)
    commit(project)
    project.git("branch", "topic")
    record(project, ours=1, theirs=2, dirty=1)
    commit(project)
    project.git("switch", "topic").expect(0)
    record(project, ours=2, theirs=1, dirty=1)
    commit(project)
    assert (changes(project), changes(project, "--base", "main")) == ([], [("changed", "ours", CPU)])
    record(project, ours=2, theirs=1, dirty=2)
    assert changes(project, "--base", "main") == [("changed", "dirty", CPU), ("changed", "ours", CPU)]


def test_a_checkout_of_lfs_pointers_fetches_what_changed(project, tmp_path):
    record(start(project, lfs=True), out=1)
    commit(project)
    record(project, out=2)
    commit(project)
    project.git("clone", project.root.as_uri(), tmp_path / "clone").expect(0)
    clone = Scratch(tmp_path / "clone")
    assert clone.files()[f"test_it/{CPU}.h5"].startswith(b"version https://git-lfs")
    assert changes(clone, "--base", "HEAD~1") == [("changed", "out", CPU)]


def test_untracked_ignored_staged_and_deleted_stores(repo):
    record(repo, out=1)
    assert changes(repo) == [("added", "out", CPU)]  # before the first commit
    record(repo, H100, "test_gone.py", gone=2)
    record(repo, H100, "test_unstaged.py", same=3)
    commit(repo)
    shutil.rmtree(repo.root / "goldens/test_gone")
    repo.git("rm", "-r", "--cached", "goldens/test_unstaged").expect(0)
    repo.write(".gitignore", f"{B200}.h5")
    repo.write("goldens/test_it/Notes on it.h5", "no store")
    record(repo, A100, "schön [1]/test_new.py", untracked=4)
    record(repo, B200, "test_ignored.py", ignored=5)
    record(repo, out=6)
    repo.git("add", "goldens/test_it")
    expected = [("changed", "out", CPU), ("removed", "gone", H100), ("added", "untracked", A100)]
    done = repo.snapshot("diff", "--format=json").expect(0, "git ignores stores")
    found = [(one["change"], one["name"], one["hardware"]) for one in json.loads(done.stdout)]
    assert found == [*expected, ("added", "ignored", B200)]
    shutil.rmtree(repo.root / "goldens")
    assert [change for change, *_ in changes(repo)] == ["removed"] * 3


def test_a_project_in_a_subfolder_sees_only_its_own_goldens(repo):
    inner, other = Scratch(repo.root / "lib[s]"), Scratch(repo.root / "libs")
    repo.git("config", "diff.relative", "true")
    for number in (1, 2):
        commit(repo)
        for one in (repo, inner, other):
            record(one, **{one.root.name: number})
    assert changes(inner, cwd="goldens/test_it") == [("changed", "lib[s]", CPU)]


def test_one_change_among_many_reads_only_digests_of_the_rest(repo, monkeypatch):
    values = {f"v{n}": n for n in range(300)}
    record(repo, **values)
    record(repo, H100, **values)
    record(repo, CPU, "test_other.py", **values)
    commit(repo)
    record(repo, **values | {"v7": -1})
    opened, parsed = [], []
    init, golden = Store.__init__, Store.golden
    monkeypatch.setattr(Store, "__init__", lambda *given: opened.append(given[2]) or init(*given))
    monkeypatch.setattr(Store, "golden", lambda store, key: parsed.append(key.name) or golden(store, key))
    assert changes(repo) == [("changed", "v7", CPU)]
    assert parsed == ["v7"] * 3  # Twice for the change, and once to see whether the other hardware agrees.
    assert len(opened) == 3 and not any("test_other" in origin for origin in opened)


def test_hardware_that_was_not_updated(repo):
    for hardware in (CPU, H100, A100):
        record(repo, hardware, out=1, other=1)
    record(repo, B200, other=1)
    commit(repo)
    record(repo, CPU, out=2, other=1)
    record(repo, H100, out=3, other=1)
    assert [one["not_updated"] for one in records(repo)] == [[A100], [A100]]
    assert [one["not_updated"] for one in records(repo, "--hardware", "cpu-*")] == [[A100]]
    diff(repo).expect(0, f"not updated on {A100}", f"not updated: {A100} (1 golden)", f"also borrowed by {B200}")


def test_changed_borrowing(repo):
    record(repo, A100, out=X)
    record(repo, B200, "test_other.py", other=1)
    commit(repo)
    record(repo, H100, out=X + 0.5)
    lent = f"also borrowed by {B200}"
    diff(repo).expect(0, "added", f"compared with the golden of {A100}", lent, "absolute 0.5")
    commit(repo)
    record(repo, H100)
    diff(repo).expect(0, lent, f"now borrows from {A100}")
    repo.configure("borrow = false")
    assert "borrow" not in diff(repo).expect(0, "removed").output


def test_a_moved_golden_is_named_as_such(repo):
    record(repo, before=X)
    commit(repo)
    record(repo, after=X)
    diff(repo).expect(0, "the same value as the removed test_it.py::test_it before", "as the added")


def test_an_unreadable_store_is_an_error_only_where_it_is_under_review(repo):
    record(repo, out=1)
    repo.write(f"goldens/test_it/{H100}.h5", "rubbish")
    commit(repo)
    record(repo, out=2)
    diff(repo).expect(0, f"unknown on {H100}, whose store cannot be read")
    record(repo, H100, out=2)
    diff(repo).expect(2, f"goldens/test_it/{H100}.h5 in commit", "is damaged")
    diff(repo, "--hardware", CPU).expect(0, "1 changed", f"unknown on {H100}")
    store = repo.root / f"goldens/test_it/{CPU}.h5"
    store.write_bytes(store.read_bytes()[:500])
    diff(repo, "--hardware", CPU).expect(2, "cut short")


def test_pending_needs_no_repository(project):
    diff(project, "--pending", "--exit-code").expect(0, "nothing is pending")
    record(project, H100, moved=1, accepted=2, outdated=3, lent=4)
    record(project, CPU, moved=1)
    for name, now, was in [("moved", 9, 1), ("moved", 9, 1), ("accepted", 2, 1), ("outdated", 5, 0)]:
        leave_pending(project, name, now, H100, was)
    leave_pending(project, "lent", 5, B200)
    leave_pending(project, "new", 1, B200)
    before = project.files("")
    expected = [("changed", "moved", H100), ("changed", "outdated", H100), ("added", "lent", B200)]
    assert changes(project, "--pending") == [*expected, ("added", "new", B200)]
    assert changes(project, "--pending", "-k", "lent or moved", "--hardware", B200) == [("added", "lent", B200)]
    diff(project, "--pending", "-k", "moved").expect(0, f"not updated on {CPU}")
    diff(project, "--pending", "-k", "outdated").expect(0, "--force")
    diff(project, "--pending", "-k", "absent").expect(0, "no changes", "for the selected goldens only")
    assert project.files("") == before
    leave_pending(project, "moved", 8, H100, 1)
    assert changes(project, "--pending", "-k", "moved") == [("changed", "moved", H100)] * 2
    diff(project, "--pending").expect(0, "another value is pending", "and 1 alike")


def test_across_needs_no_repository_and_takes_the_rules_of_the_second_hardware(project):
    diff(project, "--across", CPU, H100).expect(2, "no goldens yet")
    project.configure('[[tool.snapshot.tolerance]]\nhardware = "cuda-*"\nsetup = "other"\natol = 1')
    record(project, CPU, same=1, moved=X, first=2)
    record(project, H100, same=1, moved=X + 0.5)
    record(project, H100, "test_other.py", second=3)
    expected = [("changed", "moved", H100), ("removed", "first", CPU), ("added", "second", H100)]
    assert changes(project, "--across", CPU, H100.upper()) == expected
    diff(project, "--across", CPU, H100, "--exit-code").expect(1, "within tolerance", f"1 only on {CPU}")
    diff(project, "--across", H100, CPU, "-k", "moved").expect(0, "1 different; 1 outside tolerance")
    diff(project, "--across", CPU, "cuda-sm90-h10").expect(2, f"did you mean '{H100}'")


def test_bad_input_writes_nothing(project):
    record(project, out=1)
    project.write("report.md", "as it was")
    before = project.files("goldens")
    diff(project, "--output", "report.md").expect(2, "not in a git repository")
    start(project).write(".gitignore", "report.md")
    commit(project)
    for arguments, cause in [
        (["--base", "nowhere"], "unknown revision 'nowhere'"),
        (["--base=--output=report.md"], "is not a revision"),
        (["--base", ""], "is not a revision"),
        (["--base", "main", "--pending"], "only one of"),
        (["--across", CPU, H100, "--hardware", CPU], "leave out --hardware"),
        (["--across", CPU, "../up"], "is not a hardware id"),
        (["--output", f"goldens/test_it/{CPU}.h5"], "lies among the goldens"),
        (["--output", "report.md/below"], "cannot write"),
    ]:
        diff(project, "--output", "report.md", *arguments).expect(2, cause)
    assert (project.root / "report.md").read_text() == "as it was"
    assert project.files("goldens") == before


def test_the_name_of_the_output_implies_its_format(repo):
    record(repo, out="schön")
    assert diff(repo, "--output", "new/out.json", "--exit-code").expect(1).output == ""
    assert json.loads((repo.root / "new/out.json").read_text())[0]["digest"] == value("schön").digest
    diff(repo, "--output", "out.json", "--format", "text").expect(0)
    assert '"schön"' in (repo.root / "out.json").read_text("utf-8")


def test_html_names_the_extra_that_it_needs(repo):
    code = (
        "import sys; sys.modules['jinja2'] = None; from snapshot.cli.main import main\n"
        "try: main(['diff', '--format=markdown'])\n"
        "finally: main(['diff', '--format=html'])"
    )
    repo.run(sys.executable, "-c", code).expect(2, "no changes", "jinja2", "golden-snapshot[html]")


def every_kind(n):
    arrays = {kind: np.arange(n, n + 3).astype(kind) for kind in ("?", "u8", "c8", "U2", "S2", "M8[s]")}
    return arrays | {
        "bfloat16": np.array([n, 1], ml_dtypes.bfloat16),
        "huge": [10**400 + n, 1],
        "overflow": [(-1) ** n * 1.7e308, 0.0],
        "masked": np.ma.array([1.0, 2.0], mask=[n, 0]),
        "structured": np.array([(n, 2.0)], "i4,f4"),
        "empty": np.zeros((n, 0)),
        "none": [None, 1.5][n],
        "bytes": bytes([n, 255]),
        "ragged": [np.ones(k + 1) for k in range(n + 2)],
        "transposed": X.reshape(5, 10).transpose([n, 1 - n]),
        "generation": [Generation("ab"[: n + 1], tokens=[1, 2][: n + 1], logprobs=[-1.0 - n] * (n + 1), seed=n)],
    }


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("form", ["text", "markdown", "json", "html"])
def test_every_kind_of_value_in_every_format(project, form):
    if form == "html":
        require("jinja2", "PIL")
    record(project, CPU, **every_kind(0))
    record(project, H100, **every_kind(1))
    report = diff(project, "--across", CPU, H100, "--format", form).expect(0, *every_kind(0)).stdout
    assert form == "json" or f"{len(every_kind(0))} different" in report


@pytest.mark.parametrize("form", ["text", "markdown", "json", "html"])
def test_no_control_character_gets_into_a_report(repo, form):
    if form == "html":
        require("jinja2", "PIL")
    record_hostile(repo, "")
    for _ in ("added", "changed"):
        diff(repo, "--format", form, "--output", "report").expect(0)
        report = (repo.root / "report").read_bytes().decode()
        assert "red" in report and not re.search("[\0-\t\v-\x1f\x7f-\x9f\u202e]", report)
        commit(repo)
        record_hostile(repo, "more")


def test_misspelt_hardware_is_not_taken_for_no_change(repo):
    record(repo, H100, out=1)
    diff(repo, "--hardware", "h100").expect(0, f"--hardware fits no store; there are goldens for {H100}")
    commit(repo)
    assert "warning" not in diff(repo, "--hardware", "*h100").expect(0, "no changes").output


def test_a_dash_is_standard_output(repo):
    record(repo, out=1)
    diff(repo, "--output", "-").expect(0, "1 added")
    assert not (repo.root / "-").exists()


def test_in_a_submodule_revisions_are_its_own(repo):
    record(repo, out=1)
    start(repo, cwd="goldens").git("add", "-A", cwd="goldens").expect(0)
    for arguments in (["commit", "-qm", "Record"], ["tag", "first"]):
        repo.git(*arguments, cwd="goldens").expect(0)
    repo.git("submodule", "add", "./goldens", "goldens").expect(0)
    repo.git("submodule", "absorbgitdirs").expect(0)
    commit(repo)
    record(repo, out=2)
    assert changes(repo) == [("changed", "out", CPU)]
    repo.git("commit", "-qam", "Change", cwd="goldens").expect(0)
    assert (changes(repo), changes(repo, "--base", "first")) == ([], [("changed", "out", CPU)])
