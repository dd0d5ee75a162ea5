"""Run a traced function, as often as it takes, from the same seed, and say how a large trace could be smaller."""

import json
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from functools import partial, reduce
from statistics import median
from typing import NoReturn

from snapshot.errors import OptionError, SnapshotError
from snapshot.text import size_text, visible
from snapshot.trace import frameworks
from snapshot.trace.frameworks import Runtime
from snapshot.trace.gradients import Gradients
from snapshot.trace.modules import Modules, PrecisionOf
from snapshot.trace.run import Call, TraceRun, refusal_under
from snapshot.trace.sampler import Sampler
from snapshot.values.dtypes import coarser
from snapshot.values.flatten import Role
from snapshot.values.steps import Kind, distinct_bytes, steps_of
from snapshot.values.tree import Leaf, Value

_LARGE = 5_000_000  # In bytes.
_HEAVY = 4  # A module is heavy if its steps take this many times the space of the median module's.

_NO_STEPS = (
    "the trace has no steps: fn called no snapshot.tap, and no traced module that returns tensors; give "
    "the very model that fn calls, not compiled, or use snapshot.check for the result alone"
)
_NO_GRADIENTS = (
    "backward=True, but no gradient reached a step; run the backward pass inside fn, with loss.backward() of torch "
    "or with jax.grad"
)


