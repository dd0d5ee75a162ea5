"""What an update changes, and all that it must leave alone."""

import shutil

import pytest

from support.commands import command, pending_tests, recorded, recorded_tests
from support.forked import CAN_FORK, Forked
from support.scratch import Scratch

MANY = """
    SHIFT = float(os.environ.get("SHIFT", 0))

    @pytest.mark.parametrize("n", range(200))
    def test_n(snapshot, n):
        if str(n) == os.environ.get("SKIP"):
            pytest.skip()
        assert str(n) != os.environ.get("FAIL")
        snapshot.check(np.linspace(1, 2, 5) * (n + 1 + SHIFT * (os.environ.get("ONLY", str(n)) == str(n))))
"""


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    project = (Forked if CAN_FORK else Scratch)(tmp_path_factory.mktemp("template"))
    project.test(MANY)
    project.update()
    return project


@pytest.fixture
def many(template, project):
    shutil.copytree(template.root, project.root, dirs_exist_ok=True)
    return project


def changed(project, template):
    before, after = recorded(template), recorded(project)
    assert before.keys() == after.keys()
    return {int(key[1][7:-1]) for key in before if before[key] != after[key]}


# The control is in this test: once accepted, it passes.
def test_a_missing_golden_fails_every_run(project):
    project.test("def test_it(snapshot): snapshot.check(1.5)")
    for _ in range(2):
        project.pytest().expect(1, "is missing", "1 value pending", "snapshot accept -k test_it.py::test_it")
    assert not (project.root / "goldens").exists()
    assert len(project.pending()) == 1
    command(project, "accept").expect(0)
    project.pytest().expect(0)


def test_a_failing_run_changes_no_golden(many, template):
    many.pytest(SHIFT=1, ONLY=7).expect(1, "199 passed, 1 differed")
    assert many.files() == template.files()


def test_an_update_within_tolerance_changes_no_byte(many, template):
    many.update(SHIFT=1e-15, MKL_NUM_THREADS=3).expect(0, "no golden changed")
    assert many.files() == template.files()


def test_recording_all_of_the_same_drift_changes_the_store(many, template):
    many.update("--all", SHIFT=1e-15, MKL_NUM_THREADS=3)
    assert 0 in changed(many, template)


def test_one_changed_golden_changes_one_block(many, template):
    many.update(SHIFT=1, ONLY=7).expect(0, "0 added, 1 changed")
    assert changed(many, template) == {7}
    (name,) = [name for name in many.files() if name.endswith(".txt")]
    before, after = (project.files()[name].split(b"\n\n") for project in (template, many))
    assert sum(old != new for old, new in zip(before, after, strict=True)) == 1


@pytest.mark.parametrize(
    ("arguments", "variables", "code", "ran"),
    [
        (["-k", "199 or 198"], {"SKIP": 198}, 0, {199}),
        (["test_it.py::test_n[3]"], {}, 0, {3}),
        (["-x"], {"FAIL": 2}, 1, {0, 1}),
        (["--setup-only", "-k", "199"], {}, 0, set()),
    ],
    ids=["-k and a skip", "a node id", "-x", "--setup-only"],
)
def test_goldens_that_did_not_run_stay(many, template, arguments, variables, code, ran):
    many.snapshot("update", *arguments, SHIFT=1, **variables).expect(code)
    assert changed(many, template) == ran


def test_an_update_of_the_last_failed_takes_only_those(many, template):
    many.pytest(SHIFT=1, ONLY=7).expect(1)
    many.update("--lf", SHIFT=2)
    assert changed(many, template) == {7}
    assert not many.pending()


def test_an_update_leaves_what_earlier_runs_left_for_other_tests(many, template):
    many.pytest("-k", "198 or 199", SHIFT=1).expect(1)
    many.update("-k", "199", SHIFT=1)
    assert changed(many, template) == {199}
    assert pending_tests(many) == {"test_n[198]"}


def test_an_update_leaves_other_hardware_alone(many, template):
    many.update("-k", "199", hardware="cuda-sm90-h100")
    assert many.files().items() > template.files().items()


@pytest.mark.parametrize(
    ("stop", "arguments"),
    [("raise KeyboardInterrupt", ["-n1"]), ("pytest.exit('no', 0)", [])],
    ids=["Ctrl-C in a worker", "pytest.exit"],
)
def test_an_interrupted_update_accepts_nothing(project, stop, arguments):
    project.plugins = ["xdist"]
    project.test(f"""
        def test_done(snapshot):
            snapshot.check(1)

        def test_stopped(snapshot):
            snapshot.check(2)
            {stop}
    """)
    project.snapshot("update", *arguments).expect(1, "nothing is accepted: 1 value pending")
    assert not recorded(project)
    assert pending_tests(project) == {"test_done"}


def test_any_text_in_an_id_or_a_name_is_a_golden_of_its_own(project):
    texts = [
        "a+b",
        "a-b",
        "A-b",
        "org/model",
        "..",
        "x" * 400,
        "x" * 401,
        "",
        " ",
        "a::b]",
        "CON",
        "$(no)'",
        "é",
        "e\u0301",
    ]
    texts += ["\0", "\n", "\ud800"]
    project.plugins = ["xdist"]
    project.test(f"""
        TEXTS = {texts!a}

        @pytest.mark.parametrize("text", TEXTS)
        def test_ids(snapshot, text):
            snapshot.check(text)

        def test_names(snapshot):
            for text in filter(None, TEXTS):
                snapshot.check(text, name=text)
    """)
    project.update("-n1")
    assert len(recorded(project)) == 2 * len(texts) - 1
    assert len(project.files()) == 2
    project.pytest().expect(0, f"{2 * len(texts) - 1} passed")
    command(project, "verify").expect(0)


def test_no_command_touches_a_foreign_file(project):
    names = ["README.md", "test_it.dvc", "test_it/README.md", "test_it/notes.txt", "test_it/cpu-arm64.h5.dvc"]
    names += ["test_it/.gitattributes", "top.h5", "other/data.txt"]
    for name in names:
        project.write(f"goldens/{name}", name)
    foreign = project.files()
    test = project.test("def test_it(snapshot): snapshot.check(os.environ['VALUE'])")
    project.update(VALUE=1)
    project.pytest(VALUE=2).expect(1)
    for arguments in (["accept"], ["reject"], ["list"], ["verify", "--fix"], ["move", "test_it.py", "test_new.py"]):
        command(project, *arguments).expect(0)
    command(project, "move", "test_new.py", "test_it.py").expect(0)
    test.unlink()
    project.snapshot("prune", "--yes").expect(0, "deleted 1 unused golden")
    assert project.files() == foreign


def test_two_tests_that_share_a_golden_must_agree(project):
    project.test("""
        @pytest.mark.golden(id="add")
        @pytest.mark.parametrize("path", ["fast", "slow"])
        def test_add(snapshot, path):
            snapshot.check(os.environ.get(path, "same"))
    """)
    project.snapshot("update", fast="other").expect(1, "not within tolerance")
    assert not recorded(project)
    project.update()
    files = project.files()
    project.snapshot("update", fast="other").expect(1, "test_add[slow] passes against the same golden")
    assert project.files() == files
    assert recorded_tests(project) == {"add"}
