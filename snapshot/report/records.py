"""What the JSON of `snapshot list`, `log` and `diff` shares."""

import json
from collections.abc import Iterable, Mapping

from snapshot.store.model import Golden, Place


def golden_record(place: Place, golden: Golden) -> dict[str, object]:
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