class Tracer:
    """What one call of `snapshot.trace` was given."""

    def __init__(
        self,
        fn: Callable[[], object],
        model: object,
        layers: object,
        seeded: Callable[[], AbstractContextManager[None]],
        backward: object = False,
    ) -> None:
        if not isinstance(backward, bool):
            raise OptionError(f"backward must be True or False, not {backward!r}")
        if model is None and layers is not None:
            raise OptionError("layers chooses modules of a model, so give one: trace(fn, model, layers=...)")
        self.modules = None if model is None else _modules_of(model, layers)
        self.result: object = None  # What the latest run returned.
        self._fn = fn
        self._seeded = seeded
        self._backward = backward
        self._gradients: Gradients | None = None
        self._run: TraceRun | None = None
        self._stack = ExitStack()  # It ends when the traced function does.
        self._runtimes: dict[type[Runtime], Runtime] = {}
        self._threads: list[threading.Thread] = []  # Those that took steps. Only the first may.
        self._compiled: tuple[str, Role, str] | None = None  # A step that a compiler has read, and that compiler.

    def run(self, run: TraceRun) -> Value:
        self._run, self.result, self._runtimes, self._threads = run, None, {}, []
        self._gradients = Gradients(run, partial(self._precision, "gradient")) if self._backward else None
        with closing(run):
            with self._stack:
                self._stack.enter_context(self._seeded())
                if self.modules:
                    on_output = partial(self._module_output, run, Sampler(self.modules))
                    self._stack.enter_context(self.modules.attached(on_output))
                    self._stack.enter_context(self.modules.routed(partial(self._choice, run)))
                if self.modules and self._gradients:
                    self._stack.enter_context(self.modules.watching_parameters(self._gradients.of_parameter))
                self._start_runtimes()
                self.result = self._fn()
            if run.refusal:
                raise run.refusal
            if self._compiled:
                raise refusal_under(*self._compiled)
            if not run.steps:
                advice = self.modules.advice_without_steps if self.modules else ""
                raise OptionError(f"{_NO_STEPS}. {advice}" if advice else _NO_STEPS)
            backward = {one.step.kind for one in run.steps if one.step.is_backward}
            if self._backward and not backward:
                raise OptionError(_NO_GRADIENTS)
            # jax returns the gradients of the parameters, where torch keeps them in the model.
            kind: Kind = "gradient" if backward == {"gradient"} else ""
            return run.finish(self.result, self._precision(kind), kind)

    def is_compiled(self, name: str, role: Role) -> bool:
        """Ask this before a step, which a compiler must not read. The run is then refused at its end.

        An error raised here would come out as one of the compiler's, or be swallowed.
        """
        for runtime in self._runtimes.values():
            if compiler := runtime.compiler():
                self._compiled = name, role, compiler
                return True
        return False

    def tap(self, value: object, name: object, kind: Kind = "") -> object:
        if not isinstance(name, str) or not name:
            self.refuse(OptionError(f'a tap needs a name, like tap(state, "state"), not {name!r}'))
        assert self._run
        return self._step(self._run, Call(str(name), "tap", kind=kind), value)

    def tap_state(self, model: object, optimizer: object, name: object) -> None:
        self._start_runtimes()
        try:
            states = [state for one in self._runtimes.values() if (state := one.state_of(model, optimizer))]
        except OptionError as error:
            self.refuse(error)
        if not states:
            advice = 'go on with what tap returns instead, like state = tap(state, "state")'
            self.refuse(OptionError(f"tap_state needs a module of torch, not a {type(model).__name__}; {advice}"))
        self.tap(states[0], name, "state")

    def refuse(self, error: OptionError) -> NoReturn:
        """Raise the error now, and again at the end of the run if the traced function catches it."""
        assert self._run
        self._run.refusal = error
        raise error

    def _module_output(
        self, run: TraceRun, sampler: Sampler, name: str, output: object, precision_of: PrecisionOf
    ) -> object:
        if self.modules and name in self.modules.inner:
            # Compiled code is not sampled, since that would change how it is compiled.
            runtimes = self._runtimes.values()
            if not any(one.compiler() for one in runtimes) and not run.is_over and sampler.wants(name):
                sampler.take(name, None if any(one.is_placeholder(output) for one in runtimes) else output)
            return output
        if self.is_compiled(name, "output"):
            return output
        return self._step(run, Call(name, "output", precision_of, samples=sampler.of_step(name)), output)

    def _choice(self, run: TraceRun, name: str, choice: object) -> object:
        return self._step(run, Call(name, "output", kind="choice"), choice)

    def _precision(self, kind: Kind) -> str:
        return reduce(coarser, (runtime.precision(kind) for runtime in self._runtimes.values()), "")

    def _step(self, run: TraceRun, call: Call, obj: object) -> object:
        """Take a step, or have compiled code take it later. Return what the program goes on with."""
        if run.is_over:  # A thread has outlived the run, or the function made a copy of the model, hooks included.
            return obj
        self._start_runtimes()
        runtimes = list(self._runtimes.values())
        if not any(runtime.keeps_order() for runtime in runtimes):
            self._require_one_thread(call.name)
        if precision := self._precision(call.kind):
            own = call.precision_of
            call = call._replace(precision_of=lambda tensors: coarser(own(tensors), precision))

        calls: list[int] = []

        def take(numbers: object, device: str | None = None) -> object:
            numbers = run.step(call, numbers, device)
            calls.append(run.calls_of(call.name))
            return numbers

        def take_later(numbers: object, device: str | None) -> object:
            with suppress(SnapshotError):  # Compiled code cannot pass an error on. The run raises it at its end.
                return take(numbers, device)
            return numbers

        if staging := next((runtime for runtime in runtimes if runtime.is_placeholder(obj)), None):
            obj = staging.stage(obj, take_later)
        elif self._gradients and any(runtime.is_recomputing() for runtime in runtimes):
            obj, number = run.repeat(call, obj)
            calls.append(number)
        else:
            for runtime in runtimes:
                runtime.wait()
            obj = take(obj)
        if self._gradients and not call.kind:
            for runtime in runtimes:
                obj = runtime.watched(obj, partial(self._gradients.of_output, call.name, calls))
        return obj

    def _start_runtimes(self) -> None:
        """The traced function may import a framework, so each step looks again."""
        for framework in frameworks.loaded():
            if framework not in self._runtimes:
                self._runtimes[framework] = runtime = framework()
                self._stack.enter_context(runtime.running())

    def _require_one_thread(self, name: str) -> None:
        if threading.current_thread() not in self._threads:
            self._threads.append(threading.current_thread())
        if self._threads[0] is not threading.current_thread():
            self.refuse(
                OptionError(
                    f"the step {visible(name)} ran in another thread than the steps before it, so their order may "
                    "change from run to run; tap what the threads return, and trace a DataParallel model on one device"
                )
            )


def _modules_of(model: object, layers: object) -> Modules:
    for framework in frameworks.loaded():
        if modules := framework.modules_of(model, layers):
            return modules
    raise OptionError(
        f"model must be a module of torch, Flax or Keras 3, not a {type(model).__name__}; put several models in one, "
        "such as a torch.nn.ModuleDict, and mark the steps of other code with snapshot.tap"
    )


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
    gradients = [leaf for one in steps if one.step.kind == "parameter" for leaf in one.leaves]
    if distinct_bytes(gradients) > total / 2:
        return f"has {size_text(total)}, mostly the gradients of parameters; sketch=True or ignore= would cut those"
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
