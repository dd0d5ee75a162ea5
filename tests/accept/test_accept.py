import os
import shutil
import zipfile
from contextlib import ExitStack

import numpy as np
import pytest

from snapshot.accept import artifacts
from snapshot.errors import StoreError
from snapshot.store.model import Place
from support.commands import command
from support.pending import held, leave, zipped
from support.values import PLACE, golden, save

CPU, H100, MI300 = PLACE.hardware, "cuda-sm90-h100", "rocm-gfx942"


@pytest.fixture
def pending(project):
    return project.root / "goldens-pending"


def test_folders_and_zips_of_other_hardware_go_in_with_one_command(project, tmp_path):
    save(project.root / "goldens", [golden(1.0), golden(5.0, test="test_other")], Place(PLACE.file, H100))
    leave(tmp_path / "h100", "test_it", hardware=H100, was=1.0, out=2.0)
    leave(tmp_path / "all" / "shard 1" / "goldens-pending", "test_it", hardware=MI300, out=3.0)
    leave(tmp_path / "all" / "shard 2", "test_deep", file="tests/a/b/test_deep.py", out=4.0)
    archive = zipped(tmp_path / "h100", tmp_path / "h100.zip", prefix="nested/goldens-pending/")
    with zipfile.ZipFile(archive, "a") as more:
        more.writestr("__MACOSX/._x.h5", b"no store")
        more.writestr("folder.h5/", b"")
    sources = project.files("../all"), archive.read_bytes()

    command(project, "accept", archive, tmp_path / "all").expect(0, "accepted 3 goldens", "2 added, 1 changed")

    assert held(project) == {
        (H100, "test_it", "out"): 2.0,
        (H100, "test_other", "out"): 5.0,
        (MI300, "test_it", "out"): 3.0,
        (CPU, "test_deep", "out"): 4.0,
    }
    assert (project.files("../all"), archive.read_bytes()) == sources
    once = project.files()
    command(project, "accept", tmp_path / "all", archive, archive).expect(0, "3 values had been accepted before")
    assert project.files() == once


def test_the_pending_folder_is_emptied_of_what_was_selected(project, pending):
    for hardware in (CPU, H100):
        leave(pending, "test_it", hardware=hardware, logits=1.0, hidden=2.0)
    command(project, "accept", "-k", "logits", "--hardware", "CUDA-*").expect(0, "accepted 1 golden")
    assert held(project) == {(H100, "test_it", "logits"): 1.0}
    assert len(project.pending()) == 3
    command(project, "accept", "-k", "absent").expect(2, "no pending value fits")
    command(project, "accept").expect(0, "accepted 3 goldens")
    command(project, "accept").expect(0, "nothing is pending")


@pytest.mark.parametrize("now", [[golden(9.0)], []], ids=["changed", "deleted"])
def test_a_value_whose_golden_changed_needs_force_and_the_rest_goes_in(project, pending, now):
    save(project.root / "goldens", now)
    leave(pending, "test_it", was=1.0, out=2.0)
    leave(pending, "test_new", out=3.0)
    command(project, "accept").expect(1, "refused test_it.py::test_it out", "--force", "accepted 1 golden")
    assert held(project).get((CPU, "test_it", "out")) == (9.0 if now else None)
    command(project, "accept", "--force").expect(0, "accepted 1 golden")
    assert held(project) == {(CPU, "test_it", "out"): 2.0, (CPU, "test_new", "out"): 3.0}


def test_two_values_for_one_key_must_agree_even_with_force(project, tmp_path):
    leave(tmp_path / "a", "test_it", far=1.0, near=1.0)
    leave(tmp_path / "b", "test_it", far=2.0, near=1.0 + 2**-52)
    results = []
    for sources in (["../a", "../b"], ["../b", "../a", "--force"]):
        shutil.rmtree(project.root / "goldens", ignore_errors=True)
        for _ in range(2):
            command(project, "accept", *sources).expect(1, "refused test_it.py::test_it far", "not within tolerance")
            results.append(project.files())
    assert list(held(project)) == [(CPU, "test_it", "near")]
    assert results == results[:1] * 4


def test_an_older_artifact_does_not_undo_a_newer_one(project, tmp_path):
    leave(tmp_path / "old", "test_it", out=1.0)
    leave(tmp_path / "new", "test_it", was=1.0, out=2.0)
    command(project, "accept", "../old").expect(0)
    command(project, "accept", "../new").expect(0)
    command(project, "accept", "../old").expect(1, "its golden has changed")
    assert held(project) == {(CPU, "test_it", "out"): 2.0}


