"""In a chaotic system one ULP grows until it is as large as the state, unless the goldens are handed on."""

import pytest

from support.optional import require

NOISE = """
    START = np.linspace(0.1, 0.9, 256, dtype="float32")
    STEPS = 60

    def noise(step):
        '''Move a third of the elements up by one ULP and a third down, as other kernels might.'''
        return np.random.default_rng(step).integers(-1, 2, START.shape, "int32") * ("NOISE" in os.environ)
"""
TAPS = """
    def run(tap):
        x = START
        for step in range(STEPS):
            x = tap(((3.9 * x * (1 - x)).view("int32") + noise(step)).view("float32"), "state")
        return x

    def test_traced(snapshot):
        snapshot.trace(lambda: run(snapshot.tap))

    def test_free(snapshot):
        snapshot.check(run(lambda x, name: x), atol=0.1)
"""
MODULES = """
    import torch

    class Step(torch.nn.Module):
        def __init__(self, step):
            super().__init__()
            self.noise = torch.from_numpy(noise(step))

        def forward(self, x):
            return ((3.9 * x * (1 - x)).view(torch.int32) + self.noise).view(torch.float32)

    MODEL, X = torch.nn.Sequential(*map(Step, range(STEPS))), torch.from_numpy(START)

    def test_traced(snapshot):
        snapshot.trace(lambda: MODEL(X), MODEL)

    def test_free(snapshot):
        snapshot.check(MODEL(X), atol=0.1)
"""


# The control is in this test: the same noise fails when nothing is handed on.
@pytest.mark.parametrize("steps", [TAPS, pytest.param(MODULES, marks=pytest.mark.slow)], ids=["taps", "modules"])
def test_noise_does_not_add_up(project, steps):
    """The control is the same run with nothing handed on, which fails even a very wide tolerance."""
    if steps is MODULES:
        require("torch")
    project.test(NOISE + steps)
    project.update()
    project.pytest(NOISE=1).expect(1, "FAILED test_it.py::test_free", "differs from its golden", "1 failed, 1 passed")
