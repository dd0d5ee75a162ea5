"""`snapshot diff` on two printed outputs whose numbers all differ in their last digit, beside numdiff.

apt-get install numdiff && python benchmarks/solver_text.py

The times are CPU seconds of whole processes.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

WRITE = """
import sys, numpy as np
rng, line = np.random.default_rng(0), "step %8d  E = %14.6E  u = %14.6E %14.6E %14.6E\\n"
with open("old.out", "w") as old, open("new.out", "w") as new:
    for step in range(int(float(sys.argv[1]) * 1e6) // len(line % (0, 0, 0, 0, 0))):
        digits, scale = rng.integers(1_000_001, 9_999_998, 4), 10.0 ** rng.integers(-9, -3)
        old.write(line % (step, *digits * scale))
        new.write(line % (step, *(digits + (-1) ** step) * scale))
"""
WRITE_SHORT = """
import sys, numpy as np
digits = np.random.default_rng(0).integers(1_000_001, 9_999_998, int(float(sys.argv[1]) * 1e6) // 9)
np.savetxt("old.out", digits / 1e6, "%.6f")
np.savetxt("new.out", (digits + 1) / 1e6, "%.6f")
"""
COMMANDS = {
    "snapshot": [sys.executable, "-m", "snapshot", "diff", "--exit-code", "old.out", "new.out"],
    "numdiff": ["numdiff", "-q", "-r", "1.1e-6", "old.out", "new.out"],
}


def measured(folder: str, command: list[str]) -> tuple[float, float]:
    """Return the CPU seconds and the peak MB of a process, which must find the files alike."""
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=float, default=[5, 50], help="of one file, in MB")
    parser.add_argument("--short", action="store_true", help="one number on each line, like 1.234567")
    arguments = parser.parse_args()
    for size in arguments.sizes:
        with tempfile.TemporaryDirectory() as folder:
            measured(folder, [sys.executable, "-c", WRITE_SHORT if arguments.short else WRITE, str(size)])
            megabytes = Path(folder, "old.out").stat().st_size / 1e6
            (ours, peak), (theirs, _) = (measured(folder, command) for command in COMMANDS.values())
        print(
            f"{megabytes:.0f} MB: {ours:.1f} s, {ours / theirs:.2f} times numdiff's {theirs:.1f} s; "
            f"peak {peak:.0f} MB, {peak / megabytes:.1f} times one file"
        )


if __name__ == "__main__":
    main()
