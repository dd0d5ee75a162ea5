"""The ids that goldens are filed under."""

from collections import defaultdict

from support.commands import recorded


def test_device_and_dtype_leave_the_id_however_they_were_parametrised(project):
    project.test("""
        from snapshot import matrix

        parametrize = pytest.mark.parametrize

        def pytest_generate_tests(metafunc):
            if metafunc.function.__name__ == "test_generated":
                metafunc.parametrize("n,device,dtype", [(1, "cpu", "float32"), (1, "cuda:0", "bf16")])

        def test_generated(snapshot, n, device, dtype): snapshot.check(1)

        @matrix(device=["cpu", "cuda"], dtype=[np.float32, "bf16"], n=[1])
        def test_matrix(snapshot, device, dtype, n): snapshot.check(1)

        @parametrize("dtype", [np.dtype("f4"), "torch.bfloat16"])
        @parametrize("n", ["a-cpu", -1])
        @parametrize("device", ["cpu", "cuda"], ids=["host", "card"])
        def test_stacked(snapshot, device, n, dtype): snapshot.check(1)

        @parametrize("n, dtype, device", [("float32", np.float32, "cpu"), ("float32", "bfloat16", "cuda")])
        def test_together(snapshot, n, dtype, device): snapshot.check(1)

        @parametrize(("device", "dtype"), [pytest.param("cpu", "float32", id="slow"), ("cuda", "bf16")])
        def test_named(snapshot, device, dtype): snapshot.check(1)

        class TestFixtures:
            @pytest.fixture(params=["cpu", "cuda"])
            def device(self, request): return request.param

            @pytest.fixture
            def dtype(self, request): return request.param

            @parametrize("dtype", ["float32", "bfloat16"], indirect=True)
            @parametrize("n", [1])
            def test_it(self, snapshot, device, dtype, n): snapshot.check(1)

        @pytest.mark.golden(id="given", device="cpu", dtype="float32")
        def test_given_cpu_float32(snapshot): snapshot.check(1)

        @pytest.mark.golden(id="given", device="cuda", dtype="bfloat16")
        def test_given_cuda_bfloat16(snapshot): snapshot.check(1)

        @parametrize("device,dtype", [("phone", "ragged"), ("watch", "dense")])
        def test_neither(snapshot, device, dtype): snapshot.check(device, device="cpu", dtype="float32")
    """)
    project.update(hardware="cuda-sm90-h100")
    found = defaultdict(set)
    for _, test, _, dtype, hardware in recorded(project):
        found[test].add((hardware.partition("-")[0], dtype))
    paired = {("cpu", "float32"), ("cuda", "bfloat16")}
    crossed = paired | {("cpu", "bfloat16"), ("cuda", "float32")}
    assert found == {
        **dict.fromkeys(["test_generated[1]", "test_together[float32]", "test_named", "given"], paired),
        **dict.fromkeys(["test_matrix[1]", "test_stacked[a-cpu]", "test_stacked[-1]"], crossed),
        "TestFixtures::test_it[1]": crossed,
        **{f"test_neither[{ids}]": {("cpu", "float32")} for ids in ("phone-ragged", "watch-dense")},
    }
