"""Read each format with its own library, and never through pickle. A ValueError says what is wrong with the file."""

import json
import math
import re
import warnings
import zipfile
from collections import Counter
from importlib import import_module
from pathlib import Path
from typing import IO, Any

import numpy as np

from snapshot.files.number_lists import with_float_lists
from snapshot.values.meaning import with_meaning
from snapshot.values.stored_form import Array
from snapshot.values.tree import MAX_BYTES

# These cards of a FITS header say how the data is laid out, or hold no value.
_FITS_LAYOUT = re.compile(r"SIMPLE|XTENSION|BITPIX|NAXIS\d*|EXTEND|[PG]COUNT|BSCALE|BZERO|CHECKSUM|DATASUM|")


def check_size(nbytes: int) -> None:
    if nbytes > MAX_BYTES:
        raise ValueError(f"it describes {nbytes / 2**30:,.1f} GiB of data, and a value may have {MAX_BYTES >> 30}")


def read_npy(path: Path) -> Array:
    with path.open("rb") as stream:
        check_size(_claimed_bytes(stream, path.stat().st_size))
        stream.seek(0)
        array: Array = np.lib.format.read_array(stream, allow_pickle=False)
        if stream.read(1):
            raise ValueError("it goes on after its first array; save several arrays in an .npz")
        return array


def read_npz(path: Path) -> dict[str, Array]:
    with zipfile.ZipFile(path) as archive:
        check_size(sum(_claimed_bytes(archive.open(one), one.file_size) for one in archive.infolist()))
    with np.load(path, allow_pickle=False) as arrays:
        return _unique([(name, arrays[name]) for name in arrays.files])


def _claimed_bytes(stream: IO[bytes], size: int) -> int:
    """Return the size that the header of an .npy gives, before any memory is set aside for it."""
    npy: Any = np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    if dtype.hasobject:
        raise ValueError("it holds Python objects, which only pickle can read; save arrays of numbers or text")
    claimed: int = math.prod(shape) * dtype.itemsize
    check_size(claimed)
    if claimed > size - stream.tell():
        raise ValueError(f"it is cut short: its header describes {claimed:,} bytes of data")
    return claimed


def read_json(path: Path) -> object:
    return with_float_lists(json.loads(path.read_bytes(), object_pairs_hook=_unique))


def _unique(items: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(items)) < len(items):
        raise ValueError(f"it has the key {Counter(key for key, _ in items).most_common(1)[0][0]!r} twice")
    return found


def read_yaml(path: Path) -> object:
    yaml = import_module("yaml")

    class Loader(yaml.SafeLoader):  # type: ignore[misc, name-defined]
        def compose_mapping_node(self, anchor: str | None) -> object:
            node = super().compose_mapping_node(anchor)  # PyYAML itself keeps only the last of two equal keys.
            keys = [key for key, _ in node.value if isinstance(key, yaml.ScalarNode)]
            for tag in {key.tag for key in keys}:
                _unique([(key.value, None) for key in keys if key.tag == tag])
            return node

    return with_float_lists(yaml.load(path.read_bytes(), Loader))


def read_text(path: Path) -> str:
    return path.read_text("utf-8-sig")


def read_png(path: Path) -> object:
    images = import_module("PIL.Image")
    with path.open("rb") as stream:
        head = stream.read(26)
    with images.open(path, formats=["PNG"]) as image:
        if head[24] == 16 and head[25]:  # The bit depth, and a colour type other than grey.
            raise ValueError("Pillow would drop half of its 16 bits for each colour; save the array as .npy")
        image.load()
        return with_meaning(image, "")


def read_hdf5(path: Path) -> object:
    import h5py

    from snapshot.values.adapters.h5py import with_attrs

    def contents(node: Any) -> object:
        if isinstance(node, h5py.Dataset):
            sizes.append(node.nbytes)
            check_size(sum(sizes))
            return with_meaning(node, "")
        return with_attrs(node, [(name, contents(node[name])) for name in node])

    sizes: list[int] = []
    with h5py.File(path, "r") as file:
        return contents(file)


def read_fits(path: Path) -> object:
    """Return a list of units, or the only one. A unit is its data, and its header too if that says anything more."""
    fits = import_module("astropy.io.fits")
    units = []
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "File may have been truncated|Error validating header")
        with fits.open(path, memmap=False) as file:
            check_size(sum(unit.size for unit in file))
            for unit in file:
                header: dict[str, list[object]] = {}  # A card may be repeated, as COMMENT is.
                for name, given in unit.header.items():
                    if not _FITS_LAYOUT.fullmatch(name):
                        header.setdefault(name, []).append(given)
                data = (
                    unit.data if unit.is_image or unit.data is None else import_module("astropy.table").Table(unit.data)
                )
                cards = {name: given if given[1:] else given[0] for name, given in header.items()}
                units.append({"header": cards, "data": data} if cards else data)
    return units if units[1:] else units[0]
