"""The search of `snapshot flaky`: run the tests in a few orders, then explain each result that varied."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Literal, NamedTuple

from xxhash import xxh3_64_intdigest

from snapshot.compare.tolerance import Policy
from snapshot.compare.verdict import Verdict, compare
from snapshot.project.node_ids import file_of
from snapshot.text import encode
from snapshot.values.tree import Value

Order = tuple[str, ...]  # pytest's node ids, in the order in which they run.


class Subject(NamedTuple):
    """One golden of a test or, without a name, the test's outcome."""

    node: str
    name: str = ""
    dtype: str = ""
    hardware: str = ""


@dataclass(frozen=True)
class Checked:
    """What one run of a test gave for one golden."""

    statuses: tuple[str, ...]  # How each check of this name compared with the recorded golden.
    value: Value | None = None  # None for a value that is never recorded, such as a known divergence.
    policy: Callable[[], Policy] = Policy


@dataclass(frozen=True)
class Result:
    """The result of one test in one process."""

    order: Order  # All tests of that process.
    outcome: str  # A mismatch with a golden does not count as a failure here.
    checks: Mapping[Subject, Checked] = field(default_factory=dict)
    error: str = ""
    changed: tuple[str, ...] = ()  # The global state that the test left changed.


@dataclass(frozen=True)
class Flake:
    """A result that varies, with the other tests that cause it (the culprits).

    If there are culprits, `first` ran without them and `second` with them. If there are none, the result is
    nondeterministic, and `first` and `second` are any two runs that differ.
    """

    subject: Subject
    first: Result
    second: Result
    culprits: Order = ()
    # The culprits change a stable result by running ("changes") or by being imported ("imports"), or they make a random
    # result repeatable ("steadies").
    effect: Literal["changes", "imports", "steadies"] = "changes"
    changed: tuple[str, ...] = ()  # The global state that the culprits left changed.


@dataclass(frozen=True)
class Study:
    results: Mapping[str, Result]  # One result for each test, in the order of collection.
    flakes: tuple[Flake, ...]
    inexact: tuple[Flake, ...]  # Values that varied, but within their tolerance.
    runs: int

    @property
    def unjudged(self) -> list[str]:
        """Return the tests that cannot be judged because they never ran to their end."""
        found = {flake.subject.node for flake in self.flakes}
        judged = ("passed", "skipped", "xfailed")
        return [node for node, result in self.results.items() if result.outcome not in judged and node not in found]


def verdict_between(subject: Subject, first: Result, second: Result) -> Verdict:
    """Compare the second run's value with the first as its golden. The verdict is empty unless both have a value."""
    one, other = first.checks.get(subject), second.checks.get(subject)
    if not (one and other and one.value and other.value) or one.value.digest == other.value.digest:
        return Verdict()
    return compare(one.value, other.value, other.policy())


def _differ(subject: Subject, first: Result, second: Result) -> bool:
    """Return whether two runs differ. Values that are close still differ if only one matches the recorded golden."""
    one, other = first.checks.get(subject), second.checks.get(subject)
    return (
        first.outcome != second.outcome
        or (one and one.statuses) != (other and other.statuses)
        or not verdict_between(subject, first, second).passed
    )


# Takes an order, whether to restore global state after each test, and the run's purpose in words.
Runner = Callable[[Order, bool, str], Mapping[str, Result]]

# How many runs with and without a culprit it takes to name it. A coin toss passes them once in 128 times.
_REPEATS = 4
_MOST_CULPRITS = 4  # After this many are found, the remaining candidates are named together.


def study(tests: Order, runner: Runner, *, shuffles: int, alone: bool) -> Study:
    """Run the tests in several orders, and find the cause of each result that varies."""
    search = _Search(tests, runner)
    results = search.run_orders(shuffles, alone)
    suspects = [subject for node in tests for subject, _ in _varying(node, results[node], _differ)]
    found = search.find_nondeterministic(suspects)
    for subject in suspects:
        if subject not in found and (flake := search.explain(subject, results[subject.node])):
            found[subject] = flake
            if flake.culprits:
                found |= search.confirm(flake, [other for other in suspects if other not in found])
    # A suspect without a flake is close to its result when run alone, though its runs may not be close to each other.
    cleared = {subject.node: [search.alone(subject.node)] for subject in suspects if subject not in found}
    inexact = [
        Flake(subject, *pair)
        for node in tests
        for subject, pair in _varying(node, cleared.get(node, []) + results[node], _is_inexact)
        if subject.name and subject not in found
    ]
    flakes = tuple(found[subject] for subject in suspects if subject in found)
    return Study({node: results[node][0] for node in tests}, flakes, tuple(inexact), search.runs)


