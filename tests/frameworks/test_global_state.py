"""The global state that `snapshot flaky` names, in the real frameworks."""

import pytest

from snapshot.commands.flaky.pytest_plugin import global_state
from support.optional import require


def setter(name):
    return lambda module, to: getattr(module, name)(to)


def jax_option(name):
    return lambda jax, to: jax.config.update(name, to)


def set_generator(torch, to):
    torch.set_rng_state(torch.frombuffer(bytearray(to), dtype=torch.uint8))


# How each state is set, and how another setting is made.
STATES = {
    "torch's global generator": (
        set_generator,
        lambda torch: torch.Generator().manual_seed(31337).get_state().numpy().tobytes(),
    ),
    "torch's default dtype": (setter("set_default_dtype"), lambda torch: torch.float64),
    "torch's thread count": (setter("set_num_threads"), lambda torch: torch.get_num_threads() + 1),
    "torch's gradient mode": (setter("set_grad_enabled"), lambda _: False),
    "torch's matmul precision": (setter("set_float32_matmul_precision"), lambda _: "medium"),
    "torch's deterministic algorithms": (setter("use_deterministic_algorithms"), lambda _: True),
    "jax's 64-bit mode": (jax_option("jax_enable_x64"), lambda _: True),
    "jax's matmul precision": (jax_option("jax_default_matmul_precision"), lambda _: "bfloat16"),
}


@pytest.mark.parametrize("name", STATES)
def test_a_change_shows_under_its_name_alone(name):
    require(framework := name.partition("'")[0])
    module, (set_to, other) = __import__(framework), STATES[name]
    before = global_state()

    set_to(module, other(module))
    after = global_state()
    set_to(module, before[name])

    assert [one for one in after if one.startswith(framework) and after[one] != before[one]] == [name]
