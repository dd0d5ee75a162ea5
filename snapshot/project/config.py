"""Read `[tool.snapshot]` in pyproject.toml.

Every pytest run does this, so the module imports neither numpy nor a library for validation. People write this table by
hand, and each error tells them what to write instead.
"""

import os
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar

from snapshot.compare.options import OPTION_NAMES, OptionSet, parse_options
from snapshot.errors import OptionError, unknown
from snapshot.hardware.devices import Device, Machine, parse_device, parse_separation
from snapshot.hardware.ids import ANY, BACKENDS, is_id, parse_any, plain_id
from snapshot.project.roots import PENDING, is_our_name
from snapshot.text import matches, visible
from snapshot.values.dtypes import dtype_name, dtype_pattern

_KEYS = ("dir", "device", "hardware", "separate_by", "borrow", "fallback", "strict", "preset", "tolerance", "known")
_SELECTORS = ("dtype", "hardware", "test", "name", "path", "setup")
_T = TypeVar("_T")


class Rule(NamedTuple):
    """A tolerance rule or a known divergence. `option_set` selects leaves, and the other fields select checks."""

    option_set: OptionSet
    hardware: str = "*"
    test: str = "*"
    name: str = "*"
    setup: str | None = None
    reason: str = ""
    is_for_any: bool = False  # It files the goldens of its checks for all hardware.

    def selects(self, node: str, name: str, hardware: str, same_setup: Callable[[], bool]) -> bool:
        return (
            (matches(self.hardware, hardware) or matches(self.hardware, plain_id(hardware)))
            and matches(self.name, name)
            and matches(self.test, node)
            and (self.setup is None or (self.setup == "same") == same_setup())
        )

    def files_for_any(self, node: str, name: str, dtype: str) -> bool:
        return matches(self.name, name) and matches(self.test, node) and matches(self.option_set.dtype or "*", dtype)


class Config(NamedTuple):
    root: Path
    dir: str = "goldens"
    device: Device | None = None
    borrow: bool = True
    fallback: Mapping[str, str] = MappingProxyType({})
    preset: OptionSet | None = None
    rules: tuple[Rule, ...] = ()
    known: tuple[Rule, ...] = ()
    for_any: tuple[Rule, ...] = ()  # The checks that these select have one golden for all hardware.
    separate_by: tuple[str, ...] = ()
    strict: bool = True

    @property
    def goldens(self) -> Path:
        return self.root / self.dir

    @property
    def pending(self) -> Path:
        return self.root / PENDING

    def machine(self) -> Machine:
        return Machine(self.device, self.separate_by)


def load_config(root: Path) -> Config:
    path = root / "pyproject.toml"
    with _prefix_errors(str(path)):
        tool = _typed("tool", read_toml(path).get("tool", {}), dict, "a table")
        for other in tool:
            if other != "snapshot" and is_our_name(other):
                raise OptionError(f"[tool.{other}] is not read; call it [tool.snapshot]")
        table = _typed("tool.snapshot", tool.get("snapshot", {}), dict, "a table")
        for key in table:
            if key in OPTION_NAMES and key not in _KEYS:
                raise OptionError(f"{key!r} belongs to a rule; put the line [[tool.snapshot.tolerance]] above it")
        _check_keys(table, _KEYS, "key in [tool.snapshot]:")
        preset = parse_options({"preset": table.get("preset")})
        rules = list(_rules(table, "tolerance", "rule", OPTION_NAMES))
        for_all = [_rule({}, "pyproject.toml")] if "hardware" in table and parse_any(table["hardware"]) else []
        return Config(
            root,
            dir=_directory(root, _typed("dir", table.get("dir", "goldens"), str, "text")),
            device=parse_device(table["device"]) if "device" in table else None,
            borrow=_typed("borrow", table.get("borrow", True), bool, "true or false"),
            fallback=_fallback(_typed("fallback", table.get("fallback", {}), dict, 'like { xpu = "cpu" }')),
            preset=OptionSet(preset, "pyproject.toml", is_rule=True) if preset.preset else None,
            rules=tuple(rule for rule in rules if not rule.is_for_any or rule.option_set.options.given()),
            known=tuple(_rules(table, "known", "known", ("reason",))),
            for_any=(*for_all, *(rule for rule in rules if rule.is_for_any)),
            separate_by=parse_separation(table.get("separate_by", [])),
            strict=_typed("strict", table.get("strict", True), bool, "true or false"),
        )


