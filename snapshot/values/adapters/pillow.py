"""Convert Pillow's images to the colours that they show."""

from importlib import import_module
from typing import Any

import numpy as np

from snapshot.values.converters import converter
from snapshot.values.kinds import wrapped

_BY_WAY_OF = {"La": "LA", "LAB": "RGB"}  # Pillow cannot convert these to RGBA at once, or makes them invisible.
_PROFILE_HEADER = 128  # In bytes. It holds the time at which the profile was made.


@converter(import_module("PIL.Image").Image)
def _image(image: Any) -> object:
    if getattr(image, "n_frames", 1) == 1:
        return _frame(image)
    position = image.tell()
    try:
        return [
            _frame(frame, frame.info.get("duration")) for frame in import_module("PIL.ImageSequence").Iterator(image)
        ]
    finally:
        image.seek(position)


def _frame(image: Any, duration: float | None = None) -> object:
    profile = (image.info.get("icc_profile") or b"")[_PROFILE_HEADER:] or None
    pixels = _pixels(import_module("PIL.ImageOps").exif_transpose(image))
    return wrapped("image", pixels.shape[:2], pixels, profile=profile, duration=duration)


def _pixels(image: Any) -> Any:
    if image.mode[0] in "IF":  # These hold measurements, which a conversion to colours would clip.
        return np.array(image)
    pixels = np.array((image.convert(_BY_WAY_OF[image.mode]) if image.mode in _BY_WAY_OF else image).convert("RGBA"))
    pixels[pixels[..., 3] == 0] = 0
    return pixels[..., :3] if (pixels[..., 3] == 255).all() else pixels
