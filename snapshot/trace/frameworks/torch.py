"""Trace torch's modules through forward hooks."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any

from snapshot.errors import OptionError
from snapshot.trace.frameworks import Runtime, TakeGradient
from snapshot.trace.frameworks.torch_gradients import OutputGradients, ParameterGradients
from snapshot.trace.frameworks.torch_operators import Products, routed
from snapshot.trace.modules import HALF, Modules, OnOutput
from snapshot.values.adapters.torch import compiler
from snapshot.values.dtypes import TF32, coarser
from snapshot.values.samples import positions_in
from snapshot.values.steps import BUFFERS, OPTIMIZER, WEIGHTS, Kind

torch: Any = sys.modules["torch"]

_QUIET_HOOK = "_golden_snapshot_hook"


class Framework(Runtime):
    def __init__(self) -> None:
        self._products = Products()
        self._gradients = OutputGradients()

    @staticmethod
    def modules_of(model: object, layers: object) -> Modules | None:
        return TorchModules(model, layers) if isinstance(model, torch.nn.Module) else None

    @contextmanager
    def running(self) -> Iterator[None]:
        with self._products.watched(), self._gradients.hooked():
            yield

    def state_of(self, model: Any, optimizer: Any) -> dict[str, object] | None:
        if not isinstance(model, torch.nn.Module):
            return None
        if optimizer is not None and not isinstance(optimizer, torch.optim.Optimizer):
            raise OptionError(f"optimizer must be one of torch's, not a {type(optimizer).__name__}; tap one at a time")
        model = _unwrapped(model)
        weights, buffers = (
            {re.sub(r"\b_orig_mod\.", "", name): tensor for name, tensor in named}  # torch.compile adds that.
            for named in (model.named_parameters(), model.named_buffers())
        )
        if optimizer is None:
            return {WEIGHTS: weights, BUFFERS: buffers}
        known = set(map(id, weights.values()))
        if any(id(one) not in known for group in optimizer.param_groups for one in group["params"]):
            raise OptionError(
                "the optimizer has a parameter that the model lacks, so it has no name; "
                "put all that it trains in one model, such as a torch.nn.ModuleDict"
            )
        slots = {name: optimizer.state[one] for name, one in weights.items() if optimizer.state.get(one)}
        return {WEIGHTS: weights, BUFFERS: buffers, OPTIMIZER: slots}

    def precision(self, kind: Kind) -> str:
        """A state, a gradient or a router's scores may be float32, and yet carry the noise of half precision."""
        half = self._products.half if kind else ""
        return coarser(half, TF32 if self._products.ran_in_tf32() else "")

    def compiler(self) -> str | None:
        """torch.compile takes the answer for a constant."""
        return "torch.compile" if hasattr(torch.compiler, "is_compiling") and torch.compiler.is_compiling() else None

    def watched(self, obj: object, take: TakeGradient) -> object:
        self._gradients.watch(obj, take)
        return obj

    def is_recomputing(self) -> bool:
        return bool(torch._C._current_graph_task_id() != -1)

    def keeps_order(self) -> bool:
        """On a GPU, the backward pass has a thread of its own, in which checkpointed modules run again."""
        return self.is_recomputing()


