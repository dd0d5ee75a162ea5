import re
from html.parser import HTMLParser

import numpy as np
import pytest
from markdown_it import MarkdownIt

from snapshot import Generation
from snapshot.text import visible
from support.diffs import CPU, H100, HOSTILE, diff, record, record_hostile
from support.repository import commit, start

OURS = {"h3", "p", "ul", "li", "strong", "code", "pre", "br", "wbr", "details", "summary"}
OURS |= {"table", "thead", "tbody", "tr", "th", "td"}


class Rendered(HTMLParser):
    """The tags of the rendered Markdown, its text as code, and the rest of its text."""

    def __init__(self, markdown):
        super().__init__()
        self.tags, self.code, self.prose, self.depth = [], "", "", 0
        self.feed(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag if not attributes else (tag, attributes))
        self.depth += tag in ("code", "pre")

    def handle_endtag(self, tag):
        self.depth -= tag in ("code", "pre")

    def handle_data(self, data):
        if self.depth:
            self.code += data
        else:
            self.prose += data


def markdown(project, *arguments):
    return diff(project, "--format=markdown", *arguments).expect(0).stdout


def test_the_table_comes_first_and_details_are_folded(project):
    for hardware in (CPU, H100):
        record(start(project), hardware, out=[1.0, 2.0])
    commit(project)
    assert "no changes" in markdown(project)
    record(project, out=[1.0, 2.5])
    table, details = markdown(project).split("<details>")
    assert f"**Not updated:** `{H100}` (1 golden)" in table
    assert "`out [float64]`" in table and "1 of 2 elements moved by up to 0.5" in table
    assert "would pass with" in details and "Left out" not in details


def test_a_row_says_what_the_change_looks_like_and_noise_hides_nothing(project):
    def generation(*best):
        return Generation(str(best[0]), tokens=best[:1], top_tokens=[best], top_logprobs=[[-1.0, -1.01]])

    x, noise = np.random.default_rng(0).normal(size=(2, 40, 50))
    record(start(project), noise=x, scaled={"a": x, "b": x}, text={"a": x, "b": "old"}, tie=generation(1, 2))
    commit(project)
    noisy = x + 1e-9 * noise
    record(project, noise=noisy, scaled={"a": noisy, "b": 2 * x}, text={"a": noisy, "b": "new"}, tie=generation(2, 1))
    rows = dict(re.findall(r"(?m)^\| .*?<br>`(\w+) (.*)", markdown(project)))
    assert "looks like: noise" in rows["noise"]
    assert "looks like: scaled by 2, at `b`" in rows["scaled"]
    assert "looks like: a near tie" in rows["tie"]
    assert "looks like" not in rows["text"]


def test_users_text_stays_text(project):
    record_hostile(start(project), "")
    commit(project)
    project.git("branch", "@team/`a|<b>#1").expect(0)
    record_hostile(project, "more")
    report = markdown(project, "--base", "@team/`a|<b>#1")
    page = Rendered(report)
    assert set(page.tags) <= OURS and page.depth == 0
    assert (page.tags.count("td"), page.tags.count("details")) == (4 * len(HOSTILE), len(HOSTILE))
    assert not re.search(r"[@#<>`|*$\[]|GH-|example|smile", page.prose)
    assert "<script" not in report and "@name" not in report
    for text in HOSTILE:
        assert page.code.split("snapshot log")[0].count(f"test_it[{visible(text)}]") == 2  # in its row and on its fold


@pytest.mark.parametrize("filler", ["", "<&\U0001f600" * 2000], ids=["many", "large"])
def test_it_fits_a_comment_and_says_what_it_left_out(project, filler):
    def values(ending):
        leaves = range(30 if filler else 1)
        return {
            f"{n}{filler}": {f"{k}{filler[:300]}": f"{filler[:300]}{ending}{n}" for k in leaves} for n in range(count)
        }

    count = 60 if filler else 400
    record(start(project), **values("old"))
    commit(project)
    record(project, **values("new"), zzz=[float("nan")])
    report = markdown(project)
    assert len(report.encode()) < 65_536
    page = Rendered(report)
    rows, folds = page.tags.count("tr") - 1, page.tags.count("details")
    assert 0 < folds <= rows < count
    assert "zzz" in report.split("\n| ")[3]
    assert f"Left out to fit a comment: {count + 1 - rows} more changes" in page.prose
    assert (f"the details of the last {rows - folds} rows" in page.prose) == (folds < rows)
