"""Hardware ids, and the order in which one hardware looks for goldens among the others."""

import re
from collections.abc import Iterable

from snapshot.errors import OptionError

BACKENDS = ("cpu", "cuda", "rocm", "xpu", "mps", "tpu")
X86_LEVELS = ("sse4", "avx2", "avx512", "avx512bf16", "amx")
ANY = "any"  # The id of goldens that hold for all hardware.

# An id must be a valid file name on every system. What `separate_by` adds follows a +, like +linux+torch2.13.
_ID = re.compile(r"[a-z0-9][a-z0-9_-]{0,99}(\+[a-z0-9_]{1,60}(\.[0-9]{1,9})?){0,8}")
_NOT_THE_MODEL = re.compile(
    r"nvidia|geforce|tesla|quadro|amd|intel|apple|r|tm|gpu|graphics|data|center|generation|edition"
    r"|\d+gb|hbm\w*|sxm\d*|pcie|nvl"
)


def is_id(text: str) -> bool:
    return _ID.fullmatch(text) is not None


def parse_id(text: str) -> str:
    hardware = text.strip().lower()
    if not is_id(hardware):
        raise OptionError(
            f"{text!r} is not a hardware id; write backend-family-model with letters, digits and _, like cuda-sm90-h100"
        )
    return hardware


def parse_any(given: object) -> bool:
    """Return True for the one value that the option `hardware` takes."""
    if not isinstance(given, str) or given.strip().lower() != ANY:
        raise OptionError(
            f'hardware can only be "any", for one golden that all hardware shares, not {given!r}; '
            "to say where a value was computed, use device or SNAPSHOT_HARDWARE"
        )
    return True


def backend_of(hardware: str) -> str:
    return plain_id(hardware).partition("-")[0]


def plain_id(hardware: str) -> str:
    """Return an id without what `separate_by` added to it."""
    return hardware.partition("+")[0]


def cuda_id(major: object, minor: object, name: str) -> str:
    return f"cuda-sm{major}{minor}-{''.join(_model_words(name))}"


def rocm_id(architecture: str) -> str:
    return f"rocm-{architecture.partition(':')[0].lower()}"


def named_id(backend: str, name: str) -> str:
    """Return the id for a backend that reports only a name. For example, Apple M2 Max gives mps-m2-max."""
    family, *model = [word for word in _model_words(name) if word != backend] or ["unknown"]
    return "-".join(filter(None, [backend, family, "".join(model)]))


def lookup_order(hardware: str, recorded: Iterable[str], *, borrow: bool, fallback: str | None, cpu: str) -> list[str]:
    """Return the recorded hardware whose goldens `hardware` may use, best first. `cpu` is the id of the host."""
    recorded = list(recorded)
    order = [other for other in nearest_first(hardware, recorded) if borrow or stands_for(other, hardware)]
    if fallback:
        separation = hardware.removeprefix(plain_id(hardware))
        order += nearest_first((cpu if fallback == "cpu" else fallback) + separation, recorded)
    return list(dict.fromkeys(order))


def stands_for(other: str, hardware: str) -> bool:
    """Return whether the goldens of `other` are meant for `hardware`: it is that id, a shorter form of it, or "any"."""
    plain = plain_id(other)
    is_shorter = plain_id(hardware).startswith(f"{plain}-") and _separation(other) in ([], _separation(hardware))
    return is_shorter or other in (hardware, ANY)


def nearest_first(hardware: str, recorded: Iterable[str]) -> list[str]:
    """Return the recorded hardware of the same backend, and "any", nearest first.

    The order is `hardware` itself, its shorter forms, "any", its family, the nearest older, then the nearest newer.
    Stores of one hardware that `separate_by` keeps apart stay together. Ties are sorted by id.
    """
    plain = plain_id(hardware)
    forms = [*(plain.rsplit("-", cuts)[0] for cuts in range(plain.count("-") + 1)), ANY]
    family, newness = _family(plain), _newness(plain)

    def distance(other: str) -> tuple[object, ...]:
        near = plain_id(other)
        side, gap = 2, 0  # The older come first, then the newer, and then those of unknown age.
        if newness is not None and (other_newness := _newness(near)) is not None:
            side, gap = other_newness > newness, abs(other_newness - newness)
        form = forms.index(near) if near in forms else len(forms)
        separation = [_distance_to(suffix, _separation(other)) for suffix in _separation(hardware)]
        return other != hardware, form, _family(near) != family, side, gap, near, separation, other.count("+"), other

    return sorted((other for other in recorded if backend_of(other) in (backend_of(hardware), ANY)), key=distance)


def _separation(hardware: str) -> list[str]:
    return hardware.split("+")[1:]


def _distance_to(suffix: str, others: list[str]) -> tuple[int, ...]:
    """Rank how well `others` match a suffix like torch2.13: the same, the nearest older, the nearest newer, or none."""
    if suffix in others:
        return (0,)
    name, version = _name_and_version(suffix)
    for other_name, other in map(_name_and_version, others):
        if other_name == name:
            return (1, *(-number for number in other)) if other < version else (2, *other)
    return (3,)


def _name_and_version(suffix: str) -> tuple[str, tuple[int, ...]]:
    found = re.fullmatch(r"(.*?)(\d+)\.(\d+)", suffix)
    return (found[1], (int(found[2]), int(found[3]))) if found else (suffix, ())


def _family(hardware: str) -> str:
    return "".join(hardware.split("-")[1:2])


def _newness(hardware: str) -> int | None:
    """Return a number that is larger for newer hardware of the same backend, or None if the id does not tell."""
    if backend_of(hardware) == "cpu":
        level = hardware.rpartition("-")[2]
        return X86_LEVELS.index(level) if level in X86_LEVELS else None
    family = _family(hardware)
    if found := re.fullmatch(r"gfx([0-9a-f]+)", family):  # Hexadecimal: gfx90a lies between gfx908 and gfx942.
        return int(found[1], 16)
    found = re.search(r"\d+", family)
    return int(found[0]) if found else None


def _model_words(name: str) -> list[str]:
    """Return the words of a device's name that identify its model, without maker, memory size, socket or partition."""
    words = re.findall(r"[a-z0-9]+", name.lower().partition(" mig ")[0])
    return [word for word in words if not _NOT_THE_MODEL.fullmatch(word)] or ["unknown"]