def test_an_empty_source_is_named(project, tmp_path):
    (tmp_path / "passed").mkdir()
    leave(tmp_path / "failed", "test_it", out=1.0)
    command(project, "accept", "../passed").expect(2, "no pending values in", "passed")
    command(project, "accept", "../passed", "../failed").expect(0, "warning: no pending values in", "accepted 1")


def with_member(name):
    def spoil(folder, path):
        with zipfile.ZipFile(zipped(folder, path), "a") as archive:
            archive.writestr(zipfile.ZipInfo(name), b"x")

    return spoil


def cut_short(folder, path):
    path.write_bytes(zipped(folder, path).read_bytes()[:-40])


def claims_40_gib(folder, path):
    with zipfile.ZipFile(zipped(folder, path), "a") as archive:
        archive.writestr("large.h5", b"x")
        archive.getinfo("large.h5").file_size = 40 << 30


def flip_a_number(folder):
    (file,) = folder.rglob("*.h5")
    before = file.read_bytes()
    after = before.replace(np.float64(1234.5).tobytes(), np.float64(1234.75).tobytes())
    assert after != before
    file.write_bytes(after)


def damaged_number(folder, path):
    flip_a_number(folder)
    zipped(folder, path)


def damaged_number_in_a_folder(folder, path):
    flip_a_number(folder)
    folder.rename(path)


def goldens_in_place_of_pending(folder, path):
    save(folder, [golden(1.0)])
    zipped(folder, path)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        *((with_member(name), "outside") for name in ["../x.h5", "a/../../x", "/x.h5", "C:/x.h5", "a\\..\\..\\x.h5"]),
        (with_member("junk\x1b[2J.h5"), "junk\\x1b[2J.h5 in"),
        (lambda _, path: path.write_bytes(b""), "not a zip file"),
        (lambda _, path: path.write_bytes(b"<html>Sign in</html>"), "not a zip file"),
        (lambda folder, path: zipped(folder, path, zipfile.ZIP_BZIP2), "unpack it"),
        (cut_short, "damaged"),
        (claims_40_gib, "32 GiB"),
        (damaged_number, "does not match its digest"),
        (damaged_number_in_a_folder, "does not match its digest"),
        (goldens_in_place_of_pending, "holds no pending values"),
        (lambda *_: None, "does not exist"),
    ],
)
def test_a_bad_artifact_writes_nothing_not_even_from_the_good_one(project, tmp_path, spoil, cause):
    leave(tmp_path / "good", "test_it", out=1.0)
    leave(tmp_path / "bad", "test_it", hardware=MI300, out=np.array([1234.5, 1.0]))
    spoil(tmp_path / "bad", tmp_path / "bad.zip")
    before = sorted(tmp_path.rglob("*"))
    command(project, "accept", "../good", "../bad.zip").expect(2, cause)
    assert sorted(tmp_path.rglob("*")) == before


def test_a_folder_has_the_same_limit_as_a_zip(project, tmp_path, monkeypatch):
    size = leave(tmp_path / "large", "test_it", out=1.0).stat().st_size
    monkeypatch.setattr(artifacts, "MAX_UNPACKED", size - 1)
    command(project, "accept", "../large").expect(2, "too large")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="there are no named pipes")
def test_a_pipe_is_not_waited_for(project, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    command(project, "accept", "../pipe").expect(2, "neither a folder nor a zip file")


def test_no_damaged_byte_in_the_contents_of_a_zip_loses_a_value_silently(tmp_path):
    folder = tmp_path / "run"
    for name in "ab":
        leave(folder, f"test_{name}", out=1.0).rename(folder / f"{name}.h5")
    whole = zipped(folder, tmp_path / "run.zip").read_bytes()
    refused = 0
    for at in range(whole.index(b"PK\x01\x02"), len(whole)):
        (tmp_path / "run.zip").write_bytes(whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :])
        try:
            with ExitStack() as stack:
                values = artifacts.values_in([tmp_path / "run.zip"], stack)
                assert [value.golden.key.test for value in values] == ["test_a", "test_b"], at
        except StoreError:
            refused += 1
    assert refused


def test_a_damaged_store_stays_and_its_values_stay_pending(project, pending):
    path = save(project.root / "goldens", [golden(1.0)])
    path.write_bytes(b"damaged")
    leave(pending, "test_it", was=1.0, out=2.0)
    command(project, "accept", "--force").expect(2, "is damaged")
    assert path.read_bytes() == b"damaged"
    assert len(project.pending()) == 1
