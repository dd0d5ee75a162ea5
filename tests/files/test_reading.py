"""Files as people save them give the value of the clean one, or a message that names the cause."""

import io
import sys
import zipfile
from contextlib import nullcontext
from types import SimpleNamespace

import h5py
import ml_dtypes
import numpy as np
import pytest

from snapshot.errors import SnapshotError
from snapshot.files.formats import read_file, read_value
from support.optional import require
from support.values import passes, report, value

X = np.arange(6, dtype=np.float32).reshape(2, 3) / 4
CSV = "step,loss,note,ok\n1,0.5,a,True\n2,,,False\n"


def holds(path, obj):
    return read_value(path).digest == value(read_file(path)).digest == value(obj).digest


def written(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def npy(array, **options):
    np.save(out := io.BytesIO(), array, **options)
    return out.getvalue()


def claiming(shape):
    np.lib.format.write_array_header_1_0(out := io.BytesIO(), {"descr": "<f8", "fortran_order": False, "shape": shape})
    return out.getvalue()


def zipped(content):
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        archive.writestr("a.npy", content)
    return out.getvalue()


@pytest.mark.parametrize("array", [X, np.asfortranarray(X), X.astype(">f4")])
def test_any_layout_of_an_array(tmp_path, array):
    assert holds(written(tmp_path / "X.NPY", npy(array)), X)
    np.savez_compressed(tmp_path / "x.npz", **{"layers.0": array, "word": np.array(["a", "bc"])})
    assert holds(tmp_path / "x.npz", {"layers.0": X, "word": np.array(["a", "bc"])})


@pytest.mark.parametrize(
    "text",
    [
        CSV.replace("\n", "\r\n"),
        "\ufeff" + CSV,
        CSV.replace(",", ";"),
        CSV.replace(",", "\t"),
        "\n" + CSV.replace("\n", "\n\n"),
        CSV.rstrip(),
        "sep=;\n" + CSV.replace(",", ";"),
        '\ufeff"sep=|"\r\n' + CSV.replace(",", "|"),
        "sep=,,,\n" + CSV,
        CSV.replace(",", ", ") + "  \n",
        '"step" , "loss" , "note" , "ok"\n1 , 0.5 , "a" , True \n2 , , , False\n',
        CSV.replace(",", ";").replace(".", ","),
        CSV.replace(",", "\t").replace(".", ","),
        CSV.replace("\n", ",\n"),
        CSV.replace("2,,", "2,NA,").replace("True", "TRUE"),
        ',"step",loss,note,ok\n0,1,5e-1,"a",True\n1,2,nan,,False\n',
    ],
)
def test_any_spelling_of_a_table(tmp_path, text):
    assert holds(written(tmp_path / "A.CSV", text), read_file(written(tmp_path / "clean.csv", CSV)))


def test_a_csv_is_the_table_that_a_frame_is(tmp_path):
    require("pandas")
    import pandas as pd

    frame = pd.DataFrame({"step": [1, 2**53 + 1], "loss": [0.1, np.nan], "note": ["a", None], "ok": [True, False]})
    for one in (frame, frame.set_axis(["x", "y"])):
        one.to_csv(tmp_path / "a.csv")
        assert holds(tmp_path / "a.csv", one)


def test_a_csv_without_a_header_is_an_array(tmp_path):
    np.savetxt(tmp_path / "a.csv", X, delimiter=",")
    assert holds(tmp_path / "a.csv", X.astype(float))
    assert holds(written(tmp_path / "b.csv", "1\n2\n"), [1, 2])
    assert holds(written(tmp_path / "c.csv", "1,NA,\n2,3,\n"), [[1.0, np.nan], [2.0, 3.0]])


def test_a_row_of_whitespace_is_data(tmp_path):
    vocabulary = "token,text\nthe,the\n"
    without = value(read_file(written(tmp_path / "a.csv", vocabulary)))
    for row in (" , \n", '"\n","\t"\n'):
        assert value(read_file(written(tmp_path / "b.csv", vocabulary + row))).leaves[0].shape == (2, 2)
    assert without.leaves[0].shape == (1, 2)


def test_json_and_text(tmp_path):
    assert holds(written(tmp_path / "a.json", '\ufeff{"a": [1.5, NaN], "b": null}'), {"a": [1.5, np.nan], "b": None})
    assert holds(written(tmp_path / "a.txt", "\ufeffé\r\nb"), "é\nb")


@pytest.mark.parametrize("name", ["a.json", "a.yml"])
def test_a_list_of_numbers_that_holds_a_float_is_an_array_of_floats(tmp_path, name):
    if name == "a.yml":
        require("ruamel.yaml")
    for text, meant in {
        "[0, 1.5]": [0.0, 1.5],
        '[{"m": [[0, 1], [2, 0.5]], "n": 3}]': [{"m": [[0.0, 1.0], [2.0, 0.5]], "n": 3}],
        "[[1, 2, 3], [0, 0.5], []]": [[1, 2, 3], [0.0, 0.5], []],
        "[1, 2]": [1, 2],
        "[true, 1, 0.5]": [True, 1, 0.5],
        f"[{2**53 + 1}, 0.5]": [2**53 + 1, 0.5],
    }.items():
        assert holds(written(tmp_path / name, text), meant), text


def test_hdf5_keeps_groups_and_attributes(tmp_path):
    def made(name, **attrs):
        with h5py.File(tmp_path / name, "w") as file:
            file.create_dataset("run/x", data=X, compression="gzip")
            for path, unit in attrs.items():
                file["run" if path == "group" else "run/x"].attrs["unit"] = unit
        return tmp_path / name

    assert holds(made("a.h5"), {"run": {"x": X}})
    for where in ("group", "dataset"):
        assert "km" in report(read_file(made("a.h5", **{where: "m"})), read_file(made("b.h5", **{where: "km"})))
    with h5py.File(tmp_path / "huge.h5", "w") as file:
        file.create_dataset("x", (1 << 40,), "f4", chunks=(8,))
    with pytest.raises(SnapshotError, match=r"describes 4,096\.0 GiB"):
        read_file(tmp_path / "huge.h5")


def test_a_checkpoint_on_disk_is_the_one_in_memory(tmp_path):
    require("safetensors")
    from safetensors.numpy import save_file

    long = np.random.default_rng(0).random(70_000)
    dtypes = np.float64, np.float16, np.int8, np.bool_, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn
    tensors = {f"h.{at}": long.astype(dtype) for at, dtype in enumerate(dtypes)} | {"none": X[:0], "one": X[0, 1, ...]}
    save_file(tensors, path := tmp_path / "a.safetensors")
    assert holds(path, tensors)
    assert read_value(path).leaves[1].source.read(5, 9).tolist() == long[5:9].tolist()
    with pytest.raises(SnapshotError, match=r"cannot read .*header"):
        read_value(written(path, path.read_bytes()[:-1]))


def test_a_picture(tmp_path):
    require("PIL")
    from PIL import Image

    image = Image.fromarray(np.arange(36, dtype=np.uint8).reshape(3, 4, 3))
    image.save(path := tmp_path / "a.png")
    assert holds(path, image)
    with pytest.raises(SnapshotError, match="truncated"):
        read_file(written(path, path.read_bytes()[:50]))


def test_fits_keeps_what_its_header_says(tmp_path):
    require("astropy")
    from astropy.io import fits

    fits.writeto(tmp_path / "a.fits", X)
    assert holds(tmp_path / "a.fits", X)
    fits.writeto(tmp_path / "b.fits", X, fits.Header({"BUNIT": "Jy"}))
    assert holds(tmp_path / "b.fits", {"header": {"BUNIT": "Jy"}, "data": X})
    assert not passes(read_file(tmp_path / "a.fits"), read_file(tmp_path / "b.fits"))


BAD = {
    "objects.npy": (npy(np.array([{}]), allow_pickle=True), "only pickle can read"),
    "objects.npz": (zipped(npy(np.array([{}]), allow_pickle=True)), "only pickle can read"),
    "cut.npy": (npy(X)[:-1], "cut short"),
    "two.npy": (npy(X) * 2, "goes on after its first array"),
    "huge.npy": (claiming((1 << 40,)), "a value may have 8"),
    "huge.npz": (zipped(claiming((1 << 29,))), "cut short"),
    "cut.npz": (zipped(npy(X))[:-30], "not a zip file"),
    "lfs.npy": (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    "a.pkl": (b"\x80\x04N.", "not text in UTF-8, and its name ends in none of .npy"),
    "a.bin": (bytes(8), "not text in UTF-8"),
    "twice.json": ('{"a": 1, "a": 2}', "the key 'a' twice"),
    "deep.json": ("[" * 100_000, "recursion"),
    "code.yml": ("!!python/object/apply:os.getcwd []", "could not determine a constructor"),
    "empty.csv": ("", "it is empty"),
    "comma.csv": ('a,b\n"1,234",2\n', "'1,234' may mark decimals or thousands"),
    "comma.tsv": ("a\tb\n1,234\t2\n", "'1,234' may mark decimals or thousands"),
    "both.csv": ("a;b\n1,5;2.500\n", "'1,5' may mark decimals or thousands"),
    "latin.csv": ("é".encode("latin-1"), "not UTF-8"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name):
    content, cause = BAD[name]
    if name.endswith(".yml"):
        require("ruamel.yaml")
    with pytest.raises(SnapshotError) as refusal:
        read_file(written(tmp_path / name, content))
    assert name in str(refusal.value)
    assert cause in str(refusal.value)


@pytest.mark.parametrize(
    ("name", "module", "needed"),
    [
        ("a.png", "PIL.Image", "pillow"),
        ("a.safetensors", "safetensors", "safetensors"),
        ("a.yml", "ruamel.yaml", "ruamel.yaml"),
        ("a.nc", "netCDF4", "netCDF4"),
        ("a.mat", "scipy.io", "scipy"),
        ("a.parquet", "pyarrow.parquet", "pyarrow"),
    ],
)
def test_a_missing_library_is_named(tmp_path, monkeypatch, name, module, needed):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(SnapshotError, match=f"run: pip install {needed}"):
        read_value(written(tmp_path / name, ""))


def test_an_old_safetensors_is_named(tmp_path, monkeypatch):
    old = SimpleNamespace(safe_open=lambda *_: nullcontext(object()))
    monkeypatch.setitem(sys.modules, "safetensors", old)
    with pytest.raises(SnapshotError, match=r"needs safetensors 0\.6 or newer"):
        read_value(written(tmp_path / "a.safetensors", ""))


@pytest.mark.parametrize(
    "text",
    [
        "Run 1\n" + CSV,
        CSV + "# done\n",
        CSV + ",,,\n",  # This is how pandas saves a row of NaN, and a spreadsheet a blank row.
        CSV + '3,"',
        "1.5 2\n3 4\n",
        "# a b\n1.5 2\n",
        "1,2\n3,x\n",
        "H,0.25\nO,1.5\n",
    ],
)
def test_a_csv_that_is_not_one_table_is_its_text(tmp_path, text):
    assert read_file(written(tmp_path / "a.csv", text)) == text


def test_other_names_and_spellings_of_numbers(tmp_path):
    clean = read_file(written(tmp_path / "a.csv", "a,b\n-1,-2.5\n"))
    assert holds(written(tmp_path / "a.CSV.ref", "a,b\n\N{MINUS SIGN}1,\N{MINUS SIGN}2.5\n"), clean)
    assert holds(written(tmp_path / "a.tsv", "a\tb\n-1\t-2.5\n"), clean)
    assert holds(written(tmp_path / "b.csv", "1,5;2,500\n"), [[1.5, 2.5]])
    assert holds(written(tmp_path / "run.json.log", "[1]"), "[1]")


def test_yaml_is_that_of_version_1_2(tmp_path):
    require("ruamel.yaml")
    found = read_file(written(tmp_path / "a.yml", "{a: 1e+09, b: 1.5e10, c: NO, d: 010}"))
    assert value(found).digest == value({"a": 1e9, "b": 1.5e10, "c": "NO", "d": 10}).digest


def test_yaml_drops_no_repeated_key(tmp_path):
    require("ruamel.yaml")
    with pytest.raises(SnapshotError, match='duplicate key "a"'):
        read_file(written(tmp_path / "a.yml", "top: {a: 1, a: 2}"))
    merged = read_file(written(tmp_path / "b.yml", "1: &one {a: 1}\n'1': {<<: *one, a: 2}"))
    assert merged == {1: {"a": 1}, "1": {"a": 2}}
