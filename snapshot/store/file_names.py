"""A test file's name is the same in a store whatever the locale.

Under LC_ALL=C without UTF-8 mode, Python gives each byte of a non-ASCII file name as a lone surrogate.
"""

import os
import re
import sys


def stored_name(file: str) -> str:
    """Return the name with such bytes decoded as UTF-8."""
    return re.sub("[\udc80-\udcff]+", lambda found: _bytes_of(found[0]).decode("utf-8", "surrogateescape"), file)


def local_name(file: str) -> str:
    """Return a stored name as this process gets it from the file system."""
    return os.fsdecode(_bytes_of(file)) if sys.getfilesystemencoding() == "ascii" else stored_name(file)


def _bytes_of(name: str) -> bytes:
    return name.encode("utf-8", "surrogateescape")
