"""A project's configuration, stores and comparison, joined. The plugin and the commands share it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from snapshot.compare.options import Layer, parse_options
from snapshot.compare.suspicious import Suspicion, suspicions
from snapshot.compare.tolerance import Policy
from snapshot.compare.verdict import compare
from snapshot.config import Config
from snapshot.errors import OptionError, StoreError
from snapshot.hardware.cpu import cpu_id
from snapshot.hardware.ids import backend_of, lookup_order
from snapshot.store.accept import Acceptance, accept
from snapshot.store.model import Golden, Key, Place, hardware_in, store_path
from snapshot.store.pending import Pending
from snapshot.store.reader import Store, open_store


class Project:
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

    def policy(
        self, place: Place, key: Key, node: str, given: Sequence[Layer], same_setup: Callable[[], bool]
    ) -> Policy:
        """`place` has the running hardware, and `given` the options of the call and the markers."""
        rules = [
            rule.layer
            for rule in reversed(self.config.rules)
            if rule.selects(node, key.name, place.hardware, same_setup)
        ]
        preset = [self.config.preset] if self.config.preset else []
        return Policy((*given, *rules, *preset), key.dtype)

    def recorded_policy(self, place: Place, golden: Golden, *, same_setup: bool, node: str | None = None) -> Policy:
        """For comparing outside a test run: today's rules, under the options that `golden` was recorded with."""
        node = node or f"{place.file}::{golden.key.test}"
        given = [_recorded_layer(options) for options in golden.options]
        return self.policy(place, golden.key, node, given, lambda: same_setup)

    def accept(self, values: Iterable[Pending], *, force: bool = False) -> Acceptance[Suspicion]:
        """The caller holds the lock."""
        return accept(self.config.goldens, values, self, force=force)

    def agree(self, first: Pending, second: Pending) -> bool:
        """Whether the test that left `second` would pass with `first` as its golden."""
        same_setup = first.golden.provenance == second.golden.provenance
        policy = self.recorded_policy(second.place, second.golden, same_setup=same_setup, node=second.node)
        return compare(first.golden.value, second.golden.value, policy).passed

    def flags(self, old: Golden | None, new: Pending) -> list[Suspicion]:
        with suppress(StoreError):  # a damaged golden is still worth replacing
            return suspicions(old.value if old else None, new.golden.value)
        return suspicions(None, new.golden.value)


def _recorded_layer(options: Mapping[str, Any]) -> Layer:
    try:
        return Layer(parse_options(options), "the test, when it was recorded")
    except OptionError as error:
        raise StoreError(f"a golden was recorded with options that cannot be used: {error}") from None
