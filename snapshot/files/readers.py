"""Read each format with its own library, and never through pickle. A ValueError says what is wrong with the file.

Arrays of objects need pickle, and are refused. The metadata of safetensors and netCDF's _NCProperties are left out.
"""

import json
import math
import re
import warnings
import weakref
import zipfile
from collections import Counter
from collections.abc import Iterator
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np

from snapshot.errors import SnapshotError
from snapshot.files.plain import dtype_of
from snapshot.values.adapters.datasets import with_hdf5_attrs, with_netcdf_labels
from snapshot.values.dtypes import LARGEST_EXACT
from snapshot.values.flatten import convert, flatten
from snapshot.values.kinds import Composite, parts
from snapshot.values.paths import key_path
from snapshot.values.stored_form import BYTE, Array, to_stored_form
from snapshot.values.tree import BLOCK, MAX_BYTES, MAX_DEPTH, Leaf, Value, digest_of, value_of

# These cards of a FITS header say how the data is laid out, or hold no value.
_FITS_LAYOUT = re.compile(r"SIMPLE|XTENSION|BITPIX|NAXIS\d*|EXTEND|[PG]COUNT|BSCALE|BZERO|CHECKSUM|DATASUM|")
_SAFETENSORS_KINDS = {
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "BOOL": "bool",
    "C64": "complex64",
    "BF16": "bfloat16",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "F8_E8M0": "float8_e8m0fnu",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
}


def read_npy(path: Path) -> Array:
    with path.open("rb") as stream:
        _check_size(_claimed_bytes(stream, path.stat().st_size))
        stream.seek(0)
        array: Array = np.lib.format.read_array(stream, allow_pickle=False)
        if stream.read(1):
            raise ValueError("it goes on after its first array; save several arrays in an .npz")
        return array


def read_npz(path: Path) -> dict[str, Array]:
    with zipfile.ZipFile(path) as archive:
        _check_size(sum(_claimed_bytes(archive.open(one), one.file_size) for one in archive.infolist()))
    with np.load(path, allow_pickle=False) as arrays:
        return _unique([(name, arrays[name]) for name in arrays.files])


def read_json(path: Path) -> object:
    return _with_float_lists(json.loads(path.read_bytes(), object_pairs_hook=_unique))


def read_yaml(path: Path) -> object:
    """Several documents, as a solver writes for its time steps, are a list."""
    documents = list(import_module("ruamel.yaml").YAML(typ="safe", pure=True).load_all(path.read_bytes()))
    return _with_float_lists(documents[0] if len(documents) == 1 else documents or None)


def read_text(path: Path) -> str:
    return path.read_text("utf-8-sig")


def read_netcdf(path: Path) -> object:
    with import_module("netCDF4").Dataset(path.resolve()) as file:
        return _netcdf_group(file)


def _netcdf_group(group: Any) -> object:
    """A variable that is named after its dimension is a coordinate, as in xarray."""
    _check_size(sum(one.size * np.dtype(one.dtype).itemsize for one in group.variables.values()))
    items, coords = dict[str, object](), dict[str, object]()
    for name, variable in group.variables.items():
        variable.set_always_mask(variable.dimensions != (name,))
        (coords if variable.dimensions == (name,) else items)[name] = with_netcdf_labels(
            variable, _netcdf_data(variable)
        )
    items |= {name: _netcdf_group(one) for name, one in group.groups.items()}
    attrs = {name: group.getncattr(name) for name in group.ncattrs() if name != "_NCProperties"}  # Library versions.
    return Composite("dataset", (len(items),), [*parts(coords=coords, attrs=attrs), *items.items()])