def _is_inexact(subject: Subject, first: Result, second: Result) -> bool:
    verdict = verdict_between(subject, first, second)
    return bool(verdict.differences) and verdict.passed


def _varying(
    node: str, results: Sequence[Result], varies: Callable[[Subject, Result, Result], bool]
) -> Iterator[tuple[Subject, tuple[Result, Result]]]:
    """Yield each subject of a test that varies, with two results that show it. If its outcome varies, only that."""
    first, *rest = results
    subjects = list(dict.fromkeys(subject for result in results for subject in result.checks))
    for subject in subjects if all(result.outcome == first.outcome for result in rest) else [Subject(node)]:
        if other := next((result for result in rest if varies(subject, first, result)), None):
            yield subject, (first, other)


def shuffled(tests: Order, seed: int) -> Order:
    """Shuffle the tests in the same way on every machine.

    A file's tests stay together, since otherwise each would set up its module's fixtures again.
    """

    def rank(text: str) -> int:
        return xxh3_64_intdigest(encode(text), seed)

    return tuple(sorted(tests, key=lambda node: (rank(file_of(node)), rank(node))))


def _bisected(candidates: Order, reproduces: Callable[[Order], bool]) -> Order:
    """Bisect for a few candidates that reproduce the effect, given that all together do and an empty set does not."""
    needed: Order = ()
    while candidates and len(needed) < _MOST_CULPRITS:
        too_few, enough = 0, len(candidates)
        while enough - too_few > 1:
            middle = (too_few + enough) // 2
            too_few, enough = (too_few, middle) if reproduces(candidates[:middle] + needed) else (middle, enough)
        candidates, needed = candidates[: enough - 1], (candidates[enough - 1], *needed)
        if reproduces(needed):
            return needed
    return candidates + needed


