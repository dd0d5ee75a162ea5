"""The page in a real browser."""

import io
import os
import re
import subprocess

import numpy as np
import pytest

from snapshot.text import visible
from support.diffs import CPU, H100, HOSTILE, diff, record, record_hostile
from support.optional import require, require_program
from support.repository import commit, start
from support.scratch import Scratch

require("jinja2", "PIL")

from PIL import Image  # noqa: E402

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
X = np.linspace(1, 2, 24, dtype=np.float32).reshape(4, 6)


@pytest.fixture(scope="module")
def browser():
    require("playwright")
    program = require_program("chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE)


@pytest.fixture
def visit(browser):
    """Opens a report, and afterwards checks that it asked for nothing else and logged no error."""
    page, problems = browser.new_page(), []
    page.set_default_timeout(60_000)
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))

    def visit(path):
        own = path.as_uri(), "data:"
        page.on("request", lambda request: request.url.startswith(own) or problems.append(request.url))
        page.goto(path.as_uri())
        settle(page)
        return page

    yield visit
    page.close()
    assert problems == []


def settle(page):
    """Wait for two frames, since the page learns of a new size or address only after the call that changed it."""
    page.evaluate("() => new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")


def resize(page, width, height):
    page.set_viewport_size({"width": width, "height": height})
    settle(page)


def report(project, *arguments):
    diff(project, *arguments, "--output", "report.html").expect(0)
    return project.root / "report.html"


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    project = start(Scratch(tmp_path_factory.mktemp("mixed")))
    record(project, CPU, story="one two three", logits=X, gone=1)
    record(project, H100, noise=X, logits=X)
    commit(project)
    record(project, CPU, story="one 2 three", logits=X + np.eye(4, 6, 5, np.float32))
    record(project, H100, noise=X * np.float32(1 + 1e-6), logits=X, broken=X * np.nan)
    return report(project)


def shown(page):
    return page.locator(".change:not([hidden]) .name b").all_text_contents()


def test_filters(visit, mixed):
    page = visit(mixed)
    assert shown(page) == ["broken", "story", "logits", "noise", "gone"]
    for choices, names in [
        ({"#hardware": H100}, ["broken", "noise"]),
        ({"#dtype": "float32", "#hardware": CPU}, ["logits"]),
        ({"#change": "removed"}, ["gone"]),
        ({"#change": "suspicious"}, ["broken"]),
        ({"#change": "within"}, ["noise"]),
        ({"#change": "behind"}, ["logits"]),
        ({"#change": "added", "#dtype": "text"}, []),
    ]:
        page.keyboard.press("Escape")
        for select, choice in choices.items():
            page.select_option(select, choice)
        assert shown(page) == names
        assert page.locator(".change:visible").count() == len(names)
        assert (page.inner_text("#shown"), page.is_visible("#nothing")) == (f"{len(names)} of 5", not names)


def test_heatmaps_histogram_and_text_diff(visit, mixed):
    page = visit(mixed)
    assert [page.text_content(tag) for tag in ("del", "ins")] == [" two", " 2"]
    logits = page.locator(".change", has_text="logits")
    pixels = """async image => {
        image.scrollIntoView();
        await image.decode();
        const pen = new OffscreenCanvas(image.naturalWidth, image.naturalHeight).getContext("2d");
        pen.drawImage(image, 0, 0);
        return [...new Uint32Array(pen.getImageData(0, 0, pen.canvas.width, pen.canvas.height).data.buffer)];
    }"""
    golden, actual, error = (np.array(image.evaluate(pixels)) for image in logits.locator("img").all())
    assert golden.size == X.size and len(set(golden)) > 12
    assert np.flatnonzero(golden != actual).tolist() == np.flatnonzero(error != error[0]).tolist() == [5]
    assert logits.locator("svg").count() == 0  # It would be a single bar.
    assert "24 within, 0 outside" in page.locator(".change", has_text="noise").locator("svg").text_content()


def test_the_keyboard_reaches_everything(visit, mixed):
    page = visit(mixed)

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)
        return page.locator(":focus").evaluate("one => one.id || one.value || one.querySelector('b').textContent")

    stops = ["to-next", "theme", CPU, H100, "search", "hardware", "dtype", "change", "clear", "broken"]
    assert [press("Tab") for _ in stops] == stops
    assert [press(key) for key in "jjjjjk"] == ["story", "logits", "noise", "gone", "gone", "noise"]
    pictures = page.locator(".change", has_text="noise").locator("img").first
    assert not pictures.is_visible()
    press("Enter")
    assert pictures.is_visible()
    assert press("/", *"stor", "Enter") == "story" and shown(page) == ["story"]
    press("Escape")
    assert len(shown(page)) == 5


