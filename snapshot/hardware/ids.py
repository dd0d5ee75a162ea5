"""Hardware ids, and the order in which one hardware looks for goldens among the others."""

import re
from collections.abc import Iterable

from snapshot.errors import OptionError

BACKENDS = ("cpu", "cuda", "rocm", "xpu", "mps", "tpu")
X86_LEVELS = ("sse4", "avx2", "avx512", "avx512bf16", "amx")

# An id must be a valid file name on every system.
_ID = re.compile(r"[a-z0-9][a-z0-9_-]{0,99}")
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


def backend_of(hardware: str) -> str:
    return hardware.partition("-")[0]


def model_words(name: str) -> list[str]:
    """Return the words of a device's name that identify its model, without maker, memory size, socket or partition."""
    words = re.findall(r"[a-z0-9]+", name.lower().partition(" mig ")[0])
    return [word for word in words if not _NOT_THE_MODEL.fullmatch(word)] or ["unknown"]


def cuda_id(major: object, minor: object, name: str) -> str:
    return f"cuda-sm{major}{minor}-{''.join(model_words(name))}"


def rocm_id(architecture: str) -> str:
    return f"rocm-{architecture.partition(':')[0].lower()}"


def named_id(backend: str, name: str) -> str:
    """Return the id for a backend that reports only a name. For example, Apple M2 Max gives mps-m2-max."""
    family, *model = [word for word in model_words(name) if word != backend] or ["unknown"]
    return "-".join(filter(None, [backend, family, "".join(model)]))


def lookup_order(hardware: str, recorded: Iterable[str], *, borrow: bool, fallback: str | None, cpu: str) -> list[str]:
    """Return the recorded hardware whose goldens `hardware` may use, best first. `cpu` is the id of the host."""
    recorded = list(recorded)
    order = [other for other in nearest_first(hardware, recorded) if borrow or other == hardware]
    if fallback:
        order += nearest_first(cpu if fallback == "cpu" else fallback, recorded)
    return order


def nearest_first(hardware: str, recorded: Iterable[str]) -> list[str]:
    """Return the recorded hardware of the same backend, nearest first.

    The order is `hardware` itself, its family, the nearest older, then the nearest newer. Ties are sorted by id.
    """
    family, newness = _family(hardware), _newness(hardware)

    def distance(other: str) -> tuple[bool, bool, int, int, str]:
        other_newness = _newness(other)
        side, gap = (
            (2, 0)
            if newness is None or other_newness is None
            else (other_newness > newness, abs(other_newness - newness))
        )
        return other != hardware, _family(other) != family, side, gap, other

    return sorted((other for other in recorded if backend_of(other) == backend_of(hardware)), key=distance)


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
