"""What a test gets as `snapshot`."""

import re
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from numbers import Integral
from os import PathLike
from pathlib import Path
from types import FrameType
from typing import Any, Literal, NoReturn, TypedDict, TypeVar, Unpack, cast, overload

import numpy as np
import pytest

from snapshot.errors import OptionError, SnapshotError
from snapshot.files.formats import options_of, read_file
from snapshot.plugin.check import check_trace, check_value
from snapshot.plugin.options import Settings, marker_settings, with_parameters
from snapshot.plugin.recorder import Recorder
from snapshot.runs.items import parameters_of
from snapshot.tapping import taps_going_to
from snapshot.trace.tracer import Tracer
from snapshot.values.converters import converter_for
from snapshot.values.flatten import Raised
from snapshot.values.frameworks import seeded

KEEPS_EQUALS = "the left side of `== snapshot` keeps == to itself; use snapshot.check(value)"

_FRAMES = 5  # How far below its own __eq__ a library may compare.
_T = TypeVar("_T")
_E = TypeVar("_E", bound=BaseException)


class CheckOptions(TypedDict, total=False):
    name: str | None
    dtype: object
    device: object
    hardware: Literal["any"] | None
    rtol: float | None
    atol: float | None
    ulps: int | None
    exact: bool | None
    preset: str | None
    outliers: int | float | None
    near_tie: float | None
    rms: float | None
    rel_rms: float | None
    where: object
    up_to: str | None
    ignore: str | Sequence[str] | None
    sketch: bool | Sequence[str] | None
    numbers: bool | None
    ignore_lines: str | Sequence[str] | None
    tolerances: Mapping[str, Mapping[str, object]] | None
    inputs: Mapping[str, object] | None
    against: str | Path | None


class Comparable:
    """The right side of `value == snapshot`."""

    # These make numpy and pandas leave == to this side.
    __array_ufunc__ = None
    __pandas_priority__ = 10_000

    _recorder: Recorder

    def _compare(self, value: object) -> None:
        raise NotImplementedError

    def __eq__(self, value: object) -> bool:
        if _is_only_a_part(value, self):
            self._refuse(KEEPS_EQUALS)
        self._compare(value)
        return True

    def __ne__(self, value: object) -> NoReturn:
        self._refuse("`!= snapshot` has no meaning, since a mismatch fails the test at its end; use ==")

    def __bool__(self) -> NoReturn:
        raise OptionError("a snapshot is neither true nor false; write `value == snapshot`")

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise OptionError(KEEPS_EQUALS)

    __hash__ = object.__hash__

    def _refuse(self, reason: str) -> NoReturn:
        with self._recorder.refusals:
            raise OptionError(reason)


