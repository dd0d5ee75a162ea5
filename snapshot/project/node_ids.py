"""Read pytest's node ids, such as tests/test_ops.py::TestAdd::test_sum[8-cuda-float32].

Goldens are filed under the test file and a *test id*: the rest of the node id, without the words that name the
device and the dtype. For the example, that is TestAdd::test_sum[8].
"""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import NamedTuple

from snapshot.errors import OptionError
from snapshot.hardware.devices import parse_device
from snapshot.values.dtypes import dtype_name

# The parameters that are left out of a test id, each with the function that reads its values.
AXES: dict[str, Callable[[object], object]] = {"device": parse_device, "dtype": dtype_name}


def split_node(node: str) -> tuple[str, str]:
    """Return the file of a node id, and the part after it."""
    file, _, test = node.partition("::")
    return file, test


def file_of(node: str) -> str:
    return split_node(node)[0]


def without_parameters(test: str) -> str:
    return test.partition("[")[0]


def parameter_words(test: str) -> list[str]:
    _, bracket, parameters = test.partition("[")
    return parameters.removesuffix("]").split("-") if bracket else []


def with_parameter_words(function: str, words: Sequence[str]) -> str:
    return f"{function}[{'-'.join(words)}]" if words else function


def with_classes(function: str) -> list[str]:
    """Return the id of each class around a function, outermost first, and then the function's own."""
    parts = function.split("::")
    return ["::".join(parts[: end + 1]) for end in range(len(parts))]


def is_under(test: str, prefix: str) -> bool:
    """Return whether `prefix` names the test, its function or a class of it. test_addmm is not under test_add."""
    return test == prefix or ("[" not in prefix and test.startswith((f"{prefix}::", f"{prefix}[")))


def axis_value(axis: str, given: object) -> object | None:
    """Return the device or the dtype that `given` names, or None if it names none."""
    with suppress(OptionError):
        return AXES[axis](given)
    return None


def is_numbered(axis: str, word: str) -> bool:
    """Return whether a word is like dtype0, which pytest writes for a parameter that it cannot show as text."""
    return re.fullmatch(rf"{axis}\d+", word) is not None


class FiledId(NamedTuple):
    """A test id that the goldens of a node id may be filed under."""

    test: str
    dtype: str | None  # The dtype named in the node id, if this reading treats a word as one.
    left_out: frozenset[int]  # The positions of the words that were taken for the device and the dtype.


def filed_ids(test: str) -> list[FiledId]:
    """Return every way to read the part of a node id after its file, with the fewest words left out first.

    The text alone cannot tell whether the "long" of test_p[long-float32] is a dtype. So each reading leaves out at most
    one device and one dtype, and the caller picks the reading that fits a golden.
    """
    words = parameter_words(test)
    places = [
        [None, *(at for at, word in enumerate(words) if is_numbered(axis, word) or axis_value(axis, word))]
        for axis in AXES
    ]
    found = []
    for device, dtype in product(*places):
        kept = [word for at, word in enumerate(words) if at not in (device, dtype)]
        name = None if dtype is None or is_numbered("dtype", words[dtype]) else dtype_name(words[dtype])
        left_out = frozenset(at for at in (device, dtype) if at is not None)
        found.append(FiledId(with_parameter_words(without_parameters(test), kept), name, left_out))
    return sorted(found, key=lambda reading: len(reading.left_out))


def paths_meant(given: str, root: Path) -> dict[Path, str]:
    """Return what a path that the user typed may mean, relative to the project's root and with forward slashes.

    pytest's summary gives paths from the current folder and a failure gives them from the root, so both are tried. The
    result is keyed by the folder that the path starts from, and leaves out readings that lie outside the project.
    """
    found = {}
    for base in (Path.cwd(), root):
        path = Path(os.path.normpath(base / given.replace("\\", "/")))
        if path != root and path.is_relative_to(root):
            found[base] = path.relative_to(root).as_posix()
    return found
