"""Work out the settings of one check from its call, the test's markers and the test's parameters."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path, PurePath
from types import MappingProxyType
from typing import Any, NamedTuple

import pytest

from snapshot.compare.options import OPTION_NAMES, OptionSet, options_by_path, parse_options, parse_rename
from snapshot.compare.paths import path_matches, require_paths
from snapshot.errors import OptionError, unknown
from snapshot.files.dumps import DUMPS
from snapshot.hardware.devices import Device, parse_device
from snapshot.hardware.ids import parse_any
from snapshot.values.dtypes import dtype_name
from snapshot.values.tree import Value
from snapshot.values.views import mask_of

_NAMES = frozenset(
    {"name", "dtype", "device", "hardware", "inputs", "tolerances", "against", "rename", "where", *OPTION_NAMES}
)
_PARAMETERS: dict[str, Callable[[object], Any]] = {"dtype": dtype_name, "device": parse_device}


class Settings(NamedTuple):
    name: str | None = None
    dtype: str = ""
    device: Device | None = None
    inputs: Mapping[str, object] | None = None
    option_sets: tuple[OptionSet, ...] = ()  # The tolerance options, of the call first and then of each marker.
    is_for_any: bool = False  # Whether one golden serves all hardware.
    # Options, each with a pattern that must match a part of the value.
    required_paths: tuple[tuple[str, str], ...] = ()
    against: str | Path | None = None  # The test or the file that has the reference.
    rename: Mapping[str, str] = MappingProxyType({})

    def ignoring(self) -> Callable[[str], bool] | None:
        """Return a test for the paths that the call and the markers leave out, which are then not stored either."""
        patterns = [
            one for option_set in self.option_sets if option_set.path is None for one in option_set.options.ignore or ()
        ]
        if not patterns:
            return None
        return lambda path: any(path_matches(pattern, path) for pattern in patterns)

    def require_paths_in(self, value: Value) -> None:
        for option, pattern in self.required_paths:
            require_paths([pattern], value, option)

    def overridden(self, given: Mapping[str, Any], source: str) -> "Settings":
        """Return these settings, overridden by the options in `given`. `source` names them in a failure.

        Only the paths in `given` are required. The call's options come last, and a marker serves many checks.
        """
        name, dtype, device, inputs, option_sets, is_for_any, _, against, rename = self
        tolerances, stated, where = {}, None, None
        by_path: tuple[OptionSet, ...] = ()
        for option, setting in given.items():
            if option not in _NAMES:
                raise unknown("option", option, _NAMES)
            if setting is None:
                continue
            if option == "name":
                name = _name(setting)
            elif option == "dtype":
                dtype = stated = dtype_name(setting)
            elif option == "device":
                device = parse_device(setting)
            elif option == "hardware":
                is_for_any = parse_any(setting)
            elif option == "inputs":
                inputs = _inputs(setting)
            elif option == "against":
                against = _against(setting)
            elif option == "rename":
                rename = parse_rename(setting)
            elif option == "where":
                where = mask_of(setting)
            elif option == "tolerances":
                by_path = options_by_path(setting, source)
            else:
                tolerances[option] = setting
        if tolerances or stated or where:
            options = parse_options(tolerances)._replace(dtype=stated, where=where)
            option_sets = (OptionSet(options, source), *option_sets)
        lists = [option for option in ("tolerances", "sketch") if given.get(option) not in (None, True, False)]
        required = tuple((option, pattern) for option in lists for pattern in given[option])
        return Settings(name, dtype, device, inputs, (*by_path, *option_sets), is_for_any, required, against, rename)


def marker_settings(item: pytest.Item) -> Settings:
    """Return what the test's `golden` markers set. The closest marker wins."""
    settings = Settings()
    for marker in reversed(list(item.iter_markers("golden"))):
        try:
            if marker.args:
                raise OptionError("it takes options by name, like golden(rtol=1e-3)")
            settings = settings.overridden({k: v for k, v in marker.kwargs.items() if k != "id"}, "the marker")
        except OptionError as error:
            raise OptionError(f"the golden marker: {error}") from None
    return settings


def with_parameters(settings: Settings, parameters: Mapping[str, object]) -> Settings:
    """Fill in the test's `device` and `dtype` parameters where no option gave one."""
    for option, parse in _PARAMETERS.items():
        if parameters.get(option) is not None and not getattr(settings, option):
            try:
                settings = settings._replace(**{option: parse(parameters[option])})
            except OptionError as error:
                advice = f"rename the parameter, or pass {option}= to the check"
                raise OptionError(f"the test's {option} parameter: {error} (or {advice})") from None
    return settings


def _name(given: object) -> str:
    if not isinstance(given, str) or not given:
        raise OptionError(f"name must be text, not {given!r}")
    if given[0] == "#" and re.fullmatch(r"#\d+", given):
        raise OptionError(f"the name {given} is that of an unnamed check; choose another")
    return given[:]  # Slicing turns a subclass of str into a plain one.


def _inputs(given: object) -> Mapping[str, object]:
    if not isinstance(given, Mapping):
        raise OptionError(f'inputs must be a mapping like {{"x": x}}, not a {type(given).__name__}')
    return {str(name): value for name, value in given.items()}


def _against(given: object) -> str | Path:
    if isinstance(given, PurePath) and given.suffix.lower() in DUMPS:
        return Path(given).absolute()
    if not isinstance(given, str) or not given.strip() or given.lower().endswith(DUMPS):
        raise OptionError(
            f"against must be the name or the node id of a test, or a pathlib.Path to a {' or '.join(DUMPS)} file, "
            f"not {given!r}"
        )
    return given.strip()
