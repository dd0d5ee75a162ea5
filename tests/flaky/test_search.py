"""The search for polluters, on suites of plain functions that share a dict for each run."""

import random

import pytest

from snapshot.commands.flaky.search import Checked, Result, Subject, shuffled, study
from support.values import value


def node(number):
    return f"test_it.py::test_{number}"


def search(size, special, shuffles=3, alone=False, golden=None):
    """`special` has the tests that do something, by number. Restoring knows only of the state called "watched"."""
    tests = {node(number): special.get(number, lambda _: 0) for number in range(size)}

    def runner(order, restoring, _):
        state, results = {}, {}
        for name in order:
            result = tests[name](state)
            status = "missing" if golden is None else "passed" if result == golden else "differs"
            results[name] = Result(order, "passed", {Subject(name, "out"): Checked((status,), value(result))})
            if restoring:
                state.pop("watched", None)
        return results

    return study(tuple(tests), runner, shuffles=shuffles, alone=alone)


def culprits(found):
    def number(name):
        return int(name.rpartition("_")[2])

    return {number(one.subject.node): [*map(number, one.culprits)] for one in found.flakes}


def sets(key, to=1):
    return lambda state: state.update({key: to})


def reads(key, otherwise=0):
    return lambda state: state.get(key, otherwise)


def test_the_runs_of_a_stable_suite_do_not_grow_with_it():
    found = search(500, {})

    assert (found.flakes, found.inexact, found.runs) == ((), (), 7)


def test_a_polluter_is_named_wherever_it_and_its_victim_stand():
    for polluter in range(9):
        for victim in set(range(9)) - {polluter}:
            assert culprits(search(9, {polluter: sets("x"), victim: reads("x")}, shuffles=0)) == {victim: [polluter]}


def test_many_victims_of_two_polluters_share_their_runs():
    victims = {number: reads("xy"[number % 2]) for number in range(100, 200)}

    found = search(256, {17: sets("x"), 250: sets("y"), **victims})

    assert culprits(found) == {number: [(17, 250)[number % 2]] for number in victims}
    assert found.runs < 70


def test_tests_that_pollute_only_together_are_named_together():
    assert culprits(search(30, {3: sets("x"), 20: sets("y"), 25: lambda state: len(state) == 2})) == {25: [3, 20]}


def test_pollution_that_takes_many_tests_is_still_order_dependent():
    special = {number: sets(number) for number in range(6)} | {8: lambda state: len(state) == 6}

    assert culprits(search(9, special)) == {8: [0, 1, 2, 3, 4, 5]}


def test_shuffles_get_past_a_test_that_cleans_up():
    special = {0: sets("x"), 1: sets("x", 0), 2: reads("x")}

    assert culprits(search(3, special, shuffles=0)) == {}
    assert culprits(search(3, special, shuffles=10)) == {2: [0]}


@pytest.mark.parametrize(("key", "alone"), [("watched", False), ("unknown", True)])
def test_a_victim_among_polluters_that_no_shuffle_escapes(key, alone):
    special = dict.fromkeys(range(30), sets(key)) | {15: reads(key)}

    assert culprits(search(30, special, alone=alone)) == {15: [0]}


def test_what_only_restoring_changes_is_no_finding():
    def loads_once(state):
        if "loaded" not in state:
            state.update(loaded=1, watched=1)
        return state.get("watched")

    assert search(5, {1: loads_once, 3: loads_once}).flakes == ()


def test_a_seed_that_steadies_random_tests_is_named_and_not_the_tests_between():
    entropy = random.Random(0)

    def draws(state):
        return state.get("generator", entropy).random()

    def seeds(state):
        state["generator"] = random.Random(1)

    found = search(30, {0: draws, 4: seeds, 9: draws, 15: draws, 28: draws})

    assert culprits(found) == {0: [], 9: [4], 15: [4], 28: [4]}
    assert {one.effect for one in found.flakes if one.culprits} == {"steadies"}


def test_many_random_tests_need_no_run_each():
    entropy = random.Random(0)

    found = search(100, dict.fromkeys(range(50), lambda _: entropy.random()))

    assert culprits(found) == {number: [] for number in range(50)}
    assert found.runs == 9


@pytest.mark.parametrize("chance", [0.1, 0.5])
def test_chance_is_not_blamed_on_another_test(chance):
    entropy = random.Random(0)

    found = [culprits(search(8, {5: lambda _: entropy.random() < chance})) for _ in range(100)]

    assert all(one in ({}, {5: []}) for one in found)
    assert found.count({5: []}) > 100 * (1 - (1 - chance) ** 7 - chance**7) - 15


def test_a_move_within_tolerance_is_a_finding_only_if_it_changes_the_verdict():
    special = {0: sets("x", 1 + 1e-15), 1: reads("x", 1.0)}

    found = search(3, special)

    assert (found.flakes, [one.subject.node for one in found.inexact]) == ((), [node(1)])
    assert culprits(search(3, special, golden=1.0)) == {1: [0]}


def test_moves_to_both_sides_of_the_result_alone_are_reported():
    found = search(3, {0: sets("watched", 1 + 2e-14), 1: reads("watched", 1.0), 2: sets("watched", 1 - 2e-14)})

    assert (found.flakes, [one.subject.node for one in found.inexact]) == ((), [node(1)])


def test_a_shuffle_depends_only_on_its_seed_and_keeps_files_together():
    tests = tuple(f"{file}.py::test_{number}" for file in "abc" for number in range(5))

    assert shuffled(tests, 1) == shuffled(tests[::-1], 1) != shuffled(tests, 2)
    assert sorted(shuffled(tests, 1)) == list(tests)
    assert all(len({name[0] for name in shuffled(tests, 1)[at : at + 5]}) == 1 for at in (0, 5, 10))
