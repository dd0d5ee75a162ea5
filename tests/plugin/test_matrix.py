import numpy as np
import pytest

from snapshot import matrix
from snapshot.errors import OptionError

CPU, TPU = "cpu-x86_64-avx2", "tpu-v5"


def keys(project):
    return {(one["test"], one["dtype"], one["hardware"]) for one in project.listed()}


def test_values_arrive_as_given_and_device_and_dtype_leave_the_id(project):
    project.test("""
        from snapshot import matrix

        @matrix(device=["cpu"], dtype=["float16", np.float32, np.dtype("int8")], size=(n for n in [1, 2]))
        def test_a(snapshot, device, dtype, size):
            print(f"got {device!r} {dtype!r} {size!r}")
            snapshot.check(np.ones(size, dtype))

        @matrix(dtype=["float16", "float32"])
        class TestB:
            @pytest.mark.parametrize("word", ["float16-x", "cpu"])
            def test_c(self, snapshot, dtype, word):
                snapshot.check(np.ones(1, dtype))
    """)

    result = project.update("-vs", hardware=CPU)

    result.expect(0, "got 'cpu' 'float16' 1", "got 'cpu' <class 'numpy.float32'> 2", "got 'cpu' dtype('int8') 1")
    result.expect(0, "test_a[cpu-float32-2]", "test_a[cpu-int8-1]")
    assert keys(project) == {
        *((f"test_a[{size}]", dtype, CPU) for size in (1, 2) for dtype in ("float16", "float32", "int8")),
        *((f"TestB::test_c[{w}]", dtype, CPU) for w in ("float16-x", "cpu") for dtype in ("float16", "float32")),
    }


def test_each_device_files_its_own_goldens_and_an_absent_one_is_skipped(project):
    project.test("""
        from snapshot import matrix

        @pytest.fixture
        def model(device):
            assert device != "xpu:99", "a fixture was set up for an absent device"

        @matrix(device=["cpu", "tpu", "xpu:99"])
        def test_a(model, snapshot, device):
            snapshot.check(device)
    """)

    project.update("-rs", hardware=TPU).expect(0, "2 passed, 1 skipped", "no xpu:99 device")

    assert sorted(hardware.split("-")[0] for _, _, hardware in keys(project)) == ["cpu", "tpu"]
    assert {test for test, _, _ in keys(project)} == {"test_a"}


def test_goldens_outlive_a_new_spelling_order_and_axis(project):
    source = """
        from snapshot import matrix

        @matrix({})
        def test_a(snapshot, dtype, size{}):
            snapshot.check(snapshot.rng.random(size).astype(dtype))
    """
    project.test(source.format('dtype=["float16", "float32"], size=[3]', ""))
    project.update()
    project.test(source.format('size=[3], dtype=[np.float32, np.dtype("f2")], device=["cpu"]', ", device"))

    project.pytest().expect(0, "2 passed")


def test_a_misspelt_device_or_dtype_is_not_skipped(project):
    project.test("""
        from snapshot import matrix

        @matrix(device=["cdua"])
        def test_a(snapshot, device):
            snapshot.check(1)

        @matrix(dtype=["flaot32"])
        def test_b(snapshot, dtype):
            snapshot.check(1)
    """)

    result = project.snapshot("update").expect(1, "did you mean 'cuda'?", "did you mean 'float32'?")

    assert "skipped" not in result.output
    assert project.files() == {}


@pytest.mark.parametrize("axes", [{}, {"dtype": []}, {"dtype": "float32"}, {"dtype": np.float32}, {"size": 3}])
def test_an_axis_must_list_its_values(axes):
    with pytest.raises(OptionError, match="matrix needs"):
        matrix(**axes)
