"""Hook into the traced modules of a torch model, without changing which code they run."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from snapshot.trace.modules import Modules
from snapshot.trace.outputs import parts_of

HALF = ("bfloat16", "float16")  # The coarser comes first.
_QUIET_HOOK = "_golden_snapshot_hook"

# It takes a module's name, its output and the half precision that it computes in, and returns the output to use.
OnOutput = Callable[[str, object, str], object]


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
        fusable = {id(part) for layer in self._modules.fusable.values() for part in layer.modules()}
        with ExitStack() as stack:
            if fusable:
                register = sys.modules["torch"].nn.modules.module.register_module_forward_hook
                stack.callback(register(_call_quiet_hook).remove)
            for name, module, parts in self._modules.traced():
                weights = list(module.parameters())
                half = _coarsest({weight.dtype for weight in weights})
                hook = _Hook(partial(self._take, name, parts, half, {weight.device.type for weight in weights}))
                if id(module) in fusable and not module._forward_hooks:  # A global hook runs before a module's own.
                    vars(module)[_QUIET_HOOK] = hook
                    stack.callback(vars(module).pop, _QUIET_HOOK)
                else:
                    stack.callback(module.register_forward_hook(hook).remove)
            yield

    def _take(self, name: str, parts: set[str], half: str, devices: set[str], output: object) -> object:
        if is_compiling():  # An error raised here would come out as one of torch's, or be swallowed.
            self.was_compiled = True
            return output
        latest, self._latest = self._latest, name
        if latest in parts:  # It was not fused, so its parts were the steps.
            return output
        return self._on_output(name, output, _coarsest(set(map(_autocast_dtype, devices | _devices(output)))) or half)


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


def _devices(output: Any) -> set[str]:
    if isinstance(output, sys.modules["torch"].Tensor):
        return {output.device.type}
    return {device for _, _, part in parts_of(output, "") for device in _devices(part)}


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
