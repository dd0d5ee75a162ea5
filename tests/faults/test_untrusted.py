"""Stores and pending files that someone has shaped, with digests that fit. Processes run under a cap."""

import os
import zlib

import h5py
import numpy as np
import pytest

pytest.importorskip("resource")

from snapshot.compare.tolerance import Policy
from snapshot.compare.verdict import compare
from snapshot.errors import StoreError
from snapshot.store.model import Place
from snapshot.store.pending import Pending, write_pending
from snapshot.store.reader import Store
from snapshot.values.tree import MAX_DEPTH, MAX_LEAVES
from support.doctor import DATASET, DIGEST, KIND, LENGTH, ROW, SHAPE, STATISTICS, doctoring, put
from support.faults import capped
from support.values import PLACE, golden, save, store_bytes, value

HERE = PLACE.hardware
RIGHT = np.arange(1.0, 5.0)
TEST = "def test_it(snapshot): snapshot.check(np.arange(1.0, 5.0) + float(os.environ['BY']), name='out')"


def entry(changes):
    def doctor(store):
        for field, given in changes.items():
            store.leaf[field] = given

    return doctor


def statistic(number, given):
    return lambda store: store.leaf[STATISTICS].__setitem__(number, given)


def dataset(make):
    """Put something else under the dataset's name. What it leads to is a pipe, so following it would hang."""

    def doctor(store):
        name, pipe = store.leaf[DATASET], f"{store.file.filename}.pipe"
        os.mkfifo(pipe)
        del store.file[name]
        make(store.file, name, pipe)

    return doctor


def virtual(file, name, pipe):
    layout = h5py.VirtualLayout((4,), "f8")
    layout[:] = h5py.VirtualSource(pipe, "data", (4,))
    file.create_virtual_dataset(name, layout)


def encoded(kind, shape, data):
    def doctor(store):
        digest = put(store.file, store.leaf[DATASET], data)
        entry({KIND: kind, SHAPE: shape, LENGTH: len(data), DIGEST: digest, STATISTICS: None})(store)

    return doctor


def tree(containers):
    def doctor(store):
        store.details[0]["leaves"] = containers

    return doctor


def shared_data(store):
    """Two thousand leaves, each of the same 2 MiB."""
    digest = put(store.file, store.leaf[DATASET], bytes(2 << 20))
    leaves = [[f"[{n}]", "bytes", [], 2 << 20, digest, store.leaf[DATASET], None, None] for n in range(2000)]
    store.details[0]["leaves"] = [["", "sequence", [2000]], *leaves]


def emptied(store):
    digest = store.leaf[DIGEST]
    encoded("text", [], b"")(store)
    store.leaf[DIGEST] = digest


ZEROS = np.zeros(1 << 14)


def compressed(doctor=None, chunk=None, skipped_filters=0, **options):
    """Make the leaf a compressed one, as another program might, and then doctor it."""

    def make(store):
        name, leaf = store.leaf[DATASET], golden(ZEROS).value.leaves[0]
        del store.file[name]
        made = store.file.create_dataset(name, **{"shape": ZEROS.shape, **ONE_CHUNK, **options})
        if chunk:
            made.id.write_direct_chunk((0,), chunk, skipped_filters)
        elif chunk is None:
            made[: ZEROS.size] = ZEROS
        store.leaf[SHAPE:] = [leaf.shape, leaf.length, leaf.digest, name, None, [0, 0, 0, 0, 0, 0]]
        if doctor:
            doctor(store)

    return make


def shared_chunks(store):
    store.details[0]["leaves"] = [["", "sequence", [9000]], *([f"[{n}]", *store.leaf[KIND:]] for n in range(9000))]


