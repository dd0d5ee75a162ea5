"""The flags and variables that change results are in the provenance, and really do what we count on."""

import json
import sys

import pytest

from snapshot.commands.calibrate.settings import thread_counts
from snapshot.hardware.probes import PROBES
from support.optional import require


def test_torch_has_no_flags_by_default_and_names_each_attention_back_end():
    require("torch")
    import torch

    assert PROBES["torch"].flags() == {}
    for name in ("flash", "mem_efficient", "math", "cudnn"):
        if switch := getattr(torch.backends.cuda, f"enable_{name}_sdp", None):
            default = getattr(torch.backends.cuda, f"{name}_sdp_enabled")()
            switch(not default)
            found = PROBES["torch"].flags()
            switch(default)
            assert found == {f"torch.backends.cuda.{name}_sdp_enabled": str(not default)}


def test_variables_count_before_an_import_as_after_it_and_bfloat16_mode_is_named(project):
    require("torch", "jax")
    script = project.write(
        "flags.py",
        """
        import json
        from snapshot.hardware.devices import Hardware
        from snapshot.hardware.provenance import provenance

        found = [provenance(Hardware("cpu-arm64"))]
        import jax, torch
        found.append(provenance(Hardware("cpu-arm64")))
        torch.set_float32_matmul_precision("medium")
        torch.backends.cudnn.allow_tf32 = False
        print(json.dumps([*found, provenance(Hardware("cpu-arm64"))]))
        """,
    )
    variables = {"JAX_ENABLE_X64": "On", "JAX_DEFAULT_MATMUL_PRECISION": "float32"}
    result = project.run(sys.executable, script, TORCH_ALLOW_TF32_CUBLAS_OVERRIDE=1, **variables).expect(0)
    before, after, changed = json.loads(result.stdout)
    assert before == after
    assert {"jax_enable_x64", "jax_default_matmul_precision", "TF32 in torch's matmul"} <= before.keys()
    assert sorted(changed[name] for name in changed.keys() - after.keys()) in (["bf16", "off"], ["medium", "off"])


@pytest.mark.skipif(sys.platform != "linux", reason="it counts threads in /proc")
@pytest.mark.parametrize(("framework", "module"), [("jax", "jax.numpy"), ("tensorflow", "tensorflow")])
def test_the_thread_runs_of_calibrate_change_the_threads(project, framework, module):
    require(framework)
    script = f"import os, {module} as m; x = m.ones((256, 256)); float((x @ x)[0, 0]); "
    script += "print(len(os.listdir('/proc/self/task')))"
    runs = thread_counts(9, {"OMP_NUM_THREADS": "2"})
    counts = []
    for variables in runs.values():
        # The pools of numpy's BLAS would follow too, and hide the framework's own.
        held = {name: 1 for name in variables if name.startswith(("OMP", "MKL", "OPENBLAS"))}
        counts.append(int(project.run(sys.executable, "-c", script, **variables | held).expect(0).stdout.split()[-1]))
    assert list(runs) == ["1 thread", "9 threads"]
    assert counts[1] - counts[0] >= 8
