"""What a tap or a module returns keeps its type, aliases, sharding and gradient state in each framework."""

import sys

from support.optional import require
from support.twins import noise_passes_and_bugs_fail


def test_torch(project):
    require("torch")
    failures = noise_passes_and_bugs_fail(
        project,
        """
        import torch
        from torch import nn
        from torch.autograd import forward_ad

        T = torch.tensor(X)

        class Calls(nn.Module):
            def __init__(self, function):
                super().__init__()
                self.forward = function

        class Tagged(torch.Tensor):
            pass

        def test_reused_buffer(snapshot):
            buffer = torch.empty(8)
            model = nn.Sequential(Calls(lambda x: torch.mul(x, NOISE, out=buffer if BUG else None)))
            snapshot.trace(lambda: [model(T * step) for step in range(1, 5)], model)

        def test_a_later_layer_changes_a_kept_output(snapshot):
            model = nn.Sequential(Calls(lambda x: (x - 1.5) * NOISE), nn.ReLU(inplace=BUG))
            snapshot.trace(lambda: [kept := model[0](T), model[1](kept)], model)

        def test_weights_and_inputs_stay(snapshot):
            weight, given, array = nn.Parameter(T * FACTOR), T * FACTOR, X * FACTOR
            model = nn.ModuleList([Calls(lambda: weight[:4]), nn.Identity(), nn.Flatten(0)])
            def run():
                total = model[0]().sum() + model[1](given).sum() + model[2](torch.from_numpy(array).view(2, 4)).sum()
                assert BUG or weight[:4].equal(T[:4]) and given.equal(T) and (array == X).all()
                return total
            snapshot.trace(run, model)
            assert weight.equal(T * FACTOR) and given.equal(T * FACTOR) and (array == X * FACTOR).all()

        @pytest.mark.filterwarnings("ignore:.*not writable")
        def test_a_read_only_file(snapshot, tmp_path):
            np.save(tmp_path / "x.npy", X * FACTOR)
            def run():
                handed = snapshot.tap(torch.from_numpy(np.load(tmp_path / "x.npy", mmap_mode="r")), "x")
                assert BUG or handed.equal(T)
            snapshot.trace(run)

        KINDS = {
            "leaf": lambda x: x.requires_grad_(),
            "parameter": nn.Parameter,
            "subclass": lambda x: x.as_subclass(Tagged),
            "scalar": lambda x: x[3],
            "expanded": lambda x: x.expand(3, 8).T,
            "windows": lambda x: x.unfold(0, 3, 1),
            "conjugate": lambda x: torch.complex(x, x).conj(),
            "negated": lambda x: torch.complex(x, x).conj().imag,
            "inference": torch.inference_mode()(torch.clone),
        }

        @pytest.mark.parametrize("kind", KINDS)
        def test_the_same_tensor(snapshot, kind):
            given = KINDS[kind](T * FACTOR)
            def run():
                assert snapshot.tap(given, "x") is given and (BUG or given.equal(KINDS[kind](T.clone())))
            snapshot.trace(run)
            assert given.equal(KINDS[kind](T * FACTOR))

        def test_packed_floats(snapshot):
            given = torch.tensor([0x21, 0x73 if BUG else 0x43], dtype=torch.uint8)
            seen = []
            snapshot.trace(lambda: seen.append((snapshot.tap(given.view(torch.float4_e2m1fn_x2), "x"), given.tolist())))
            assert seen[0][1] == [0x21, 0x43] and given.tolist() == [0x21, 0x73 if BUG else 0x43]

        def test_an_optimizer_takes_a_tapped_leaf(snapshot):
            def run():
                weights = snapshot.tap((T * FACTOR).requires_grad_(), "weights")
                weights.exp().sum().backward()
                torch.optim.SGD([weights], lr=0.1).step()
                return weights
            snapshot.trace(run)

        def test_an_output_that_autograd_saved(snapshot):
            def run():
                x = T.clone().requires_grad_()
                snapshot.tap((x * FACTOR).exp(), "y").sum().backward()
                return x.grad
            snapshot.trace(run)

        def test_forward_mode(snapshot):
            def run():
                with forward_ad.dual_level():
                    primal, tangent = forward_ad.unpack_dual(snapshot.tap(forward_ad.make_dual(T, T * 2) * FACTOR, "x"))
                    assert BUG or primal.equal(T)
                    return tangent
            snapshot.trace(run)

        def test_a_buffer_can_still_grow(snapshot):
            snapshot.trace(lambda: snapshot.tap(T * FACTOR, "x").resize_(100).shape)

        def test_a_freed_buffer_stays_freed(snapshot):
            given = T * FACTOR
            def run():
                given.set_(T * FACTOR)
                snapshot.tap(given, "x").untyped_storage().resize_(0)
            snapshot.trace(run)
            assert given.untyped_storage().nbytes() == 0
        """,
    )
    for name in ("test_reused_buffer", "test_a_later_layer_changes_a_kept_output"):
        assert "first differs at the result" in failures[name]


