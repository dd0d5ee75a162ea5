"""Say what would make a large trace small."""

import json
from collections import defaultdict
from collections.abc import Iterator
from statistics import median

from snapshot.text import size_text
from snapshot.trace.modules import Modules
from snapshot.values.steps import distinct_bytes, steps_of
from snapshot.values.tree import Leaf, Value

_LARGE = 5_000_000  # In bytes.
_HEAVY = 4  # A module is heavy if its steps take this many times the space of the median module's.


def size_advice(trace: Value, modules: Modules | None) -> str | None:
    total = distinct_bytes(trace.leaves)
    if total < _LARGE:
        return None
    *steps, result = steps_of(trace)
    by_name: dict[str, list[Leaf]] = defaultdict(list)
    for one in steps:
        by_name[one.step.name] += one.leaves
    traced = [name for name in modules.names if name in by_name] if modules else []
    fixed = [leaf for name in by_name.keys() - set(traced) for leaf in by_name[name]]
    ways = []
    if distinct_bytes(result.leaves) > total / 4:
        ways.append(f"returning less (the result has {size_text(distinct_bytes(result.leaves))})")
    else:
        fixed += result.leaves
    size = distinct_bytes([*fixed, *(leaf for name in traced for leaf in by_name[name])])
    if modules and traced and size > total / 3:
        for names in _fewer(traced, modules, {name: distinct_bytes(by_name[name]) for name in traced}):
            if (smaller := distinct_bytes([*fixed, *(leaf for name in names for leaf in by_name[name])])) <= total / 3:
                ways.insert(0, f"layers={json.dumps(modules.shortened(names), ensure_ascii=False)}")
                size = smaller
                break
    if size > total / 3:
        return f"has {size_text(total)}; use a smaller input, or tap less often"
    return f"has {size_text(total)}; {' and '.join(ways)} would make it {size_text(size)}"


def _fewer(traced: list[str], modules: Modules, sizes: dict[str, int]) -> Iterator[list[str]]:
    """Yield ever fewer modules: the blocks, those that are not heavy, and then every second one, again and again."""
    yield (names := [name for name in modules.blocks if name in sizes] or traced)
    typical = median(sizes[name] for name in names)
    yield (names := [name for name in names if sizes[name] <= _HEAVY * typical])
    while len(names) > 1:
        yield (names := names[::-2][::-1])
