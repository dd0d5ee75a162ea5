"""Leaves that shrink are compressed, and keep every promise that other leaves keep."""

import io
import subprocess
import tracemalloc

import h5py
import ml_dtypes
import numpy as np
import pytest

from snapshot.store import writer
from snapshot.store.model import Golden, Key, with_fresh_statistics
from snapshot.store.reader import Store
from snapshot.values.steps import Step, placed, trace_of
from support.optional import require, require_program
from support.values import golden, save, store_bytes, stored, value


def version(data):
    with h5py.File(io.BytesIO(data)) as file:
        return file.attrs["format_version"]


def plain(data):
    """The first leaf as h5py sees it: its array, its compression and whether it is shuffled."""
    with h5py.File(io.BytesIO(data)) as file:
        dataset = file[min(file)]
        return dataset[()], dataset.compression, dataset.shuffle


def plot(number):
    from matplotlib.figure import Figure
    from matplotlib.image import imread

    figure, rng, x = Figure(), np.random.default_rng(number), np.linspace(0, 6, 100)
    axes = figure.subplots()
    match number % 4:
        case 0:
            axes.plot(x, np.sin(x + number), x, np.cos(x))
        case 1:
            axes.scatter(*rng.normal(size=(2, 60)))
        case 2:
            axes.hist(rng.normal(size=500))
        case 3:
            axes.contourf(np.outer(np.sin(x + number), np.cos(x)))
    figure.savefig(png := io.BytesIO(), format="png")
    return imread(io.BytesIO(png.getvalue()))


def test_plots_take_about_2_mb_for_52():
    require("matplotlib")
    plots = [golden(plot(number), str(number)) for number in range(4)]
    data = store_bytes(plots)
    assert len(data) * 13 < 2.2e6
    assert plain(data)[1:] == ("gzip", False)


@pytest.mark.parametrize("dtype", ["f8", "f4", "?"])
def test_a_triangular_mask_takes_under_100_kb(dtype):
    assert len(store_bytes([golden(np.tri(2048, dtype=dtype))])) < 100_000


def test_smooth_numbers_are_shuffled():
    assert plain(store_bytes([golden(np.arange(100_000))]))[1:] == ("gzip", True)


def test_noise_and_small_leaves_are_not_compressed():
    noise = np.random.default_rng(0).normal(size=(512, 512))
    padded = np.where(np.arange(512) < 64, 0, noise)
    for array in (noise, noise.astype("f4"), noise.astype(ml_dtypes.bfloat16), padded, np.zeros(8192)):
        data = store_bytes([golden(array)])
        assert plain(data)[1] is None


@pytest.mark.parametrize("dtype", ["?", "i2", ">f4", "c16", "g", ml_dtypes.bfloat16])
@pytest.mark.parametrize("shape", [(300_001,), (701, 431), (2, 1, 270_001), (3, 5, 131, 257)])
def test_h5py_and_every_range_give_the_same_numbers(tmp_path, dtype, shape):
    rng = np.random.default_rng(0)
    array = np.asfortranarray(np.resize(rng.integers(0, 3, 997).repeat(50), shape).astype(dtype))
    path = save(tmp_path, [golden(array)])
    found, compression, _ = plain(path.read_bytes())
    assert (version(path.read_bytes()), compression) == (3, "gzip")
    assert np.array_equal(found, array.astype(found.dtype))
    with Store.open(path) as store:
        (leaf,) = store.golden(*store.keys()).value.leaves
    assert np.array_equal(leaf.array(), found)
    for start, stop in [(0, 0), (0, array.size), *np.sort(rng.integers(array.size, size=(5, 2))).tolist()]:
        assert np.array_equal(leaf.numbers_at(start, stop), found.reshape(-1)[start:stop])


def test_h5dump_reads_a_compressed_leaf(tmp_path):
    path = save(tmp_path, [golden(np.arange(100_001))])
    command = [require_program("h5dump"), "-d", "0-test_it-out", "-s", "99998", "-c", "3", path]
    assert "99998, 99999, 100000" in subprocess.check_output(command, text=True)


def test_text_is_compressed_while_it_is_short_enough_to_decode_whole():
    text = "schöner Tag\n" * 10_000
    assert stored(text).leaves[0].text() == text
    assert plain(store_bytes([golden(text)]))[1] == "gzip"
    assert plain(store_bytes([golden(b"a" * (17 << 20))]))[1] is None


def test_compressed_leaves_live_beside_stacks_and_in_traces():
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=9000) if number % 3 else np.full(9000, 1.0 * number) for number in range(60)]
    assert all(map(np.array_equal, (leaf.array() for leaf in stored(arrays).leaves[1:]), arrays))
    trace = trace_of([placed(Step(str(number)), value(np.tri(300)).leaves) for number in range(50)])
    data = store_bytes([Golden(Key("test_it", "out", ""), trace)])
    assert len(data) < 30_000
    assert np.array_equal(Store(io.BytesIO(data), "it").goldens()[0].value.leaves[-1].array(), np.tri(300))


def test_a_rewrite_gives_the_same_bytes():
    goldens = [golden({"mask": np.tri(300), "text": "ab" * 50_000, "small": 1.5})]
    data = store_bytes(goldens)
    assert store_bytes(goldens) == data
    with Store(io.BytesIO(data), "a store") as store:
        assert store_bytes(map(with_fresh_statistics, store.goldens())) == data


def test_memory_does_not_grow_with_the_leaf(tmp_path):
    large = golden(np.broadcast_to(np.arange(1024.0), (8192, 1024)))  # 64 MiB
    tracemalloc.start()
    try:
        with Store.open(save(tmp_path, [large])) as store:
            (leaf,) = store.golden(large.key).value.leaves
        assert sum(block.size for block in leaf.source.blocks()) == leaf.length
        assert leaf.numbers_at(leaf.length - 1, leaf.length) == 1023
        assert tracemalloc.get_traced_memory()[1] < 16 << 20
    finally:
        tracemalloc.stop()


def test_a_format_1_store_is_left_alone_until_a_golden_changes(project, monkeypatch):
    project.test("def test_it(snapshot): snapshot.check(np.tri(400) * float(os.environ['N']))")
    project.update(N=1)
    (path,) = project.root.glob("goldens/*/*.h5")
    with Store.open(path) as store, monkeypatch.context() as patch:
        patch.setattr(writer, "_choose_filters", lambda _: ())
        patch.setattr(writer, "FORMAT_VERSION", 1)
        old = store_bytes(store.goldens(), store.place)
    path.write_bytes(old)
    assert version(old) == 1
    project.update("--all", N=1)
    assert path.read_bytes() == old
    project.update(N=2)
    assert version(path.read_bytes()) == 3
    project.pytest(N=2 + 1e-15).expect(0)
    project.pytest(N=3).expect(1, "80,200 of 160,000 elements")
    project.snapshot("accept").expect(0, "1 changed")
    project.snapshot("verify").expect(0)
