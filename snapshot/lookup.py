"""Which stores a test file has, and in which order a hardware tries them."""

from collections.abc import Iterable
from functools import cached_property

from snapshot.config import Config
from snapshot.hardware.cpu import cpu_id
from snapshot.hardware.ids import backend_of, lookup_order
from snapshot.store.model import Place, hardware_in, store_path
from snapshot.store.reader import Store, open_store


class Lookup:
    """All of a project that a bit-identical value needs. It imports no comparison."""

    def __init__(self, config: Config) -> None:
        self.config = config

    @cached_property
    def _cpu(self) -> str:
        return cpu_id()

    def open(self, place: Place) -> Store:
        return open_store(self.config.goldens, store_path(self.config.goldens, place))

    def recorded_hardware(self, file: str) -> list[str]:
        return hardware_in(self.config.goldens, file)

    def lookup_order(self, hardware: str, recorded: Iterable[str]) -> list[str]:
        fallback = self.config.fallback.get(backend_of(hardware))
        return lookup_order(hardware, recorded, borrow=self.config.borrow, fallback=fallback, cpu=self._cpu)
