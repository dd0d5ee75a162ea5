"""Seed `keras.random`, which has a global generator of its own on every back end."""

import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Do for Keras 3 what `keras.utils.set_random_seed` does, which Keras offers no public way to undo."""
    with ExitStack() as stack:
        if state := sys.modules.get("keras.src.backend.common.global_state"):
            # Keras makes a new generator from `random` at its next draw. Making one here would start its back end.
            stack.callback(random.setstate, random.getstate())
            random.seed(seed)
            for name, setting in (("global_seed_generator", None), ("global_random_seed", seed)):
                stack.callback(state.set_global_attribute, name, state.get_global_attribute(name))
                state.set_global_attribute(name, setting)
        yield