def test_light_and_dark(visit, mixed):
    page = visit(mixed)

    def is_dark():
        colours = page.evaluate("['backgroundColor', 'color'].map(part => getComputedStyle(document.body)[part])")
        paper, ink = (int(colour[4:].split(",")[0]) for colour in colours)
        assert abs(paper - ink) > 180
        return paper < ink

    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        page.reload()
        assert is_dark() == (scheme == "dark")
        page.click("#theme")
        assert is_dark() != (scheme == "dark")


def test_users_text_stays_text(visit, project):
    record_hostile(start(project), "")
    commit(project)
    record_hostile(project, "more")
    page = visit(report(project))
    assert sorted(shown(page)) == sorted(map(visible, HOSTILE))
    assert page.locator("script").count() == 1
    assert page.locator("a, [onerror], [onfocus], img:not([src^='data:'])").count() == 0
    assert page.evaluate("window.ran") is None


def test_no_changes(visit, project):
    assert visit(report(start(project))).inner_text("h1") == "Goldens: no changes"


def test_hundreds_of_changes(visit, project):
    record(start(project), **{f"v{n}": X for n in range(300)})
    commit(project)
    record(project, **{f"v{n}": X + 1 + n for n in range(300)})
    page = visit(report(project))
    assert page.inner_text("#shown") == "300 of 300"
    page.fill("#search", "test_it v0")
    assert shown(page) == ["v0"]
    assert page.locator(".change:not([hidden]) img:visible").count() == 3


def test_a_page_that_would_be_too_large_says_what_it_left_out(project, monkeypatch):
    for name, limit in {"_DRAWN_BYTES": 1, "_SHOWN_IN_FULL": 2, "_LISTED": 3}.items():
        monkeypatch.setattr(f"snapshot.report.page.html.{name}", limit)
    names = [f"v{n}" for n in range(5)]
    record(start(project), **dict.fromkeys(names, X))
    commit(project)
    record(project, **dict.fromkeys(names, X + 1))
    page = report(project).read_text("utf-8")
    counts = [page.count(text) for text in ("<img", "Pictures are left out", "Details are left out", "last 2 changes")]
    assert counts == [3, 1, 1, 1]


def kinds(n):
    rows, columns = np.mgrid[:96, :128]
    inside = (rows - 48) ** 2 + (columns - 40 - 48 * n) ** 2 < 300
    return {
        "picture": np.where(inside[..., None], [255, 200, 40], [10, 20, 90]).astype(np.uint8),
        "loss": np.linspace(3, 1, 60) + 1e-7 * n * np.maximum(0, np.arange(60) - 23),
        "stack": {f"encoder.layers.{k}.attention.output": X * (1 + n * max(0, k - 6) / 100) for k in range(128)},
        "metrics": {"a_long_name_without_any_space_" * 3: 1e-5 + n * 1e-7, "hits": n},
        "story": "word " * 40 + "unbroken" * 20 * (1 + n),
        **{f"alike{k}": X * (1 + n) for k in range(30)},
    }


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    project = start(Scratch(tmp_path_factory.mktemp("drawn")))
    for n in (0, 1):
        commit(project)
        record(project, CPU, **kinds(n))
        record(project, H100, alike0=X.astype(np.float64) / 3 * (1 + n))
    return report(project)


def only(page, name):
    page.goto(f"{page.url.split('#')[0]}#search=::test_it+{name}")
    settle(page)
    row = page.locator(".change:not([hidden])", has_text=name)
    row.locator("figure").first.wait_for()
    return row


def test_filters_live_in_the_address(visit, mixed):
    page = visit(mixed)
    page.click(f"#by-hardware [value={H100}]")
    assert shown(page) == ["broken", "noise"]
    page.fill("#search", "noi")
    page.reload()
    assert page.url.endswith(f"#search=noi&hardware={H100}") and shown(page) == ["noise"]
    page.click("#clear")
    assert "#" not in page.url and len(shown(page)) == 5
    page.goto(f"{page.url}#hardware=unknown&search=%")
    page.reload()
    assert (page.input_value("#hardware"), shown(page)) == ("", [])


