"""Find out which hardware is behind the device that a test names."""

import os
import platform
import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module, metadata
from importlib.util import find_spec
from typing import NamedTuple, TypeVar

from snapshot.errors import OptionError, unknown
from snapshot.hardware.ids import ANY, BACKENDS, backend_of, parse_id, plain_id
from snapshot.hardware.probes import PROBES, cpu_id, loaded_probes

_MOST_SEPARATIONS = 8


def parse_separation(given: object) -> tuple[str, ...]:
    names = given if isinstance(given, list) else [None]
    if not all(isinstance(name, str) and re.fullmatch(r"[A-Za-z0-9][\w.-]{0,39}", name, re.ASCII) for name in names):
        raise OptionError(f'separate_by must list "os" or names of distributions, like ["os", "torch"], not {given!r}')
    if len(names) > _MOST_SEPARATIONS:
        raise OptionError(f"separate_by takes at most {_MOST_SEPARATIONS} names, since they all go into a file's name")
    return tuple(dict.fromkeys(re.sub(r"[-_.]+", "_", str(name).lower()) for name in names))


def separation(names: Iterable[str]) -> str:
    """Return the end of this machine's ids, like +linux+torch2.13."""
    return "".join(f"+{_suffix(name)}" for name in names)


@cache
def _suffix(name: str) -> str:
    if name == "os":
        return re.sub(r"[^a-z0-9]", "_", platform.system().lower()) or "unknown"
    try:
        version = metadata.version(name)
    except metadata.PackageNotFoundError:
        _warn_of_absent(name)
        return f"no_{name}"
    found = re.match(r"v?(?:\d+!)?(\d{1,9})(?:\.(\d{1,9}))?", version)
    return f"{name}{found[1]}.{found[2] or 0}" if found else name


def _warn_of_absent(name: str) -> None:
    """A misspelt name looks like an absent distribution. That is no fault, so -W error must not make it one."""
    try:
        warnings.warn_explicit(
            f"separate_by names {name!r}, but no distribution of that name is installed, so goldens here are filed "
            f"under +no_{name}; if you meant one that is, spell it as `pip list` does",
            UserWarning,
            "[tool.snapshot]",
            0,
        )
    except UserWarning as warning:
        warnings.showwarning(warning, UserWarning, "[tool.snapshot]", 0)


_T = TypeVar("_T")

# The back ends that a device's name can stand for. torch calls ROCm devices cuda.
_BACKENDS_BY_DEVICE = {backend: (backend,) for backend in BACKENDS} | {
    "cuda": ("cuda", "rocm"),
    "gpu": ("cuda", "rocm", "xpu", "mps"),
    "xla": ("tpu",),
}


class AbsentDeviceError(OptionError):
    """Raised for a device that this machine does not have."""


class Device(NamedTuple):
    kind: str
    number: int | None = None

    def __str__(self) -> str:
        return self.kind if self.number is None else f"{self.kind}:{self.number}"


class Hardware(NamedTuple):
    id: str
    name: str = ""  # An accelerator's name, as its driver reports it.


def parse_device(device: object) -> Device:
    """Parse text like cuda:1 or /GPU:0, or a device object of torch, jax or TensorFlow."""
    if hasattr(device, "platform"):
        device = f"{device.platform}:{getattr(device, 'local_hardware_id', 0) or 0}"
    text = str(getattr(device, "name", device)).strip().lower()
    found = re.search(r"(?:^|[/:])([a-z]+)(?::(\d+))?$", text)
    if not found or found[1] not in _BACKENDS_BY_DEVICE:
        raise unknown("device", found[1] if found else text, _BACKENDS_BY_DEVICE)
    return Device(found[1], int(found[2]) if found[2] else None)


def named_hardware() -> str | None:
    return _from_environment("SNAPSHOT_HARDWARE", parse_id)


def named_device() -> Device | None:
    return _from_environment("SNAPSHOT_DEVICE", parse_device)


def identify(device: Device | None, named: str | None) -> Hardware:
    """Return the hardware behind a device, or the CPU if there is no device.

    The hardware id `named` takes precedence, unless it belongs to a different backend than the device.
    """
    if named and (device is None or backend_of(named) in _BACKENDS_BY_DEVICE[device.kind]):
        return Hardware(named)
    if device is None or device.kind == "cpu":
        return Hardware(cpu_id())
    if not loaded_probes() and (installed := next(filter(find_spec, PROBES), None)):
        import_module(installed)  # A test that names an accelerator may not have imported its framework yet.
    for probe in loaded_probes():
        for backend in _BACKENDS_BY_DEVICE[device.kind]:
            if found := probe.identify(backend, device.number):
                return Hardware(found.id, found.name)
    raise AbsentDeviceError(
        f"no {device} device was found through torch, jax or TensorFlow; "
        "if another library drives it, name it in SNAPSHOT_HARDWARE, like cuda-sm90-h100"
    )


class Machine:
    """Decides which device a value belongs to, and which hardware that device is on this machine."""

    def __init__(self, configured: Device | None, separate_by: Sequence[str] = ()) -> None:
        self._configured = configured
        self._separation = separation(separate_by)
        self._cpu = self._separated(identify(None, None))

    def device(self, given: Device | None) -> Device | None:
        return given or named_device() or self._configured

    def hardware(self, device: Device | None) -> Hardware:
        named = named_hardware()
        if named is None and (device is None or device.kind == "cpu"):
            return self._cpu
        return self._separated(identify(device, named))

    def id_for(self, given: Device | None) -> str | None:
        """Return the id that a test of this device would run under here, or None if this machine lacks the device."""
        try:
            return self.hardware(self.device(given)).id
        except AbsentDeviceError:
            return None

    def in_use(self, given: Device | None) -> list[Hardware]:
        """Return the hardware of a test's device. One that names none may use the CPU or a started accelerator."""
        devices = [given] if given else [self.device(None), None, started_accelerator()]
        found = []
        for device in devices:
            with suppress(AbsentDeviceError):
                found.append(self.hardware(device))
        return found

    def _separated(self, hardware: Hardware) -> Hardware:
        is_whole = hardware.id == ANY or plain_id(hardware.id) != hardware.id
        return hardware if is_whole else hardware._replace(id=hardware.id + self._separation)


def started_accelerator() -> Device | None:
    return next((parse_device(device) for probe in loaded_probes() if (device := probe.started())), None)


def _from_environment(variable: str, parse: Callable[[str], _T]) -> _T | None:
    named = os.environ.get(variable, "").strip()
    try:
        return parse(named) if named else None
    except OptionError as error:
        raise OptionError(f"{variable}: {error}") from None
