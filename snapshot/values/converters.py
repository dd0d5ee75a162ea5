"""Find the function that turns an object into values that can be stored. Users and adapters register them alike."""

from abc import ABCMeta
from collections.abc import Callable
from functools import lru_cache
from importlib import import_module
from typing import Any, TypeVar

from snapshot.errors import OptionError

Converter = Callable[[Any], object]
_Function = TypeVar("_Function", bound=Converter)

BASIC = frozenset({type(None), bool, int, float, complex, str, bytes, list, tuple, dict})

_ADAPTERS = "snapshot.values.adapters."
# The adapter for the classes of each package. It is imported when the first object of such a class is met.
_ADAPTER_OF = {
    **{name: name for name in ("astropy", "h5py", "pandas", "pint", "polars", "pydantic", "transformers", "unyt")},
    "cftime": "cftime",
    "jax.experimental.sparse": "jax_sparse",
    "netCDF4": "netcdf",
    "PIL": "pillow",
    "pyarrow": "arrow",
    "scipy.sparse": "scipy",
    "xarray": "xarray",
}

_of_users: dict[type, Converter] = {}
_of_adapters: dict[type, Converter] = {}


def converter(cls: type, /) -> Callable[[_Function], _Function]:
    """Register a function that turns objects of `cls`, and of its subclasses, into values that can be checked.

    It applies at any depth of a value, and replaces what is built in for that class.
    """
    if not isinstance(cls, type):
        raise OptionError(f"converter takes a class, not a {type(cls).__name__}; write @converter(YourType)")
    if cls in BASIC or cls is object or (cls.__module__, cls.__name__) == ("numpy", "ndarray"):
        raise OptionError(f"{cls.__name__} cannot have a converter, since converters return it; name your own class")

    def register(function: _Function) -> _Function:
        if not callable(function):
            raise OptionError(f"the converter for {cls.__name__} must be a function, not a {type(function).__name__}")
        is_ours = str(getattr(function, "__module__", "")).startswith(_ADAPTERS)
        (_of_adapters if is_ours else _of_users)[cls] = function
        converter_for.cache_clear()
        return function

    return register


@lru_cache(1024)
def converter_for(cls: type) -> Converter | None:
    """Return the converter of the nearest base class that has one. Any of the user's comes before those built in."""
    if found := _nearest(_of_users, cls):
        return found
    import_module(_ADAPTERS + "python")
    for package, adapter in _ADAPTER_OF.items():
        if any(f"{base.__module__}.".startswith(f"{package}.") for base in cls.__mro__):
            import_module(_ADAPTERS + adapter)
    return _nearest(_of_adapters, cls)


def _nearest(converters: dict[type, Converter], cls: type) -> Converter | None:
    abstract = [base for base in converters if isinstance(base, ABCMeta) and issubclass(cls, base)]
    return next((converters[base] for base in (*cls.__mro__, *abstract) if base in converters), None)


def type_name(obj: object) -> str:
    return f"{type(obj).__module__}.{type(obj).__qualname__}".removeprefix("builtins.")


def converter_advice(obj: object) -> str:
    return f"register a function with @converter({type(obj).__name__}) that returns arrays, numbers, text or mappings"
