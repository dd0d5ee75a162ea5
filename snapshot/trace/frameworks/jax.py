"""Take steps under jax's transformations, through a callback that the compiled code makes."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from snapshot.errors import OptionError
from snapshot.trace.frameworks import Runtime, Take, TakeGradient
from snapshot.values.adapters.jax import accelerator, is_key
from snapshot.values.origins import nested_in

jax: Any = sys.modules["jax"]

_Arrays = list[Any]


class Framework(Runtime):
    def __init__(self) -> None:
        self._has_staged = False

    @contextmanager
    def running(self) -> Iterator[None]:
        """What was compiled before the run has no steps in it, and what is compiled during it must not keep them."""
        jax.clear_caches()
        try:
            yield
        except (NotImplementedError, ValueError) as error:
            if not (self._has_staged and "effect" in str(error).lower()):
                raise
            raise OptionError(
                "jax cannot take a step inside a checkpoint that is differentiated or under linen's scan, in a cond or "
                "a while_loop whose condition is batched by vmap, or on several devices; take it outside, on what that "
                "function returns, give linen's scan check_constancy_invariants=False, or trace on one device"
            ) from error
        finally:
            if self._has_staged:
                self.wait()
                jax.clear_caches()

    def is_placeholder(self, obj: object) -> bool:
        return any(isinstance(one, jax.core.Tracer) for one in nested_in(obj))

    def stage(self, obj: object, take: Take) -> object:
        self._has_staged = True
        leaves, tree = jax.tree.flatten(obj)
        arrays = {at: leaf for at, leaf in enumerate(leaves) if isinstance(leaf, jax.Array)}
        places, others = list(arrays), [None if at in arrays else leaf for at, leaf in enumerate(leaves)]
        device = accelerator(jax.devices()[0])

        def with_arrays(new: _Arrays) -> object:
            by_place = dict(zip(places, new, strict=True))
            return tree.unflatten([by_place.get(at, leaf) for at, leaf in enumerate(others)])

        def on_host(computed: _Arrays) -> _Arrays:
            copies = list(map(np.array, computed))
            take(with_arrays(copies), device)  # It writes the goldens into the copies.
            return copies

        return with_arrays(_calling_back(on_host)(list(arrays.values())))

    def watched(self, obj: object, take: TakeGradient) -> object:
        """The gradient is one tree like the output, with None in place of whatever cannot have one."""
        if not self.is_placeholder(obj):
            return obj
        identity = jax.custom_vjp(lambda arrays: arrays)
        identity.defvjp(lambda arrays: (arrays, None), lambda _, gradient: (self.stage(gradient, partial(take, 0)),))
        leaves, tree = jax.tree.flatten(obj)
        floats = tree.unflatten([leaf if _can_have_gradient(leaf) else None for leaf in leaves])
        new = iter(jax.tree.leaves(identity(floats)))
        return tree.unflatten([next(new) if _can_have_gradient(leaf) else leaf for leaf in leaves])

    def wait(self) -> None:
        if self._has_staged:
            jax.effects_barrier()


def _can_have_gradient(leaf: object) -> bool:
    return isinstance(leaf, jax.core.Tracer) and bool(jax.dtypes.issubdtype(leaf.dtype, np.inexact))


def _calling_back(on_host: Callable[[_Arrays], _Arrays]) -> Any:
    """Return a function of arrays that passes them through `on_host`, a whole batch at once, and keeps gradients."""

    def call(arrays: _Arrays) -> _Arrays:
        plain = [jax.random.key_data(one) if is_key(one) else one for one in arrays]
        forms = [jax.ShapeDtypeStruct(one.shape, one.dtype) for one in plain]
        results = import_module("jax.experimental").io_callback(on_host, forms, plain, ordered=True)
        return list(map(_like, arrays, results))

    batched = jax.custom_batching.custom_vmap(call)
    batched.def_vmap(lambda _, are_batched, arrays: (batched(arrays), are_batched[0]))
    differentiable = jax.custom_jvp(batched)
    differentiable.defjvp(lambda primals, tangents: (differentiable(*primals), *tangents))
    return differentiable


def _like(array: Any, numbers: Any) -> Any:
    if is_key(array):
        return jax.random.wrap_key_data(numbers, impl=jax.random.key_impl(array))
    return array.at[...].set(numbers) if array.weak_type else numbers  # Only an update keeps a weak type.
