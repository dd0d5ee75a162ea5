"""Parse the tolerance options of a call, a marker or a rule. Every pytest run does, so this imports no numpy."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, NamedTuple

from snapshot.errors import OptionError, unknown

if TYPE_CHECKING:
    from snapshot.values.tree import Leaf

_BOUNDS = ("rtol", "atol", "ulps", "rms", "rel_rms")


class Options(NamedTuple):
    """The tolerance options. An option that was left out is None."""

    rtol: float | None = None
    atol: float | None = None
    ulps: int | None = None
    exact: bool | None = None
    preset: str | None = None
    outliers: int | float | None = None  # An outlier may be of any size, so this turns a calibrated RMS bound off.
    near_tie: float | None = None
    rms: float | None = None
    rel_rms: float | None = None
    up_to: str | None = None  # Arrays of one axis and sparse ones flip only with "sign".
    ignore: tuple[str, ...] | None = None
    numbers: bool | None = None
    ignore_lines: tuple[str, ...] | None = None
    sketch: bool | tuple[str, ...] | None = None  # Whether large arrays are stored as sketches, or the paths that are.
    dtype: str | None = None  # What a call or a marker says that the value was computed in.
    whole_as_floats: bool | None = None  # Set by the format of a file in which 1 may be a float.
    where: "Leaf | None" = None  # The mask of a call or a marker. A store does not keep it.

    @property
    def sets_bound(self) -> bool:
        return bool(self.exact) or any(getattr(self, name) is not None for name in (*_BOUNDS, "preset"))

    @property
    def bounds_rms(self) -> bool:
        return self.rms is not None or self.rel_rms is not None

    def given(self) -> dict[str, Any]:
        return {name: option for name, option in self._asdict().items() if option is not None}


def parse_options(given: Mapping[str, object]) -> Options:
    for name in given:
        if name not in _PARSERS:
            raise unknown("option", name, _PARSERS)
    parsed = {name: _PARSERS[name](name, option) for name, option in given.items() if option is not None}
    widening = [name for name in (*_BOUNDS, "outliers", "near_tie", "preset") if parsed.get(name)]
    if parsed.get("exact") and widening:
        raise OptionError(f"exact=True allows no difference, so it cannot go with {widening[0]}; drop one")
    if "preset" in parsed and (bounds := [name for name in _BOUNDS if name in parsed]):
        raise OptionError(f"a preset is a whole tolerance, so it cannot go with {bounds[0]}; drop one")
    return Options(**parsed)


def _invalid(name: str, wanted: str, given: object) -> OptionError:
    advice = "; write it without quotes" if isinstance(given, str) and name not in ("preset", "up_to", "ignore") else ""
    return OptionError(f"{name} must be {wanted}, not {given!r}{advice}")


def _amount(name: str, given: object) -> float:
    if isinstance(given, bool) or not isinstance(given, Real) or not 0 <= float(given) < math.inf:
        raise _invalid(name, "a finite number that is 0 or more", given)
    return float(given)


def _count(name: str, given: object) -> int:
    if isinstance(given, bool) or not isinstance(given, Integral) or not 0 <= int(given) <= 2**52:
        raise _invalid(name, "a whole number from 0 to 2**52", given)
    return int(given)


def _outliers(name: str, given: object) -> int | float:
    if isinstance(given, Integral):
        return _count(name, given)
    if not isinstance(given, Real) or not 0 <= float(given) < 1:
        raise _invalid(name, "a count like 3, or a share below 1 like 0.001", given)
    return float(given)


def _switch(name: str, given: object) -> bool:
    if not isinstance(given, bool):
        raise _invalid(name, "true or false", given)
    return given


def _preset(name: str, given: object) -> str:
    if not isinstance(given, str) or given.lower() not in ("default", "torch"):
        raise _invalid(name, '"torch" or "default"', given)
    return given.lower()


def _flips(name: str, given: object) -> str:
    if not isinstance(given, str) or given.lower() not in ("sign", "column_sign", "row_sign", "row_order"):
        raise _invalid(name, '"sign", "column_sign", "row_sign" or "row_order"', given)
    return given.lower()


def _patterns(name: str, given: object) -> tuple[str, ...]:
    patterns = [given] if isinstance(given, str) else given
    if not isinstance(patterns, list | tuple | set) or not all(isinstance(one, str) and one for one in patterns):
        raise _invalid(name, 'a list of paths like ["run.seconds", "*.step"]', given)
    if any(not one.strip("*") for one in patterns):
        raise OptionError(f'{name}="*" would leave nothing to compare')
    return tuple(sorted(patterns))


def _sketch(name: str, given: object) -> bool | tuple[str, ...]:
    if isinstance(given, bool):
        return given
    if not isinstance(given, list | tuple) or not all(isinstance(one, str) and one for one in given):
        raise OptionError(f'{name} must be true, false or a list of paths like ["logits"], not {given!r}')
    return tuple(given)


def _expressions(name: str, given: object) -> tuple[str, ...]:
    patterns = [given] if isinstance(given, str) else given
    if not isinstance(patterns, list | tuple | set) or not all(isinstance(one, str) for one in patterns):
        raise _invalid(name, 'a list of regular expressions as text, like ["^Date", "seconds"]', given)
    for pattern in patterns:
        try:
            matches_all = all(re.search(pattern, line) for line in ("0", "z"))
        except re.error as error:
            raise OptionError(f"{name} has {pattern!r}, which is no regular expression: {error}") from None
        if matches_all:
            raise OptionError(f"{name} has {pattern!r}, which matches nearly any line; narrow it")
    return tuple(sorted(patterns))


_PARSERS: dict[str, Callable[[str, object], Any]] = {
    "rtol": _amount,
    "atol": _amount,
    "ulps": _count,
    "exact": _switch,
    "preset": _preset,
    "outliers": _outliers,
    "near_tie": _amount,
    "rms": _amount,
    "rel_rms": _amount,
    "up_to": _flips,
    "ignore": _patterns,
    "numbers": _switch,
    "ignore_lines": _expressions,
    "sketch": _sketch,
}
OPTION_NAMES = tuple(_PARSERS)


class OptionSet(NamedTuple):
    """A set of options and where it was given. `dtype` and `path` select the leaves that it applies to."""

    options: Options
    source: str
    is_rule: bool = False
    dtype: str | None = None
    path: str | None = None


def options_by_path(given: object, source: str) -> tuple[OptionSet, ...]:
    """Parse the option `tolerances`. As among rules, the last pattern that matches wins."""
    if not isinstance(given, Mapping) or not all(
        isinstance(path, str) and isinstance(options, Mapping) for path, options in given.items()
    ):
        raise OptionError(f'tolerances must map paths to options, like {{"*.bias": {{"atol": 1e-5}}}}, not {given!r}')
    option_sets = (
        OptionSet(parse_options(options), f"{source}, for {path}", path=path) for path, options in given.items()
    )
    return tuple(option_sets)[::-1]


def parse_rename(given: object) -> Mapping[str, str]:
    if not isinstance(given, Mapping) or not all(
        isinstance(one, str) and one for pair in given.items() for one in pair
    ):
        raise OptionError(f'rename must map names of steps to others, like {{"blocks.*": "layers.*"}}, not {given!r}')
    for pattern, target in given.items():
        if pattern.count("*") != target.count("*") > 0:
            raise OptionError(f"rename maps {pattern!r} to {target!r}; give both the same number of *")
    return dict(given)


def recorded_options(option_sets: Iterable[OptionSet]) -> tuple[dict[str, Any], ...]:
    """Return the options of a call and its markers as a store keeps them: flat objects of texts and numbers.

    The call's come first. An object holds at most one pattern of `ignore` or `ignore_lines`, and has a `path` if it is
    an entry of `tolerances`. A file's format may add a last one, with `numbers` or `whole_as_floats`. Reviews use them;
    test runs do not.
    """
    found = []
    for option_set in option_sets:
        path, given = {} if option_set.path is None else {"path": option_set.path}, option_set.options.given()
        given.pop("sketch", None)  # The golden itself shows that.
        given.pop("where", None)
        ignored = [{name: pattern} for name in ("ignore", "ignore_lines") for pattern in given.pop(name, ())]
        found += [path | given] if given or not ignored else []
        found += [path | one for one in ignored]
    return tuple(found)


def recorded_set(options: Mapping[str, Any], source: str) -> OptionSet:
    given = dict(options)
    path, internal = given.pop("path", None), {name: given.pop(name, None) for name in ("dtype", "whole_as_floats")}
    return OptionSet(parse_options(given)._replace(**internal), source, path=None if path is None else str(path))