def read_toml(path: Path) -> dict[str, Any]:
    """Return the contents of a TOML file, or an empty table if the file is missing."""
    try:
        text = path.read_text("utf-8-sig")
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise OptionError(f"cannot be read: {error.strerror}") from None
    except UnicodeError:
        raise OptionError("it is not in UTF-8, as TOML must be; save it in that encoding") from None
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        at = re.search(r"at line (\d+)", str(error))
        line = ": " + visible(text.split("\n")[int(at[1]) - 1].strip(" ")[:100]) if at else ""
        raise OptionError(f"it is not valid TOML: {error}{line}") from None


@contextmanager
def _prefix_errors(place: str) -> Iterator[None]:
    try:
        yield
    except OptionError as error:
        raise OptionError(f"{place}: {error}") from None


def _typed(key: str, given: object, kind: type[_T], wanted: str) -> _T:
    if not isinstance(given, kind):
        raise OptionError(f"{key} must be {wanted}, not {given!r}")
    return given


def _check_keys(table: Mapping[str, object], keys: tuple[str, ...], what: str) -> None:
    for key in table:
        if key not in keys:
            raise unknown(what, key, keys)


def _directory(root: Path, given: str) -> str:
    given = given.replace("\\", "/")
    if given.startswith("~") or visible(given.strip()) != given:
        raise OptionError(f'dir must be a path from this file\'s folder, like "goldens", not {given!r}')
    top, folder, pending = (Path(os.path.realpath(root / name)) for name in ("", given, PENDING))
    if top.is_relative_to(folder) or folder.is_relative_to(pending):
        raise OptionError(f'dir must name a folder of its own, like "goldens", not {given!r}')
    return given


def _fallback(table: Mapping[str, object]) -> dict[str, str]:
    fallback = {source.lower(): str(target).lower() for source, target in table.items()}
    for backend in (*fallback, *fallback.values()):
        if backend not in BACKENDS:
            raise unknown("backend in fallback:", backend, BACKENDS)
    return fallback


def _rules(table: Mapping[str, object], key: str, noun: str, settings: tuple[str, ...]) -> Iterator[Rule]:
    wanted = f"written as [[tool.snapshot.{key}]]"
    for number, entry in enumerate(_typed(key, table.get(key, []), list, wanted), 1):
        with _prefix_errors(f"[[tool.snapshot.{key}]] number {number}"):
            _check_keys(_typed(key, entry, dict, wanted), _SELECTORS + settings, "key")
            is_for_any = key == "tolerance" and str(entry.get("hardware")).strip().lower() == ANY
            if is_for_any and ("path" in entry or "setup" in entry):
                raise OptionError('hardware = "any" files a whole golden, so it cannot go with path or setup')
            if "sketch" in entry and "setup" in entry:
                raise OptionError("sketch says how a golden is stored, so it cannot go with setup")
            if not is_for_any and not any(entry.get(setting, "") != "" for setting in settings):
                raise OptionError(f"it sets nothing; give it {' or '.join(settings)}")
            yield _rule(entry, f"pyproject.toml, {noun} {number}")._replace(is_for_any=is_for_any)


def _rule(entry: Mapping[str, object], source: str) -> Rule:
    texts = {key: _typed(key, entry[key], str, "text") for key in (*_SELECTORS, "reason") if key in entry}
    options = parse_options({key: given for key, given in entry.items() if key not in texts})
    setup = texts["setup"].lower() if "setup" in texts else None
    if setup not in (None, "same", "other"):
        raise unknown("setup", setup, ("same", "other"))
    dtype = texts.get("dtype")
    if dtype is not None:
        dtype = dtype_pattern(dtype) if "*" in dtype else dtype_name(dtype)
    hardware = texts.get("hardware", "*").strip().lower()
    if not is_id(hardware.replace("*", "0")):  # Such a rule would silently select nothing.
        raise OptionError(f'hardware must be one id, or a pattern like "cuda-*", not {texts["hardware"]!r}')
    if hardware in BACKENDS:
        raise OptionError(f'hardware must be a whole id; for all of that backend write "{hardware}-*"')
    return Rule(
        OptionSet(options, source, is_rule=True, dtype=dtype, path=texts.get("path")),
        hardware="*" if hardware == ANY else hardware,
        test=texts.get("test", "*"),
        name=texts.get("name", "*"),
        setup=setup,
        reason=texts.get("reason", ""),
    )
