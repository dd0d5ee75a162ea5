"""Samples travel with a trace, and are no part of what it is."""

import numpy as np
import pytest

from snapshot.compare.tolerance import Policy
from snapshot.compare.verdict import compare
from snapshot.errors import StoreError
from snapshot.store.model import Golden, Key, Place
from snapshot.store.reader import Store
from snapshot.store.writer import write_store
from snapshot.values.flatten import flatten
from snapshot.values.samples import Sample, positions_in
from snapshot.values.steps import RESULT, Step, placed, trace_of

KEY = Key("test_it", "run", "")


def trace(factor=1.0):
    numbers = np.linspace(1, 2, 300, dtype=np.float32) * factor
    steps = [placed(Step(name), flatten(numbers)[0].leaves) for name in ("h", RESULT)]
    sample = Sample("h", "h.act", "float32", numbers.shape, numbers[positions_in(numbers.shape)].tobytes())
    return trace_of(steps)._replace(samples=(sample,))


def stored(path, value):
    with path.open("w+b") as out:
        write_store(out, Place("test_it.py", "cpu-x86_64"), [Golden(KEY, value)])
    with Store.open(path) as store:
        return store.golden(KEY).value


def test_the_positions_never_change():
    assert positions_in((10, 100))[:4].tolist() == [0, 619, 238, 857]
    assert sorted(positions_in((4, 6))) == list(range(24))


def test_a_golden_without_samples_gives_the_same_verdict(tmp_path):
    with_samples = stored(tmp_path / "new.h5", trace())
    without = stored(tmp_path / "old.h5", trace()._replace(samples=()))
    assert with_samples.samples == trace().samples and with_samples.digest == without.digest
    for golden, inside in (with_samples, ("h.act", "")), (without, None):
        assert compare(golden, trace(1 + 2**-23), Policy()).passed
        assert compare(golden, trace(1.01), Policy()).failures[0].inside == inside


@pytest.mark.parametrize("change", [{"kind": "text"}, {"shape": (3,)}, {"shape": (-3, -100)}, {"data": b"x"}])
def test_a_malformed_sample_is_damage(tmp_path, change):
    value = trace()
    with pytest.raises(StoreError, match="is damaged"):
        stored(tmp_path / "bad.h5", value._replace(samples=(value.samples[0]._replace(**change),)))
