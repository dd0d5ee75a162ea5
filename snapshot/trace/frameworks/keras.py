"""Trace the layers of Keras 3, on any of its back ends."""

import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial, wraps
from typing import Any

from snapshot.trace.frameworks import Runtime
from snapshot.trace.modules import Modules, OnOutput, PrecisionOf, computing_in
from snapshot.values.samples import positions_in

keras: Any = sys.modules["keras"]


class Framework(Runtime):
    @staticmethod
    def modules_of(model: object, layers: object) -> Modules | None:
        return KerasModules(model, layers) if isinstance(model, getattr(keras, "Layer", ())) else None


class KerasModules(Modules):
    advice_without_steps = "On TensorFlow, predict and fit run a compiled graph; call model(x) instead"

    def children(self, module: Any) -> Iterator[tuple[str, Any]]:
        """A layer goes by the attribute that holds it, as in torch. In a graph of layers it goes by its own name."""
        if _is_graph(module):
            yield from _by_own_names([one for one in module.layers if not isinstance(one, keras.layers.InputLayer)])
            return
        if type(module).__module__.startswith("keras.src.layers."):  # An LSTM is one step, and not one for each token.
            return
        items = enumerate(module) if isinstance(module, list | tuple) else _items(module)
        for own, child in items:
            if isinstance(child, keras.Layer) or (isinstance(child, list | tuple | dict) and any(self.children(child))):
                yield str(own), child

    def is_list(self, module: Any) -> bool:
        return isinstance(module, list | tuple) or _is_graph(module)

    def sampled(self, array: Any) -> tuple[tuple[int, ...], object] | None:
        ops = keras.ops
        if not ops.is_tensor(array) or not keras.backend.is_float_dtype(array.dtype) or not all(array.shape):
            return None
        shape = tuple(array.shape)
        return shape, ops.take(ops.reshape(ops.stop_gradient(array), [-1]), positions_in(shape))

    @contextmanager
    def attached(self, on_output: OnOutput) -> Iterator[None]:
        with ExitStack() as stack:
            for name in (*self.names, *self.inner):
                layer = self.by_name[name]
                method = "quantized_call" if getattr(layer, "quantization_mode", None) else "call"
                own = vars(layer)  # Keras watches what is assigned to a layer, so this goes round it.
                stack.callback(
                    partial(own.update, {method: own[method]}) if method in own else partial(own.pop, method)
                )
                own[method] = _reporting(getattr(layer, method), name, computing_in(layer.compute_dtype), on_output)
            yield


def _is_graph(module: object) -> bool:
    is_functional = isinstance(module, keras.Model) and isinstance(module, keras.Function)
    return is_functional or isinstance(module, keras.Sequential)


def _items(module: Any) -> list[tuple[object, Any]]:
    if isinstance(module, dict):
        return list(module.items())
    # On torch, a layer's sublayers are in _modules. Of the private attributes, the lists are Keras's own bookkeeping.
    attributes = vars(module) | vars(module).get("_modules", {})
    return [(name, one) for name, one in attributes.items() if name[0] != "_" or isinstance(one, keras.Layer)]


def _by_own_names(layers: list[Any]) -> Iterator[tuple[str, Any]]:
    """Keras numbers unnamed layers through the whole process. Here they are numbered within their model."""
    counts: Counter[str] = Counter()
    for layer in layers:
        name, stem = layer.name, re.sub(r"_\d+$", "", layer.name)
        if stem.replace("_", "") == type(layer).__name__.lower().replace("_", ""):
            name = f"{stem}_{counts[stem]}" if counts[stem] else stem
            counts[stem] += 1
        yield name, layer


def _reporting(call: Callable[..., object], name: str, precision_of: PrecisionOf, on_output: OnOutput) -> Any:
    @wraps(call)
    def reporting_call(*arguments: object, **keywords: object) -> object:
        output = call(*arguments, **keywords)
        # Keras builds a layer by calling it on tensors that have no numbers.
        is_building = sys.modules["keras.src.backend.common.symbolic_scope"].in_symbolic_scope()
        return output if is_building else on_output(name, output, precision_of)

    return reporting_call