class TorchModules(Modules):
    def __init__(self, model: Any, layers: object) -> None:
        super().__init__(_unwrapped(model), layers)
        if _is_compiled(self.model) or any(isinstance(one, torch.jit.ScriptModule) for one in self.model.modules()):
            raise OptionError(
                "a model that is compiled as a whole cannot be traced, since its modules no longer run one by one; "
                "give its blocks to torch.compile one at a time, or check its output with snapshot.check"
            )
        self._fusable = {
            name: module
            for name, module in [*self.by_name.items(), ("model", self.model)]
            if isinstance(module, torch.nn.TransformerEncoderLayer) and not _is_compiled(module)
        }
        self._in_fusable = {id(child) for layer in self._fusable.values() for child in layer.modules()}
        self._parameters = ParameterGradients(self.model)
        self._latest = ""  # The module that gave the last output.
        if self._fusable:
            self.advice_without_steps = (
                "A TransformerEncoderLayer calls none of its submodules when torch fuses it; "
                "to look inside one, call torch.backends.mha.set_fastpath_enabled(False) first"
            )

    def children(self, module: Any) -> Iterator[tuple[str, Any]]:
        """Leave out the children that only hold weights. MultiheadAttention never calls its out_proj, for one."""
        nn = torch.nn
        for own, child in () if _is_compiled(module) else module._modules.items():
            holds_weights = (
                isinstance(child, nn.ParameterList | nn.ParameterDict)
                or own in ("_packed_params", "_all_weight_values")  # Quantised modules have these.
                or (own == "parametrizations" and nn.utils.parametrize.is_parametrized(module))
                or (own == "out_proj" and type(module).forward is nn.MultiheadAttention.forward)
            )
            if child is not None and not holds_weights:
                yield own, _unwrapped(child)

    def is_list(self, module: Any) -> bool:
        return isinstance(module, torch.nn.ModuleList | torch.nn.Sequential)

    def is_callable(self, module: Any) -> bool:
        return type(module).forward is not torch.nn.Module.forward or "forward" in vars(module)

    @property
    def device(self) -> str | None:
        devices = (parameter.device for parameter in self.model.parameters())
        return next((str(device) for device in devices if device.type not in ("cpu", "meta")), None)

    def routed(self, on_choice: Callable[[str, object], object]) -> AbstractContextManager[None]:
        names = {id(module): name for name, module in reversed(self.by_name.items())}
        return routed(names | {id(self.model): ""}, on_choice)

    def watching_parameters(self, take: Callable[[str, object], object]) -> AbstractContextManager[None]:
        modules = {name: self.by_name[name] for name in self.names} | {"": self.model}
        # A hook would change how a module is compiled, or keep it from being fused.
        plain = {
            name: one for name, one in modules.items() if not _is_compiled(one) and id(one) not in self._in_fusable
        }
        return self._parameters.hooked(take, plain)

    def sampled(self, array: Any) -> tuple[tuple[int, ...], object] | None:
        is_plain = type(array) is torch.Tensor and array.layout == torch.strided and not array.is_nested
        if not is_plain or not array.is_floating_point() or not array.numel() or array.is_meta or compiler(array):
            return None
        positions = torch.from_numpy(positions_in(shape := tuple(array.shape))).to(array.device)
        return shape, array.detach().reshape(-1)[positions]

    @contextmanager
    def attached(self, on_output: OnOutput) -> Iterator[None]:
        """torch does not fuse a TransformerEncoderLayer that has a hook on any of its modules.

        So those modules keep their hook in an attribute, where a global hook finds it. That is no way for all modules,
        since torch.compile warns of it.
        """
        self._latest = ""
        with ExitStack() as stack:
            if self._fusable:
                stack.callback(torch.nn.modules.module.register_module_forward_hook(_call_quiet_hook).remove)
            for module, hook in self._hooks(on_output):
                if compiled := getattr(module, "_compiled_call_impl", None):  # It would compile a hook too.
                    module._compiled_call_impl = partial(hook.after, compiled)
                    stack.callback(setattr, module, "_compiled_call_impl", compiled)
                elif id(module) in self._in_fusable and not module._forward_hooks:  # A global hook runs before those.
                    vars(module)[_QUIET_HOOK] = hook
                    stack.callback(vars(module).pop, _QUIET_HOOK)
                else:
                    stack.callback(module.register_forward_hook(hook).remove)
            yield

    def _hooks(self, on_output: OnOutput) -> Iterator[tuple[Any, "_Hook"]]:
        for name, module, submodules in self._traced():
            weights = list(module.parameters())
            half, devices = _coarsest({one.dtype for one in weights}), {one.device.type for one in weights}
            yield module, _Hook(partial(self._take, on_output, name, submodules, partial(_precision, half, devices)))
        for name in self.inner:
            yield self.by_name[name], _Hook(partial(_report, on_output, name))

    def _traced(self) -> Iterator[tuple[str, Any, set[str]]]:
        """Yield each traced module's name, the module, and the names of the submodules that it only stands in for.

        By default, a TransformerEncoderLayer whose submodules are blocks is a step in the calls that torch fuses.
        """
        for name in self.names:
            yield name, self.by_name[name], set()
        seen = {id(self.by_name[name]) for name in self.names}
        for name, layer in () if self.patterns else self._fusable.items():
            inside = set(map(id, layer.modules()))
            if id(layer) not in seen and (submodules := {one for one in self.names if id(self.by_name[one]) in inside}):
                seen.add(id(layer))
                yield name, layer, submodules

    def _take(self, on_output: OnOutput, name: str, submodules: set[str], precision_of: Any, output: object) -> object:
        latest, self._latest = self._latest, name
        if latest in submodules:  # It was not fused, so its submodules were the steps.
            return output
        return on_output(name, output, precision_of)


class _Hook:
    """A forward hook that stays the same object in a deep copy of the model, which the traced function may make."""

    def __init__(self, hook: Callable[[object], object]) -> None:
        self._hook = hook

    def __call__(self, module: object, inputs: object, output: object) -> object:
        return self._hook(output)

    def after(self, function: Callable[..., object], /, *arguments: object, **keywords: object) -> object:
        return self._hook(function(*arguments, **keywords))

    def __deepcopy__(self, memo: object) -> "_Hook":
        return self


def _report(on_output: OnOutput, name: str, output: object) -> object:
    return on_output(name, output, lambda _: "")


def _call_quiet_hook(module: object, inputs: object, output: object) -> object:
    hook = vars(module).get(_QUIET_HOOK)
    return hook(module, inputs, output) if hook else None


def _unwrapped(module: Any) -> Any:
    """A wrapper that spreads a model over devices is left out of names, so that they are the same without it."""
    while isinstance(module, torch.nn.DataParallel | torch.nn.parallel.DistributedDataParallel):
        module = module.module
    return module


def _is_compiled(module: Any) -> bool:
    """Each of `torch.compile(module)`, `module.compile()` and `torch.compile(module.forward)` leaves its own mark."""
    return (
        "_orig_mod" in module._modules
        or getattr(module, "_compiled_call_impl", None) is not None
        or hasattr(module.forward, "get_compiler_config")
    )


def _precision(of_weights: str, devices: set[str], outputs: Iterable[Any]) -> str:
    """Autocast on the device of a weight or an output decides, and without it the weights' own precision."""
    devices = devices | {one.device.type for one in outputs if isinstance(one, torch.Tensor)}
    return _coarsest(set(map(_autocast_dtype, devices))) or of_weights


def _autocast_dtype(device: str) -> object:
    """Return the dtype that autocast computes in on a type of device, or None if it is off there."""
    if hasattr(torch, "get_autocast_dtype"):
        is_on = torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)
        return torch.get_autocast_dtype(device) if is_on else None
    if device == "cpu":  # torch 2.3 and older have one function for each device.
        return torch.get_autocast_cpu_dtype() if torch.is_autocast_cpu_enabled() else None
    return torch.get_autocast_gpu_dtype() if torch.is_autocast_enabled() else None


def _coarsest(dtypes: set[object]) -> str:
    return next((half for half in HALF if getattr(torch, half) in dtypes), "")