ONE_CHUNK = {"dtype": "f8", "chunks": ZEROS.shape, "compression": 6}
PACKED_ZEROS = zlib.compress(ZEROS)
WRONG_SIZE = "is damaged: .* does not unpack to its stated size"
REPACK = "; replace it with the copy that `h5repack"
COMPRESSED = {
    "a bomb": (compressed(chunk=zlib.compress(bytes(8 << 20))), WRONG_SIZE),
    "a short chunk": (compressed(chunk=zlib.compress(ZEROS[1:])), WRONG_SIZE),
    "an unfinished chunk": (compressed(chunk=PACKED_ZEROS[:-2]), WRONG_SIZE),
    "a stowaway": (compressed(chunk=PACKED_ZEROS + b"more"), WRONG_SIZE),
    "a skipped filter": (compressed(chunk=PACKED_ZEROS, skipped_filters=1), WRONG_SIZE),
    "no chunk": (compressed(chunk=b""), "is damaged: the data of test_it out cannot be read"),
    "other numbers": (compressed(chunk=zlib.compress(ZEROS + 1)), "is damaged: .* does not match its digest"),
    "another filter": (compressed(compression="lzf"), f"other filters than shuffle and gzip{REPACK}"),
    "a vast chunk": (compressed(chunk=b"x", chunks=(2**28,), maxshape=(None,)), f"more than 32 MiB{REPACK}"),
    "a vast dataset": (compressed(shape=(2**40,)), "is damaged: .* more data than the file holds"),
    "countless chunks": (compressed(chunk=b"x", shape=(2**17,), chunks=(1,), maxshape=(None,)), "more chunks than"),
    "shared chunks": (compressed(shared_chunks), "is damaged: .* more data than the file holds"),
    "4 GiB from nothing": (compressed(entry({SHAPE: [2**29], LENGTH: 2**29})), "more data than the file holds"),
    "a compressed row": (compressed(entry({ROW: 0})), "is damaged: .* shape"),
    "a long text": (
        compressed(entry({KIND: "text", SHAPE: [], LENGTH: 17 << 20, STATISTICS: None})),
        f"more than 16 MiB{REPACK}",
    ),
}

DOCTORS = {
    "external link": (dataset(lambda file, name, pipe: file.update({name: h5py.ExternalLink(pipe, "data")})), "link"),
    "soft link": (dataset(lambda file, name, _: file.update({name: h5py.SoftLink(name)})), "link"),
    "external storage": (
        dataset(lambda file, name, pipe: file.create_dataset(name, (4,), "f8", external=[(pipe, 0, 32)])),
        "outside the file",
    ),
    "virtual": (dataset(virtual), "virtual"),
    "unwritten": (dataset(lambda file, name, _: file.create_dataset(name, (4,), "f8")), "not in the file"),
    "no extent": (dataset(lambda file, name, _: file.update({name: h5py.Empty("f8")})), "cannot be read"),
    "a group": (dataset(lambda file, name, _: file.create_group(name)), "cannot be read"),
    "another type": (dataset(lambda file, name, _: file.update({name: RIGHT.view("i8")})), "does not hold"),
    "a path": (entry({DATASET: "/index/../details"}), "link"),
    "a row": (entry({ROW: 0}), "shape"),
    "a negative row": (entry({ROW: -1}), "cannot exist"),
    "4 GiB": (entry({SHAPE: [2**29], LENGTH: 2**29}), "more data than the file holds"),
    "16 GiB": (entry({SHAPE: [2**31], LENGTH: 2**31}), "larger than 8 GiB"),
    "vast and empty": (entry({SHAPE: [0, 2**33, 2**33], LENGTH: 0}), "cannot exist"),
    "shared data": (shared_data, "more data than the file holds"),
    "objects": (entry({KIND: "object"}), "no dtype"),
    "no unit": (entry({KIND: "datetime64[0s]", STATISTICS: None}), "cannot exist"),
    "an escape": (entry({DIGEST: "\x1b[2J"}), "cannot exist"),
    "no statistics": (entry({STATISTICS: []}), "cannot exist"),
    "infinite scale": (statistic(3, np.inf), "cannot exist"),
    "vast mean": (statistic(2, 10**400), "cannot exist"),
    "NaN": (statistic(0, np.nan), "cannot exist"),
    "negative NaNs": (statistic(4, -(10**9)), "cannot exist"),
    "options": (lambda store: store.details[0].update(options=[{"atol": np.nan}]), "options"),
    "provenance": (lambda store: store.index.update(setups=[{"numpy": 2}]), "Expected `str`"),
    "no UTF-8": (encoded("text", [], b"\xff"), "cannot be decoded"),
    "no texts": (encoded("text_array", [2], b"[1,{}]"), "cannot be decoded"),
    "too few texts": (encoded("text_array", [2**40], b'["a"]'), "cannot be decoded"),
    "deep JSON": (encoded("bigint", [1], b"[" * 100_000), "cannot be decoded"),
    "emptied": (emptied, "does not match its digest"),
    "deep": (tree([["[0]" * level, "sequence", [1]] for level in range(MAX_DEPTH + 2)]), "levels of nesting"),
    "wide": (
        tree([["", "sequence", [1]], *([f"[{n}]", "none", []] for n in range(MAX_LEAVES + 1))]),
        "100,000 leaves",
    ),
    "half a generation": (tree([["", "generation", []]]), "malformed"),
    "a key twice": (lambda store: store.index["goldens"].append(store.index["goldens"][0]), "key twice"),
    "hardware": (lambda store: store.index.update(hardware="../../out"), "no hardware id"),
    **{
        f"file {number}": (lambda store, file=file: store.index.update(file=file), "outside the project")
        for number, file in enumerate(
            ["../out.py", "/out.py", "a/../../out.py", "..\\out.py", "C:x.py", "\0", "\ud800"]
        )
    },
}


