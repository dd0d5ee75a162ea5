"""Choose the modules of a torch model that are the steps of a trace, and hook into them."""

import difflib
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from snapshot.errors import OptionError
from snapshot.text import matches

COMPILED = (
    "a compiled model cannot be traced, since its modules no longer run one by one; "
    "trace the plain model, and check the compiled one's output with snapshot.check"
)
HALF = ("bfloat16", "float16")  # The coarser comes first.
_QUIET_HOOK = "_golden_snapshot_hook"

# It takes the objects in a module's output, and returns the half precision that the module computed in, or "".
PrecisionOf = Callable[[Iterable[object]], str]
# It takes a module's name and its output, and returns the output to go on with.
OnOutput = Callable[[str, object, PrecisionOf], object]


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
        """Yield each traced module's name, the module, and the names of the submodules that it only stands in for.

        By default, a TransformerEncoderLayer whose submodules are blocks is a step in the calls that torch fuses.
        """
        for name in self.names:
            yield name, self._by_name[name], set()
        seen = {id(self._by_name[name]) for name in self.names}
        for name, layer in self.fusable.items() if self._is_default else ():
            inside = set(map(id, layer.modules()))
            if id(layer) not in seen and (
                submodules := {one for one in self.names if id(self._by_name[one]) in inside}
            ):
                seen.add(id(layer))
                yield name, layer, submodules

    def has_convolution(self, name: str) -> bool:
        convolution = self._torch.nn.modules.conv._ConvNd
        return name in self._by_name and any(isinstance(child, convolution) for child in self._by_name[name].modules())

    def has_untraced_parts(self, name: str) -> bool:
        traced = {id(self._by_name[one]) for one in self.names}
        return any(one.startswith(f"{name}.") and id(child) not in traced for one, child in self._by_name.items())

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
        for own, child in module._modules.items():
            holds_weights = (
                isinstance(child, nn.ParameterList | nn.ParameterDict)
                or own in ("_packed_params", "_all_weight_values")  # Quantised modules have these.
                or (own == "parametrizations" and nn.utils.parametrize.is_parametrized(module))
                or (own == "out_proj" and type(module).forward is nn.MultiheadAttention.forward)
            )
            if child is not None and not holds_weights:
                yield f"{name}.{own}" if name else own, self._unwrapped(child)

    def _descendants(self, name: str, module: Any, owners: tuple[Any, ...]) -> Iterator[tuple[str, Any]]:
        """Yield a shared module under each of its names. A module may also refer back to one of its owners."""
        for child_name, child in self._children(name, module):
            if not any(child is owner for owner in owners):
                yield child_name, child
                yield from self._descendants(child_name, child, (*owners, child))

    def _submodules(self, name: str, module: Any) -> list[tuple[str, Any]]:
        return [
            (child_name, child) for child_name, child in self._children(name, module) if child_name in self._by_name
        ]

    def _distinct(self, names: Iterable[str]) -> list[str]:
        """A shared module gets one hook, and goes by the first of its names that was chosen."""
        first: dict[int, str] = {}
        for name in names:
            first.setdefault(id(self._by_name[name]), name)
        return list(first.values())

    def _blocks(self, name: str, module: Any) -> Iterator[str]:
        """Yield the members of the outermost ModuleLists and Sequentials, and the childless modules outside them."""
        is_list = isinstance(module, self._torch.nn.ModuleList | self._torch.nn.Sequential)
        for child_name, child in self._submodules(name, module):
            if is_list or not self._submodules(child_name, child):
                yield from self._callable(child_name, child)
            else:
                yield from self._blocks(child_name, child)

    def _callable(self, name: str, module: Any) -> Iterator[str]:
        """A ModuleList or a ModuleDict is never called itself, so it stands for its members."""
        if type(module).forward is self._torch.nn.Module.forward and "forward" not in vars(module):
            for child_name, child in self._submodules(name, module):
                yield from self._callable(child_name, child)
        else:
            yield name

    def _matching(self, layers: object) -> list[str]:
        patterns = [layers] if isinstance(layers, str) else layers
        if not isinstance(patterns, list | tuple) or not patterns or not all(isinstance(p, str) for p in patterns):
            raise OptionError(f'layers must be a pattern like "encoder.*", or a list of them, not {layers!r}')
        chosen = set()
        for pattern in patterns:
            named = [name for name in self._by_name if matches(pattern, name)]
            if not (found := {child for name in named for child in self._callable(name, self._by_name[name])}):
                ending = [name for name in self._by_name if matches(f"*.{pattern}", name)]
                near = ending[:3] or difflib.get_close_matches(pattern, self._by_name) or self.blocks[:3]
                raise OptionError(f"layers={pattern!r} matches no module; the model has {', '.join(near)} and others")
            chosen |= found
        return self._distinct(name for name in self._by_name if name in chosen)


