"""What a test gets as `snapshot`."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NoReturn, TypedDict, TypeVar, Unpack, cast, overload

import numpy as np

from snapshot.errors import OptionError, SnapshotError
from snapshot.plugin.check import Checks
from snapshot.plugin.equals import is_only_a_part
from snapshot.plugin.options import Settings
from snapshot.values.frameworks import seeded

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
    up_to: str | None
    ignore: str | Sequence[str] | None
    tolerances: Mapping[str, Mapping[str, object]] | None
    inputs: Mapping[str, object] | None


class Comparable:
    """The right side of `value == snapshot`."""

    # These make numpy and pandas leave == to this side.
    __array_ufunc__ = None
    __pandas_priority__ = 10_000

    _checks: Checks

    def _compare(self, value: object) -> None:
        raise NotImplementedError

    def __eq__(self, value: object) -> bool:
        if is_only_a_part(value, self):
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
        with self._checks.refusals:
            raise OptionError(reason)


KEEPS_EQUALS = "the left side of `== snapshot` keeps == to itself; use snapshot.check(value)"


class Snapshot(Comparable):
    """Compares values with their goldens. The test goes on, and fails at its end with every mismatch."""

    def __init__(self, checks: Checks) -> None:
        self._checks = checks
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
        """Compare `value`, as it is now, with its golden."""
        self._checks.check(value, self._checks.settings(options))

    def check_file(self, path: str | PathLike[str], **options: Unpack[CheckOptions]) -> None:
        """Compare what a file holds with its golden, such as the .npy or .csv that another program wrote."""
        from snapshot.files.formats import read_file

        with self._checks.refusals:
            self.check(read_file(Path(path)), **options)

    def __call__(self, *values: NoReturn, **options: Unpack[CheckOptions]) -> Comparable:
        """Options for `value == snapshot(...)`."""
        if values:
            self._refuse("snapshot(...) takes only options; use snapshot.check(value) or value == snapshot")
        return _WithOptions(self._checks, self._checks.settings(options))

    def _compare(self, value: object) -> None:
        self.check(value)

    @overload
    def call(self, fn: Callable[[], _T], **options: Unpack[CheckOptions]) -> _T: ...

    @overload
    def call(
        self, fn: Callable[[], _T], *, raises: type[_E] | tuple[type[_E], ...], **options: Unpack[CheckOptions]
    ) -> _T | _E: ...

    def call(self, fn: Callable[[], Any], *, raises: Any = (), **options: Unpack[CheckOptions]) -> Any:
        """Check and return what `fn()` returns, or the error that it raises if that is one of `raises`."""
        settings = self._checks.settings(options)
        self._require_function(fn, "call(lambda: f(x))")
        expected = raises if isinstance(raises, tuple) else (raises,)
        if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in expected):
            self._refuse(f"raises must be an exception class or a tuple of them, not {raises!r}")
        try:
            result = value = fn()
        except SnapshotError:
            raise
        except expected as error:
            from snapshot.values.flatten import Raised

            result = error
            value = Raised(type(error).__name__, re.sub(r"\bat 0x[0-9a-fA-F]+", "at 0x...", str(error)))
        self._checks.check(value, settings)
        return result

    def generate(self, fn: Callable[[int], _T], *, seed: int = 0, **options: Unpack[CheckOptions]) -> _T:
        """Seed every global generator, then check and return `fn(seed)`.

        Before a result is recorded, `fn` is called again and must reproduce it.
        """
        settings = self._checks.settings(options)
        self._require_function(fn, "generate(lambda seed: tell_story(seed))")
        self._require_seed(seed)

        def run() -> _T:
            with seeded(int(seed)):
                return fn(seed)

        result = run()
        self._checks.check(result, settings, again=run)
        return result

    def trace(
        self,
        fn: Callable[[], _T],
        model: object = None,
        *,
        layers: str | Sequence[str] | None = None,
        seed: int = 0,
        **options: Unpack[CheckOptions],
    ) -> _T:
        """Seed every global generator, call `fn()`, check each of its steps and its result, and return that.

        A step is a call of a block of the torch `model`, or of a module that `layers` matches, or a `tap`. Each is
        compared with its golden, which then takes its place, so noise cannot add up and the step that fails is the one
        that changed. Before a trace is recorded, `fn` is called again, so it must start from the same state each time.
        """
        from snapshot.trace.tracer import Tracer

        settings = self._checks.settings(options)
        self._require_function(fn, "trace(lambda: model(x), model)")
        self._require_seed(seed)
        rng_state = self.rng.bit_generator.state

        def seeded_run() -> AbstractContextManager[None]:
            self.rng.bit_generator.state = rng_state
            return seeded(int(seed))

        return cast(_T, self._checks.trace(lambda: Tracer(fn, model, layers, seeded_run), settings))

    def tap(self, value: _T, name: str) -> _T:
        """Make an array, or a tree of arrays, a step of the running trace. Go on with what this returns.

        That is `value` itself, which holds the golden's numbers until the run ends. What is immutable, such as a float
        or a jax array, is replaced by one of the same type, dtype and device. While recording, nothing is changed.
        """
        if (tracer := self._checks.tracer) and tracer.is_tap_compiled():
            return value
        return cast(_T, self._checks.tap(value, name))

    def _require_function(self, fn: object, example: str) -> None:
        if not callable(fn):
            self._refuse(f"give a function, not a {type(fn).__name__}, like snapshot.{example}")

    def _require_seed(self, seed: object) -> None:
        if isinstance(seed, bool) or not isinstance(seed, Integral) or not 0 <= int(seed) < 2**63:
            self._refuse(f"seed must be a whole number from 0 to 2**63 - 1, not {seed!r}")


class _WithOptions(Comparable):
    def __init__(self, checks: Checks, settings: Settings) -> None:
        self._checks = checks
        self._settings = settings
        checks.expect_comparison(self)

    def __repr__(self) -> str:
        return "snapshot(...)"

    def _compare(self, value: object) -> None:
        self._checks.was_compared(self)
        self._checks.check(value, self._settings)
