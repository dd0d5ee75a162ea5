"""Keep a command from replacing what it has not seen: a file that the checkout leaves out, or a golden that only
its listing still knows of."""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from snapshot.errors import StoreError
from snapshot.git.repository import GitError, IndexState, find_repository
from snapshot.store.files import writing
from snapshot.store.listing import lost_titles, title
from snapshot.store.model import Key, is_store
from snapshot.store.reader import Store
from snapshot.text import counted, some


class WorkingTree:
    """The working tree that holds a folder. git is asked once, and only if something is absent."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def leaves_out(self, path: Path) -> bool:
        """Return whether a file is absent only because the checkout is sparse or lacks a submodule."""
        if os.path.lexists(path):
            return False
        path = Path(os.path.realpath(path))
        return not self._index.left_out.isdisjoint((path, *path.parents))

    def left_out_below(self, folder: Path) -> list[Path]:
        folder = Path(os.path.realpath(folder))
        return sorted(path for path in self._index.left_out if path.is_relative_to(folder))

    def left_out_text(self, goldens: Path) -> str:
        """Return text like "2 stores that this sparse checkout leaves out", which is empty if there are none."""
        count = sum(map(is_store, self.left_out_below(goldens)))
        return f"{counted(count, 'store')} that this sparse checkout leaves out" if count else ""

    def require_checked_out(self, *paths: Path) -> None:
        for path in filter(self.leaves_out, paths):
            raise StoreError(
                f"{path} is left out of this checkout, which is sparse or lacks a submodule, so what git holds there "
                "would be lost; check it out with `git sparse-checkout add` or `git submodule update --init`, "
                "and run this again"
            )

    def require_whole(self, path: Path, changing: Iterable[Key]) -> None:
        """Raise unless a store and its listing can be rewritten without a loss, apart from the goldens that change."""
        text = path.with_suffix(".txt")
        self.require_checked_out(path, text)
        with writing(text):
            if not text.is_file():
                return
            listed = text.read_bytes()
        digests = {}
        if path.exists():
            with Store.open(path) as store:
                digests = store.digests()
        lost = lost_titles(listed, digests) - set(map(title, changing))
        # While a store is in conflict, git's index has every side, and `snapshot resolve` merges them.
        if lost and Path(os.path.realpath(path)) not in self._index.unmerged:
            raise StoreError(
                f"{text} lists {counted(len(lost), 'value')} that its store lacks: {some(sorted(lost))}. Both stay as "
                "they are. If a merge kept only one side's store, merge again and run `snapshot resolve`; else restore "
                "the store from git, or give those values up with `snapshot verify --fix`. Then run this again"
            )

    @cached_property
    def _index(self) -> IndexState:
        with suppress(GitError):  # Goldens also work where git does not.
            return find_repository(self._folder).index_state()
        return IndexState(set(), set())