class _Search:
    """Asks for runs, and remembers them, since each costs a process."""

    def __init__(self, tests: Order, runner: Runner) -> None:
        self._tests = tests
        self._runner = runner
        self._done: dict[tuple[Order, bool], list[Mapping[str, Result]]] = defaultdict(list)
        self._purpose = ""
        self.runs = 0

    def _run(self, order: Order, nth: int = 0, *, restoring: bool = False) -> Mapping[str, Result]:
        """Return the results of the nth run of an order, running it only if that has not been done yet."""
        done = self._done[order, restoring]
        while len(done) <= nth:
            done.append(self._runner(order, restoring, self._purpose))
            self.runs += 1
        return done[nth]

    def alone(self, node: str, nth: int = 0) -> Result:
        return self._run((node,), nth)[node]

    def run_orders(self, shuffles: int, alone: bool) -> dict[str, list[Result]]:
        """Run the tests in several orders, and return each test's results.

        Running forwards and in reverse puts each test before and after every other. Running each file or test alone
        finds a test that has polluters on both sides of it.
        """
        tests = self._tests
        groups: dict[str, list[str]] = defaultdict(list)
        for node in tests:
            groups[node if alone else file_of(node)].append(node)
        plan = [
            ("in order", tests, 0, False),
            ("in order, again", tests, 1, False),
            ("in reverse", tests[::-1], 0, False),
            *((f"shuffle {seed + 1} of {shuffles}", shuffled(tests, seed), 0, False) for seed in range(shuffles)),
            *((f"{name} alone", tuple(group), 0, len(group) > 1) for name, group in groups.items()),
        ]
        results: dict[str, list[Result]] = defaultdict(list)
        for purpose, order, nth, restoring in plan:
            self._purpose = purpose
            for node, result in self._run(order, nth, restoring=restoring).items():
                results[node].append(result)
        return results

    def find_nondeterministic(self, suspects: Sequence[Subject]) -> dict[Subject, Flake]:
        """Return the suspects that vary between two runs in the same order, and still do without the other tests."""
        self._purpose = "the tests that vary by themselves"
        found: dict[Subject, Flake] = {}
        order = self._tests
        for _ in range(2):  # First among all tests, and then among the suspects alone.
            if not suspects:
                break
            first, second = self._run(order), self._run(order, 1)
            suspects = [one for one in suspects if _differ(one, first[one.node], second[one.node])]
            found = {one: Flake(one, first[one.node], second[one.node]) for one in suspects}
            order = tuple(dict.fromkeys(one.node for one in suspects))
        return found

    def explain(self, subject: Subject, results: Sequence[Result]) -> Flake | None:
        """Find out why a subject varies. Return None if no ordinary run differs from the test run alone."""
        node = subject.node
        self._purpose = f"bisecting for {node}"
        alone, again = self.alone(node), self.alone(node, 1)
        is_random = _differ(subject, alone, again)
        seen = results[0] if is_random else next((one for one in results if _differ(subject, alone, one)), None)
        if seen is None:
            return None
        at = seen.order.index(node)
        earlier_files = set(map(file_of, seen.order[: at + 1]))
        # Later tests matter only through the import of their files, so one of each will do.
        later = {file_of(one): one for one in seen.order[at:] if file_of(one) not in earlier_files}
        candidates = (*seen.order[:at], *later.values())

        def arranged(others: Order) -> Order:
            return tuple(filter({node, *others}.__contains__, seen.order))

        def reproduces(others: Order, nth: int = 0) -> bool:
            order = arranged(others)
            if is_random:
                return not _differ(subject, self._run(order)[node], self._run(order, 1)[node])
            return _differ(subject, alone, self._run(order, nth)[node])

        unexplained = Flake(subject, alone, again if is_random else seen)
        # The run that first showed the difference must not count as proof that it can be repeated.
        if not candidates or not reproduces(candidates, nth=1 if arranged(candidates) == seen.order else 0):
            return None if self._comes_from_restoring(subject, alone, seen) else unexplained
        culprits = _bisected(candidates, reproduces)
        flake = replace(unexplained, culprits=culprits, effect="steadies" if is_random else "changes")
        is_elsewhere = file_of(node) not in map(file_of, culprits)
        if is_elsewhere and not is_random and _differ(subject, alone, self._run((node, *culprits))[node]):
            flake = replace(flake, effect="imports")
        return self.confirm(flake, [subject]).get(subject, unexplained)

    def _comes_from_restoring(self, subject: Subject, alone: Result, seen: Result) -> bool:
        """Return whether the difference is caused only by restoring global state.

        Restoring undoes what a cached loader set once for all tests, which no ordinary run does.
        """
        if not any(run[subject.node] is seen for run in self._done[seen.order, True]):
            return False
        return _differ(subject, alone, self._run(seen.order, 1, restoring=True)[subject.node])

    def confirm(self, known: Flake, suspects: Sequence[Subject]) -> dict[Subject, Flake]:
        """Return the suspects on which the same culprits have the same effect. They share one set of runs."""
        culprits = known.culprits
        self._purpose = f"with and without {culprits[-1]}"
        suspects = [one for one in suspects if one.node not in culprits]
        group = tuple(dict.fromkeys(one.node for one in suspects))
        joined = group + culprits if known.effect == "imports" else culprits + group
        # Earlier runs must agree too. But they are why the culprits were picked, so they do not count as repeats.
        without, with_ = self._done[group, False], self._done[joined, False]

        def fits(subject: Subject) -> bool:
            clean, polluted = ([run[subject.node] for run in runs] for runs in (without, with_))
            if known.effect == "steadies":  # A value that ever repeats without the culprits could do so by chance.
                return all(_differ(subject, *pair) for pair in combinations(clean, 2)) and steady(subject, polluted)
            return steady(subject, clean) and all(_differ(subject, clean[0], one) for one in polluted)

        def steady(subject: Subject, results: Sequence[Result]) -> bool:
            return not any(_differ(subject, results[0], one) for one in results[1:])

        for _ in range(_REPEATS):
            if not suspects:
                return {}
            self._run(group, len(without))
            self._run(joined, len(with_))
            suspects = list(filter(fits, suspects))
        changed = tuple(dict.fromkeys(name for one in culprits for name in with_[0][one].changed))
        return {
            one: Flake(one, without[0][one.node], with_[0][one.node], culprits, known.effect, changed)
            for one in suspects
        }
