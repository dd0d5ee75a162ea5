"""Turn a user's object into a Value. A plain array, the usual case, needs none of what collector.py imports."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from snapshot.values.stored_form import kind_of
from snapshot.values.tree import MAX_BYTES, Value, leaf_of, value_of

# What a value is for. A trace keeps no classes. In its steps, a long list of named tuples does not become a table,
# because the golden's numbers could not be handed on from there.
Role = Literal["check", "result", "step"]


def flatten(
    obj: object, is_ignored: Callable[[str], bool] | None = None, role: Role = "check"
) -> tuple[Value, str | None]:
    """Return the value, and the accelerator that holds it, if any. The leaves are views of the user's memory.

    An item of a mapping or a sequence whose path `is_ignored` becomes None, so it may be of any type.
    """
    if type(obj) is np.ndarray and not obj.dtype.metadata and (kind := kind_of(obj.dtype)) and obj.nbytes <= MAX_BYTES:
        return value_of([leaf_of("", kind, obj)]), None
    from snapshot.values.collector import collect

    return collect(obj, is_ignored, role)
