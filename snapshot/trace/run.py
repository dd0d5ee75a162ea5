"""One run of a traced function.

In a *free* run nothing is replaced, and every step is copied. In a *replay* each step is compared with a golden trace,
and only a step that fails is copied, so memory holds one step at a time.
"""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from snapshot.compare.differences import ArrayDifference, Difference, StructureDifference
from snapshot.compare.verdict import TraceComparison
from snapshot.errors import OptionError, SnapshotError, StoreError, UnsupportedValueError
from snapshot.store.spool import Spool
from snapshot.text import visible
from snapshot.trace.handover import Handover
from snapshot.trace.modules import PrecisionOf
from snapshot.values.dtypes import FLOATS, coarser
from snapshot.values.flatten import IsIgnored, Role, UnderCompiler, flatten_step, is_opaque
from snapshot.values.origins import Origin
from snapshot.values.samples import Sample
from snapshot.values.steps import RESULT, Kind, Step, StepValue, placed, split_step, trace_of
from snapshot.values.tree import MAX_BYTES, MAX_LEAVES, NOTHING, Leaf, Source, Value

# It is given the accelerator that holds the first step, if one does, and returns None for a free run.
FindGolden = Callable[[str | None], TraceComparison | None]


class Call(NamedTuple):
    """What is known of a step before its numbers are."""

    name: str
    role: Role
    precision_of: PrecisionOf = lambda _: ""
    kind: Kind = ""
    samples: Sequence[Sample] = ()
    number: int = 0  # That of the call, if it is not the next of its name.


class TraceRun:
    def __init__(
        self,
        spool: Spool,
        find_golden: FindGolden,
        is_ignored: IsIgnored | None,
        to_store: Callable[[Value], Value] = lambda step: step,
        *,
        copies_all: bool = False,
    ) -> None:
        """`to_store` may put sketches into a step, and is first called after `find_golden`.

        `copies_all` makes a replay copy every step, as it was before the golden took its place.
        """
        self.comparison: TraceComparison | None = None
        self.refusal: SnapshotError | None = None  # It is kept, since the traced function may catch it.
        self.store_error: StoreError | None = None  # The golden could not be read, so the rest of the run is free.
        self.steps: list[StepValue] = []
        self.is_over = False
        self._spool = spool
        self._find_golden = find_golden
        self._is_ignored = is_ignored
        self._to_store = to_store
        self._copies_all = copies_all
        self._copies: dict[object, Source] = {}  # By content, so that identical outputs are copied once.
        self._samples: list[Sample] = []
        self._calls: Counter[str] = Counter()
        # By a step's name and the digest of its own output: the number of each such call, and what was handed on.
        self._handed_on: dict[tuple[str, str], list[tuple[int, dict[str, Leaf]]]] = {}
        self._precision = ""  # The coarsest precision that any step has named.
        self._leaves = self._bytes = 0
        self._handover = Handover()
        self._lock = threading.RLock()

    def finish(self, result: object, precision: str = "", kind: Kind = "") -> Value:
        """Take the result as the last step, and return the trace. Only the steps that were copied can be read."""
        self.step(Call(RESULT, "result", lambda _: coarser(self._precision, precision), kind), result)
        once = {name for name, calls in self._calls.items() if calls == 1}
        trace = trace_of([one if one.step.name in once else _numbered(one) for one in self.steps])
        return trace._replace(samples=tuple(self._samples))

    @property
    def precision(self) -> str:
        return self._precision

    def calls_of(self, name: str) -> int:
        return self._calls[name]

    def close(self) -> None:
        """End the run, and take the goldens out of the program's arrays. Call it after `finish`."""
        with self._lock:
            self.is_over = True
            self._handover.undo()

    def step(self, call: Call, obj: object, device: str | None = None) -> object:
        """Take a step, and return what the program goes on with. `device` is for numbers that have left theirs."""
        name = call.name
        with self._lock:
            if self.is_over:
                return obj
            # A call that gives nothing to compare is no step, or it would be counted among those that match.
            if call.role == "output" and is_opaque(obj):
                self._precision = coarser(self._precision, call.precision_of(()))
                return obj
            try:
                value, held_on, origins, tensors = flatten_step(obj, self._ignoring(call), call.role)
                if call.role == "tap":
                    _require_replaceable(obj, value, origins)
                precision = call.precision_of(tensors)
                self._precision = coarser(self._precision, precision)
                goldens = self._take(call, value, held_on or device, precision)
                goldens = {path: golden for path, golden in goldens.items() if path in origins}
                self._handed_on.setdefault((name, value.digest), []).append((self._calls[name], goldens))
                return self._handover.with_goldens(origins[""], goldens) if goldens else obj
            except UnderCompiler as compiler:
                self.refusal = refusal_under(name, call.role, str(compiler))
                raise self.refusal from None
            except UnsupportedValueError as error:
                self.refusal = UnsupportedValueError(f"in the step {visible(name)} of the trace, {error}")
                raise self.refusal from None
            except StoreError as error:
                self.store_error, self.comparison = self.store_error or error, None
                return obj
            except SnapshotError as error:
                self.refusal = error
                raise

    def repeat(self, call: Call, obj: object) -> tuple[object, int]:
        """Hand on the same golden for a call that a checkpoint makes again. Also return the number of that call.

        An output that comes out differently this time keeps its numbers, so that the gradients show it.
        """
        with self._lock:
            number, goldens = self._calls[call.name], dict[str, Leaf]()
            if self.is_over or not number or (call.role == "output" and is_opaque(obj)):
                return obj, number
            value, _, origins, _ = flatten_step(obj, self._ignoring(call._replace(number=number)), call.role)
            if earlier := self._handed_on.get((call.name, value.digest)):
                number, goldens = earlier.pop() if len(earlier) > 1 else earlier[0]
            return self._handover.with_goldens(origins[""], goldens) if goldens else obj, number

    def _ignoring(self, call: Call) -> IsIgnored | None:
        """What the call ignores becomes None, as in a check. So it may be of any type, and takes no space."""
        if not (is_ignored := self._is_ignored):
            return None
        step = Step(call.name, call.number or self._calls[call.name] + 1)
        return lambda inner: is_ignored(step.path_of(inner))

    def _take(self, call: Call, value: Value, device: str | None, precision: str) -> dict[str, Leaf]:
        """Note a step, and return the golden's leaves that are to take the place of its own, by path."""
        self._calls[call.name] += 1
        self._samples += call.samples if value.nbytes else ()  # A step that is ignored keeps none.
        holds_wider = precision in FLOATS and any(
            leaf.kind in FLOATS and coarser(leaf.kind, precision) != leaf.kind for leaf in value.leaves
        )
        number = nth if (nth := call.number or self._calls[call.name]) > 1 else None
        actual = placed(Step(call.name, number, precision if holds_wider else "", call.kind), value.leaves)
        if not self.steps:
            try:
                self.comparison = self._find_golden(device)
            except StoreError as error:
                self.store_error = error
        self._check_size(stored := self._to_store(Value(tuple(actual.leaves), "")))
        actual = StepValue(actual.step, stored.leaves)
        self.steps.append(StepValue(actual.step, [leaf._replace(source=NOTHING) for leaf in actual.leaves]))
        if self._copies_all or not (self.comparison or self.store_error):
            self.steps[-1] = StepValue(actual.step, list(map(self._copied, actual.leaves)))
        if self.comparison is None:
            return {}
        differences = self.comparison.located(self.comparison.differences_of(actual), actual.step, call.samples)
        self.comparison.add(map(self._lasting, filter(_bears_on_verdict, differences)))
        return _to_hand_on(differences)

    def _check_size(self, value: Value) -> None:
        self._leaves += len(value.leaves)
        self._bytes += value.nbytes
        if self._leaves > MAX_LEAVES or self._bytes > MAX_BYTES:
            limit = f"{MAX_LEAVES:,} leaves" if self._leaves > MAX_LEAVES else f"{MAX_BYTES >> 30} GiB"
            raise UnsupportedValueError(f"it has grown beyond {limit}; trace fewer layers, or tap less often")

    def _copied(self, leaf: Leaf) -> Leaf:
        if leaf.content not in self._copies:
            self._copies[leaf.content] = self._spool.keep(Value((leaf,), "")).leaves[0].source
        return leaf._replace(source=self._copies[leaf.content])

    def _lasting(self, difference: Difference) -> Difference:
        """A failure is worded after the run, when the step's own memory may hold something else."""
        if isinstance(difference, ArrayDifference | StructureDifference) and difference.actual:
            actual: Any = difference.actual
            is_shown = not difference.passed or _may_yet_fail(difference)
            return replace(difference, actual=self._copied(actual) if is_shown else actual._replace(source=NOTHING))
        return difference


