import base64
import io
import re
import tracemalloc

import numpy as np
import pytest

from snapshot import Generation
from snapshot.compare.tolerance import Policy
from snapshot.compare.verdict import compare
from snapshot.report.finding import Finding
from support.optional import require
from support.values import stored, value

require("PIL")

from PIL import Image  # noqa: E402

from snapshot.report.page.figures import figures_of  # noqa: E402
from snapshot.report.page.images import GREYS, NOT_FINITE, SHADES, Picture, picture_of  # noqa: E402

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def figures(was, now):
    old, new = value(was), value(now)
    return figures_of(Finding(old, new, compare(old, new, Policy()).differences))


def added(obj):
    return figures_of(Finding(None, stored(obj)))


def pixels(figure):
    """For a map, these are its shades."""
    return [np.array(Image.open(io.BytesIO(base64.b64decode(one.address.split(",")[1])))) for one in figure.panels]


def points(path):
    return np.array(path.removeprefix("M").removesuffix("h0").split(), float).reshape(-1, 2)


def test_one_outlier_among_millions_shows_in_its_place_without_a_copy_of_the_array():
    was = np.full((4, 480, 3200), 2, np.float32)
    now = was.copy()
    now[3, 479, 1600], now[0, 0, 0] = 4, np.nextafter(np.float32(2), np.float32(3))
    tracemalloc.start()
    (figure,) = figures(was, now)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < was.nbytes / 4
    golden, actual, error = pixels(figure)
    assert np.argwhere(error != GREYS).tolist() == [[0, 0], [63, 48]]
    assert (figure.panels[2].scale.ends[1], actual[63, 48], golden[63, 48]) == ("2", SHADES - 1, 0)
    first, *between, last = figure.bars
    assert (first.within, first.outside, last.within, last.outside) == (1, 0, 0, 1)
    assert first.low <= 2**-22 < first.high and last.low <= 2 < last.high
    assert not any(bar.within or bar.outside for bar in between)


def test_nan_has_a_colour_of_its_own_and_masks_do_not_set_the_range():
    (figure,) = figures(np.array([[-1e9, 0, 1], [2, np.nan, 2]]), np.array([[-1e9, 0, np.nan], [2, np.nan, 2]]))
    _, actual, error = pixels(figure)
    assert figure.panels[0].scale.ends == ("\u2264 0", "2")
    assert actual.tolist() == [[0, 0, SHADES], [SHADES - 1, SHADES, SHADES - 1]]
    assert np.argwhere(error != GREYS).tolist() == [[0, 2]] and error[0, 2] == SHADES


def test_labels_tell_the_ends_apart_and_no_figure_is_empty():
    was = np.linspace(1000, 1001, 60).reshape(6, 10)
    (figure,) = figures(was, np.where(was == was[2, 3], np.nan, was))
    assert [panel.scale.ends for panel in figure.panels] == [("1000", "1001")] * 2 + [("only NaN or infinity",)]
    assert figure.bars == figures(was, was + 0.3)[0].bars == ()
    (series,) = figures(1000 + np.linspace(0, 1e-3, 9), 1000 + np.linspace(1e-3, 0, 9))
    assert len({tick.label for tick in series.up}) == len(series.up) > 1


@pytest.mark.parametrize("dtype", ["?", "i1", "u8", "f2", "f8", "g", "c8"])
def test_the_extremes_of_every_dtype_can_be_drawn(dtype):
    for shape in [(2,), (101,), (700, 1), (3, 1, 200), (16, 16, 3)]:
        was, now = np.zeros(shape, dtype), np.zeros(shape, dtype)
        limits = (np.iinfo if was.dtype.kind in "iu" else np.finfo)(dtype) if dtype != "?" else None
        was.flat[-1], now.flat[-1] = (limits.min, limits.max) if limits else (False, True)
        (figure,) = figures(was, now)
        if hasattr(figure, "panels"):
            assert np.count_nonzero(pixels(figure)[2] < GREYS) == 1
        elif hasattr(figure, "rows"):
            assert [row.labels for row in figure.rows] == [("[1]",)]
        else:
            assert figure.departure.at == 100 and "n" not in "".join([*figure.lines.values(), figure.difference])


