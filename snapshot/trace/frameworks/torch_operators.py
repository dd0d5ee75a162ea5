"""Watch single operators of torch: top-k, whose choices are steps, and the products, which show a step's precision.

A kernel of ours is registered for each, under a dispatch key that every call passes after autocast and autograd. Unlike
a mode or a hook, that moves no module to another code path, and costs the other operators nothing.
"""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from types import FrameType
from typing import Any

from snapshot.hardware.probes import allows_tf32
from snapshot.trace.modules import HALF
from snapshot.values.dtypes import coarser
from snapshot.values.steps import CHOSEN, SCORES

torch: Any = sys.modules["torch"]

# Each product, with the kind of operation under which torch's flags know it.
_PRODUCTS = {
    **{f"{name}.{form}": "matmul" for name in ("mm", "addmm", "bmm", "baddbmm") for form in ("default", "out")},
    "convolution.default": "conv",
    "convolution_backward.default": "conv",
    "_cudnn_rnn.default": "rnn",
    "mkldnn_rnn_layer.default": "rnn",
}

# Another thread may have entered a kernel, and be waiting for the GIL, when the kernel is removed. torch would free it
# under that thread, so the latest kernels are kept.
_KEPT: deque[object] = deque(maxlen=1024)


@contextmanager
def _intercepted(kernels: Mapping[str, Callable[..., object]]) -> Iterator[None]:
    """Each kernel is given a function that runs the real operator, and then that operator's arguments."""
    frames = torch._C._dynamo.eval_frame
    if not hasattr(frames, "set_code_exec_strategy"):  # An older torch has no choices and no TF32 in its traces.
        yield
        return
    later_keys = torch._C._dispatch_keyset_full_after(torch._C.DispatchKey.BackendSelect)

    active = dict(kernels)

    def call(operator: Any, name: str, keys: Any, *arguments: Any, **keywords: Any) -> object:
        run = partial(operator.redispatch, keys & later_keys, *arguments, **keywords)
        # A compiler's tensors have no numbers, and a subclass calls the operator again on plain ones.
        is_plain = not keys.has(torch._C.DispatchKey.Python) and not arguments[0].is_meta
        return kernel(run, *arguments, **keywords) if is_plain and (kernel := active.get(name)) else run()

    # After a graph break, torch.compile would compile the kernel too. The public way to forbid that is slow to import.
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(call.__code__, frames._FrameExecStrategy(skip, skip))
    library = torch.library.Library("aten", "IMPL")
    try:
        for name in kernels:
            packet, form = name.split(".")
            operator = getattr(getattr(torch.ops.aten, packet), form)
            library.impl(operator, partial(call, operator, name), "BackendSelect", with_keyset=True)
            if hasattr(torch.library, "get_kernel"):  # That came with torch 2.9.
                _KEPT.append(torch.library.get_kernel(operator, "BackendSelect"))
        yield
    finally:
        active.clear()
        library._destroy()


class Products:
    """The precisions that matrix products and convolutions have run in."""

    def __init__(self) -> None:
        self.half = ""  # The coarsest so far.
        self._ran_in_tf32 = False  # Since the last step.
        self._multiplied_on: Any = None  # The device of the last matrix product in TF32.

    def watched(self) -> AbstractContextManager[None]:
        return _intercepted({name: partial(self._note, operation) for name, operation in _PRODUCTS.items()})

    def ran_in_tf32(self) -> bool:
        """Ask once for each step. A residual carries a matrix product's rounding past the next step, so that lasts."""
        ran, self._ran_in_tf32 = self._ran_in_tf32, False
        return ran or (self._multiplied_on is not None and _is_in_tf32("matmul", self._multiplied_on))

    def _note(self, operation: str, run: Callable[[], object], first: Any, *_: object, **__: object) -> object:
        if (dtype := str(first.dtype).removeprefix("torch.")) in HALF:
            self.half = coarser(self.half, dtype)
        elif dtype == "float32" and _is_in_tf32(operation, first.device):
            self._ran_in_tf32 = True
            self._multiplied_on = first.device if operation == "matmul" else self._multiplied_on
        return run()


def _is_in_tf32(operation: str, device: Any) -> bool:
    """A flag counts only on a device that has TF32."""
    if device.type == "cpu":
        has_tf32 = getattr(torch.cpu, "_is_amx_fp16_supported", bool)()
        return bool(has_tf32 and torch.backends.mkldnn.enabled and allows_tf32("mkldnn", operation))
    if device.type != "cuda" or os.environ.get("NVIDIA_TF32_OVERRIDE") == "0":
        return False
    properties = torch.cuda.get_device_properties(device)
    if operation == "matmul":
        has_tf32 = properties.gcnArchName.startswith("gfx94") if torch.version.hip else properties.major >= 8
        return bool(has_tf32 and allows_tf32("cuda", operation))
    has_tf32 = properties.major >= 8 and not torch.version.hip
    return bool(has_tf32 and torch.backends.cudnn.enabled and allows_tf32("cudnn", operation))


def routed(names: Mapping[int, str], on_choice: Callable[[str, Any], Any]) -> AbstractContextManager[None]:
    """Pass each top-k that a module takes through `on_choice`. `names` has the name of each module by its id."""

    def topk(
        run: Callable[[], Any], scores: Any, k: int, dim: int = -1, largest: bool = True, *_: object
    ) -> tuple[Any, Any]:
        values, indices = run()
        if not (scores.ndim and indices.numel()) or (owner := _running_module(names)) is None:
            return values, indices
        # With sorted=False each device has an order of its own. So the step is sorted, and the order is put back.
        order = values.argsort(dim=dim, descending=largest, stable=True)
        own = {SCORES: scores.movedim(dim, -1), CHOSEN: indices.gather(dim, order).movedim(dim, -1)}
        taken = on_choice(f"{owner}.topk".removeprefix("."), own)
        indices.scatter_(dim, order, taken[CHOSEN].movedim(-1, dim))
        return values.copy_(taken[SCORES].movedim(-1, dim).gather(dim, indices)), indices

    return _intercepted({"topk.default": topk})


def _running_module(names: Mapping[int, str]) -> str | None:
    """Return the innermost module whose forward pass is under way. Sampling in `model.generate` is in none."""
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_code.co_name in ("forward", "_call_impl") and id(module := frame.f_locals.get("self")) in names:
            return names[id(module)]
        frame = frame.f_back
    return None