def refusal_under(name: str, role: Role, compiler: str) -> OptionError:
    if role == "tap":
        return OptionError(
            f"tap cannot be used under {compiler}, where it would not see each call's numbers; "
            "compile the code between the taps piece by piece, and tap what each piece returns"
        )
    return OptionError(
        f"{visible(name)} ran under {compiler}, where a trace cannot see its numbers; apply that to the blocks "
        "one at a time, or leave the model out of the call and tap what the transformed function returns"
    )


def _require_replaceable(tapped: object, value: Value, origins: Mapping[str, Origin]) -> None:
    """Floats that no golden can replace would gather noise, and fail at an innocent step on another machine."""
    for leaf in value.leaves:
        if leaf.kind in FLOATS and not (leaf.path in origins and origins[leaf.path].takes_numbers):
            place = visible(f" at {leaf.path}") if leaf.path else ""
            raise UnsupportedValueError(
                f"tap cannot put the golden's numbers into this {type(tapped).__name__}{place}; "
                "tap plain arrays, in lists, tuples, mappings or dataclasses"
            )


def _numbered(one: StepValue) -> StepValue:
    """The first call of a name gets its number only once it is known that there are more."""
    return one if one.step.call else placed(one.step._replace(call=1), one.leaves)


def _may_yet_fail(difference: Difference) -> bool:
    return isinstance(difference, ArrayDifference) and bool(difference.outliers or difference.stands_for_calls)


def _bears_on_verdict(difference: Difference) -> bool:
    needs_other_setup = isinstance(difference, ArrayDifference) and difference.needs_other_setup
    return not difference.passed or needs_other_setup or _may_yet_fail(difference)


def _to_hand_on(differences: Iterable[Difference]) -> dict[str, Leaf]:
    found = {}
    for difference in differences:
        if isinstance(difference, StructureDifference):
            return {}
        if not isinstance(difference, ArrayDifference) or difference.is_in_text:
            continue
        if difference.golden.is_numeric or difference.golden.kind == "bool":
            found[split_step(difference.path)[1]] = difference.unmasked or difference.golden
    return found