def test_a_loss_curve_is_two_lines_with_its_departure_marked():
    was = np.linspace(3, 1, 60)
    (figure,) = figures(was, was + 0.01 * np.maximum(0, np.arange(60) - 23))
    golden, actual, difference = map(points, (*figure.lines.values(), figure.difference))
    assert len(golden) == 60 and np.flatnonzero(golden[:, 1] != actual[:, 1])[0] == 24
    assert (difference[:24, 1] == 100).all() and difference[-1, 1] == 0
    assert figure.departure == (round(100 * 24 / 59, 2), "departs at index 24")


def test_a_long_series_keeps_its_spike_and_breaks_at_nan():
    was = np.ones(200_000)
    now = was.copy()
    now[150_001], now[20_000:30_000] = 5, np.nan
    (figure,) = figures(was, now)
    before, after = map(points, figure.lines["actual"].split("M")[1:])
    assert before[:, 0].max() < 100 < 150 <= after[:, 0].min() and figure.not_finite
    assert after[after[:, 1] == 0, 0].tolist() == [753]


@pytest.mark.parametrize(
    ("shape", "fill", "expected"),
    [
        ((96, 128, 3), -2.0, Picture(1, 96, 128, 3)),
        ((5, 3, 32, 48), 0.5, Picture(5, 32, 48, 3, True)),
        ((4, 32, 48), 0.5, Picture(1, 32, 48, 4, True)),
        ((28, 28), np.uint8(7), Picture(1, 28, 28, 1)),
        ((28, 28), -0.5, None),
        ((1, 4, 16, 16), 1 / 16, None),
        ((3, 20, 768), 0.5, None),
        ((1000, 3), 0.5, None),
        ((32, 32, 3), 1j, None),
        ((0, 32, 32, 3), 0.5, None),
    ],
)
def test_which_arrays_are_pictures(shape, fill, expected):
    assert picture_of(value(np.full(shape, fill)).leaves[0]) == expected


def disc(column):
    rows, columns = np.mgrid[:96, :128]
    inside = (rows - 48) ** 2 + (columns - column) ** 2 < 300
    return np.where(inside[..., None], [255, 200, 40], [10, 20, 90]).astype(np.uint8)


@pytest.mark.parametrize(
    "held", [lambda one: one, lambda one: one.transpose(2, 0, 1) / 255, lambda one: one[None], Image.fromarray]
)
def test_a_picture_is_drawn_as_it_looks(held):
    (figure,) = figures(held(disc(50)), held(disc(70)))
    golden, actual, error = pixels(figure)
    assert figure.aspect == 128 / 96 and (golden == disc(50)).all() and (actual == disc(70)).all()
    assert ((error < GREYS) == (disc(50) != disc(70)).any(axis=2)).all()


def test_a_batch_shows_the_pictures_that_changed_and_a_large_picture_keeps_one_pixel():
    was = np.stack([disc(50)] * 6) / 255
    now = was.copy()
    now[4, 5, 6, 1] = np.nan
    (figure,) = figures(was, now)
    assert "picture [4], 1 of 6 changed" in figure.note and tuple(pixels(figure)[1][5, 6]) == NOT_FINITE
    was = np.full((1100, 2050), 200, np.uint8)
    now = was.copy()
    now[1099, 2049] = 199
    golden, _, error = pixels(figures(was, now)[0])
    assert (golden == 200).all() and np.argwhere(error < GREYS).tolist() == [[366, 683]]


def test_a_picture_of_another_size_is_drawn_after_its_golden():
    assert [pixels(figure)[0].shape for figure in figures(disc(50), disc(50)[:, :100])] == [(96, 128, 3), (96, 100, 3)]


def blocks(bug):
    x = np.linspace(1, 2, 12).reshape(3, 4)
    return {f"block{n}": x * (1 + bug * max(0, n - 6)) for n in range(128)}


