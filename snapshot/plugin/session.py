"""What the hooks use of everything that needs numpy or h5py. hooks.py imports it when it is first needed."""

from collections.abc import Sequence
from contextlib import suppress

import pytest

from snapshot.errors import SnapshotError
from snapshot.hardware.devices import parse_device
from snapshot.plugin.attempt import Attempt
from snapshot.plugin.fixture import KEEPS_EQUALS, Comparable, Snapshot
from snapshot.plugin.mode import CONFIG, MODE
from snapshot.plugin.run import Run
from snapshot.plugin.summary import Summary, conclude
from snapshot.runs.collected import COLLECTED
from snapshot.runs.evidence import RunEvidence
from snapshot.runs.items import identity_of
from snapshot.runs.outcome import Use
from snapshot.runs.unused import has_goldens


class Session:
    def __init__(self, config: pytest.Config) -> None:
        self._run = Run(config.stash[CONFIG], config.stash[MODE], config.stash[COLLECTED])
        config.add_cleanup(self._run.project.close)

    def new_attempt(self, item: pytest.Item, *, is_retry: bool, earlier: Sequence[Use], left: Sequence[str]) -> Attempt:
        return Attempt(self._run, item, is_retry=is_retry, earlier=earlier, left=left)

    def new_snapshot(self, item: pytest.Item, attempt: Attempt) -> Snapshot:
        return Snapshot(attempt.recorder, item)

    def has_device(self, device: object) -> bool:
        return self._run.machine.id_for(parse_device(device)) is not None

    def has_goldens(self, item: pytest.Item) -> bool:
        with self._run.lock, suppress(SnapshotError):  # It is for a check to report an unreadable store.
            return has_goldens(self._run.project, identity_of(item))
        return False

    def clear_leftovers(self, item: pytest.Item) -> None:
        with suppress(SnapshotError):
            self._run.clear_leftovers(item, set())

    def why_unequal(self, right: object) -> list[str] | None:
        """Explain a failed `assert value == snapshot`, which can only fail if the snapshot was never asked."""
        return [KEEPS_EQUALS] if isinstance(right, Comparable) else None

    def conclude(self, session: pytest.Session, evidence: RunEvidence) -> Summary:
        return conclude(self._run, session, evidence)
