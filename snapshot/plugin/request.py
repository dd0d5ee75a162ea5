"""The options of one check, from the call and the markers."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import pytest

from snapshot.compare.options import OPTION_NAMES, Layer, parse_options
from snapshot.errors import OptionError, unknown
from snapshot.hardware.devices import Device, parse_device
from snapshot.plugin.identity import parameters_of
from snapshot.values.dtypes import dtype_name

_NAMES = frozenset({"name", "dtype", "device", "inputs", *OPTION_NAMES})


class Request(NamedTuple):
    name: str | None = None
    dtype: str = ""
    device: Device | None = None
    inputs: Mapping[str, object] | None = None
    layers: tuple[Layer, ...] = ()  # the first that is set wins

    def under(self, given: Mapping[str, Any], source: str) -> "Request":
        """This request, overridden by what `given` sets."""
        name, dtype, device, inputs, layers = self
        tolerances = {}
        for option, setting in given.items():
            if option not in _NAMES:
                raise unknown("option", option, _NAMES)
            if setting is None:
                continue
            if option == "name":
                name = _name(setting)
            elif option == "dtype":
                dtype = dtype_name(setting)
            elif option == "device":
                device = parse_device(setting)
            elif option == "inputs":
                inputs = _inputs(setting)
            else:
                tolerances[option] = setting
        if tolerances:
            layers = (Layer(parse_options(tolerances), source), *layers)
        return Request(name, dtype, device, inputs, layers)


def marked_request(item: pytest.Item) -> Request:
    """What the markers set, the closest winning."""
    request = Request()
    for marker in reversed(list(item.iter_markers("golden"))):
        try:
            if marker.args:
                raise OptionError("it takes options by name, like golden(rtol=1e-3)")
            request = request.under({k: v for k, v in marker.kwargs.items() if k != "id"}, "the marker")
        except OptionError as error:
            raise OptionError(f"the golden marker: {error}") from None
    return request


def with_parameters(request: Request, item: pytest.Item) -> Request:
    """Fill in the test's `device` and `dtype` parameters where no option gave one."""
    parameters = parameters_of(item)
    for option in ("dtype", "device"):
        if option in parameters and not getattr(request, option):
            try:
                request = request.under({option: parameters[option]}, "")
            except OptionError as error:
                advice = f"rename the parameter, or pass {option}= to the check"
                raise OptionError(f"the test's {option} parameter: {error} (or {advice})") from None
    return request


def declared_device(item: pytest.Item) -> Device | None:
    """The device of a test as a whole: its marker's, else its parameter."""
    device, parameter = marked_request(item).device, parameters_of(item).get("device")
    if device is None and parameter is not None:
        with suppress(OptionError):
            return parse_device(parameter)
    return device


def _name(given: object) -> str:
    if not isinstance(given, str) or not given:
        raise OptionError(f"name must be text, not {given!r}")
    if given[0] == "#" and re.fullmatch(r"#\d+", given):
        raise OptionError(f"the name {given} is that of an unnamed check; choose another")
    return given[:]  # a plain str, also of a subclass


def _inputs(given: object) -> Mapping[str, object]:
    if not isinstance(given, Mapping):
        raise OptionError(f'inputs must be a mapping like {{"x": x}}, not a {type(given).__name__}')
    return {str(name): value for name, value in given.items()}
