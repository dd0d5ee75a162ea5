import shutil
from itertools import count
from pathlib import Path

import pytest

from snapshot.store.model import Key, Place
from snapshot.store.pending import Pending, write_pending
from snapshot.store.tolerances import Entry, all_tolerances, read_tolerances, tolerances_path, write_tolerances
from snapshot.values.statistics import Deviation
from support.commands import command, recorded
from support.values import golden, save

HARDWARE = ["cpu-arm64", "cpu-x86_64-avx2", "cuda-sm90-h100", "mps-m2", "rocm-gfx942"]
TESTS = ["test_add", "test_add[1]", "test_add[a::b]", "test_addmm", "TestOps::test_add", "TestOps::test_mul[2]"]
A, B = "tests/test_a.py", "tests/test_b.py"


def record(project, file, tests, hardware=HARDWARE):
    for one in hardware:
        goldens = [golden(f"{file} {test} {one}", test=test, dtype="float32") for test in tests]
        save(project.root / "goldens", goldens, Place(file, one))


def calibrate(project, file, test):
    bound, goldens = Deviation(1e-6), project.root / "goldens"
    entry = Entry(Key(test, "out", "float32"), HARDWARE[0], "", "0" * 32, bound, bound, ())
    write_tolerances(goldens, tolerances_path(goldens, file), [entry])


def calibrated(project):
    goldens = project.root / "goldens"
    return [
        (path.parent.name, one.key.test) for path in all_tolerances(goldens) for one in read_tolerances(goldens, path)
    ]


def renamed(goldens, changes):
    return {(*changes.get(key[:2], key[:2]), *key[2:]): digest for key, digest in goldens.items()}


@pytest.fixture
def before(project):
    project.write(A, "")
    record(project, A, TESTS)
    return recorded(project)


@pytest.mark.parametrize(
    ("old", "new", "changes"),
    [
        (A, B, {test: (B, test) for test in TESTS}),
        ("tests", "tests/unit", {test: ("tests/unit/test_a.py", test) for test in TESTS}),
        (f"{A}::test_add", f"{A}::test_sum", {test: (A, test.replace("add", "sum")) for test in TESTS[:3]}),
        (f"{A}::test_addmm", B, {"test_addmm": (B, "test_addmm")}),
        (f"{A}::test_addmm", f"{B}::TestOps::test_mm", {"test_addmm": (B, "TestOps::test_mm")}),
        (f"{A}::TestOps", f"{A}::TestAll", {test: (A, test.replace("Ops", "All")) for test in TESTS[4:]}),
        (f"{A}::TestOps", f"{A}::TestOps::In", {test: (A, test.replace("Ops", "Ops::In")) for test in TESTS[4:]}),
        (f"{A}::test_add[1]", f"{A}::test_add[one]", {"test_add[1]": (A, "test_add[one]")}),
        (f"{A}::test_add[a::b]", f"{A}::test_add[../x]", {"test_add[a::b]": (A, "test_add[../x]")}),
        (f"{A}::test_add[cuda-bf16-1]", f"{A}::test_add[cuda-bf16-2]", {"test_add[1]": (A, "test_add[2]")}),
        (f"{A}::test_add", f"{A}::test_add[0]", {"test_add": (A, "test_add[0]")}),
    ],
)
def test_goldens_follow_on_all_hardware(project, before, old, new, changes):
    command(project, "move", old, new).expect(0, f"moved {5 * len(changes)} goldens", ", ".join(HARDWARE))
    assert recorded(project) == renamed(before, {(A, test): there for test, there in changes.items()})
    command(project, "verify").expect(0)


def test_moving_back_gives_the_same_bytes(project, before):
    files = project.files()
    command(project, "move", A, B).expect(0, "tests/test_b.py does not exist")
    assert not (project.root / "goldens/tests/test_a").exists()
    command(project, "move", B, A).expect(0)
    assert project.files() == files


@pytest.mark.parametrize(("old", "new"), [("test_a.py", "test_b.py"), (A, B), ("./test_a.py", "../tests/test_b.py")])
def test_paths_start_from_the_current_folder_or_the_root(project, before, old, new):
    command(project, "move", old, new, cwd="tests").expect(0)
    assert {key[0] for key in recorded(project)} == {B}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (f"{A}::test_add", f"{A}::test_addmm", "would overwrite tests/test_a.py::test_addmm out"),
        (A, B, "would overwrite tests/test_b.py::test_addmm out [float32] on rocm-gfx942"),
        (f"{A}::test_ad", f"{A}::test_new", "no golden is filed under"),
        (A, A, "the same goldens"),
        (f"{A}::test_add[float32]", f"{A}::test_add[float16]", "the same goldens"),
        (f"{A}::test_add", "test_new", "in the same form"),
        (A, f"{B}::test_new", "in the same form"),
        (A, "tests/unit", "in the same form"),
        (A, "../test_out.py", "inside"),
        (A, "", "inside"),
    ],
)
def test_a_refused_move_changes_nothing(project, before, old, new, message):
    record(project, B, ["test_addmm"], HARDWARE[-1:])
    files = project.files()
    command(project, "move", old, new).expect(2, message)
    assert project.files() == files


@pytest.mark.parametrize("folder", ["test_a", "test_b"])
def test_an_unreadable_store_stops_the_move(project, before, folder):
    project.write(f"goldens/tests/{folder}/rocm-gfx942.h5", "version https://git-lfs.github.com/spec/v1")
    files = project.files()
    command(project, "move", A, B).expect(2, "LFS pointer")
    assert project.files() == files