def leave(project, file="test_it.py", obj=RIGHT):
    value = Pending(Place(file, HERE), golden(obj), f"{file}::test_it", None)
    return write_pending(project.root / "goldens-pending", [value])


def test_a_doctored_store_passes_nothing_and_verify_names_it(project):
    """The value is one step from the golden, so the verdict has to read the store."""
    for number, (doctor, _) in enumerate(DOCTORS.values()):
        project.test(TEST, file := f"test_{number}.py")
        with doctoring(save(project.root / "goldens", [golden(RIGHT)], Place(file, HERE))) as store:
            doctor(store)
    project.test(TEST)
    save(project.root / "goldens", [golden(RIGHT)])
    run = project.pytest("--tb=long", BY=1e-15, hardware=HERE, fault=capped)
    run.expect(1, f"{len(DOCTORS)} failed, 1 passed")
    assert "Error" not in run.output
    findings = project.snapshot("verify", fault=capped).expect(1, f"{len(DOCTORS)} findings").output
    for number, (name, (_, cause)) in enumerate(DOCTORS.items()):
        (finding,) = (line for line in findings.splitlines() if line.startswith(f"goldens/test_{number}/"))
        assert cause in finding.partition(" is damaged: ")[2], name
    assert "\x1b" not in run.output + findings


@pytest.mark.parametrize("name", COMPRESSED)
def test_a_doctored_compressed_leaf_is_neither_compared_nor_copied(tmp_path, name):
    doctor, cause = COMPRESSED[name]
    with doctoring(path := save(tmp_path, [golden(RIGHT)])) as store:
        doctor(store)
    for use in (lambda one: compare(one.value, value(ZEROS + 1e-300), Policy()), lambda one: store_bytes([one])):
        with Store.open(path) as store, pytest.raises(StoreError, match=cause):
            use(store.goldens()[0])


def test_many_names_for_one_large_dataset_are_refused(tmp_path):
    """Each leaf is only a row of it, but each name would cost as much as the whole."""
    with doctoring(path := save(tmp_path, [golden(np.zeros(4))])) as store:
        stack = store.file.create_dataset("stack", data=np.zeros((1 << 19, 4)), chunks=(1 << 15, 4), compression=9)
        store.file.update({str(n): stack for n in range(99)})
        rows = [[f"[{n}]", *store.leaf[KIND:DATASET], str(n), 0, store.leaf[STATISTICS]] for n in range(99)]
        store.details[0]["leaves"] = [["", "sequence", [99]], *rows]
    with Store.open(path) as store:
        _, first, *others = store.goldens()[0].value.leaves
        assert not first.array().any()
        with pytest.raises(StoreError, match="more data than the file holds"):
            [leaf.array() for leaf in others]


def test_the_compressed_leaf_is_sound_until_it_is_doctored(tmp_path):
    with doctoring(path := save(tmp_path, [golden(RIGHT)])) as store:
        compressed()(store)
    with Store.open(path) as store:
        assert np.array_equal(store.goldens()[0].value.leaves[0].array(), ZEROS)


def test_a_pending_file_that_is_doctored_to_name_a_file_inside_is_written_there(project):
    with doctoring(leave(project)) as store:
        store.index.update(file="out.py")
    project.snapshot("accept", "--force", fault=capped).expect(0)
    assert list(project.root.parent.rglob("out*")) == [project.root / "goldens/out"]


def test_a_doctored_pending_file_is_not_accepted(project):
    doctors = {
        **DOCTORS,
        "a bomb": (COMPRESSED["a bomb"][0], "does not unpack to its stated size"),
        "replaces": (lambda store: store.index["pending"].update(replaces=[[]]), "no pending values"),
    }
    for name, (doctor, cause) in doctors.items():
        with doctoring(path := leave(project)) as store:
            doctor(store)
        assert cause in project.snapshot("accept", "--force", fault=capped).expect(2).output, name
        path.unlink()
    assert not project.files()
    assert not list(project.root.parent.rglob("out*"))