def test_search_finds_hardware_and_leaves_and_a_group_speaks_for_what_is_shown(visit, drawn):
    page = visit(drawn)
    group = page.locator(".group > summary")
    assert page.locator("#changes > details").count() == 6 and "31 alike" in group.inner_text()
    group.click()
    assert page.locator(".members > :visible").count() == 5
    page.get_by_text("Show 26 more").press("Enter")
    assert page.locator(".members > :visible").count() == 31 and page.locator(".members :focus").count() == 1
    assert "far outside tolerance" in group.locator(".size").inner_text()
    for words, names in [("layers.77.", ["stack"]), ("layers.3.", []), ("h100", ["alike0"]), ("alike17", ["alike17"])]:
        page.fill("#search", words)
        assert shown(page) == names
    assert "1 of 31 alike" in group.inner_text() and "x tolerance" in group.locator(".size").inner_text()


def test_focus_stays_in_view(visit, drawn):
    page = visit(drawn)
    resize(page, 800, 500)
    for key in "o" + "j" * 12 + "k" * 12:
        page.keyboard.press(key)
        if key != "o":
            box, bar = page.locator(":focus").bounding_box(), page.locator("#filters").bounding_box()
            assert bar["y"] + bar["height"] <= box["y"] + 1 and box["y"] + box["height"] <= 501


