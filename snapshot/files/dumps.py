"""Read the steps of a trace from a file of named arrays, such as activations that another program dumped.

A key is the name of a step, like h.3 or state#2, or a path like <h.3>[0], as `snapshot show --output` writes them.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from snapshot.files.formats import read_file, reading
from snapshot.values.flatten import flatten
from snapshot.values.paths import keys_in
from snapshot.values.steps import RESULT, Step, placed, split_step, step_named, trace_of
from snapshot.values.tree import MAX_LEAVES, Value

DUMPS = (".safetensors", ".npz")


def read_trace(path: Path) -> Value:
    with reading(path):
        arrays = read_file(path)
        assert isinstance(arrays, Mapping)
        steps = steps_in(arrays)
        result = next((step for step in steps if step.name == RESULT), Step(RESULT))
        steps[result] = steps.pop(result, None)
        return trace_of([placed(step, flatten(output)[0].leaves) for step, output in steps.items()])


def steps_in(arrays: Mapping[str, object]) -> dict[Step, object]:
    """Return the output of each step, in lists and dicts. An item of a list that the file lacks is None."""
    outputs: dict[Any, Any] = {}
    steps: dict[tuple[str, int], Step] = {}
    for name, array in arrays.items():
        step, inner = split_step(name)
        step = step or step_named(name)
        *keys, last = [steps.setdefault(step.identity, step), *keys_in(inner if inner != name else "")]
        holder = outputs
        for key in keys:
            holder = holder.setdefault(key, {}) if isinstance(holder, dict) else holder
        if not isinstance(holder, dict) or last in holder:
            raise ValueError(f"its key {name!r} names a step that another key names too")
        holder[last] = array
    return {step: _with_lists(output) for step, output in outputs.items()}


def _with_lists(output: object) -> object:
    if not isinstance(output, dict):
        return output
    items = {key: _with_lists(item) for key, item in output.items()}
    is_list = all(type(key) is int and 0 <= key < MAX_LEAVES for key in items)
    return [items.get(index) for index in range(max(items) + 1)] if is_list else items