def test_a_wrong_scale_is_found_by_verify_and_left_behind_by_accept(project):
    project.test(TEST)
    with doctoring(leave(project)) as store:
        statistic(3, 1e30)(store)
    project.snapshot("accept").expect(0)
    project.pytest(BY=0.01, hardware=HERE).expect(1, "4 of 4 elements")
    project.snapshot("verify").expect(0)
    with doctoring(project.root / f"goldens/test_it/{HERE}.h5") as store:
        statistic(3, 1e30)(store)
    project.snapshot("verify").expect(1, "wrong statistics")


# The control is in this test: the store passes before its index grows.
def test_an_index_that_would_not_fit_in_memory_is_refused(project):
    path = save(project.root / "goldens", [golden(RIGHT)])
    project.snapshot("verify", fault=capped).expect(0)
    for size, cause in [(2 << 30, "larger than 1 GiB"), (1 << 29, "its index does not")]:
        with h5py.File(path, "r+") as file:
            del file["index"]
            file.create_dataset("index", (size,), "u1")[-1] = 1  # a sparse file
        project.snapshot("verify", fault=capped).expect(1, cause)
    path.unlink()


@pytest.mark.parametrize("name", [f"{HERE}.txt", f".{HERE}.h5.tmp", f".{HERE}.txt.tmp", f"{HERE}.h5"])
def test_a_linked_file_is_replaced_and_not_written_through(project, tmp_path, name):
    project.test(TEST)
    outside = save(tmp_path / "outside", [golden(RIGHT)])
    before = outside.read_bytes()
    link = project.root / "goldens/test_it" / name
    link.parent.mkdir(parents=True)
    link.symlink_to(outside)
    project.update(BY=1, hardware=HERE)
    project.snapshot("verify").expect(0)
    assert outside.read_bytes() == before


@pytest.mark.parametrize(
    ("name", "target", "code"),
    [
        ("goldens/test_it", "", 1),
        ("goldens-pending/.lock", "new", 1),
        ("goldens-pending/.gitignore", "new", 0),
        ("goldens-pending/test_it", "", 0),
    ],
)
def test_nothing_is_written_through_a_link_that_leads_out(project, tmp_path, name, target, code):
    project.test(TEST)
    (outside := tmp_path / "outside").mkdir()
    (link := project.root / name).parent.mkdir()
    link.symlink_to(outside / target)
    project.pytest(BY=0).expect(1)
    assert not list(outside.iterdir())
    project.snapshot("update", BY=0).expect(code, "through a link" if code else "1 added")
    assert not list(outside.iterdir())


def test_a_place_that_cannot_be_written_does_not_stop_the_others(project):
    (project.root / "goldens").mkdir()
    (project.root / "goldens/loop").symlink_to("loop")
    notes = project.write("goldens/README.md", "ours")
    for file in ("loop/test_it.py", "README.md/test_it.py", "x" * 300 + ".py"):
        with doctoring(leave(project)) as store:
            store.index["file"] = file
    leave(project, "z/test_it.py")
    assert project.snapshot("accept").expect(2, "1 added").output.count("cannot write") == 3
    assert notes.read_text() == "ours"


# The control is in this test: a value that fits is recorded.
def test_values_over_a_limit_are_refused_by_name(project):
    project.test("""
        def nested(levels):
            return [nested(levels - 1), None] if levels else None

        VALUES = {
            "fits": lambda: [nested(63), *[None] * 1000],
            "deep": lambda: nested(65),
            "loop": lambda: (loop := [], loop.append(loop))[0],
            "wide": lambda: [[None] * 10**4] * 10**5,
            "large": lambda: np.broadcast_to(np.float32(0), 2**31 + 1),
            "parts": lambda: [np.broadcast_to(np.float32(0), 2**30)] * 3,
            "lists": lambda: [[[0.0] * 10**4] * 10**4] * 10**4,
        }

        @pytest.mark.parametrize("name", VALUES)
        def test_it(snapshot, name):
            snapshot.check(VALUES[name]())
    """)
    result = project.snapshot("update", "-rN", fault=capped).expect(1, "6 failed, 1 passed", "1 added")
    limits = {"64 levels of nesting": 2, "100,000 leaves": 1, "larger than 8 GiB": 3}
    assert {limit: result.output.count(limit) for limit in limits} == limits
    project.snapshot("verify").expect(0)
