"""Describe a golden itself: the setup and the options that it was recorded with, and its fields in JSON."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping

from snapshot.compare.explain import Terms
from snapshot.hardware.provenance import Provenance, differences
from snapshot.store.model import Golden, Place
from snapshot.text import visible


def provenance_text(recorded: Provenance) -> str:
    if "imported" in recorded:
        return visible(f"imported from {recorded['imported']}")
    return visible(f"recorded with {', '.join(map(' '.join, recorded.items()))}")


def provenance_lines(recorded: Provenance, now: Provenance) -> Iterator[str]:
    if "imported" in recorded or "imported" in now:  # Nothing is known of the setup that made a file.
        if recorded != now:
            yield f"the golden was {provenance_text(recorded)}" if "imported" in recorded else provenance_text(now)
        return
    for name, was, is_now in differences(recorded, now):
        if was is None:
            yield visible(f"recorded without {name}, now {is_now}")
        else:
            yield visible(f"recorded with {name} {was}, now {is_now or 'without'}")


def setup_lines(old: Golden, new: Golden, terms: Terms) -> Iterator[str]:
    """Say what differs in how two goldens were made."""
    if "imported" in old.provenance or "imported" in new.provenance:
        if old.provenance != new.provenance:
            yield terms.both("was", provenance_text(old.provenance), provenance_text(new.provenance))
    else:
        for name, was, now in differences(old.provenance, new.provenance):
            yield visible(f"{name}: {terms.both('has', was or 'none', now or 'none')}")
    if old.options != new.options:  # The change is measured with the new options.
        was, now = (recorded_options_text(side) or "none" for side in (old, new))
        yield f"the test's options: {terms.both('has', was, now)}"


def tf32_lines(sides: Iterable[tuple[str, Provenance]]) -> Iterator[str]:
    """Yield a hint if float32 convolutions run in TF32 on either side, which is a hardware with its provenance."""
    for hardware, setup in sides:
        family = re.match(r"cuda-sm(\d+)", hardware)
        is_off = setup.get("TF32 in torch's convolutions") == "off" or setup.get("NVIDIA_TF32_OVERRIDE") == "0"
        if family and int(family[1]) >= 80 and "torch" in setup and not is_off:
            yield (
                f"on {hardware}, cuDNN computes float32 convolutions in TF32 by default, which moves them by about "
                "0.001 of their size; to rule that out, set torch.backends.cudnn.allow_tf32 = False"
            )
            return


def recorded_options_text(golden: Golden) -> str:
    """Return the options of the call and the markers that a golden was recorded with."""
    return ", ".join(f"{name}={given!r}" for option_set in golden.options for name, given in option_set.items())


def golden_record(place: Place, golden: Golden) -> dict[str, str]:
    """Return the JSON object for a golden. Other programs rely on these keys."""
    return {
        "file": place.file,
        "test": golden.key.test,
        "name": golden.key.name,
        "dtype": golden.dtype,
        "hardware": place.hardware,
        "digest": golden.value.digest,
    }


def json_array(records: Iterable[Mapping[str, object]]) -> str:
    """Return an array with one object on each line."""
    return "[" + ",\n ".join(json.dumps(record, allow_nan=False) for record in records) + "]"
