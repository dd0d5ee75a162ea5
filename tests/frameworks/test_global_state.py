"""What `snapshot flaky` names and restores, in the real frameworks."""

import pytest

from snapshot.commands.flaky import global_state
from support.optional import require

POLLUTERS = {
    "torch's global generator": lambda torch: torch.manual_seed(31337),
    "torch's default dtype": lambda torch: torch.set_default_dtype(torch.float64),
    "torch's thread count": lambda torch: torch.set_num_threads(torch.get_num_threads() + 1),
    "torch's gradient mode": lambda torch: torch.set_grad_enabled(False),
    "torch's matmul precision": lambda torch: torch.set_float32_matmul_precision("medium"),
    "torch's deterministic algorithms": lambda torch: torch.use_deterministic_algorithms(True),
    "jax's 64-bit mode": lambda jax: jax.config.update("jax_enable_x64", True),
    "jax's matmul precision": lambda jax: jax.config.update("jax_default_matmul_precision", "bfloat16"),
}


@pytest.mark.parametrize("name", POLLUTERS)
def test_a_change_is_named_and_undone(name):
    require(framework := name.partition("'")[0])
    module = __import__(framework)
    before = global_state.read()

    POLLUTERS[name](module)
    changed = global_state.changes_since(before)
    global_state.restore(before)

    assert [one for one in changed if one.startswith(framework)] == [name]
    assert global_state.changes_since(before) == {}
    assert name in global_state.read()
