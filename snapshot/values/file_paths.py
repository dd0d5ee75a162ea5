"""Read and respell the texts in a value that may name files: its pathlib paths, or the message of an error."""

from collections.abc import Mapping

import numpy as np

from snapshot.text import encode, to_json
from snapshot.values.paths import part_path
from snapshot.values.stored_form import BYTE
from snapshot.values.tree import Leaf, Value, child, leaf_of, value_of


def file_paths_in(value: Value) -> set[str]:
    return {text for leaf in _holding_paths(value) for text in leaf.array().flat}


def respelled(value: Value, spellings: Mapping[str, str]) -> Value:
    """Return the value with the new spelling of each path that has one."""
    new = {}
    for leaf in _holding_paths(value):
        texts = [spellings.get(text, text) for text in leaf.array().flat]
        data = encode(texts[0]) if leaf.kind == "text" else to_json(texts)
        new[leaf.path] = leaf_of(leaf.path, leaf.kind, np.frombuffer(data, BYTE), leaf.shape)
    return value_of([new.get(leaf.path, leaf) for leaf in value.leaves])


def _holding_paths(value: Value) -> list[Leaf]:
    """Return the text of each path, and the array of texts of each long list of paths, or an error's message."""
    data = {part_path(leaf.path, "data") for leaf in value.leaves if leaf.kind == "path"}
    data |= {child(leaf.path, "message") for leaf in value.leaves[:1] if leaf.kind == "error"}
    return [leaf for leaf in value.leaves if leaf.path in data] if data else []
