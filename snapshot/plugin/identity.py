"""The test id that goldens are filed under: pytest's, without the device and the dtype."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from snapshot.errors import OptionError
from snapshot.hardware.devices import parse_device
from snapshot.values.dtypes import dtype_name


class Identity(NamedTuple):
    file: str
    node: str
    id: str
    config: pytest.Config


def identity_of(item: pytest.Item) -> Identity:
    return Identity(file_of(item), node_of(item), test_id_of(item), item.config)


def file_of(item: pytest.Item | pytest.Collector) -> str:
    return _from_root(item.path, item.config.rootpath)


@lru_cache
def _from_root(path: Path, root: Path) -> str:
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def line_text(config: pytest.Config, filename: str, line: int) -> str:
    """Like tests/test_model.py:12, from the folder where pytest was started."""
    return f"{filename.removeprefix(f'{config.invocation_params.dir}{os.sep}')}:{line}"


def node_of(item: pytest.Item) -> str:
    """pytest's node id, without the group that xdist appends."""
    return "::".join([file_of(item), *_classes(item), item.name])


def function_of(item: pytest.Item) -> str:
    return "::".join([*_classes(item), item.name.partition("[")[0]])


def parameters_of(item: pytest.Item) -> Mapping[str, Any]:
    return item.callspec.params if hasattr(item, "callspec") else {}


def test_id_of(item: pytest.Item) -> str:
    for marker in item.iter_markers("golden"):
        if "id" in marker.kwargs:
            if not isinstance(given := marker.kwargs["id"], str) or not given:
                raise OptionError(f"the golden marker's id must be text, not {given!r}")
            return given
    name = item.name
    if leaving := _leaving(parameters_of(item)):
        assert isinstance(item, pytest.Function)
        ids = _other_ids(item, leaving)
        name = item.originalname + (f"[{'-'.join(ids)}]" if ids else "")
    return "::".join([*_classes(item), name])


def _classes(item: pytest.Item) -> list[str]:
    return [node.name for node in item.listchain() if isinstance(node, pytest.Class)]


def _leaving(parameters: Mapping[str, Any]) -> set[str]:
    """What is no device or no dtype stays in the id, or tests that differ only in it would share goldens."""
    leaving = set()
    for name, parse in (("device", parse_device), ("dtype", dtype_name)):
        if parameters.get(name) is not None:
            with suppress(OptionError):
                parse(parameters[name])
                leaving.add(name)
    return leaving


def _other_ids(item: pytest.Function, leaving: set[str]) -> list[str]:
    """pytest keeps one id for each call of parametrize, but not which parameters that call had."""
    parameters = item.callspec.params
    ids = list(item.callspec._idlist)
    groups = _groups(item)
    if len(groups) != len(ids):
        groups, ids = [list(parameters)], ["-".join(ids)]
    kept = []
    for names, joined in zip(groups, ids, strict=True):
        if not leaving >= set(names):
            words = joined.split("-")
            for place, name in reversed(list(enumerate(names))):
                if name in leaving:
                    spelled = [at for at, word in enumerate(words) if _spells(word, name, parameters[name])]
                    if spelled:
                        expected = place if place < len(names) - 1 else len(words)
                        del words[min(spelled, key=lambda at: abs(at - expected))]
            kept += words
    return kept


def _groups(item: pytest.Function) -> list[list[str]]:
    """The parameters that were given together, in the order of their ids."""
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


def _spells(word: str, name: str, parameter: object) -> bool:
    if word == str(parameter) or re.fullmatch(rf"{name}\d+", word):
        return True
    with suppress(OptionError):
        return name == "dtype" and (
            word == getattr(parameter, "__name__", None) or dtype_name(word) == dtype_name(parameter)
        )
    return False
