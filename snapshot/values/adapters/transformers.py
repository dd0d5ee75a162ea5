"""Convert the outputs and key-value caches of transformers."""

from typing import Any

from snapshot.values.converters import converts, is_instance
from snapshot.values.frameworks import adapter_for
from snapshot.values.kinds import Composite, parts

_CACHES = ("Cache", "CacheLayerMixin", "LinearAttentionCacheLayerMixin", "DummyLayer")
_SETTINGS = ("_sliding_window_tensor",)


@converts("transformers.utils.ModelOutput")
def _output(output: Any) -> object:
    """It is an OrderedDict, but its class fixes the order, so there is none to compare."""
    return dict(output.items())


@converts(*(f"transformers.cache_utils.{name}" for name in _CACHES))
def _cache(cache: Any) -> object:
    """Return every tensor that a cache or one of its layers holds, and how many tokens it has seen.

    A sliding window shows only the last of those. The other attributes are settings.
    """
    held = {name: one for name, one in vars(cache).items() if name not in _SETTINGS and _has_tensors(one)}
    seen = {name: one for name, one in vars(cache).items() if name.startswith("cumulative_length") and name not in held}
    return Composite("mapping", (len(held),), [*parts(**seen), *held.items()])


def _has_tensors(obj: object) -> bool:
    if isinstance(obj, dict | list | tuple):
        return any(map(_has_tensors, obj.values() if isinstance(obj, dict) else obj))
    return is_instance(obj, "transformers.cache_utils", *_CACHES) or adapter_for(obj) is not None
