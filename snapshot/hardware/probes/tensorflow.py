"""Accelerators and math flags as TensorFlow reports them."""

import sys

from snapshot.hardware.cpu import cpu_name
from snapshot.hardware.devices import Device, Hardware
from snapshot.hardware.ids import cuda_id, named_id


def identify(backend: str, number: int | None) -> Hardware | None:
    tf = sys.modules["tensorflow"]
    gpu = "rocm" if tf.test.is_built_with_rocm() else "mps" if sys.platform == "darwin" else "cuda"
    kind = {gpu: "GPU", "tpu": "TPU", "xpu": "XPU"}.get(backend)
    devices = tf.config.get_visible_devices(kind)[number or 0 :] if kind else []
    if not devices:
        return None
    details = tf.config.experimental.get_device_details(devices[0])
    name = cpu_name() if backend == "mps" else details.get("device_name", "")
    if backend == "cuda":
        major, minor = details["compute_capability"]
        return Hardware(cuda_id(major, minor, name), name)
    return Hardware(named_id(backend, name), name)


def started() -> Device | None:
    # TensorFlow has no public way to ask without starting its devices.
    context = sys.modules["tensorflow.python.eager.context"].context_safe()
    if not context or not context._initialized:
        return None
    kinds = (device.device_type.lower() for device in context.list_logical_devices())
    return next((Device(kind) for kind in kinds if kind != "cpu"), None)


def flags() -> dict[str, str]:
    enabled = sys.modules["tensorflow"].config.experimental.tensor_float_32_execution_enabled()
    return {} if enabled else {"TF32 in TensorFlow": "off"}
