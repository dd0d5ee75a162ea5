"""Snapshot tests for arrays and seeded generations, per hardware and dtype.

The names in ``__all__`` are the whole Python API; every submodule is private.

PYTEST_DONT_REWRITE: the command imports this package before it starts pytest.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from snapshot.tapping import tap

if TYPE_CHECKING:
    from snapshot.errors import SnapshotError
    from snapshot.loading import load
    from snapshot.plugin.fixture import Snapshot
    from snapshot.plugin.matrix import matrix
    from snapshot.values.converters import converter
    from snapshot.values.generation import Generation

__all__ = ["Generation", "Snapshot", "SnapshotError", "converter", "load", "matrix", "tap"]

# Every pytest run and every command imports this package, so the other names load on first use.
_MODULE_OF = {
    "Generation": "snapshot.values.generation",
    "Snapshot": "snapshot.plugin.fixture",
    "SnapshotError": "snapshot.errors",
    "converter": "snapshot.values.converters",
    "load": "snapshot.loading",
    "matrix": "snapshot.plugin.matrix",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'snapshot' has no attribute {name!r}")
        return getattr(import_module(_MODULE_OF[name]), name)
