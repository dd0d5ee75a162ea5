"""If only one piece of a value's meaning changes, its check fails. If only its layout does, it is identical."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from snapshot.store.listing import value_lines
from support.meanings import FAMILIES, NEEDS, Pair
from support.optional import require
from support.values import report, stored, value

# Taken with pandas 3.1, and the same with pandas 2.1 and other libraries of that age. Stores depend on them.
DIGESTS = {
    "pandas": "ef885965e69b",
    "polars": "30078408a261",
    "arrow": "b565ed480088",
    "astropy": "572ad2ef32ad",
    "xarray": "fed9a079e831",
    "pint": "7c00995d16da",
    "unyt": "249c8679a8d0",
    "scipy": "ec2330476d1c",
    "pillow": "462ddb70c17e",
    "classes": "f00f82ad831c",
    "records": "fbdf1abb7396",
    "hdf5": "36d41734c2a2",
    "netcdf": "bbb754654dfc",
    "python": "736db87ecbb6",
    "unknown_arrays": "3fba52a8b196",
}


@pytest.fixture(params=FAMILIES)
def name(request):
    require(*NEEDS[request.param])
    return request.param


def pairs(base, variants):
    return {piece: one if isinstance(one, Pair) else Pair(base, one) for piece, one in variants.items()}


@pytest.mark.parametrize("seed", range(2))
def test_each_piece_of_meaning_fails_alone(name, seed):
    """A tolerance that is meant for the numbers does not excuse it either."""
    base, changed, _ = FAMILIES[name](np.random.default_rng(seed))
    options = {"rtol": 1e-3} if seed else {}
    assert [piece for piece, pair in pairs(base, changed).items() if not report(*pair, **options)] == []


def test_layout_makes_no_difference(name):
    base, _, same = FAMILIES[name](np.random.default_rng(0))
    assert [piece for piece, (a, b) in pairs(base, same).items() if value(a).digest != value(b).digest] == []


def test_it_comes_back_from_a_store_and_is_the_same_in_every_version(name):
    base = FAMILIES[name](np.random.default_rng(0))[0]
    for whole in (False, True):
        assert list(value_lines(stored(base), whole=whole)) == list(value_lines(value(base), whole=whole))
    assert stored(base).digest[:12] == DIGESTS[name]


@pytest.mark.parametrize("seed", ["1", "2"])
def test_the_hash_seed_makes_no_difference(seed):
    code = (
        "import numpy; from support.meanings import of_python; from snapshot.values.flatten import flatten;"
        "print(flatten(of_python(numpy.random.default_rng(0))[0])[0].digest[:12])"
    )
    tests = Path(__file__).parents[1]
    environment = {**os.environ, "PYTHONHASHSEED": seed, "PYTHONPATH": os.pathsep.join(map(str, [tests, tests.parent]))}
    assert (
        subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).strip() == DIGESTS["python"]
    )


def test_what_the_manual_advises_for_pandas_2_and_3_gives_one_golden():
    """The digest was taken with pandas 2.2 and with 3.1."""
    require("pandas")
    import pandas as pd

    frame = pd.DataFrame({"word": [None, "a", "a"], "n": 1, "day": pd.to_datetime(["2020-01-01"] * 3)})
    words = frame["word"]
    advised = [words[1:].unique(), words[1:].values, words, words.drop_duplicates(), frame["day"], frame.iloc[[0]]]
    assert value(advised).digest[:12] == "731ea2d36468"
