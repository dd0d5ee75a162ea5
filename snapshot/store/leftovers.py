"""Find the pending files that a test left earlier. Every test asks, so this imports nothing that writes stores."""

from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from xxhash import xxh3_64_hexdigest

from snapshot.store.model import folder_of
from snapshot.text import encode


def node_hash(node: str) -> str:
    return xxh3_64_hexdigest(encode(node))


class Leftovers:
    """The pending files of one test file, by the test that left them."""

    def __init__(self, folder: Path, file: str) -> None:
        self._paths: dict[str, list[Path]] = defaultdict(list)
        for path in (folder / folder_of(file)).glob("*.*.*.h5"):
            self.add(path)

    def add(self, path: Path) -> None:
        self._paths[path.name.rsplit(".", 3)[1]].append(path)

    def has(self, node: str) -> bool:
        return node_hash(node) in self._paths

    def clear(self, node: str, hardware: Collection[str]) -> None:
        for path in self._paths.get(node_hash(node), ()):
            if path.name.rsplit(".", 3)[0] in hardware:
                from snapshot.store.files import writing

                with writing(path):
                    path.unlink(missing_ok=True)
