"""Tables, labelled arrays and the other values with a meaning can be reviewed, and their labels stay text."""

import re

import numpy as np
import pytest

from support.diffs import CPU, H100, HOSTILE, diff, record
from support.meanings import FAMILIES, NEEDS, Pair
from support.optional import require

require("jinja2", "PIL")


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("family", FAMILIES)
def test_every_change_of_meaning_is_on_the_page(project, family):
    require(*NEEDS[family])
    base, changes, *_ = FAMILIES[family](np.random.default_rng(0))
    pairs = {name: one if isinstance(one, Pair) else Pair(base, one) for name, one in changes.items()}
    record(project, CPU, **{name: pair[0] for name, pair in pairs.items()})
    record(project, H100, **{name: pair[1] for name, pair in pairs.items()}, added=base)
    page = diff(project, "--across", CPU, H100, "--format=html").expect(0).stdout
    assert len(re.findall(r'data-change="changed[^"]* outside', page)) == len(pairs)


@pytest.mark.parametrize("form", ["html", "markdown"])
def test_labels_stay_text(project, form):
    require("pandas")
    import pandas as pd

    texts = [text.replace("\ud800", "") for text in HOSTILE]
    curve = np.linspace(1, 2, 32)
    for n, hardware in enumerate((CPU, H100)):
        moved = curve + n * (curve > 1.005) * curve**2
        index = pd.Index(texts * 4, name=texts[0])
        table = pd.DataFrame(dict.fromkeys(texts, moved), index)
        series = {f"series {k}": pd.Series(moved, pd.Index([text] * 32, name=text)) for k, text in enumerate(texts)}
        record(project, hardware, table=table, stack=dict.fromkeys(texts, moved), **series, **{"only" * (1 + n): table})
    report = diff(project, "--across", CPU, H100, "--format", form).expect(0, "departs at index 1").stdout
    assert not re.search('<script>window|<img src=x|" onfocus' if form == "html" else "<script|<img|@name", report)
    assert not re.search("[\0-\t\v-\x1f\x7f-\x9f\u202e]", report)
