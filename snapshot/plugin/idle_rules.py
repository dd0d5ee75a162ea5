"""Find the tolerance rules that match nothing in a run, such as one with a misspelt path."""

from collections.abc import Iterable

import pytest

from snapshot.plugin.mode import CONFIG
from snapshot.project.config import Rule
from snapshot.store.model import Key
from snapshot.text import matches
from snapshot.values.tree import Value


class IdleRules:
    """The rules that no check of this process has matched yet. Their hardware and setup are not looked at."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self._rules = list(rules)

    def __bool__(self) -> bool:
        return bool(self._rules)

    def take_matching(self, node: str, key: Key, value: Value) -> list[str]:
        """Return the sources of the rules that this check is the first to match."""
        found = [
            rule
            for rule in self._rules
            if matches(rule.test, node) and matches(rule.name, key.name) and _selects_a_leaf(rule, key, value)
        ]
        for rule in found:
            self._rules.remove(rule)
        return [rule.layer.source for rule in found]


def _selects_a_leaf(rule: Rule, key: Key, value: Value) -> bool:
    from snapshot.compare.options import path_matches, selects

    ignored = rule.layer.options.ignore
    return any(
        selects(rule.layer, leaf.path, leaf.kind, key.dtype)
        and (not ignored or any(path_matches(pattern, leaf.path) for pattern in ignored))
        for leaf in value.leaves
    )


_IDLE = pytest.StashKey[IdleRules]()


def idle_rules_of(config: pytest.Config) -> IdleRules:
    if _IDLE not in config.stash:
        config.stash[_IDLE] = IdleRules(config.stash[CONFIG].rules)
    return config.stash[_IDLE]