def test_distributed_torch(project, monkeypatch):
    require("torch")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    failures = noise_passes_and_bugs_fail(
        project,
        """
        import torch
        from torch import nn
        from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, init_device_mesh

        T = torch.tensor(X)
        torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)

        @pytest.mark.parametrize("placement", [Shard(0), Replicate(), Partial()])
        def test_dtensor(snapshot, placement):
            leaf, model = (T * FACTOR).requires_grad_(), nn.Sequential(nn.Identity())
            def run():
                given = DTensor.from_local(leaf, init_device_mesh("cpu", (1,)), [placement])
                assert model(given) is given and (BUG or given.full_tensor().equal(T))
                return torch.autograd.grad(given.full_tensor().sum(), leaf)
            snapshot.trace(run, model)
            assert leaf.equal(T * FACTOR)

        @pytest.mark.parametrize("wrap", [nn.DataParallel, nn.parallel.DistributedDataParallel])
        @pytest.mark.parametrize("is_inner", [False, True])
        def test_wrapped_later(snapshot, wrap, is_inner):
            torch.manual_seed(0)
            model = nn.Sequential(nn.Linear(8, 8), nn.Tanh())
            model = wrap(model) if NOISE != 1 else model
            holder = nn.ModuleDict({"net": model}) if is_inner else model
            snapshot.trace(lambda: model(T * FACTOR), holder)
        """,
    )
    assert "first differs at 0, step 1 of 2" in failures["test_wrapped_later[False-DataParallel]"]
    assert "first differs at net.0, step 1 of 2" in failures["test_wrapped_later[True-DistributedDataParallel]"]


def test_jax(project):
    require("jax")
    noise_passes_and_bugs_fail(
        project,
        """
        import contextlib, jax, jax.numpy as jnp
        from jax.sharding import AxisType, NamedSharding, PartitionSpec

        jax.config.update("jax_num_cpu_devices", 2)
        EXPLICIT, AUTO = (jax.make_mesh((2,), ("x",), (kind,)) for kind in (AxisType.Explicit, AxisType.Auto))

        def on_second_device(factor):
            with jax.default_device(jax.devices()[1]):
                return jnp.asarray(X * factor)

        def sharded(mesh, array):
            return jax.device_put(array, NamedSharding(mesh, PartitionSpec("x")))

        KINDS = {
            "plain": lambda factor: jnp.asarray(X * factor),
            "weak": lambda factor: jnp.asarray(factor),
            "second_device": on_second_device,
            "explicit": lambda factor: sharded(EXPLICIT, X * factor),
            "auto": lambda factor: sharded(AUTO, X * factor),
            "weak_explicit": lambda factor: sharded(EXPLICIT, jnp.full(8, factor)),
        }
        CONTEXTS = {
            "none": contextlib.nullcontext,
            "guard": lambda: jax.transfer_guard("disallow_explicit"),
            "mesh": lambda: jax.set_mesh(EXPLICIT),
        }

        def traits(array):
            return jax.typeof(array), array.sharding, array.committed

        @pytest.mark.parametrize("context", CONTEXTS)
        @pytest.mark.parametrize("kind", KINDS)
        def test_it(snapshot, kind, context):
            given, golden = KINDS[kind](FACTOR), KINDS[kind](1.0)
            def run():
                with CONTEXTS[context]():
                    handed = snapshot.tap(given, "x")
                assert traits(handed) == traits(given) and (BUG or handed.tolist() == golden.tolist())
            snapshot.trace(run)

        def test_keys(snapshot):
            given = sharded(EXPLICIT, jax.random.split(jax.random.key(int(BUG))))
            def run():
                with jax.transfer_guard("disallow"):
                    handed = snapshot.tap(given, "keys")
                assert traits(handed) == traits(given)
            snapshot.trace(run)

        def test_a_reused_dict(snapshot):
            def run():
                state, history = {}, []
                for step in range(1, 4):
                    state = state if BUG else {}
                    state["x"] = jnp.asarray(X * step * NOISE)
                    history.append(snapshot.tap(state, "state"))
                return history
            snapshot.trace(run)
        """,
    )


def test_tensorflow(project):
    require("tensorflow")
    noise_passes_and_bugs_fail(
        project,
        """
        import contextlib, tensorflow as tf

        tf.config.set_logical_device_configuration(
            tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
        )
        MIRRORED = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])

        @pytest.mark.parametrize("scope", [contextlib.nullcontext, MIRRORED.scope])
        def test_variable(snapshot, scope):
            with scope():
                variable = tf.Variable(X * FACTOR)
            def replicas():
                return [one.numpy().tolist() for one in MIRRORED.experimental_local_results(variable)]
            before = replicas()
            def run():
                with tf.GradientTape() as tape:
                    assert snapshot.tap(variable, "x") is variable
                    total = tf.reduce_sum(variable * variable)
                assert BUG or replicas() == [X.tolist()] * len(before)
                return tape.gradient(total, variable)
            snapshot.trace(run)
            assert replicas() == before

        def test_forward_mode(snapshot):
            def run():
                x = tf.constant(X)
                with tf.autodiff.ForwardAccumulator(x, x * 2) as accumulator:
                    handed = snapshot.tap(x * FACTOR, "x")
                assert BUG or (handed.numpy() == X).all()
                return accumulator.jvp(handed)
            snapshot.trace(run)
        """,
    )
