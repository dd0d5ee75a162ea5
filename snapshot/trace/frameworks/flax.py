"""Trace the modules of Flax, both those of NNX and those of linen."""

import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import numpy as np

from snapshot.text import matches
from snapshot.trace.frameworks import Runtime
from snapshot.trace.modules import Modules, OnOutput, computing_in, no_match
from snapshot.values.adapters.jax import is_key
from snapshot.values.samples import positions_in

_STEP_NAME = "_golden_snapshot_step"


class Framework(Runtime):
    @staticmethod
    def modules_of(model: object, layers: object) -> Modules | None:
        for name, modules in (("flax.nnx", NnxModules), ("flax.linen", LinenModules)):
            if (library := sys.modules.get(name)) and isinstance(model, library.Module):
                return modules(model, layers)
        return None


class _FlaxModules(Modules):
    def sampled(self, array: Any) -> tuple[tuple[int, ...], object] | None:
        if not isinstance(array, sys.modules["jax"].Array) or not array.size or is_key(array):
            return None
        return array.shape, np.asarray(array).reshape(-1)[positions_in(array.shape)]


class NnxModules(_FlaxModules):
    advice_without_steps = "A copy that nnx.split made before the trace has no steps, so split the model inside fn"

    def children(self, module: Any) -> Iterator[tuple[str, Any]]:
        items = enumerate(module) if self.is_list(module) else (module if _is_mapping(module) else vars(module)).items()
        for own, child in items:
            is_container = self.is_list(child) or _is_mapping(child)
            if any(self.children(child)) if is_container else isinstance(child, sys.modules["flax.nnx"].Module):
                yield str(own), child

    def is_list(self, module: Any) -> bool:
        return isinstance(module, list | tuple) or (isinstance(module, Sequence) and _is_nnx(module))

    @contextmanager
    def attached(self, on_output: OnOutput) -> Iterator[None]:
        """A transformation works on copies of the modules. They keep their class and a static attribute, not a hook."""
        traced = {name: self.by_name[name] for name in (*self.names, *self.inner)}
        calls = {type(module): type(module).__call__ for module in traced.values()}
        with ExitStack() as stack:
            for name, module in traced.items():
                vars(module)[_STEP_NAME] = name
                stack.callback(vars(module).pop, _STEP_NAME, None)
            for cls, call in calls.items():
                stack.enter_context(patch.object(cls, "__call__", _reporting(cls, call, on_output)))
            yield


def _is_nnx(obj: object) -> bool:
    return isinstance(obj, sys.modules["flax.nnx"].Module)


def _is_mapping(obj: object) -> bool:
    return isinstance(obj, dict) or (isinstance(obj, Mapping) and _is_nnx(obj))


def _reporting(cls: type, call: Callable[..., object], on_output: OnOutput) -> Callable[..., object]:
    def reporting_call(module: Any, /, *arguments: object, **keywords: object) -> object:
        output = call(module, *arguments, **keywords)
        if type(module) is cls and (name := vars(module).get(_STEP_NAME)):  # A subclass may have called this one.
            return on_output(name, output, computing_in(getattr(module, "dtype", None)))
        return output

    return reporting_call


class LinenModules(_FlaxModules):
    """A linen module makes its submodules while it runs, so they are chosen as they are called."""

    def __init__(self, model: Any, layers: object) -> None:
        super().__init__(model, layers)
        self.by_name, self.names, self.blocks, self.inner = {}, [], [], {}
        self._calls = 0

    def shortened(self, names: list[str]) -> list[str]:
        return names

    @contextmanager
    def attached(self, on_output: OnOutput) -> Iterator[None]:
        def intercept(method: Callable[..., object], arguments: Any, keywords: Any, context: Any) -> object:
            module = context.module
            if context.method_name != "__call__" or not module.scope or not module.path or module.is_initializing():
                return method(*arguments, **keywords)
            name = ".".join(module.path)
            is_repeat = name in running  # It was called through super().
            running.append(name)
            self._calls = before = self._calls + 1
            try:
                output = method(*arguments, **keywords)
            finally:
                running.pop()
            if is_repeat or not self._is_reported(name, running, is_childless=self._calls == before):
                return output
            return on_output(name, output, computing_in(getattr(module, "dtype", None)))

        running: list[str] = []
        with sys.modules["flax.linen"].intercept_methods(intercept):
            yield
        for pattern in self.patterns:
            if not any(matches(pattern, name) for name in self.by_name):
                raise no_match(pattern, self.by_name, self.blocks)

    def _is_reported(self, name: str, callers: list[str], *, is_childless: bool) -> bool:
        """linen numbers the members of a list, and the modules that were given no name. Those count as blocks."""
        is_block = (is_childless or _is_numbered(name)) and not any(map(_is_numbered, callers))
        is_traced = self._is_chosen(name) if self.patterns else is_block
        steps = list(filter(self._is_chosen, callers))[-1:] if self.patterns else list(filter(_is_numbered, callers))
        if steps and not is_traced:
            self.inner[name] = {steps[0]: name}
        if name not in self.by_name:
            self.by_name[name] = object()
            self.blocks += [name] if is_block else []
            self.names += [name] if is_traced else []
        return is_traced or bool(steps)

    def _is_chosen(self, name: str) -> bool:
        return any(matches(pattern, name) for pattern in self.patterns)


def _is_numbered(name: str) -> bool:
    return bool(re.search(r"[._]\d+$", f".{name}"))