def _netcdf_data(variable: Any) -> object:
    """Mask only the fill values. The library also masks all that is out of the valid range, such as a blow-up."""
    data = variable[...]
    if not np.ma.is_masked(data):
        return data
    variable.set_auto_mask(False)
    scaled = variable[...]
    variable.set_auto_scale(False)
    stored = variable[...]
    default = import_module("netCDF4").default_fillvals[stored.dtype.str[1:]]
    fills = np.append(getattr(variable, "_FillValue", default), getattr(variable, "missing_value", stored.flat[:0]))
    return np.ma.array(scaled, mask=data.mask & (np.isin(stored, fills.astype(stored.dtype)) | (stored != stored)))


def read_matlab(path: Path) -> object:
    """The header, which holds a date, is left out. Asking scipy for MATLAB's own dtypes would drop imaginary parts."""
    try:
        found = import_module("scipy.io").loadmat(path, appendmat=False)
    except NotImplementedError:
        raise ValueError("it is in MATLAB's format 7.3; save it with -v7") from None
    return {name: one for name, one in found.items() if name not in ("__header__", "__version__", "__globals__")}


def read_parquet(path: Path) -> object:
    with import_module("pyarrow.parquet").ParquetFile(path) as file:
        return file.read()


def read_png(path: Path) -> object:
    images = import_module("PIL.Image")
    with path.open("rb") as stream:
        head = stream.read(26)
    with images.open(path, formats=["PNG"]) as image:
        if head[24] == 16 and head[25]:  # The bit depth, and a colour type other than grey.
            raise ValueError("Pillow would drop half of its 16 bits for each colour; save the array as .npy")
        image.load()
        return convert(image)


def read_hdf5(path: Path) -> object:
    def contents(node: Any) -> object:
        if isinstance(node, h5py.Dataset):
            sizes.append(node.nbytes if node.shape else 0)
            _check_size(sum(sizes))
        if not isinstance(node, h5py.Group):
            return convert(node)
        return with_hdf5_attrs(node, [(name, contents(node[name])) for name in node])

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
            _check_size(sum(unit.size for unit in file))
            for unit in file:
                header: dict[str, list[object]] = {}  # A card may be repeated, as COMMENT is.
                for name, given in unit.header.items():
                    if not _FITS_LAYOUT.fullmatch(name):
                        header.setdefault(name, []).append(given)
                is_table = not unit.is_image and unit.data is not None
                data = import_module("astropy.table").Table(unit.data) if is_table else unit.data
                cards = {name: given if given[1:] else given[0] for name, given in header.items()}
                units.append({"header": cards, "data": data} if cards else data)
    return units if units[1:] else units[0]


def read_safetensors(path: Path) -> dict[str, Array]:
    tensors = _tensors_in(path)
    _check_size(sum(tensor.nbytes for tensor in tensors.values()))
    return {name: tensor.array() for name, tensor in tensors.items()}


def safetensors_on_disk(path: Path) -> Value:
    """Return what flattening `read_safetensors` would give, without holding any tensor in memory."""
    tensors = _tensors_in(path)
    root, *children = flatten(dict.fromkeys(tensors))[0].leaves
    by_path = {key_path("", name): tensor for name, tensor in tensors.items()}
    return value_of([root, *(by_path[child.path].leaf(child.path) for child in children)])


def _check_size(nbytes: int) -> None:
    if nbytes > MAX_BYTES:
        raise ValueError(f"it describes {nbytes / 2**30:,.1f} GiB of data, and a value may have {MAX_BYTES >> 30}")


def _claimed_bytes(stream: IO[bytes], size: int) -> int:
    """Return the size that the header of an .npy gives, before any memory is set aside for it."""
    npy: Any = np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    if dtype.hasobject:
        raise ValueError("it holds Python objects, which only pickle can read; save arrays of numbers or text")
    claimed: int = math.prod(shape) * dtype.itemsize
    _check_size(claimed)
    if claimed > size - stream.tell():
        raise ValueError(f"it is cut short: its header describes {claimed:,} bytes of data")
    return claimed


def _unique(items: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(items)) < len(items):
        raise ValueError(f"it has the key {Counter(key for key, _ in items).most_common(1)[0][0]!r} twice")
    return found


