"""The page in a real browser."""

import numpy as np
import pytest

from snapshot.text import visible
from support.diffs import CPU, H100, HOSTILE, diff, record, record_hostile
from support.optional import require, require_program
from support.repository import commit, start
from support.scratch import Scratch

require("jinja2", "matplotlib")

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
    page.set_default_timeout(600_000)
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))

    def visit(path):
        own = path.as_uri(), "data:"
        page.on("request", lambda request: request.url.startswith(own) or problems.append(request.url))
        page.goto(path.as_uri())
        return page

    yield visit
    page.close()
    assert problems == []


def report(project):
    diff(project, "--output", "report.html").expect(0)
    return project.root / "report.html"


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    project = start(Scratch(tmp_path_factory.mktemp("mixed")))
    record(project, CPU, story="one two three", logits=X, gone=1)
    record(project, H100, noise=X, logits=X)
    commit(project)
    record(project, CPU, story="one 2 three", logits=X + np.eye(4, 6, 5, np.float32))
    record(project, H100, noise=np.nextafter(X, 9), logits=X, broken=X * np.nan)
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
    assert "0 within, 1 outside" in logits.locator("svg").text_content()
    assert logits.locator("path.outside").is_visible()


def test_the_keyboard_reaches_everything(visit, mixed):
    page = visit(mixed)

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)
        return page.evaluate("document.activeElement.id || document.activeElement.querySelector('b').textContent")

    assert [press("Tab") for _ in range(6)] == ["theme", "search", "hardware", "dtype", "change", "broken"]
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


def test_two_thousand_changes(visit, project):
    record(start(project), **{f"v{n}": X for n in range(2000)})
    commit(project)
    record(project, **{f"v{n}": X + 1 + n for n in range(2000)})
    page = visit(report(project))
    assert page.inner_text("#shown") == "2,000 of 2,000"
    page.fill("#search", "test_it v0")
    assert shown(page) == ["v0"]
    page.click(".change:not([hidden]) summary")
    assert page.locator(".change:not([hidden]) img:visible").count() == 3


def test_a_page_that_would_be_too_large_says_what_it_left_out(project, monkeypatch):
    for name, limit in {"_PICTURE_BYTES": 1, "SHOWN_IN_FULL": 2, "_LISTED": 3}.items():
        monkeypatch.setattr(f"snapshot.review.formats.html.{name}", limit)
    record(start(project), **dict.fromkeys("abcde", X))
    commit(project)
    record(project, **dict.fromkeys("abcde", X + 1))
    page = report(project).read_text("utf-8")
    counts = [page.count(text) for text in ("<img", "Pictures are left out", "Details are left out", "last 2 changes")]
    assert counts == [3, 1, 1, 1]
