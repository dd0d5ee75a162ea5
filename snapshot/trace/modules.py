"""Choose the modules of a model that are the steps of a trace. A framework's subclass knows the model and hooks it."""

import difflib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any

from snapshot.errors import OptionError
from snapshot.text import matches

HALF = ("bfloat16", "float16")  # The coarser comes first.

# It takes the objects in a module's output, and returns the half precision that the module computed in, or "".
PrecisionOf = Callable[[Iterable[object]], str]
# It takes a module's name and its output, and returns the output to go on with.
OnOutput = Callable[[str, object, PrecisionOf], object]


class Modules:
    """The traced modules of one model."""

    advice_without_steps = ""  # A sentence on why this model may have called none of them.

    def __init__(self, model: Any, layers: object) -> None:
        patterns = [layers] if isinstance(layers, str) else layers
        if layers is not None and not (
            isinstance(patterns, list | tuple) and patterns and all(isinstance(one, str) for one in patterns)
        ):
            raise OptionError(f'layers must be a pattern like "encoder.*", or a list of them, not {layers!r}')
        self.model = model
        self.patterns: list[str] = list(patterns) if isinstance(patterns, list | tuple) else []

    def children(self, module: Any) -> Iterable[tuple[str, Any]]:
        """Yield the modules directly inside one, each with its own name."""
        raise NotImplementedError

    def is_list(self, module: Any) -> bool:
        """Whether the module is a series of blocks, like a ModuleList or a Sequential."""
        raise NotImplementedError

    def is_callable(self, module: Any) -> bool:
        """A module that is never called itself, like a ModuleList, stands for its members."""
        return callable(module)

    def attached(self, on_output: OnOutput) -> AbstractContextManager[None]:
        """Pass the output of each module of `names` and `inner` through `on_output`, and leave the model as it was."""
        raise NotImplementedError

    def watching_parameters(self, take: Callable[[str, object], object]) -> AbstractContextManager[None]:
        """Pass the name and the gradient of each parameter through `take`, if the model is what holds those."""
        return nullcontext()

    def sampled(self, array: Any) -> tuple[tuple[int, ...], object] | None:
        """Return an array's shape and its elements at `positions_in` that, or None if it is no plain array."""
        return None

    @property
    def device(self) -> str | None:
        """The accelerator that holds the model, if that is known before it runs."""
        return None

    def routed(self, on_choice: Callable[[str, object], object]) -> AbstractContextManager[None]:
        """Pass each choice that the model makes through `on_choice`, with its name, as a step of the kind "choice"."""
        return nullcontext()

    @cached_property
    def by_name(self) -> dict[str, Any]:
        return dict(self._descendants("", self.model, (self.model,))) or {"model": self.model}

    @cached_property
    def blocks(self) -> list[str]:
        return self._distinct(self._blocks("", self.model)) or self._distinct(self.by_name)

    @cached_property
    def names(self) -> list[str]:
        if not self.patterns:
            return self.blocks
        chosen = set()
        for pattern in self.patterns:
            named = [name for name in self.by_name if matches(pattern, name)]
            if not (found := {child for name in named for child in self._called(name, self.by_name[name])}):
                raise no_match(pattern, self.by_name, self.blocks)
            chosen |= found
        return self._distinct(name for name in self.by_name if name in chosen)

    @cached_property
    def inner(self) -> dict[str, dict[str, str]]:
        """The modules that are sampled. Each has the steps that hold it, with its name in each, as it may be shared."""
        steps, traced = set(self.names), {id(self.by_name[name]) for name in self.names}
        places: dict[int, dict[str, str]] = {}
        for name, module in self.by_name.items():
            step = next((owner for owner in _owners(name) if owner in steps), None)
            if step and id(module) not in traced and self.is_callable(module):
                places.setdefault(id(module), {}).setdefault(step, name)
        return {next(iter(names.values())): names for names in places.values()}

    def shortened(self, names: list[str]) -> list[str]:
        """Return the same modules for `layers=`, with the name of a ModuleList in place of all its members."""
        for name, module in self.by_name.items():
            members = list(self._called(name, module))
            if len(members) > 1 and set(members) <= set(names):
                names = list(dict.fromkeys(name if one in members else one for one in names))
        return names

    def _named_children(self, name: str, module: Any) -> list[tuple[str, Any]]:
        return [(f"{name}.{own}" if name else own, child) for own, child in self.children(module)]

    def _descendants(self, name: str, module: Any, owners: tuple[Any, ...]) -> Iterator[tuple[str, Any]]:
        """Yield a shared module under each of its names. A module may also refer back to one of its owners."""
        for child_name, child in self._named_children(name, module):
            if not any(child is owner for owner in owners):
                yield child_name, child
                yield from self._descendants(child_name, child, (*owners, child))

    def _submodules(self, name: str, module: Any) -> list[tuple[str, Any]]:
        return [one for one in self._named_children(name, module) if one[0] in self.by_name]

    def _distinct(self, names: Iterable[str]) -> list[str]:
        """A shared module gets one hook, and goes by the first of its names that was chosen."""
        first: dict[int, str] = {}
        for name in names:
            first.setdefault(id(self.by_name[name]), name)
        return list(first.values())

    def _blocks(self, name: str, module: Any) -> Iterator[str]:
        """Yield the members of the outermost lists, and the childless modules outside them."""
        for child_name, child in self._submodules(name, module):
            if self.is_list(module) or not self._submodules(child_name, child):
                yield from self._called(child_name, child)
            else:
                yield from self._blocks(child_name, child)

    def _called(self, name: str, module: Any) -> Iterator[str]:
        if self.is_callable(module):
            yield name
        else:
            for child_name, child in self._submodules(name, module):
                yield from self._called(child_name, child)


def _owners(name: str) -> Iterator[str]:
    """Yield the names of the modules that hold one, from the nearest."""
    while name := name.rpartition(".")[0]:
        yield name


def no_match(pattern: str, names: Collection[str], blocks: list[str]) -> OptionError:
    ending = [name for name in names if matches(f"*.{pattern}", name)]
    near = ending[:3] or difflib.get_close_matches(pattern, names) or blocks[:3]
    return OptionError(f"layers={pattern!r} matches no module; the model has {', '.join(near)} and others")


def computing_in(dtype: object) -> PrecisionOf:
    """For a module that names the dtype it computes in, as a text, a dtype or a class."""
    name = getattr(dtype, "__name__", str(dtype))
    return lambda _: name if name in HALF else ""
