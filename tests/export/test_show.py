import json
import tracemalloc

import ml_dtypes
import numpy as np
import pytest

from snapshot.files.formats import read_file, read_value
from snapshot.values.paths import label_in
from support.commands import command
from support.diffs import CPU, H100, record
from support.meanings import FAMILIES, NEEDS
from support.optional import require
from support.repository import commit, start
from support.values import value

X = np.float32([[0.1, np.nan], [-np.inf, 4]])
HALF = X.astype(ml_dtypes.bfloat16)


def exported(project, obj, name, code=0):
    record(project, out=obj)
    return command(project, "show", "test_it", "--output", name).expect(code)


@pytest.mark.parametrize(
    ("name", "obj", "expected"),
    [
        ("a.NPY", X, X),
        ("a.npy", HALF, HALF.astype("f4")),
        ("a.npz", {"h.0": X, "file": {"b": [1, 2]}, "t": "é"}, {"h.0": X, "file.b": [1, 2], "t": np.array("é")}),
        ("a.safetensors", {"h.0": HALF, "n": 1}, {"h.0": HALF, "n": 1}),
        ("a.json", {"x": X, "n": [None, "a", 2**70]}, {"x": X.astype(float), "n": [None, "a", 2**70]}),
        ("a.csv", X, X.astype(float)),
        ("a.txt", "é\nb", "é\nb"),
        ("a.txt", [[1, 2], [3, 4]], "1 2\n3 4\n"),
    ],
)
def test_what_is_written_reads_back(project, name, obj, expected):
    require(*["safetensors"] * name.endswith("safetensors"))
    exported(project, obj, name)
    assert read_value(project.root / name).digest == value(expected).digest


def test_a_table_and_a_picture_are_written_as_they_were_read(project):
    require("PIL")
    exported(project, np.arange(24, dtype=np.uint8).reshape(2, 4, 3), "a.png")
    project.write("a.csv", ',n,"a,b"\nx,1,é\ny,2,\n')
    for suffix in ("csv", "png"):
        exported(project, read_file(project.root / f"a.{suffix}"), f"b.{suffix}")
        assert (project.root / f"b.{suffix}").read_bytes() == (project.root / f"a.{suffix}").read_bytes()


@pytest.mark.parametrize("family", FAMILIES)
def test_json_and_npz_hold_every_kind_of_value(project, family):
    require(*NEEDS[family])
    base = FAMILIES[family](np.random.default_rng(0))[0]
    exported(project, base, "a.json")
    assert json.loads((project.root / "a.json").read_text("utf-8"))
    exported(project, base, "a.npz")
    held = [leaf for leaf in value(base).leaves if leaf.digest and label_in(leaf.path) not in ("class", "enums")]
    assert len(read_file(project.root / "a.npz")) == len(held)


def test_a_refusal_leaves_the_file_as_it_was(project):
    project.write("a.npy", "mine")
    exported(project, {"a": X, "b": X}, "a.npy", 2).expect(2, "holds one array", "write it as .npz")
    exported(project, X, "a.png", 2).expect(2, "a picture is uint8")
    exported(project, {"a": [1], "b": [1, 2]}, "a.csv", 2).expect(2, "not columns of one length")
    exported(project, X, "a.pkl", 2).expect(2, "must end in one of")
    exported(project, X, "goldens/a.npy", 2).expect(2, "among the goldens")
    record(project, a=1, b=2)
    command(project, "show", "test_it", "--output=a.npy").expect(2, "takes one golden", "test_it b on")
    assert [(path.name, path.read_text()) for path in project.root.glob("*a.*")] == [("a.npy", "mine")]


def test_a_revision_and_the_hardware(project, monkeypatch):
    monkeypatch.setenv("SNAPSHOT_HARDWARE", H100)
    record(start(project), out=1.25)
    record(project, H100, out=2.25)
    commit(project)
    record(project, out=3.25)
    command(project, "show", "test_it", "--rev=HEAD").expect(0, "1.25", "2.25")
    for options, number in (([], 2.25), (["--hardware", CPU], 1.25)):
        command(project, "show", "test_it", "--rev=HEAD", "--output=new/a.json", *options).expect(0)
        assert read_file(project.root / "new/a.json") == number


def test_a_large_golden_is_summarised_without_being_read(project):
    record(project, out=np.random.default_rng(0).random(1 << 20))
    command(project, "show", "test_it")
    tracemalloc.start()
    shown = command(project, "show", "test_it").expect(0, "float64 (1048576,)", "8.4 MB", "--output FILE")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(shown.stdout) < 500
    assert peak < 1 << 20
