"""Notice when a value answers `value == snapshot` by comparing only a part of itself, as pint's quantities do."""

import sys
from types import FrameType

from snapshot.values.converters import converter_for

_FRAMES = 5  # How far below its own __eq__ a library may compare.


def is_only_a_part(value: object, right: object) -> bool:
    """Return whether `value` reached `right.__eq__` from the __eq__ of another object, which has a converter."""
    frame: FrameType | None = sys._getframe(2)
    for _ in range(_FRAMES):
        if frame is None:
            break
        code = frame.f_code
        if code.co_name == "__eq__" and code.co_argcount == 2:
            left, other = map(frame.f_locals.get, code.co_varnames[:2])
            cls: type = type(left)
            if other is right and left is not value and converter_for(cls):
                return True
        frame = frame.f_back
    return False
