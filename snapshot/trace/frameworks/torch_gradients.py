"""Hook torch's backward pass, at the outputs of steps and at parameters.

A golden is written into a copy of each gradient, since autograd may give the same tensor to several branches.
"""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from snapshot.trace.frameworks import TakeGradient
from snapshot.values.origins import items_of

torch: Any = sys.modules["torch"]

_Take = Callable[[object], object]


class OutputGradients:
    def __init__(self) -> None:
        self._hooks = ExitStack()
        self._key = object()  # Under this, a node of the graph holds the steps whose outputs it computed.

    @contextmanager
    def hooked(self) -> Iterator[None]:
        with self._hooks:
            yield

    def watch(self, output: object, take: TakeGradient) -> None:
        """Hook the node that made each tensor. That sees the right gradient even if the tensor is overwritten later."""
        for position, tensor in enumerate(one for one in _tensors_in(output) if one.requires_grad):
            of_tensor = partial(_copied, partial(_at, take, position))
            if (node := tensor.grad_fn) is None:
                self._hooks.callback(tensor.register_hook(of_tensor).remove)
                continue
            if (steps := node.metadata.get(self._key)) is None:
                steps = node.metadata[self._key] = []
                self._hooks.callback(node.metadata.pop, self._key)
                self._hooks.callback(node.register_prehook(partial(_in_reverse, steps)).remove)
            # What a block only passes along beside its output, such as a position bias, is the first block's.
            if not position or all(number != tensor.output_nr for number, _ in steps):
                steps.append((tensor.output_nr, of_tensor))


class ParameterGradients:
    def __init__(self, model: Any) -> None:
        self._model = model
        self._at_first: list[tuple[Any, Any, Any]] | None = None  # Each parameter, its gradient, and a copy of that.

    @contextmanager
    def hooked(self, take: Callable[[str, object], object], modules: Mapping[str, Any]) -> Iterator[None]:
        """The traced function may copy, replace or unfreeze parameters, so each of `modules` looks again when run."""
        self._start_again()
        hooked, is_over = set(), False

        def look(name: str, module: Any, *_: object) -> None:
            for path, one in () if is_over else module.named_parameters(name):
                if _is_trained(one) and one not in hooked:
                    hooked.add(one)
                    of_parameter = partial(take, path.replace("_orig_mod.", ""))  # torch.compile adds that.
                    stack.callback(one.register_hook(partial(_copied, of_parameter)).remove)

        with ExitStack() as stack:
            look("", self._model)
            for name, module in modules.items():
                stack.callback(module.register_forward_hook(partial(look, name)).remove)
            try:
                yield
            finally:
                is_over = True  # A copy of the model keeps the hooks of its modules.

    def _start_again(self) -> None:
        """Every run starts from the gradients that the first one found, so that they add up only once."""
        for parameter, gradient, numbers in self._at_first or ():
            parameter.grad = gradient if gradient is None else gradient.detach().copy_(numbers)
        if self._at_first is None:
            found = ((one, None if torch.nn.parameter.is_lazy(one) else one.grad) for one in self._model.parameters())
            self._at_first = [(one, gradient, _copied(lambda copy: copy, gradient)) for one, gradient in found]


def _is_trained(tensor: Any) -> bool:
    """`functional_call` puts other tensors in the place of parameters."""
    return isinstance(tensor, torch.nn.Parameter) and tensor.requires_grad and not torch.nn.parameter.is_lazy(tensor)


def _tensors_in(obj: object) -> Iterator[Any]:
    if isinstance(obj, torch.Tensor):
        yield obj
    else:
        for item in (items_of(obj) or {}).values():
            yield from _tensors_in(item)


def _at(take: TakeGradient, position: int, gradient: object) -> object:
    return take(position, gradient, None)


def _copied(take: _Take, gradient: Any) -> object:
    return None if gradient is None else take(gradient.clone())


def _in_reverse(steps: list[tuple[int, _Take]], gradients: tuple[object, ...]) -> tuple[object, ...]:
    """Several steps may put out the same tensor, as a dropout does in eval mode. The last of them comes first."""
    new = list(gradients)
    for number, take in reversed(steps):
        new[number] = take(new[number])
    return tuple(new)
