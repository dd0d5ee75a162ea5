"""Read a collected test: its file, its node id, its device, and the test id that its goldens are filed under."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import pytest

from snapshot.errors import OptionError
from snapshot.hardware.devices import Device, parse_device
from snapshot.project.config import load_config
from snapshot.project.node_ids import AXES, axis_value, is_numbered, with_parameter_words, without_parameters
from snapshot.project.portable import portable
from snapshot.project.roots import file_name, root_for
from snapshot.values.dtypes import dtype_name

_ROOT = pytest.StashKey[Path]()
_FIXED = pytest.StashKey[dict[str, str]]()  # By test file.


class Identity(NamedTuple):
    file: str
    node: str
    id: str  # The test id that its goldens are filed under.


def identity_of(item: pytest.Item) -> Identity:
    return Identity(file_of_item(item), node_of(item), test_id_of(item))


def root_of(config: pytest.Config) -> Path:
    """Return the project's root. A rootdir that the user chose is taken as it is."""
    if _ROOT not in config.stash:
        is_chosen = config.getoption("rootdir", None) or config.getoption("inifilename", None)
        config.stash[_ROOT] = config.rootpath if is_chosen else root_for(config.rootpath)
    return config.stash[_ROOT]


def file_of_item(item: pytest.Item | pytest.Collector) -> str:
    return file_name(item.path, root_of(item.config))


def line_text(config: pytest.Config, filename: str, line: int) -> str:
    """Return a location like tests/test_model.py:12, relative to the folder where pytest was started."""
    return f"{filename.removeprefix(f'{config.invocation_params.dir}{os.sep}')}:{line}"


def node_of(item: pytest.Item) -> str:
    """Return pytest's node id, without the group that xdist appends and without this machine's folders."""
    return "::".join([file_of_item(item), *_classes(item), _portable_name(item, item.name)])


def function_of(item: pytest.Item) -> str:
    return "::".join([*_classes(item), without_parameters(item.name)])


def parameters_of(item: pytest.Item) -> Mapping[str, Any]:
    return item.callspec.params if hasattr(item, "callspec") else {}


def test_id_of(item: pytest.Item) -> str:
    for marker in item.iter_markers("golden"):
        if "id" in marker.kwargs:
            if not isinstance(given := marker.kwargs["id"], str) or not given:
                raise OptionError(f"the golden marker's id must be text, not {given!r}")
            return given
    name = item.name
    if axes := _axes_among(parameters_of(item)):
        assert isinstance(item, pytest.Function)
        name = with_parameter_words(item.originalname, _words_without(item, axes))
    return "::".join([*_classes(item), _portable_name(item, name)])


def without_folders(item: pytest.Item, text: str) -> str:
    """Return a text that a test made, with fixed names for this machine's folders."""
    # pytest's public getbasetemp would create the folder, and empty one that the user has named.
    basetemp = getattr(getattr(item.config, "_tmp_path_factory", None), "_basetemp", None)
    own = (getattr(item, "funcargs", None) or {}).get("tmp_path")
    return portable(text, root_of(item.config), basetemp, own if isinstance(own, Path) else None)


def declared_device(item: pytest.Item) -> Device | None:
    """Return the device of a test as a whole: that of its closest marker, or else its `device` parameter."""
    for marker in item.iter_markers("golden"):
        if marker.kwargs.get("device") is not None:
            return parse_device(marker.kwargs["device"])
    parameters = parameters_of(item)
    return parse_device(parameters["device"]) if "device" in _axes_among(parameters) else None


def declared_dtype(item: pytest.Item) -> str:
    """Return the dtype that the test's `dtype` parameter names, or an empty text."""
    parameters = parameters_of(item)
    return dtype_name(parameters["dtype"]) if "dtype" in _axes_among(parameters) else ""


def _portable_name(item: pytest.Item, name: str) -> str:
    """Take this machine's folders out of the parameters that name its files, as the results of a glob do.

    A path that the test file spells out, or that goldens are filed under, stays: it may be the same on every machine.
    """
    for given in parameters_of(item).values():
        if isinstance(given, str | PurePath) and PurePath(given).is_absolute():
            spelled, wanted = map(_as_in_id, (str(given), portable(str(given), root_of(item.config))))
            if spelled in name and spelled != wanted and spelled not in _source_and_titles(item):
                name = name.replace(spelled, wanted)
    return name


def _as_in_id(text: str) -> str:
    return text.encode("unicode_escape").decode()


def _source_and_titles(item: pytest.Item) -> str:
    """Return the text of the test's file and the titles in its listings. Reading its stores would load numpy."""
    file, known = file_of_item(item), item.config.stash.setdefault(_FIXED, {})
    if file not in known:
        known[file] = _text_of(item.path)
        for listing in (load_config(root_of(item.config)).goldens / file.removesuffix(".py")).glob("*.txt"):
            known[file] += "".join(re.findall("(?m)^== .*", _text_of(listing)))
    return known[file]


def _text_of(path: Path) -> str:
    with suppress(OSError):
        return path.read_text("utf-8", errors="replace")
    return ""


def _classes(item: pytest.Item) -> list[str]:
    return [node.name for node in item.listchain() if isinstance(node, pytest.Class)]


def _axes_among(parameters: Mapping[str, Any]) -> set[str]:
    """Return which of `device` and `dtype` are left out of the test id.

    A parameter whose value is not really a device or a dtype stays in the id. Otherwise, tests that differ only in that
    parameter would share their goldens.
    """
    return {axis for axis in AXES if parameters.get(axis) is not None and axis_value(axis, parameters[axis])}


def _words_without(item: pytest.Function, axes: set[str]) -> list[str]:
    """Return the words of the test's parameter ids, without those that spell `axes`.

    pytest keeps one id for each call of parametrize, but not which parameters that call had.
    """
    parameters = item.callspec.params
    ids = list(item.callspec._idlist)
    groups = _parameter_groups(item)
    if len(groups) != len(ids):
        groups, ids = [list(parameters)], ["-".join(ids)]
    kept = []
    for names, joined in zip(groups, ids, strict=True):
        if not axes >= set(names):
            words = joined.split("-")
            for place, name in reversed(list(enumerate(names))):
                if name in axes:
                    spelled = [at for at, word in enumerate(words) if _spells(word, name, parameters[name])]
                    if spelled:
                        expected = place if place < len(names) - 1 else len(words)
                        del words[min(spelled, key=lambda at: abs(at - expected))]
            kept += words
    return kept


def _parameter_groups(item: pytest.Function) -> list[list[str]]:
    """Return the groups of parameters that were given together, in the order of their ids."""
    together: dict[str, list[str]] = {}
    for marker in item.iter_markers("parametrize"):
        given = marker.args[0] if marker.args else marker.kwargs["argnames"]
        names = given.replace(",", " ").split() if isinstance(given, str) else list(given)
        together |= dict.fromkeys(names, names)
    groups: list[list[str]] = []
    for name in item.callspec.params:
        if (group := together.get(name, [name])) not in groups:
            groups.append(group)
    return groups


def _spells(word: str, axis: str, parameter: object) -> bool:
    if word == str(parameter) or is_numbered(axis, word):
        return True
    return axis == "dtype" and (
        word == getattr(parameter, "__name__", None) or axis_value(axis, word) == axis_value(axis, parameter)
    )
