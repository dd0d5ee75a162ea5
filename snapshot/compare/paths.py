"""Match a pattern against the path of a leaf, in each of the ways that people type it."""

import json
import re

from snapshot.text import matches
from snapshot.values.steps import split_step

_QUOTED_KEY = re.compile(r'\[("(?:[^"\\]|\\.)*")\]')


def path_matches(pattern: str, path: str) -> bool:
    """A step of a trace is selected as a whole by its name, with or without the number of its call."""
    step, inner = split_step(path)
    spellings = {inner, dotted(inner)}
    if step:
        names = {step.name, step.title}
        spellings = {path, *names, *(_joined(name, rest) for name in names for rest in spellings)}
    return any(matches(pattern, spelling) for spelling in spellings)


def dotted(path: str) -> str:
    """Write keys that are text without their brackets and quotes, so ["layers.0.bias"] becomes layers.0.bias."""
    return _QUOTED_KEY.sub(lambda key: "." + json.loads(key[1]), path).removeprefix(".") if '"' in path else path


def _joined(name: str, rest: str) -> str:
    return name + rest if not rest or rest[0] == "[" else f"{name}.{rest}"