def _with_float_lists(parsed: object) -> object:
    """Turn the integers of each list of numbers that holds a float into floats, in place. A matrix is one list."""
    waiting, seen = [parsed], set()  # YAML's aliases can put one list in many places, and into itself.
    while waiting:
        obj = waiting.pop()
        if not isinstance(obj, list | dict) or id(obj) in seen:
            continue
        seen.add(id(obj))
        if isinstance(obj, dict):
            waiting += obj.values()
            continue
        rows = _innermost_rows(obj)
        types = set(map(type, chain.from_iterable(rows)))
        if not types <= {int, float}:
            waiting += obj
        elif len(types) > 1 and all(type(one) is float or abs(one) <= LARGEST_EXACT for row in rows for one in row):
            for row in rows:
                row[:] = map(float, row)
    return parsed


def _innermost_rows(items: list[Any]) -> list[list[Any]]:
    """Return the rows of nested lists, as far down as they are rectangular."""
    rows = [items]
    for _ in range(MAX_DEPTH):
        inner = {id(one): one for row in rows for one in row} if items and type(items[0]) is list else {}
        if not inner or not all(type(one) is list and len(one) == len(items[0]) for one in inner.values()):
            break
        rows, items = list(inner.values()), items[0]
    return rows


class _File:
    """An open file, which is closed when the last of its tensors is gone."""

    def __init__(self, path: Path) -> None:
        self._stream = path.open("rb")
        weakref.finalize(self, self._stream.close)

    def fill(self, block: Array, offset: int) -> Array:
        self._stream.seek(offset)
        if self._stream.readinto(block.view(BYTE).data) != block.nbytes:
            raise SnapshotError(f"{self._stream.name} was cut short while it was being read")
        return block


class _Tensor:
    """One tensor in its file, where it reaches up to the byte `end`. It is the source of a leaf."""

    def __init__(self, file: _File, dtype: np.dtype[Any], shape: tuple[int, ...], end: int) -> None:
        self._file, self._dtype, self._shape = file, dtype, shape
        self._length = math.prod(shape)
        self.nbytes = self._length * dtype.itemsize
        self._offset = end - self.nbytes
        self._convert = to_stored_form(dtype.name, dtype) or np.asarray

    def array(self) -> Array:
        return self._elements(0, self._length).reshape(self._shape)

    def read(self, start: int, stop: int) -> Array:
        return self._convert(self._elements(start, stop))

    def blocks(self) -> Iterator[Array]:
        return (self.read(start, min(start + BLOCK, self._length)) for start in range(0, self._length, BLOCK))

    def leaf(self, path: str) -> Leaf:
        return Leaf(path, self._dtype.name, self._shape, self._length, digest_of(self.blocks()), self)

    def _elements(self, start: int, stop: int) -> Array:
        return self._file.fill(np.empty(stop - start, self._dtype), self._offset + start * self._dtype.itemsize)


def _tensors_in(path: Path) -> dict[str, _Tensor]:
    """The library checks the header and gives the layout.

    It does not read the bytes, since it has no numpy dtype for 8-bit floats, and reads no range of a flattened tensor.
    """
    tensors, opened = {}, _File(path)
    end = path.stat().st_size  # The library checks that the tensors fill the end of the file without a gap.
    with import_module("safetensors").safe_open(path, "numpy") as file:
        if not hasattr(file, "offset_keys"):
            raise ValueError("that format needs safetensors 0.6 or newer; run: pip install -U safetensors")
        for name in reversed(file.offset_keys()):
            found = file.get_slice(name)
            if not (kind := _SAFETENSORS_KINDS.get(found.get_dtype())):
                raise ValueError(f"its tensor {name!r} has the dtype {found.get_dtype()}; save it in a wider one")
            tensors[name] = _Tensor(opened, dtype_of(kind), tuple(found.get_shape()), end)
            end -= tensors[name].nbytes
    return dict(reversed(tensors.items()))
