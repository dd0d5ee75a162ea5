"""Convert Pillow's images to the colours that they show.

The colour profile, the gamma, each frame's duration and the loop count are kept too. Notes such as `dpi` change no
pixel, and are left out. A mode such as CMYK is compared in its own channels.
"""

from importlib import import_module
from typing import Any

import numpy as np

from snapshot.values.converters import converts
from snapshot.values.kinds import wrapped

# Other modes, such as CMYK or F, hold more than a conversion to RGB would keep.
_COLOURS = ("1", "L", "LA", "P", "PA", "RGB", "RGBA", "RGBX")
_PROFILE_HEADER = 128  # In bytes. It holds the time at which the profile was made.


@converts("PIL.Image.Image")
def _image(image: Any) -> object:
    if getattr(image, "n_frames", 1) == 1:
        return _frame(image)
    position = image.tell()
    try:
        frames = enumerate(import_module("PIL.ImageSequence").Iterator(image))
        return [
            _frame(frame, duration=frame.info.get("duration"), loop=None if at else frame.info.get("loop"))
            for at, frame in frames
        ]
    finally:
        image.seek(position)


def _frame(image: Any, **labels: object) -> object:
    profile = (image.info.get("icc_profile") or b"")[_PROFILE_HEADER:] or None
    labels |= {name: image.info.get(name) for name in ("gamma", "chromaticity")}
    image = import_module("PIL.ImageOps").exif_transpose(image)
    if image.mode in _COLOURS:
        pixels, labels["palette_indices"] = _colours(image), _unseen_indices(image)
    else:  # The dtype tells the modes of one channel apart.
        pixels, labels["mode"] = np.array(image), image.mode if len(image.getbands()) > 1 else None
    return wrapped("image", pixels.shape[:2], pixels, profile=profile, **labels)


def _colours(image: Any) -> Any:
    pixels = np.array(image.convert("RGBA"))
    pixels[pixels[..., 3] == 0] = 0
    return pixels[..., :3] if (pixels[..., 3] == 255).all() else pixels


def _unseen_indices(image: Any) -> Any:
    """Return the indices of an image if its colours do not tell them apart, as in a map of labels without a palette."""
    if image.mode not in ("P", "PA"):
        return None
    indices, entries = np.array(image.getchannel(0)), len(image.getpalette() or ()) // 3
    strip = image.crop((0, 0, 256, 1))  # It has the image's palette and transparency.
    strip.putdata([(index, 255) if image.mode == "PA" else index for index in range(256)])
    _, first_of_each_colour = np.unique(_colours(strip)[0, :entries], axis=0, return_index=True)
    return None if np.isin(indices, first_of_each_colour).all() else indices