class Snapshot(Comparable):
    """Compares values with their goldens. The test goes on, and fails at its end with every mismatch."""

    def __init__(self, recorder: Recorder, item: pytest.Item) -> None:
        self._recorder = recorder
        self._marker_settings = marker_settings(item)
        self._parameters = parameters_of(item)
        self._tracer: Tracer | None = None  # The trace that is under way.
        self._rng: np.random.Generator | None = None

    def __repr__(self) -> str:
        return "snapshot"

    @property
    def rng(self) -> "np.random.Generator":
        """A generator that starts from the same seed in every test, so that a rename keeps its numbers."""
        if self._rng is None:
            self._rng = np.random.Generator(np.random.PCG64(0))
        return self._rng

    def check(self, value: object, **options: Unpack[CheckOptions]) -> None:
        """Compare `value`, as it is now, with its golden.

        Unnamed checks are numbered, so name those that follow a subtest which may be skipped. If checks that share a
        name disagree, none is recorded. If the test gives no dtype, a value that changes its dtype is a mismatch.
        `inputs` are only shown, and never stored.
        """
        self._check(value, self._settings(options))

    def check_file(self, path: str | PathLike[str], **options: Unpack[CheckOptions]) -> None:
        """Compare what a file holds with its golden, such as the .npy or .csv that another program wrote."""
        settings = self._settings(options)
        with self._recorder.refusals:
            file, given = Path(path), settings.option_sets
            self._check(read_file(file, given), settings._replace(option_sets=options_of(file, given)))

    def __call__(self, *values: NoReturn, **options: Unpack[CheckOptions]) -> Comparable:
        """Options for `value == snapshot(...)`."""
        if values:
            self._refuse("snapshot(...) takes only options; use snapshot.check(value) or value == snapshot")
        return _WithOptions(self, self._settings(options))

    def _compare(self, value: object) -> None:
        self.check(value)

    @overload
    def call(self, fn: Callable[[], _T], **options: Unpack[CheckOptions]) -> _T: ...

    @overload
    def call(
        self, fn: Callable[[], _T], *, raises: type[_E] | tuple[type[_E], ...], **options: Unpack[CheckOptions]
    ) -> _T | _E: ...

    def call(self, fn: Callable[[], Any], *, raises: Any = (), **options: Unpack[CheckOptions]) -> Any:
        """Check and return what `fn()` returns, or the error that it raises if that is one of `raises`.

        So a dtype that an operation does not support needs no skip.
        """
        settings = self._settings(options)
        self._require_function(fn, "call(lambda: f(x))")
        expected = raises if isinstance(raises, tuple) else (raises,)
        if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in expected):
            self._refuse(f"raises must be an exception class or a tuple of them, not {raises!r}")
        try:
            result = value = fn()
        except SnapshotError:
            raise
        except expected as error:
            result = error
            value = Raised(type(error).__name__, re.sub(r"\bat 0x[0-9a-fA-F]+", "at 0x...", str(error)))
        self._check(value, settings)
        return result

    def generate(self, fn: Callable[[int], _T], *, seed: int = 0, **options: Unpack[CheckOptions]) -> _T:
        """Seed every global generator, then check and return `fn(seed)`.

        Before a result is recorded, `fn` is called again and must reproduce it.

        The generators are restored afterwards, except for the seed of `tf.random.set_seed`. A Keras layer with its own
        SeedGenerator is not reset, so build it inside `fn`.
        """
        settings = self._settings(options)
        self._require_function(fn, "generate(lambda seed: tell_story(seed))")
        self._require_seed(seed)

        def run() -> _T:
            with seeded(int(seed)):
                return fn(seed)

        result = run()
        self._check(result, settings, again=run)
        return result

    def trace(
        self,
        fn: Callable[[], _T],
        model: object = None,
        *,
        layers: str | Sequence[str] | None = None,
        rename: Mapping[str, str] | None = None,
        backward: bool = False,
        seed: int = 0,
        **options: Unpack[CheckOptions],
    ) -> _T:
        """Seed every global generator, call `fn()`, check each of its steps and its result, and return that.

        A step is a call of a block of `model`, or of a module that `layers` matches, or a `tap`. Each is
        compared with its golden, which then takes its place, so noise cannot add up and the step that fails is the one
        that changed. Before a trace is recorded, `fn` is called again, so it must start from the same state each time.

        With `backward=True`, `fn` runs a backward pass too. The gradients of the steps and the parameters are steps.

        Steps in `ignore` are not stored. In `rename`, "block#2" is a second call, the first pattern that matches wins,
        and one that leads to no step is an error.
        """
        settings = self._settings(options, rename)
        if rename and not settings.against:
            self._refuse("rename maps this run's steps to those of a reference, so it needs against=")
        self._require_function(fn, "trace(lambda: model(x), model)")
        self._require_seed(seed)
        rng_state = self.rng.bit_generator.state

        def seeded_run() -> AbstractContextManager[None]:
            self.rng.bit_generator.state = rng_state
            return seeded(int(seed))

        with self._recorder.refusals:
            self._refuse_misuse()
            self._tracer = tracer = Tracer(fn, model, layers, seeded_run, backward)
            try:
                with taps_going_to(self.tap):
                    check_trace(self._recorder, tracer, settings)
            finally:
                self._tracer = None
        result, tracer.result = tracer.result, None
        return cast(_T, result)

    def tap(self, value: _T, name: str) -> _T:
        """Make an array, or a tree of arrays, a step of the running trace. Go on with what this returns.

        That is `value` itself, which holds the golden's numbers until the run ends. What is immutable, such as a float
        or a jax array, is replaced by one of the same type, dtype and device. While recording, nothing is changed.
        """
        if self._tracer and self._tracer.is_compiled(name, "tap"):
            return value
        with self._recorder.refusals:
            return cast(_T, self._running_tracer("tap").tap(value, name))

    def tap_state(self, model: object, optimizer: object = None, name: str = "state") -> None:
        """Make a torch model's weights and buffers, and its optimizer's state, a step of the running trace.

        Call it after each `optimizer.step()`. They go by their parameters' names, and the goldens are loaded in place.
        """
        if not (self._tracer and self._tracer.is_compiled(name, "tap")):
            with self._recorder.refusals:
                self._running_tracer("tap_state").tap_state(model, optimizer, name)

    def _running_tracer(self, method: str) -> Tracer:
        self._recorder.refusals.refuse_out_of_reach()
        if self._tracer is None:
            raise OptionError(f"{method} works only inside the function that snapshot.trace calls")
        return self._tracer

    def _settings(self, options: Mapping[str, Any], rename: object = None) -> Settings:
        with self._recorder.refusals:
            if options.get("rename") is not None:
                raise OptionError("rename maps the steps of a trace; in a check, give the value the reference's keys")
            given = {**options, "rename": rename}
            return with_parameters(self._marker_settings.overridden(given, "the call"), self._parameters)

    def _check(self, value: object, settings: Settings, again: Callable[[], object] | None = None) -> None:
        with self._recorder.refusals:
            self._refuse_misuse()
            check_value(self._recorder, value, settings, again)

    def _refuse_misuse(self) -> None:
        if self._tracer:
            reason = "it would see goldens in place of the real values, and run more than once"
            self._tracer.refuse(OptionError(f"a trace cannot hold a check or another trace, since {reason}; use tap"))
        self._recorder.refusals.refuse_out_of_reach()

    def _require_function(self, fn: object, example: str) -> None:
        if not callable(fn):
            self._refuse(f"give a function, not a {type(fn).__name__}, like snapshot.{example}")

    def _require_seed(self, seed: object) -> None:
        if isinstance(seed, bool) or not isinstance(seed, Integral) or not 0 <= int(seed) < 2**63:
            self._refuse(f"seed must be a whole number from 0 to 2**63 - 1, not {seed!r}")


class _WithOptions(Comparable):
    def __init__(self, snapshot: Snapshot, settings: Settings) -> None:
        self._recorder = snapshot._recorder
        self._snapshot = snapshot
        self._settings = settings
        self._recorder.expect_comparison(self)

    def __repr__(self) -> str:
        return "snapshot(...)"

    def _compare(self, value: object) -> None:
        self._recorder.note_compared(self)
        self._snapshot._check(value, self._settings)


def _is_only_a_part(value: object, right: object) -> bool:
    """Return whether `value` reached `right.__eq__` from the __eq__ of another object, which has a converter.

    A quantity of pint answers `quantity == snapshot` by comparing its bare number, which would lose its unit.
    """
    frame: FrameType | None = sys._getframe(2)
    for _ in range(_FRAMES):
        if frame is None:
            break
        code = frame.f_code
        if code.co_name == "__eq__" and code.co_argcount == 2:
            left, other = map(frame.f_locals.get, code.co_varnames[:2])
            cls: type = type(left)
            if other is right and left is not value and converter_for(cls):
                return True
        frame = frame.f_back
    return False