def test_a_picture_keeps_its_proportions_and_slides_and_blinks(visit, drawn):
    page = visit(drawn)
    row = only(page, "picture")
    boxes = [image.bounding_box() for image in row.locator("img").all()]
    assert [round(box["width"] / box["height"], 2) for box in boxes] == [1.33] * 3

    def discs():
        """Whether the golden's disc and the actual's can be seen."""
        seen = np.array(Image.open(io.BytesIO(row.locator(".actual img").screenshot())))
        return [bool(seen[len(seen) * 55 // 96, seen.shape[1] * column // 128, 0] > 200) for column in (40, 88)]

    page.keyboard.press("j")
    page.keyboard.press("v")
    assert discs() == [True, True]
    row.locator("input").press("End")
    assert discs() == [True, False]
    row.get_by_text("Blink").click()
    for time, seen in [(0, [True, False]), (900, [False, True])]:
        page.evaluate("time => document.getAnimations().forEach(one => { one.pause(); one.currentTime = time })", time)
        assert discs() == seen


def test_at_390_pixels_nothing_is_clipped_and_no_number_breaks(visit, drawn):
    page = visit(drawn)
    resize(page, 390, 800)
    page.evaluate("document.querySelectorAll(':not(.members) > details').forEach(one => one.open = true)")
    faults = """() => {
        const faults = [], texts = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
        const range = new Range();
        while (texts.nextNode()) {
            const text = texts.currentNode;
            if (!text.parentNode.checkVisibility() || text.parentNode.closest(".scrolls, .name")) continue;
            range.selectNode(text);
            if ([...range.getClientRects()].some(box => box.left < 0 || box.right > 380)) faults.push(text.data);
            for (const found of text.data.matchAll(/\\d[\\d.,]*\\d(e[-+]\\d+)?/g)) {
                range.setStart(text, found.index);
                range.setEnd(text, found.index + found[0].length);
                if (new Set([...range.getClientRects()].map(box => box.top)).size > 1) faults.push(found[0]);
            }
        }
        return faults;
    }"""
    assert page.evaluate(faults) == []
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert not re.search("allowed|outside|would pass", " ".join(page.locator("pre").all_text_contents()))


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    """A pull request with 60 alike changes and 12 others, of which one leaves other hardware behind."""
    require("pandas")
    import pandas as pd

    project = start(Scratch(tmp_path_factory.mktemp("crowded")))
    species = pd.Index([f"beetle{n}x" for n in range(40)], name="species")
    for n in (0, 1):
        commit(project)
        record(
            project,
            **{f"case{k}": X * (1 + n * (k + 2) / 40) for k in range(60)},
            **{letter * 2: X + n * (k + 1) for k, letter in enumerate("abcdefghij")},
            scores=pd.DataFrame({"precision": np.linspace(0.1, 0.9, 40) + n / 7 * (np.arange(40) > 2)}, species),
            heads=np.tile(X, (2, 3, 1, 1)) * (1 - 2 * n),
        )
        record(project, H100, aa=X, own=n)
    report(project, "--across", CPU, H100).rename(project.root / "across.html")
    return project


def test_60_alike_changes_and_12_others_fit_on_two_screens(visit, crowded):
    page = visit(report(crowded, "--hardware", CPU))
    resize(page, 1280, 900)
    assert page.locator("#changes > details").count() == 13
    assert page.evaluate("document.documentElement.scrollHeight") <= 2 * 900
    assert len(diff(crowded, "--hardware", CPU).stdout.splitlines()) <= 2 * 40
    assert len(re.sub(r"(?s)<pre>.*?</pre>|\n(?=\n)", "", diff(crowded, "--format=markdown").stdout).split("\n")) <= 80
    for words, span in [("", "1.05 to 2.525"), ("case7", "1.225"), ("", "1.05 to 2.525")]:
        page.fill("#search", words)
        assert page.inner_text(".group > summary em") == f"looks like: scaled by {span}"


def test_search_finds_a_row_label_a_group_title_and_only_the_rows_of_a_hardware(visit, crowded):
    page = visit(report(crowded))
    assert f"not updated on {H100}" in page.locator(".change", has_text="test_it aa").inner_text()
    for words, names in [("beetle3x", ["scores"]), ("beetle39x", ["scores"]), ("beetle2x", []), (H100, ["own"])]:
        page.fill("#search", words)
        assert shown(page) == names
    page.fill("#search", "test_it.py::test_it case*")
    assert len(shown(page)) == 60


def test_filtering_shows_the_first_match_and_j_goes_on_from_what_is_visible(visit, crowded):
    page = visit(report(crowded))
    resize(page, 1000, 600)
    for key in "oj":
        page.keyboard.press(key)
    rows = page.locator("#changes > .change")
    for key, expected in (("j", 7), ("k", 6)):
        page.evaluate("scrollTo(0, 0)")
        page.keyboard.press("j")
        rows.nth(6).evaluate("row => { row.scrollIntoView(); scrollBy(0, 80) }")
        page.keyboard.press(key)
        assert page.inner_text(":focus b") == rows.nth(expected).locator(".name b").inner_text()
    page.select_option("#dtype", "float32")
    first, bar = page.locator("#changes > details:visible").first.bounding_box(), page.locator("form").bounding_box()
    assert 0 <= first["y"] - (bar["y"] + bar["height"]) < 20


def test_across_names_the_hardware_in_figures_tables_and_filters(visit, crowded):
    page = visit(crowded.root / "across.html")
    row = only(page, "aa")
    assert row.locator(".label").all_text_contents()[:2] == [CPU, H100]
    assert row.locator("pre").text_content().split()[1:3] == [CPU, H100]
    page.keyboard.press("Escape")
    page.select_option("#hardware", H100)
    assert shown(page) == ["aa", "own"]
    page.select_option("#hardware", CPU)
    assert "aa" in shown(page) and "own" not in shown(page)


def test_a_phone_shows_both_values_of_a_table(visit, crowded):
    page = visit(report(crowded))
    resize(page, 360, 700)
    row = only(page, "scores")
    row.get_by_text("Details").click()
    assert row.locator(".scrolls").evaluate_all("all => all.map(one => one.scrollWidth - one.clientWidth)") == [0, 0]
    headings = row.locator("td").evaluate_all("all => all.map(one => getComputedStyle(one, '::before').content)")
    assert headings[:3] == ['"commit"', '"working tree"', '"difference"']


def test_a_heatmap_has_indices(visit, crowded):
    panel = only(visit(report(crowded)), "heads").locator(".panel.golden")
    assert panel.locator(".map span").all_text_contents() == ["0,0,0", "1,0,0", "1,2,3"]
    assert panel.locator(".across span").all_text_contents() == ["0", "3", "5"]


@pytest.mark.slow
def test_firefox_runs_the_page_and_draws_what_the_address_selects(drawn, tmp_path):
    address, shot = f"{drawn.as_uri()}#search=layers.77.&theme=dark", tmp_path / "shot.png"
    command = [require_program("firefox-esr"), "--headless", "--profile", tmp_path, "--window-size=1200,1000"]
    (tmp_path / "user.js").write_text('user_pref("network.dns.disabled", true);')
    subprocess.run([*command, "--screenshot", shot, address], env=os.environ | {"HOME": str(tmp_path)}, check=True)
    seen = np.array(Image.open(shot).convert("RGB"))
    assert seen[0, 0].max() < 40 and np.count_nonzero((seen == [0xE3, 0x9A, 0x45]).all(axis=2)) > 5000  # The bars.
