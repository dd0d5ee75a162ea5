"""The global state that a test may leave changed, so that `snapshot flaky` can name it and restore it."""

import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy.random  # noqa: F401  # numpy imports this lazily, but its state must be read before the first test.

State = dict[str, Any]


class _Setting(NamedTuple):
    module: str
    get: Callable[[Any], Any]  # Its result must be comparable with ==.
    set: Callable[[Any, Any], object]


def _accessors(module: str, getter: str, setter: str) -> _Setting:
    return _Setting(module, lambda found: getattr(found, getter)(), lambda found, to: getattr(found, setter)(to))


def _jax_option(name: str) -> _Setting:
    return _Setting("jax", lambda jax: getattr(jax.config, name), lambda jax, to: jax.config.update(name, to))


def _numpy_generator(random: Any) -> tuple[Any, ...]:
    kind, words, *rest = random.get_state()
    return kind, words.tolist(), *rest


def _environment(os: Any) -> dict[str, str]:
    return {name: text for name, text in os.environ.items() if name != "PYTEST_CURRENT_TEST"}


def _set_environment(os: Any, to: Mapping[str, str]) -> None:
    for name in _environment(os).keys() - to.keys():
        del os.environ[name]
    os.environ.update(to)


RESEEDED = ("Python's global generator", "numpy's global generator")  # pytest-randomly reseeds these for each test.
_SETTINGS = {
    RESEEDED[0]: _accessors("random", "getstate", "setstate"),
    RESEEDED[1]: _Setting("numpy.random", _numpy_generator, lambda random, to: random.set_state(to)),
    "numpy's error handling": _Setting("numpy", lambda numpy: numpy.geterr(), lambda numpy, to: numpy.seterr(**to)),
    "the environment": _Setting("os", _environment, _set_environment),
    "the working directory": _accessors("os", "getcwd", "chdir"),
    "torch's global generator": _Setting(
        "torch",
        lambda torch: torch.get_rng_state().numpy().tobytes(),
        lambda torch, to: torch.set_rng_state(torch.frombuffer(bytearray(to), dtype=torch.uint8)),
    ),
    "torch's default dtype": _accessors("torch", "get_default_dtype", "set_default_dtype"),
    "torch's thread count": _accessors("torch", "get_num_threads", "set_num_threads"),
    "torch's gradient mode": _accessors("torch", "is_grad_enabled", "set_grad_enabled"),
    "torch's matmul precision": _accessors("torch", "get_float32_matmul_precision", "set_float32_matmul_precision"),
    "torch's deterministic algorithms": _accessors(
        "torch", "are_deterministic_algorithms_enabled", "use_deterministic_algorithms"
    ),
    "jax's 64-bit mode": _jax_option("jax_enable_x64"),
    "jax's matmul precision": _jax_option("jax_default_matmul_precision"),
}


def read() -> State:
    """Return the state of those modules that have been imported."""
    state = {}
    for name, setting in _SETTINGS.items():
        if module := sys.modules.get(setting.module):
            with suppress(Exception):  # A test may have mocked it, or deleted the working directory.
                state[name] = setting.get(module)
    return state


def changes_since(before: State) -> State:
    return {name: now for name, now in read().items() if name in before and before[name] != now}


def restore(before: State) -> None:
    for name in changes_since(before):
        # A failure here is harmless, since every flake is confirmed by runs that restore nothing.
        with suppress(Exception):
            _SETTINGS[name].set(sys.modules[_SETTINGS[name].module], before[name])
