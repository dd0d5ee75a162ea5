import pytest

from snapshot import SnapshotError
from snapshot.hardware.devices import parse_device
from snapshot.hardware.ids import cuda_id, lookup_order, named_id, parse_id, rocm_id
from snapshot.hardware.probes import x86_level

GPUS = ["cuda-sm100-b200", "cuda-sm120-rtx5090", "cuda-sm80-a100", "cuda-sm89-l4", "cuda-sm90-h100", "cuda-sm90-h200"]
CPUS = ["cpu-arm64", "cpu-x86_64-amx", "cpu-x86_64-avx2", "cpu-x86_64-avx512", "cpu-x86_64-sse4"]
AMD = ["rocm-gfx1100", "rocm-gfx908", "rocm-gfx90a"]


def order(hardware, borrow=True, fallback=None):
    found = lookup_order(hardware, GPUS + CPUS + AMD, borrow=borrow, fallback=fallback, cpu="cpu-x86_64-avx2")
    return [other.rpartition("-")[2] for other in found]


def test_lookup_goes_from_own_to_family_to_older_to_newer():
    assert order("cuda-sm90-h200") == ["h200", "h100", "l4", "a100", "b200", "rtx5090"]
    assert order("cuda-sm90-gh200")[:2] == ["h100", "h200"]
    assert order("cpu-x86_64-avx512") == ["avx512", "avx2", "sse4", "amx", "arm64"]
    assert order("cpu-arm64") == ["arm64", "amx", "avx2", "avx512", "sse4"]
    assert order("rocm-gfx942") == ["gfx90a", "gfx908", "gfx1100"]


def among(hardware, recorded, borrow=True, fallback=None):
    return lookup_order(hardware, sorted(recorded), borrow=borrow, fallback=fallback, cpu="cpu-arm64")


def test_shorter_forms_and_any_come_before_a_neighbour():
    assert among("rocm-gfx942", ["rocm", "rocm-gfx950"]) == ["rocm", "rocm-gfx950"]
    expected = ["cuda-sm90-h200", "cuda-sm90", "cuda", "any", "cuda-sm90-h100", "cuda-sm80", "cuda-sm100-b200"]
    assert among("cuda-sm90-h200", [*expected, "cpu"]) == expected
    assert among("cuda-sm90-h200", expected, borrow=False) == expected[:4]
    assert among("xpu-max-1550", ["cpu-arm64", "any"], fallback="cpu") == ["any", "cpu-arm64"]
    assert among("cuda-sm100-b200", ["cuda-sm10", "cuda-sm100-b"], borrow=False) == []
    assert among("any", expected) == ["any"]


def test_separated_stores_borrow_from_each_other_before_other_hardware():
    ends = ["+linux+torch2.10", "+linux+torch2.9", "+linux+torch1.13", "+linux+torch2.11", "+linux", "", "+windows"]
    expected = [*(f"cpu-x86_64-avx2{end}" for end in ends), "cpu", "cpu-x86_64-sse4+linux+torch2.10"]
    assert among(expected[0], expected) == expected
    assert among(expected[0], expected, borrow=False) == [expected[0], "cpu"]
    assert among("cpu-x86_64-avx2", expected)[0] == "cpu-x86_64-avx2"
    assert among("mps-m2+macos", ["cpu-arm64+linux", "cpu-arm64+macos"], fallback="cpu")[0] == "cpu-arm64+macos"


def test_borrowing_can_be_turned_off_and_a_fallback_comes_last():
    assert order("cuda-sm90-h200", borrow=False) == ["h200"]
    assert order("xpu-max-1550") == []
    assert order("xpu-max-1550", fallback="cpu") == ["avx2", "sse4", "avx512", "amx", "arm64"]
    assert order("rocm-gfx942", fallback="cpu")[2:4] == ["gfx1100", "avx2"]


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (cuda_id(9, 0, "NVIDIA H100 80GB HBM3"), "cuda-sm90-h100"),
        (cuda_id(9, 0, "NVIDIA H200"), "cuda-sm90-h200"),
        (cuda_id(8, 0, "NVIDIA A100-SXM4-80GB MIG 1g.10gb"), "cuda-sm80-a100"),
        (cuda_id(8, 9, "NVIDIA GeForce RTX 4070 Ti"), "cuda-sm89-rtx4070ti"),
        (cuda_id(7, 5, "Tesla T4"), "cuda-sm75-t4"),
        (rocm_id("gfx942:sramecc+:xnack-"), "rocm-gfx942"),
        (named_id("xpu", "Intel(R) Data Center GPU Max 1550"), "xpu-max-1550"),
        (named_id("mps", "Apple M2 Max"), "mps-m2-max"),
        (named_id("tpu", "TPU v5 lite"), "tpu-v5-lite"),
    ],
)
def test_ids_from_names(found, expected):
    assert found == expected


ZEN4 = {"X86_V3": True, "X86_V4": True, "AVX512BF16": True}


@pytest.mark.parametrize(
    ("features", "environment", "expected"),
    [
        (ZEN4, {}, "avx512bf16"),
        (ZEN4 | {"AVX512_SPR": True}, {}, "amx"),
        (ZEN4 | {"AVX512_SPR": True}, {"ONEDNN_MAX_CPU_ISA": "AVX512_CORE_BF16"}, "avx512bf16"),
        (ZEN4 | {"X86_V4": False, "AVX512_SKX": True}, {}, "avx2"),
        (ZEN4, {"ONEDNN_MAX_CPU_ISA": "avx512_core"}, "avx512"),
        (ZEN4, {"ATEN_CPU_CAPABILITY": "avx2"}, "avx2"),
        (ZEN4, {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "SSE41"}, "sse4"),
        (ZEN4, {"ATEN_CPU_CAPABILITY": "default"}, "sse4"),
        ({"AVX2": True, "AVX512_SKX": True}, {}, "avx512"),
        ({"AVX2": True}, {"ATEN_CPU_CAPABILITY": "avx512"}, "avx2"),
    ],
)
def test_the_level_is_that_of_the_kernels_in_use(features, environment, expected):
    assert x86_level(features, environment) == expected


def test_ids_ignore_case_and_cannot_be_paths():
    assert parse_id(" CUDA-sm90-H100\n") == "cuda-sm90-h100"
    for text in ("../up", "a/b", "a.b", "a b", "a+..", "a+b.h5", "a+"):
        with pytest.raises(SnapshotError, match="not a hardware id"):
            parse_id(text)


def test_devices_as_frameworks_spell_them():
    spellings = ["CUDA:1", "/GPU:0", "/job:localhost/replica:0/task:0/device:CPU:0", "mps"]
    assert [str(parse_device(text)) for text in spellings] == ["cuda:1", "gpu:0", "cpu:0", "mps"]
    with pytest.raises(SnapshotError, match="did you mean 'cuda'"):
        parse_device("cdua")
