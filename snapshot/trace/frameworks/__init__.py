"""All that the tracer asks of a framework. Each has one file here, which is imported only once the framework is."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from importlib import import_module

from snapshot.trace.modules import Modules
from snapshot.values.steps import Kind

# Keras comes first, since its layers can also be modules of torch or Flax.
_NAMES = ("keras", "flax", "jax", "torch")

# It takes a step's numbers and the accelerator that they came from, and returns what the program goes on with.
Take = Callable[[object, str | None], object]
# The same for a gradient, after the position of its array in the step's output.
TakeGradient = Callable[[int, object, str | None], object]


class Runtime:
    """A framework during one run. Its file has a subclass named `Framework`, which overrides what applies to it."""

    @staticmethod
    def modules_of(model: object, layers: object) -> Modules | None:
        """Return the traced modules of a model, or None if the model is not of this framework."""
        return None

    def running(self) -> AbstractContextManager[None]:
        """Surround the run. Every step that was staged must have been taken when this ends."""
        return nullcontext()

    def state_of(self, model: object, optimizer: object) -> dict[str, object] | None:
        """Return the parts of a step of the kind "state", or None if the model is not of this framework.

        What is written into them must reach the model and the optimizer.
        """
        return None

    def precision(self, kind: Kind) -> str:
        """Return the precision that the code before a step ran in, if no module shows it. Ask once for each step."""
        return ""

    def compiler(self) -> str | None:
        """Return what is reading the calling code in order to compile it, if no step can be taken under that."""
        return None

    def is_placeholder(self, obj: object) -> bool:
        """Whether the object only stands for numbers that compiled code will compute later."""
        return False

    def stage(self, obj: object, take: Take) -> object:
        """Make the compiled code call `take` whenever it has the numbers, in order, and go on with the result."""
        raise NotImplementedError

    def wait(self) -> None:
        """Return once the staged steps of all the code that has been started are taken."""

    def watched(self, obj: object, take: TakeGradient) -> object:
        """Have the backward pass call `take` with the gradients of an output. Return what the program goes on with."""
        return obj

    def is_recomputing(self) -> bool:
        """Whether a backward pass is running code of the forward pass again, as it does for a checkpoint."""
        return False

    def keeps_order(self) -> bool:
        """Whether this thread is the framework's own, and runs while the traced function waits for it."""
        return False


def loaded() -> Iterator[type[Runtime]]:
    return (_runtime(name) for name in _NAMES if sys.modules.get(name))


@cache
def _runtime(name: str) -> type[Runtime]:
    runtime: type[Runtime] = import_module(f"{__name__}.{name}").Framework
    return runtime
