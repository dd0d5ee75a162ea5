"""`snapshot diff` on two safetensors checkpoints, beside loading both and calling torch's assert_close.

pip install . safetensors --group benchmarks && python benchmarks/checkpoints.py

Times are of the CPU. The peer's leaves out its import of torch. Ours is that of the whole process.
"""

import argparse
import os
import subprocess
import sys
import tempfile

WRITE = """
import sys, numpy as np
from safetensors.numpy import save_file
rng, count = np.random.default_rng(0), int(sys.argv[1]) // 16
tensors = {f"layers.{n}.weight": rng.standard_normal((2048, 2048), np.float32) for n in range(count)}
save_file(tensors, "old.safetensors")
tensors[f"layers.{count - 1}.weight"] *= np.float32(1.02)
save_file(tensors, "one.safetensors")
tensors[f"layers.{count - 1}.weight"] /= np.float32(1.02)
save_file({name: tensor * np.float32(1 + 5e-7) for name, tensor in tensors.items()}, "all.safetensors")
"""
PEER = """
import sys, time, torch
from safetensors.torch import load_file
start = time.process_time()
try:
    torch.testing.assert_close(load_file(sys.argv[2]), load_file(sys.argv[1]))
    print("within", end=" ")
except AssertionError:
    print("outside", end=" ")
print(time.process_time() - start)
"""
CASES = {"one": ("the last tensor is 2% off", "outside"), "all": ("every tensor drifted within tolerance", "within")}


def run(folder: str, *arguments: str) -> tuple[float, float, str]:
    """Return the CPU seconds, the peak MiB and the output of a Python process."""
    with subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"a process failed:\n{output}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10), output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, default=1024, help="the size of each checkpoint")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print("| change | `snapshot diff` | load both, `assert_close` | ratio |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        run(folder, "-c", WRITE, str(options.mib))
        for name, (title, verdict) in CASES.items():
            files = "old.safetensors", f"{name}.safetensors"
            ours, peers = [], []
            for _ in range(options.rounds):
                ours.append(run(folder, "-m", "snapshot", "diff", *files))
                _, mib, output = run(folder, "-c", PEER, *files)
                peers.append((float(output.split()[1]), mib))
                if f"{verdict} tolerance" not in ours[-1][2] or not output.startswith(verdict):
                    sys.exit(f"a verdict is wrong where {title}")
            seconds = [min(one[0] for one in runs) for runs in (ours, peers)]
            costs = [
                f"{least:.1f} s, {max(one[1] for one in runs):,.0f} MiB"
                for least, runs in zip(seconds, (ours, peers), strict=True)
            ]
            print(f"| {title} | {' | '.join(costs)} | {seconds[1] / seconds[0]:.1f} times as fast |", flush=True)


if __name__ == "__main__":
    main()
