"""Run a traced function, as often as it takes, from the same seed, and say how a large trace could be smaller."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, nullcontext
from statistics import median

from snapshot.errors import OptionError
from snapshot.text import size_text
from snapshot.trace.modules import COMPILED, Hooks, Modules, is_compiling
from snapshot.trace.run import TraceRun, tap_under
from snapshot.values.steps import distinct_bytes, steps_of
from snapshot.values.tree import Leaf, Value

_LARGE = 5_000_000  # In bytes.
_HEAVY = 4  # A module is heavy if its steps take this many times the space of the median module's.

_NO_STEPS = (
    "the trace has no steps: fn called no snapshot.tap, and no traced module that returns tensors; give "
    "the very model that fn calls, not compiled, or use snapshot.check for the result alone"
)
_FUSED = (
    ". A TransformerEncoderLayer calls none of its submodules when torch fuses it; "
    "to look inside one, call torch.backends.mha.set_fastpath_enabled(False) first"
)


class Tracer:
    """What one call of `snapshot.trace` was given."""

    def __init__(
        self,
        fn: Callable[[], object],
        model: object,
        layers: object,
        seeded: Callable[[], AbstractContextManager[None]],
    ) -> None:
        if model is None and layers is not None:
            raise OptionError("layers chooses modules of a model, so give one: trace(fn, model, layers=...)")
        self.modules = None if model is None else Modules(model, layers)
        self.result: object = None  # What the latest run returned.
        self._tap_was_compiled = False
        self._fn = fn
        self._seeded = seeded
        self._run: TraceRun | None = None

    def run(self, run: TraceRun) -> Value:
        self._run, self.result = run, None
        hooks = Hooks(self.modules, run.module_output) if self.modules else None
        with closing(run):
            with self._seeded(), hooks.attached() if hooks else nullcontext():
                self.result = self._fn()
            if run.refusal:
                raise run.refusal
            if self._tap_was_compiled:
                raise tap_under("torch.compile")
            if hooks and hooks.was_compiled:
                raise OptionError(COMPILED)
            if not run.steps:
                raise OptionError(_NO_STEPS + (_FUSED if self.modules and self.modules.fusable else ""))
            return run.finish(self.result)

    def is_tap_compiled(self) -> bool:
        """Ask this before `tap`, which torch.compile must not read. The run is then refused at its end."""
        if not is_compiling():
            return False
        self._tap_was_compiled = True
        return True

    def tap(self, value: object, name: object) -> object:
        assert self._run
        if not isinstance(name, str) or not name:
            self.refuse(OptionError(f'a tap needs a name, like tap(state, "state"), not {name!r}'))
        return self._run.tap(value, str(name))

    def refuse(self, error: OptionError) -> None:
        """Raise the error now, and again at the end of the run if the traced function catches it."""
        assert self._run
        self._run.refusal = error
        raise error


def size_advice(trace: Value, modules: Modules | None) -> str | None:
    """Return the end of a sentence about a large trace, with what would cut it to a third. A small one gets None."""
    total = distinct_bytes(trace.leaves)
    if total < _LARGE:
        return None
    *steps, result = steps_of(trace)
    by_name: dict[str, list[Leaf]] = defaultdict(list)
    for one in steps:
        by_name[one.step.name] += one.leaves
    traced = [name for name in modules.names if name in by_name] if modules else []
    fixed = [leaf for name in by_name.keys() - set(traced) for leaf in by_name[name]]
    ways = []
    if distinct_bytes(result.leaves) > total / 4:
        ways.append(f"returning less (the result has {size_text(distinct_bytes(result.leaves))})")
    else:
        fixed += result.leaves
    size = distinct_bytes([*fixed, *(leaf for name in traced for leaf in by_name[name])])
    if modules and traced and size > total / 3:
        for names in _fewer(traced, modules, {name: distinct_bytes(by_name[name]) for name in traced}):
            if (smaller := distinct_bytes([*fixed, *(leaf for name in names for leaf in by_name[name])])) <= total / 3:
                ways.insert(0, f"layers={json.dumps(modules.shortened(names), ensure_ascii=False)}")
                size = smaller
                break
    if size > total / 3:
        return f"has {size_text(total)}; use a smaller input, or tap less often"
    return f"has {size_text(total)}; {' and '.join(ways)} would make it {size_text(size)}"


def _fewer(traced: list[str], modules: Modules, sizes: dict[str, int]) -> Iterator[list[str]]:
    """Yield ever fewer modules: the blocks, those that are not heavy, and then every second one, again and again."""
    yield (names := [name for name in modules.blocks if name in sizes] or traced)
    typical = median(sizes[name] for name in names)
    yield (names := [name for name in names if sizes[name] <= _HEAVY * typical])
    while len(names) > 1:
        yield (names := names[::-2][::-1])
