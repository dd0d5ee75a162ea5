"""Which of the pending values for one key goes in."""

from dataclasses import replace
from itertools import combinations, permutations

import numpy as np
import pytest

from snapshot.accept.settle import Choices, settle
from snapshot.project.config import Config
from snapshot.project.project import Project
from snapshot.store.pending import Pending
from support.values import PLACE, golden, save, value

NEAR = 2.0 + 2**-50  # within the default tolerance of 2.0


def pending(number, replaces=None, setup="a", name="out"):
    digest = None if replaces is None else value(replaces).digest
    return Pending(PLACE, golden(number, name, provenance={"numpy": setup}), "test_it.py::test_it", digest)


@pytest.fixture
def core(tmp_path):
    """With 1.0 as the golden."""
    core = Project(Config(tmp_path))
    save(core.config.goldens, [pending(1.0).golden])
    return core


def accept(core, values, force=False):
    return settle(core, lambda: Choices(accepted=values), force=force)[0]


def held(core):
    with core.open(PLACE) as store:
        return {one.key.name: (one.value.leaves[0].array().item(), one.provenance["numpy"]) for one in store.goldens()}


@pytest.mark.parametrize(
    ("values", "force", "expected", "refusals"),
    [
        ([pending(2.0, 1.0)], False, (2.0, "a"), []),
        ([pending(2.0, 5.0)], False, (1.0, "a"), ["changed"]),
        ([pending(2.0, None)], False, (1.0, "a"), ["changed"]),
        ([pending(2.0, 5.0)], True, (2.0, "a"), []),
        ([pending(1.0, 5.0, "b")], False, (1.0, "a"), []),
        ([pending(1.0, 1.0, "b")], False, (1.0, "b"), []),
        ([pending(2.0, 1.0), pending(NEAR, 5.0)], False, (2.0, "a"), []),
        ([pending(NEAR, 1.0), pending(2.0, 5.0)], False, (NEAR, "a"), []),
        ([pending(2.0, 1.0), pending(3.0, 1.0)], False, (1.0, "a"), ["conflict"] * 2),
        ([pending(2.0, 1.0), pending(3.0, 1.0)], True, (1.0, "a"), ["conflict"] * 2),
        ([pending(2.0, 1.0), pending(3.0, 2.0)], False, (1.0, "a"), ["conflict"] * 2),
    ],
)
def test_rivals(core, values, force, expected, refusals):
    result = accept(core, [*values, pending(7.0, name="other")], force=force)
    assert held(core) == {"out": expected, "other": (7.0, "a")}
    assert [refusal.reason for refusal in result.refused] == refusals
    assert len(result.settled) + len(refusals) == len(values) + 1


@pytest.mark.parametrize("force", [False, True])
def test_neither_the_order_nor_a_second_accept_changes_anything(core, force):
    kinds = [pending(number, replaces) for number in (1.0, 2.0, NEAR) for replaces in (1.0, 2.0)]
    kinds += [pending(1.0, 1.0, "b"), pending(1.0, 1.0, "c"), pending(2.0, 1.0, "b")]
    (path,) = core.config.goldens.rglob("*.h5")
    start = path.read_bytes()
    for pair in combinations(kinds, 2):
        outcomes = set()
        for values in permutations(pair):
            path.write_bytes(start)
            first = accept(core, values, force=force)
            outcomes.add(path.read_bytes())
            second = accept(core, values, force=force)
            assert not second.added + second.changed
            assert second.exit_code == first.exit_code
        assert len(outcomes) == 1


def test_statistics_are_taken_from_the_data(core, tmp_path):
    """A large scale would widen the default tolerance, and no listing shows it."""
    honest = pending(np.arange(4.0), 1.0)
    path = save(tmp_path / "honest", [honest.golden])
    with Project(Config(tmp_path, "honest")).open(PLACE) as store:
        (leaf,) = store.golden(honest.golden.key).value.leaves
        leaf = leaf._replace(statistics=leaf.statistics._replace(scale=1e30))
        doctored = replace(honest.golden, value=honest.golden.value._replace(leaves=(leaf,)))
        assert accept(core, [replace(honest, golden=doctored)]).changed
    assert (core.config.goldens / "test_it" / path.name).read_bytes() == path.read_bytes()


def test_two_files_cannot_share_a_store(core):
    result = accept(core, [replace(pending(2.0, 1.0), place=PLACE._replace(file="test_it"))])
    assert "belongs to test_it.py" in str(result.errors[0])
    assert held(core) == {"out": (1.0, "a")}
