"""The `Adapter` for torch."""

import re
import sys
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from snapshot.values.converters import converter_advice, is_instance, type_name
from snapshot.values.dtypes import REALS
from snapshot.values.frameworks import Bits, FindMemory, Unreadable, is_writable
from snapshot.values.kinds import Composite, sparse
from snapshot.values.stored_form import ml_dtype


def owns(obj: object) -> bool:
    return isinstance(obj, sys.modules["torch"].Tensor)


def nbytes(tensor: Any) -> int:
    return 0 if _is_sparse(tensor) else int(tensor.numel() * tensor.element_size())


def _is_sparse(tensor: Any) -> bool:
    return "sparse" in str(tensor.layout)


def device(tensor: Any) -> str | None:
    return None if tensor.device.type == "cpu" else str(tensor.device)


def to_host(tensor: Any) -> object:
    torch = sys.modules["torch"]
    if tensor.is_nested:
        return list(tensor.unbind())
    if is_instance(tensor, "torch.distributed.tensor", "DTensor"):
        return tensor.detach().full_tensor()
    if is_instance(tensor, "torch.masked", "MaskedTensor"):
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
        return Bits(kind, _numpy(tensor.view(torch.int16)))
    if kind.startswith("float8") and kind in REALS:
        return Bits(kind, _numpy(tensor.view(torch.uint8)))
    if kind in ("complex32", "bcomplex32"):
        return Bits(kind, tensor.to(torch.complex64).numpy())
    if kind == "float4_e2m1fn_x2":  # Each byte holds two numbers, the first in its low bits.
        pairs = _numpy(tensor.view(torch.uint8))
        return Bits(
            "float4_e2m1fn",
            np.stack([pairs & 15, pairs >> 4], -1).reshape(*pairs.shape[:-1], 2 * (pairs.shape or (1,))[-1]),
        )
    if re.fullmatch(r"u?int[1-7]|bits.*", kind):
        raise Unreadable(f"torch does not say which numbers its dtype {kind} holds; check tensor.view(torch.uint8)")
    if is_instance(tensor, "torch._subclasses", "FakeTensor"):
        raise Unreadable("its FakeTensor has no data to read")
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise Unreadable(f"its {type_name(tensor)} keeps its data in its own way; {converter_advice(tensor)}")
    return _numpy(tensor)


def _numpy(tensor: Any) -> Any:
    """Return a view of the tensor. `tensor.numpy()` would forbid the program ever to resize it."""
    return np.from_dlpack(tensor)


def _sparse(tensor: Any) -> object:
    entries = tensor.to_sparse_coo()
    values: Any = to_host(entries._values())
    if isinstance(values, Bits):
        values = values.array.view(ml_dtype(values.kind))
    return sparse(tensor.shape, entries._indices().numpy().T, values)


def _masked(tensor: Any) -> object:
    """torch's mask marks the elements that are there, and numpy's those that are not."""
    data, kept = tensor.get_data().detach(), tensor.get_mask()
    if _is_sparse(data):
        return Composite("masked", tuple(data.shape), [("data", data * kept), ("kept", kept)])
    return Composite("masked", tuple(data.shape), [("data", data.masked_fill(~kept, 0)), ("mask", ~kept)])


def _quantized(tensor: Any) -> dict[str, object]:
    values = tensor.int_repr()
    if bits := {"torch.quint4x2": 4, "torch.quint2x4": 2}.get(str(tensor.dtype)):
        # torch gives a flat row of bytes. Each holds several numbers, the first in its low bits.
        numbers = (values.numpy().reshape(-1, 1) >> np.arange(0, 8, bits, dtype=np.uint8)) & (2**bits - 1)
        values = numbers.reshape(-1)[: tensor.numel()].reshape(tensor.shape)
    if "per_tensor" in str(tensor.qscheme()):
        return {"values": values, "scale": tensor.q_scale(), "zero_point": tensor.q_zero_point()}
    return {
        "values": values,
        "scale": tensor.q_per_channel_scales(),
        "zero_point": tensor.q_per_channel_zero_points(),
        "axis": tensor.q_per_channel_axis(),
    }


def memory(tensor: Any) -> FindMemory | None:
    torch = sys.modules["torch"]
    tensor = _local(tensor)
    if tensor.layout != torch.strided or not _can_change(tensor):
        return None
    storage = tensor.untyped_storage()
    find_storage = (lambda: storage) if _is_borrowed(storage) else weakref.ref(storage)
    dtype, size, place = tensor.dtype, storage.nbytes(), (tensor.storage_offset(), tensor.shape, tensor.stride())

    def find() -> object:
        if (found := find_storage()) is None or found.nbytes() < size:
            return None
        view = torch.empty(0, dtype=dtype, device=found.device).set_(found, *place)
        return view if _can_change(view) else None

    return find


def with_numbers(tensor: Any, numbers: Any) -> object:
    torch = sys.modules["torch"]
    if _local(tensor).layout != torch.strided:
        return tensor
    if not _can_change(_local(tensor)):
        tensor = tensor.clone()
    # Autograd does not see a write to `data`, so it still accepts a tensor that it saved for the backward pass.
    target, source = _local(tensor).data, torch.from_numpy(numbers)
    if is_instance(tensor, "torch.distributed.tensor", "DTensor"):
        distribute = sys.modules["torch.distributed.tensor"].distribute_tensor
        source = distribute(source, tensor.device_mesh, tensor.placements, src_data_rank=None).to_local()
    if str(target.dtype) == "torch.float4_e2m1fn_x2":
        codes = numbers.astype(ml_dtype("float4_e2m1fn")).view(np.uint8)
        target = target.view(torch.uint8)
        source = torch.from_numpy(codes[..., ::2] | codes[..., 1::2] << 4).reshape(target.shape)
    once = tuple(slice(None if stride else 1) for stride in target.stride())  # An expanded axis has one place.
    with torch.inference_mode(target.is_inference()):
        target[once].copy_(source[once])
    return tensor


def _local(tensor: Any) -> Any:
    """Return the tensor that holds the numbers of a distributed one in this process."""
    if is_instance(tensor, "torch.distributed.tensor", "DTensor"):
        tensor = tensor.detach().to_local()
    return tensor.trigger_wait() if hasattr(tensor, "trigger_wait") else tensor


def _is_borrowed(storage: Any) -> bool:
    """Whether the memory may be another library's, and so outlive the storage. torch 2.2 and older do not tell."""
    return not (hasattr(storage, "resizable") and storage.resizable())


def _can_change(tensor: Any) -> bool:
    """torch does not know that borrowed memory is read-only, as that of `np.load(mmap_mode="r")` is."""
    if tensor.device.type != "cpu" or not _is_borrowed(tensor.untyped_storage()):
        return True
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return is_writable(tensor.data_ptr(), (last + 1) * tensor.element_size())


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
