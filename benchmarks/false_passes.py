"""Cross families of realistic values with honest noise and with changes, and count the wrong verdicts.

    python benchmarks/false_passes.py [--seeds 300 301 302] [--quick]

families.py makes the values. Each goes through `check` and, as a tap, through `trace`, with no options. A real
`snapshot update` gives the verdicts, since it replaces exactly the goldens whose values fail. It needs no outside data.

Noise is another order of summation, or another exp and tanh. A change zeroes, scales, negates, shifts, swaps or leaves
stale an element, a run, a row, a column or everything, alone and on top of noise. Half of the changes aim at an array's
smallest numbers. One counts if it moves a number by more than a quarter, and by 16 times its own noise. The default
seeds played no part in choosing the rules.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from itertools import product
from pathlib import Path

from families import DTYPES, FAMILIES, LENGTHS, Subject, cases

WAYS = ("check", "trace")
TESTS = """
import json, os
import pytest
from families import Subject, cases

@pytest.mark.parametrize("subject", json.loads(os.environ["SUBJECTS"]), ids=lambda subject: ", ".join(subject[:3]))
def test_it(snapshot, subject):
    subject = Subject(*subject)
    golden = subject.value()
    for case, value, _ in cases(subject):
        value = golden if "RECORD" in os.environ else value
        snapshot.check(value, name=json.dumps([*subject, *case, "check"]))
        snapshot.trace(lambda: [snapshot.tap(value, "x"), None][1], name=json.dumps([*subject, *case, "trace"]))
"""


def failing(subjects):
    """Return each case that fails, as its subject, its name and its way."""
    with tempfile.TemporaryDirectory() as root:
        Path(root, "pytest.ini").touch()
        Path(root, "test_families.py").write_text(TESTS)

        def snapshot(*arguments, **variables):
            variables |= {"SUBJECTS": json.dumps(subjects), "PYTHONPATH": str(Path(__file__).resolve().parent)}
            variables |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": "-p golden_snapshot"}
            command = [sys.executable, "-m", "snapshot", *arguments]
            done = subprocess.run(command, cwd=root, env=os.environ | variables, capture_output=True, text=True)
            if done.returncode:
                sys.exit(done.stdout[-5000:] + done.stderr)
            return done.stdout

        def goldens_after_an_update(**variables):
            snapshot("update", **variables)
            return {(one["name"], one["digest"]) for one in json.loads(snapshot("list", "--json"))}

        before = goldens_after_an_update(RECORD="1")
        return {tuple(json.loads(name)) for name, _ in goldens_after_an_update() - before}


def share(subject, value):
    """Return the largest move of more than a quarter, as a share of the golden's largest number."""
    golden = subject.value().astype(float)
    moves = abs(value.astype(float) - golden)
    return (moves * (moves > abs(golden) / 4)).max() / abs(golden).max()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", nargs="+", type=int, default=[300, 301, 302])
    parser.add_argument("--quick", action="store_true", help="one seed, and short values in float32 and bfloat16")
    arguments = parser.parse_args()
    lengths, dtypes = (["short"], ["float32", "bfloat16"]) if arguments.quick else (LENGTHS, DTYPES)
    totals, wrong, kinds = Counter(), Counter(), defaultdict(lambda: defaultdict(list))
    for seed, length in product(arguments.seeds[: 1 if arguments.quick else None], lengths):
        subjects = [Subject(family, length, dtype, seed) for family in FAMILIES for dtype in dtypes]
        failed = failing(subjects)
        for subject in subjects:
            for (case, value, must_pass), way in product(cases(subject), WAYS):
                totals[way, must_pass] += 1
                if ((*subject, *case, way) in failed) == must_pass:
                    wrong[way, must_pass] += 1
                    kind = "false alarm" if must_pass else f"missed change ({case[1]}, {case[2]})"
                    kinds[kind][f"{subject.family} ({length}, {subject.dtype})"].append(share(subject, value))
    print("| through | false alarms | missed changes |\n| --- | --- | --- |")
    for way in WAYS:
        print(f"| {way} |", *(f"{wrong[way, side]:,} of {totals[way, side]:,} |" for side in (True, False)))
    for kind, found in sorted(kinds.items()):
        print(f"\n{kind}:")
        for where, shares in sorted(found.items()):
            size = "" if kind == "false alarm" else f", by at most {max(shares):.0e} of the array's largest number"
            print(f"  {len(shares)} in {where}{size}")


if __name__ == "__main__":
    main()