def test_a_stack_has_a_bar_for_each_layer_in_its_own_order_and_its_first_changed_layer_is_drawn():
    steps, first, largest = figures(blocks(0), blocks(1e-3))
    assert (steps.bars["identical"].count("M"), steps.bars["outside"].count("M")) == (7, 121)
    assert (steps.origin.label, first.place, largest.place) == ("first: block7", "block7", "block127")
    heights = [float(bar.split("v-")[1].split("h")[0]) for bar in steps.bars["outside"].split("M")[1:]]
    assert heights == sorted(heights) and steps.bound < heights[0] < heights[-1]


def test_a_layer_that_is_gone_is_not_drawn_as_identical():
    was = {name: {"weight": array} for name, array in blocks(0).items()}
    now = {name: layer for name, layer in was.items() if name != "block3"} | {"block9": {"weight": 0}}
    bars = figures(was, now)[0].bars
    assert re.findall(r"M(\d+)", bars["other"]) == ["3", "9"] and bars["identical"].count("M") == 126


def test_only_identical_layers_are_drawn_as_identical():
    old, new = value(blocks(0)), value(blocks(1e-3))
    first_only = compare(old, new, Policy()).differences[:1]
    bars = figures_of(Finding(old, new, first_only))[0].bars
    assert {state: path.count("M") for state, path in bars.items()} == {"identical": 7, "outside": 1, "ignored": 120}


def test_a_table_lists_its_changed_cells_by_label():
    require("pandas")
    import pandas as pd

    def frame(score, count):
        columns = {"score": [0.5, score], "count": pd.array([count, 7], "Int64")}
        return pd.DataFrame(columns, pd.Index(["cat", "dog"], name="animal"))

    (figure,) = figures(frame(0.25, 3), frame(0.75, None))
    assert (figure.caption, figure.heads) == ("2 changed cells", ("column", "animal", "golden", "actual", "difference"))
    rows = [(*row.labels, *row.cells) for row in figure.rows]
    assert rows == [("count", '"cat"', "3", "null", ""), ("score", '"dog"', "0.25", "0.75", "+0.5")]


def test_single_numbers_are_listed():
    (figure,) = figures({"loss": 1.5, "same": 2, "hits": 3}, {"loss": 1.25, "same": 2, "hits": 4})
    assert [row[:2] for row in figure.rows] == [(("loss",), ("1.5", "1.25", "-0.25")), (("hits",), ("3", "4", "+1"))]


def test_an_added_golden_is_drawn():
    curve, picture = added({"loss": np.linspace(3, 1, 60), "plot": disc(50), "story": "Once"})
    assert list(curve.lines) == ["actual"] and not curve.difference
    assert (pixels(picture)[0] == disc(50)).all()


def test_generations_differ_word_by_word():
    was = Generation("The cat sat down.", tokens=[1, 2, 3, 4])
    (words,) = figures({"g": was}, {"g": Generation("The cart sat down!", tokens=[1, 9, 3, 4])})
    assert words.runs[:4] == (("same", "The"), ("gone", " cat"), ("new", " cart"), ("same", " sat down"))


@pytest.mark.parametrize(("length", "ending"), [(400, ""), (4000, " The end")])
def test_words_inserted_at_the_start_are_one_insertion(length, ending):
    text = " ".join(np.random.default_rng(0).choice(["the", "a", "cat", "sat", "on", "mat", "and", "dog"], length))
    start = "Here come seven words before it all: "
    (figure,) = figures(text, start + text + ending)
    assert [run for run in figure.runs if run[0] != "same"] == [("new", start)] and figure.cut_after


def test_each_side_of_a_word_diff_spells_its_text():
    rng = np.random.default_rng(0)
    for _ in range(100):
        was, now = ("".join(rng.choice(["a", "b", " ", " ", "\n", "."], 12)) for _ in range(2))
        (figure,) = figures(was, now)
        assert ["".join(text for side, text in figure.runs if side != other) for other in ("new", "gone")] == [was, now]


def test_a_long_text_is_shown_from_its_first_difference():
    before, after = (" ".join(map(str, range(start, start + 50_000))) for start in (0, 50_000))
    (figure,) = figures(f"{before} old {after}", f"{before} new {after}")
    assert figure.cut_before and figure.cut_after
    assert [run for run in figure.runs if run[0] != "same"] == [("gone", " old"), ("new", " new")]
