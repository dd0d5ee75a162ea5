"""Choose the modules of a torch model that are the steps of a trace."""

import difflib
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from snapshot.errors import OptionError
from snapshot.text import matches

COMPILED = (
    "a compiled model cannot be traced, since its modules no longer run one by one; "
    "trace the plain model, and check the compiled one's output with snapshot.check"
)


class Modules:
    """The traced modules of one model."""

    def __init__(self, model: Any, layers: object) -> None:
        self._torch: Any = sys.modules.get("torch")
        if not self._torch or not isinstance(model, self._torch.nn.Module):
            raise OptionError(
                f"model must be a torch.nn.Module, not a {type(model).__name__}; put several models in a "
                "torch.nn.ModuleDict, and mark the steps of other code with snapshot.tap"
            )
        self._model = model = self._unwrapped(model)
        if any(map(self._is_compiled, model.modules())):
            raise OptionError(COMPILED)
        self._by_name = dict(self._descendants("", model, (model,))) or {"model": model}
        self.blocks = self._distinct(self._blocks("", model)) or self._distinct(self._by_name)
        self.names = self.blocks if layers is None else self._matching(layers)
        self._is_default = layers is None
        self.fusable = {
            name: module
            for name, module in [*self._by_name.items(), ("model", model)]
            if isinstance(module, self._torch.nn.TransformerEncoderLayer)
        }

    @property
    def device(self) -> str | None:
        """The accelerator that holds the model, if one does."""
        devices = (parameter.device for parameter in self._model.parameters())
        return next((str(device) for device in devices if device.type not in ("cpu", "meta")), None)

    def traced(self) -> Iterator[tuple[str, Any, set[str]]]:
        """Yield each traced module's name, the module, and the names of the parts that it only stands in for.

        By default, a TransformerEncoderLayer whose parts are blocks is a step in the calls that torch fuses.
        """
        for name in self.names:
            yield name, self._by_name[name], set()
        seen = {id(self._by_name[name]) for name in self.names}
        for name, layer in self.fusable.items() if self._is_default else ():
            inside = set(map(id, layer.modules()))
            if id(layer) not in seen and (parts := {one for one in self.names if id(self._by_name[one]) in inside}):
                seen.add(id(layer))
                yield name, layer, parts

    def has_convolution(self, name: str) -> bool:
        convolution = self._torch.nn.modules.conv._ConvNd
        return name in self._by_name and any(isinstance(part, convolution) for part in self._by_name[name].modules())

    def has_untraced_parts(self, name: str) -> bool:
        traced = {id(self._by_name[one]) for one in self.names}
        return any(one.startswith(f"{name}.") and id(part) not in traced for one, part in self._by_name.items())

    def shortened(self, names: list[str]) -> list[str]:
        """Return the same modules for `layers=`, with the name of a ModuleList in place of all its members."""
        for name, module in self._by_name.items():
            members = list(self._callable(name, module))
            if len(members) > 1 and set(members) <= set(names):
                names = list(dict.fromkeys(name if one in members else one for one in names))
        return names

    def _unwrapped(self, module: Any) -> Any:
        """A wrapper that spreads a model over devices is left out of names, so that they are the same without it."""
        while isinstance(module, self._torch.nn.DataParallel | self._torch.nn.parallel.DistributedDataParallel):
            module = module.module
        return module

    def _is_compiled(self, module: Any) -> bool:
        is_wrapped = "_orig_mod" in module._modules or getattr(module, "_compiled_call_impl", None) is not None
        return is_wrapped or isinstance(module, self._torch.jit.ScriptModule)

    def _children(self, name: str, module: Any) -> Iterator[tuple[str, Any]]:
        """Leave out the children that only hold weights. MultiheadAttention never calls its out_proj, for one."""
        nn = self._torch.nn
        for own, part in module._modules.items():
            holds_weights = (
                isinstance(part, nn.ParameterList | nn.ParameterDict)
                or own in ("_packed_params", "_all_weight_values")  # Quantised modules have these.
                or (own == "parametrizations" and nn.utils.parametrize.is_parametrized(module))
                or (own == "out_proj" and type(module).forward is nn.MultiheadAttention.forward)
            )
            if part is not None and not holds_weights:
                yield f"{name}.{own}" if name else own, self._unwrapped(part)

    def _descendants(self, name: str, module: Any, owners: tuple[Any, ...]) -> Iterator[tuple[str, Any]]:
        """Yield a shared module under each of its names. A module may also refer back to one of its owners."""
        for part_name, part in self._children(name, module):
            if not any(part is owner for owner in owners):
                yield part_name, part
                yield from self._descendants(part_name, part, (*owners, part))

    def _parts(self, name: str, module: Any) -> list[tuple[str, Any]]:
        return [(part_name, part) for part_name, part in self._children(name, module) if part_name in self._by_name]

    def _distinct(self, names: Iterable[str]) -> list[str]:
        """A shared module gets one hook, and goes by the first of its names that was chosen."""
        first: dict[int, str] = {}
        for name in names:
            first.setdefault(id(self._by_name[name]), name)
        return list(first.values())

    def _blocks(self, name: str, module: Any) -> Iterator[str]:
        """Yield the members of the outermost ModuleLists and Sequentials, and the childless modules outside them."""
        is_list = isinstance(module, self._torch.nn.ModuleList | self._torch.nn.Sequential)
        for part_name, part in self._parts(name, module):
            if is_list or not self._parts(part_name, part):
                yield from self._callable(part_name, part)
            else:
                yield from self._blocks(part_name, part)

    def _callable(self, name: str, module: Any) -> Iterator[str]:
        """A ModuleList or a ModuleDict is never called itself, so it stands for its members."""
        if type(module).forward is self._torch.nn.Module.forward and "forward" not in vars(module):
            for part_name, part in self._parts(name, module):
                yield from self._callable(part_name, part)
        else:
            yield name

    def _matching(self, layers: object) -> list[str]:
        patterns = [layers] if isinstance(layers, str) else layers
        if not isinstance(patterns, list | tuple) or not patterns or not all(isinstance(p, str) for p in patterns):
            raise OptionError(f'layers must be a pattern like "encoder.*", or a list of them, not {layers!r}')
        chosen = set()
        for pattern in patterns:
            named = [name for name in self._by_name if matches(pattern, name)]
            if not (found := {part for name in named for part in self._callable(name, self._by_name[name])}):
                ending = [name for name in self._by_name if matches(f"*.{pattern}", name)]
                near = ending[:3] or difflib.get_close_matches(pattern, self._by_name) or self.blocks[:3]
                raise OptionError(f"layers={pattern!r} matches no module; the model has {', '.join(near)} and others")
            chosen |= found
        return self._distinct(name for name in self._by_name if name in chosen)
