"""Read torch tensors and seed torch."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from snapshot.values.adapters.registry import Bits
from snapshot.values.dtypes import REALS


def owns(obj: object) -> bool:
    return isinstance(obj, sys.modules["torch"].Tensor)


def nbytes(tensor: Any) -> int:
    return int(tensor.numel() * tensor.element_size())


def device(tensor: Any) -> str | None:
    return None if tensor.device.type == "cpu" else str(tensor.device)


def to_host(tensor: Any) -> object:
    torch = sys.modules["torch"]
    if tensor.is_nested:
        return list(tensor.unbind())
    tensor = tensor.detach().cpu()
    if tensor.is_quantized:
        return _quantized(tensor)
    if tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    tensor = tensor.resolve_conj().resolve_neg()
    kind = str(tensor.dtype).removeprefix("torch.")
    if kind == "bfloat16":
        return Bits(kind, tensor.view(torch.int16).numpy())
    if kind.startswith("float8") and kind in REALS:
        return Bits(kind, tensor.view(torch.uint8).numpy())
    if kind in ("complex32", "bcomplex32"):
        return Bits(kind, tensor.to(torch.complex64).numpy())
    return tensor.numpy()


def _quantized(tensor: Any) -> dict[str, object]:
    if "per_tensor" in str(tensor.qscheme()):
        return {"values": tensor.int_repr(), "scale": tensor.q_scale(), "zero_point": tensor.q_zero_point()}
    return {
        "values": tensor.int_repr(),
        "scale": tensor.q_per_channel_scales(),
        "zero_point": tensor.q_per_channel_zero_points(),
        "axis": tensor.q_per_channel_axis(),
    }


def like(tensor: Any, numbers: Any) -> object:
    torch = sys.modules["torch"]
    if tensor.layout != torch.strided:
        return tensor
    source = torch.from_numpy(numbers)
    if type(tensor) is torch.Tensor and tensor.is_contiguous() and not tensor.requires_grad:
        return source.to(tensor.device, tensor.dtype)
    result = tensor.clone()  # A clone keeps the strides, and hands gradients back unchanged.
    result.detach().copy_(source)
    return result


def compiler(tensor: Any) -> str | None:
    torch = sys.modules["torch"]
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        return "torch.func"
    return "torch.jit.trace" if torch.jit.is_tracing() else None


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    torch = sys.modules["torch"]
    with ExitStack() as stack:
        stack.callback(torch.set_rng_state, torch.get_rng_state())
        for backend in (torch.cuda, getattr(torch, "xpu", None)):
            if backend and backend.is_initialized():  # Asking for the state would initialise the backend.
                stack.callback(backend.set_rng_state_all, backend.get_rng_state_all())
        if torch.backends.mps.is_available():
            stack.callback(torch.mps.set_rng_state, torch.mps.get_rng_state())
        torch.manual_seed(seed)
        yield
