"""The fixture and the hooks of pytest."""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder


class _NotRewritten:
    """Takes this package's modules before pytest does.

    pytest rewrites the asserts of every plugin, and so cannot use the bytecode that pip compiled. Where it may
    not write its own, as in most containers, that adds some 0.3 s to every run.
    """

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, path) if name.startswith("snapshot.") else None


sys.meta_path.insert(0, _NotRewritten())
