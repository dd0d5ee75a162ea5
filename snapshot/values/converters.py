"""Find the function that turns an object into values that can be stored. It is the user's, or built in."""

import sys
from abc import ABCMeta
from collections.abc import Callable
from functools import lru_cache
from importlib import import_module
from typing import Any, TypeVar

from snapshot.errors import OptionError

Converter = Callable[[Any], object]
_Function = TypeVar("_Function", bound=Converter)

BASIC = frozenset({type(None), bool, int, float, complex, str, bytes, list, tuple, dict})

# The module in adapters/ for the classes of each package. It is imported when the first object of such a class is met.
_ADAPTER_OF = {
    **{name: name for name in ("astropy", "pandas", "polars", "transformers")},
    **dict.fromkeys(("cftime", "h5py", "netCDF4", "xarray"), "datasets"),
    **dict.fromkeys(("jax.experimental.sparse", "scipy.sparse"), "sparse"),
    **dict.fromkeys(("pint", "unyt"), "units"),
    "PIL": "pillow",
    "pyarrow": "arrow",
}

_of_users: dict[type, Converter] = {}
_built_in: dict[type | str, Converter] = {}


def converter(cls: type, /) -> Callable[[_Function], _Function]:
    """Register a function that turns objects of `cls`, and of its subclasses, into values that can be checked.

    It applies at any depth of a value, and replaces what is built in for that class.

    For example, `converter(OrderedDict)(dict)` turns the comparison of order off.
    """
    if not isinstance(cls, type):
        raise OptionError(f"converter takes a class, not a {type(cls).__name__}; write @converter(YourType)")
    if cls in BASIC or cls is object or (cls.__module__, cls.__name__) == ("numpy", "ndarray"):
        raise OptionError(f"{cls.__name__} cannot have a converter, since converters return it; name your own class")

    def register(function: _Function) -> _Function:
        if not callable(function):
            raise OptionError(f"the converter for {cls.__name__} must be a function, not a {type(function).__name__}")
        _of_users[cls] = function
        converter_for.cache_clear()
        return function

    return register


def converts(*classes: type | str) -> Callable[[_Function], _Function]:
    """Register a built-in converter. A class may be given by its dotted name, so that its library is not imported."""

    def register(function: _Function) -> _Function:
        _built_in.update(dict.fromkeys(classes, function))
        converter_for.cache_clear()
        return function

    return register


@lru_cache(1024)
def converter_for(cls: type) -> Converter | None:
    """Return the converter of the nearest base class that has one. Any of the user's comes before those built in."""
    if found := _nearest(_of_users, cls):
        return found
    for package, adapter in _ADAPTER_OF.items():
        if any(f"{base.__module__}.".startswith(f"{package}.") for base in cls.__mro__):
            import_module(f"snapshot.values.adapters.{adapter}")
    classes = [(_class(given), function) for given, function in list(_built_in.items())]
    return _nearest({base: function for base, function in classes if base is not None}, cls)


def type_name(obj: object) -> str:
    return f"{type(obj).__module__}.{type(obj).__qualname__}".removeprefix("builtins.")


def converter_advice(obj: object) -> str:
    return f"register a function with @converter({type(obj).__name__}) that returns arrays, numbers, text or mappings"


def is_instance(obj: object, module: str, *names: str) -> bool:
    """Return whether the object is of one of a module's classes, without importing the module."""
    return any(isinstance(obj, _class(f"{module}.{name}") or ()) for name in names)


def _class(given: type | str) -> type | None:
    """Return None for a class whose module is not imported, or lacks it in this version. No object can be of it."""
    if isinstance(given, type):
        return given
    module, _, name = given.rpartition(".")
    return getattr(sys.modules.get(module), name, None)


def _nearest(converters: dict[type, Converter], cls: type) -> Converter | None:
    abstract = [base for base in converters if isinstance(base, ABCMeta) and issubclass(cls, base)]
    return next((converters[base] for base in (*cls.__mro__, *abstract) if base in converters), None)
