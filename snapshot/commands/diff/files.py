"""Compare two files that no test recorded."""

from collections.abc import Mapping
from pathlib import Path

from snapshot.compare.options import OptionSet, parse_options
from snapshot.compare.tolerance import Policy
from snapshot.compare.verdict import compare
from snapshot.files.floats import common_floats, in_floats_of, widened
from snapshot.files.formats import WITHOUT_DTYPES, read_value
from snapshot.output import warn
from snapshot.report.finding import Finding
from snapshot.store.model import Key, Place
from snapshot.values.dtypes import FLOATS, dtype_name


def file_findings(first: Path, second: Path, tolerance: Mapping[str, object], dtype: str | None) -> list[Finding]:
    """Return how `second` differs from `first`, or nothing if they hold the same value."""
    key = Key("", "", dtype_name(dtype) if dtype else "")
    policy = Policy(
        (OptionSet(parse_options(tolerance)._replace(dtype=key.dtype or None), "the command line"),), key.dtype
    )
    before, after = read_value(first), read_value(second)
    before, after = (
        in_floats_of(after, before) if first.suffix.lower() in WITHOUT_DTYPES else before,
        in_floats_of(before, after) if second.suffix.lower() in WITHOUT_DTYPES else after,
    )
    if wider := common_floats(before, after):
        if key.dtype in FLOATS:
            before, after = widened(before, wider), widened(after, wider)
        else:
            warn("the files hold floats of different dtypes; to compare their numbers, give the coarser one as --dtype")
    if before.digest == after.digest:
        return []
    return [Finding(before, after, compare(before, after, policy).differences, place=Place(str(second), ""), key=key)]