def is_compiling() -> bool:
    """Whether torch.compile is reading the calling code. It takes the answer for a constant."""
    torch = sys.modules.get("torch")
    return torch is not None and hasattr(torch.compiler, "is_compiling") and bool(torch.compiler.is_compiling())


def is_in_backward_pass() -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and bool(torch._C._current_graph_task_id() != -1)


class Hooks:
    """The hooks of one run.

    torch does not fuse a TransformerEncoderLayer that has a hook on any of its modules. So those modules keep their
    hook in an attribute, where a global hook finds it. That is no way for all modules, since torch.compile warns of it.
    """

    def __init__(self, modules: Modules, on_output: OnOutput) -> None:
        self.was_compiled = False
        self._modules = modules
        self._on_output = on_output
        self._latest = ""  # The module that gave the last output.

    @contextmanager
    def attached(self) -> Iterator[None]:
        fusable = {id(child) for layer in self._modules.fusable.values() for child in layer.modules()}
        with ExitStack() as stack:
            if fusable:
                register = sys.modules["torch"].nn.modules.module.register_module_forward_hook
                stack.callback(register(_call_quiet_hook).remove)
            for name, module, submodules in self._modules.traced():
                weights = list(module.parameters())
                half = _coarsest({weight.dtype for weight in weights})
                hook = _Hook(partial(self._take, name, submodules, half, {weight.device.type for weight in weights}))
                if id(module) in fusable and not module._forward_hooks:  # A global hook runs before a module's own.
                    vars(module)[_QUIET_HOOK] = hook
                    stack.callback(vars(module).pop, _QUIET_HOOK)
                else:
                    stack.callback(module.register_forward_hook(hook).remove)
            yield

    def _take(self, name: str, submodules: set[str], half: str, devices: set[str], output: object) -> object:
        if is_compiling():  # An error raised here would come out as one of torch's, or be swallowed.
            self.was_compiled = True
            return output
        latest, self._latest = self._latest, name
        if latest in submodules:  # It was not fused, so its submodules were the steps.
            return output
        return self._on_output(name, output, partial(_precision, half, devices))


class _Hook:
    """A forward hook that stays the same object in a deep copy of the model, which the traced function may make."""

    def __init__(self, hook: Callable[[object], object]) -> None:
        self._hook = hook

    def __call__(self, module: object, inputs: object, output: object) -> object:
        return self._hook(output)

    def __deepcopy__(self, memo: object) -> "_Hook":
        return self


def _call_quiet_hook(module: object, inputs: object, output: object) -> object:
    hook = vars(module).get(_QUIET_HOOK)
    return hook(module, inputs, output) if hook else None


def _precision(of_weights: str, devices: set[str], outputs: Iterable[Any]) -> str:
    """Autocast on the device of a weight or an output decides, and without it the weights' own precision."""
    devices = devices | {one.device.type for one in outputs if isinstance(one, sys.modules["torch"].Tensor)}
    return _coarsest(set(map(_autocast_dtype, devices))) or of_weights


def _autocast_dtype(device: str) -> object:
    """Return the dtype that autocast computes in on a type of device, or None if it is off there."""
    torch = sys.modules["torch"]
    if hasattr(torch, "get_autocast_dtype"):
        is_on = torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)
        return torch.get_autocast_dtype(device) if is_on else None
    if device == "cpu":  # torch 2.3 and older have one function for each device.
        return torch.get_autocast_cpu_dtype() if torch.is_autocast_cpu_enabled() else None
    return torch.get_autocast_gpu_dtype() if torch.is_autocast_enabled() else None


def _coarsest(dtypes: set[object]) -> str:
    return next((half for half in HALF if getattr(sys.modules["torch"], half) in dtypes), "")
