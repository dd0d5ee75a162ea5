"""Take the samples of one run, and give each step those of the modules inside it.

A sample has 128 elements, and is taken in a step's first call.
"""

from contextlib import suppress

from snapshot.errors import UnsupportedValueError
from snapshot.trace.modules import Modules
from snapshot.values.flatten import UnderCompiler, flatten
from snapshot.values.origins import items_of
from snapshot.values.samples import KINDS, Sample


class Sampler:
    def __init__(self, modules: Modules) -> None:
        self._modules = modules
        self._waiting: dict[str, Sample] = {}  # By module, in the order in which they ended.
        self._done: set[str] = set()  # The steps that have had their first call.

    def wants(self, module: str) -> bool:
        return module not in self._waiting and not self._done.issuperset(self._modules.inner[module])

    def take(self, module: str, output: object) -> None:
        while items := items_of(output):
            output = next(iter(items.values()))
        if (found := self._modules.sampled(output)) is None:
            return
        shape, elements = found
        with suppress(UnsupportedValueError, UnderCompiler):  # What cannot be read goes without a sample.
            leaf = flatten(elements)[0].leaves[0]
            if leaf.kind in KINDS:
                self._waiting[module] = Sample("", module, leaf.kind, shape, leaf.payload())

    def of_step(self, step: str) -> list[Sample]:
        """Return the samples of a step that has just ended."""
        places = self._modules.inner
        own = [self._waiting.pop(module) for module in list(self._waiting) if step in places[module]]
        if step in self._done:
            return []
        self._done.add(step)
        return [one._replace(step=step, module=places[one.module][step]) for one in own]
