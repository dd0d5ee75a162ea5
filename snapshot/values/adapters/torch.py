"""Read torch tensors and seed torch."""

import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any

import numpy as np

from snapshot.values.adapters.registry import Bits, Unreadable
from snapshot.values.converters import converter_advice, type_name
from snapshot.values.dtypes import REALS
from snapshot.values.kinds import Composite, sparse


def owns(obj: object) -> bool:
    return isinstance(obj, sys.modules["torch"].Tensor)


def nbytes(tensor: Any) -> int:
    return 0 if _is_sparse(tensor) else int(tensor.numel() * tensor.element_size())


def _is_sparse(tensor: Any) -> bool:
    return "sparse" in str(tensor.layout)


def _is_a(tensor: Any, module: str, name: str) -> bool:
    return isinstance(tensor, getattr(sys.modules.get(module), name, ()))


def device(tensor: Any) -> str | None:
    return None if tensor.device.type == "cpu" else str(tensor.device)


def to_host(tensor: Any) -> object:
    torch = sys.modules["torch"]
    if tensor.is_nested:
        return list(tensor.unbind())
    if _is_a(tensor, "torch.distributed.tensor", "DTensor"):
        return tensor.detach().full_tensor()
    if _is_a(tensor, "torch.masked", "MaskedTensor"):
        return _masked(tensor)
    if hasattr(tensor, "trigger_wait"):  # The result of a collective may not have arrived yet.
        return tensor.trigger_wait()
    tensor = tensor.detach().cpu()
    if _is_sparse(tensor):
        return _sparse(tensor)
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
    if kind == "float4_e2m1fn_x2":  # Each byte holds two numbers, the first in its low bits.
        pairs = tensor.view(torch.uint8).numpy()
        return Bits(
            "float4_e2m1fn",
            np.stack([pairs & 15, pairs >> 4], -1).reshape(*pairs.shape[:-1], 2 * (pairs.shape or (1,))[-1]),
        )
    if re.fullmatch(r"u?int[1-7]|bits.*", kind):
        raise Unreadable(f"torch does not say which numbers its dtype {kind} holds; check tensor.view(torch.uint8)")
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__ and not _is_a(
        tensor, "torch._subclasses", "FakeTensor"
    ):
        raise Unreadable(f"its {type_name(tensor)} keeps its data in its own way; {converter_advice(tensor)}")
    return tensor.numpy()


def _sparse(tensor: Any) -> object:
    entries = tensor.to_sparse_coo()
    values: Any = to_host(entries._values())
    if isinstance(values, Bits):
        values = values.array.view(getattr(import_module("ml_dtypes"), values.kind))
    return sparse(tensor.shape, entries._indices().numpy().T, values)


def _masked(tensor: Any) -> object:
    """torch's mask marks the elements that are there, and numpy's those that are not."""
    data, kept = tensor.get_data().detach(), tensor.get_mask()
    if _is_sparse(data):
        return Composite("masked", tuple(data.shape), [("data", data * kept), ("kept", kept)])
    return Composite("masked", tuple(data.shape), [("data", data.masked_fill(~kept, 0)), ("mask", ~kept)])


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
    with torch.enable_grad():
        result = tensor.clone()  # A clone keeps the strides, and hands gradients back unchanged.
    if result.requires_grad and (tensor.is_leaf or tensor.retains_grad):
        result.retain_grad()  # The caller may go on training it.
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