@pytest.mark.parametrize("by_hand", [shutil.move, shutil.copytree])
def test_a_folder_that_was_moved_by_hand_is_relabelled(project, before, by_hand):
    calibrate(project, A, "test_add")
    by_hand(project.root / "goldens/tests/test_a", project.root / "goldens/tests/test_b")
    command(project, "verify").expect(1, "snapshot move")
    command(project, "move", f"{A}::test_add", f"{B}::test_add").expect(2, "snapshot move")
    command(project, "move", A, B).expect(0)
    assert recorded(project) == renamed(before, {(A, test): (B, test) for test in TESTS})
    assert calibrated(project) == [("test_b", "test_add")]
    command(project, "verify").expect(0)


def test_two_names_for_one_folder_lose_nothing(project, before):
    """As where the file system ignores case."""
    (project.root / "goldens/tests/test_A").symlink_to("test_a", target_is_directory=True)
    command(project, "move", A, "tests/test_A.py").expect(0)
    assert recorded(project) == renamed(before, {(A, test): ("tests/test_A.py", test) for test in TESTS})


def test_a_folder_named_like_the_file_stays(project, before):
    record(project, "tests/test_a/test_inner.py", ["test_it"])
    command(project, "move", A, B).expect(0)
    assert {key[0] for key in recorded(project)} == {B, "tests/test_a/test_inner.py"}


def test_pending_values_follow(project, before):
    def leave(file, test, node, replaces):
        value = Pending(
            Place(file, HARDWARE[2]), golden("new", test=test, dtype="float32"), f"{file}::{node}", replaces
        )
        write_pending(project.root / "goldens-pending", [value])

    leave(A, "test_add[1]", "test_add[cuda-1]", before[A, "test_add[1]", "out", "float32", HARDWARE[2]])
    leave(A, "test_other", "test_other", None)
    leave(B, "test_sum", "test_sum", None)  # of the run that found its golden missing
    command(project, "move", f"{A}::test_add", f"{B}::test_sum").expect(0)
    assert {value.node for value in project.pending()} == {f"{B}::test_sum[cuda-1]", f"{A}::test_other"}
    command(project, "accept").expect(0, "1 added, 1 changed")


class Killed(BaseException):
    pass


@pytest.mark.parametrize("new", [B, f"{A}::test_sum", f"{B}::test_sum"])
def test_stopped_at_any_step_it_loses_nothing_and_can_be_finished(project, monkeypatch, new):
    """From the step on, no file is renamed or deleted, so nothing can tidy up: as after a kill."""
    old = A if new == B else f"{A}::test_add"
    results = []
    for step in count():
        shutil.rmtree(project.root / "goldens", ignore_errors=True)
        record(project, A, TESTS, HARDWARE[:2])
        calibrate(project, A, "test_add")
        digests, steps = set(recorded(project).values()), count()

        def stopping(original, steps=steps, step=step):
            def change(*arguments, **options):
                if next(steps) >= step and "goldens-pending" not in str(arguments[0]):
                    raise Killed
                return original(*arguments, **options)

            return change

        with monkeypatch.context() as patch:
            for name in ("replace", "unlink"):
                patch.setattr(Path, name, stopping(getattr(Path, name)))
            try:
                command(project, "move", old, new).expect(0)
                break
            except Killed:
                assert set(recorded(project).values()) == digests
        command(project, "move", old, new)
        results.append(project.files())
    assert len(results) > 8
    assert all(files == project.files() for files in results)
    assert calibrated(project) == [("test_b" if B in new else "test_a", "test_add" if new == B else "test_sum")]


def test_a_plain_parameter_that_looks_like_a_dtype_moves_that_test_alone(project):
    project.test("""
        @pytest.mark.parametrize("dtype", ["float32"])
        @pytest.mark.parametrize("size", ["long", "short", "tiny"])
        def test_p(snapshot, size, dtype):
            snapshot.check(size)
    """)
    project.update()
    command(project, "move", "test_it.py::test_p[long-float32]", "test_it.py::test_p[huge-float32]").expect(
        0, "moved 1 golden "
    )
    assert {key[1] for key in recorded(project)} == {"test_p[huge]", "test_p[short]", "test_p[tiny]"}


@pytest.mark.parametrize(
    ("old", "new", "filed"),
    [
        ("test_p[tiny-float32]", "test_p[half-float64]", "test_p[half]"),
        ("test_p[long-float32]", "test_z[long]", "test_z[long]"),
        ("test_d[float32]", "test_z[float32-cpu]", "test_z"),
    ],
)
def test_the_new_id_loses_only_its_device_and_dtype(project, old, new, filed):
    record(project, A, ["test_p[tiny]", "test_p[long]", "test_d"], HARDWARE[:1])
    command(project, "move", f"{A}::{old}", f"{A}::{new}").expect(0, f"moved 1 golden to {A}::{filed} on")
    assert filed in {key[1] for key in recorded(project)}


def test_an_id_that_may_stand_for_two_tests_is_refused_and_the_filed_id_moves_every_dtype(project):
    dtypes = ["float32", "float16"]
    goldens = [golden(1.0, test=f"test_cast[{source}]", dtype=dtype) for source in dtypes for dtype in dtypes]
    save(project.root / "goldens", goldens, Place(A, HARDWARE[0]))
    files = project.files()
    command(project, "move", f"{A}::test_cast[float32-float16]", f"{A}::test_z[float32-float16]").expect(
        2, "test_cast[float16] or test_cast[float32]"
    )
    assert project.files() == files
    command(project, "move", f"{A}::test_cast[float32]", f"{A}::test_z[float32]").expect(0, "moved 2 goldens")
    assert {key[1] for key in recorded(project)} == {"test_cast[float16]", "test_z[float32]"}
