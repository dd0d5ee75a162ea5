"""Replay recorded generations through the default comparison: python benchmarks/generations.py PATH

PATH holds one JSON object a line, with `kernels`, `variant` ("clean" or the name of a planted bug), `prompt`, `dtype`,
`decoding` ("greedy" or "sampled") and the fields of a Generation. The goldens are the clean runs on the kernels that
the bugs ran on. Exits with 1 if float32 has a false alarm or a missed bug.
"""

import argparse
import json
from collections import Counter
from pathlib import Path

from snapshot import Generation
from snapshot.compare.differences import Divergence
from snapshot.compare.tolerance import Policy
from snapshot.compare.verdict import compare
from snapshot.values.flatten import flatten

FIELDS = ("text", "tokens", "logprobs", "top_tokens", "top_logprobs", "seed")
COLUMNS = ("runs", "fail", "diverge", "near tie")


def case_of(run):
    return run["prompt"], run["dtype"], run["decoding"], run["seed"]


def value_of(run):
    return flatten(Generation(**{field: run[field] for field in FIELDS}, sampled=run["decoding"] == "sampled"))[0]


def replay(runs, kernels):
    goldens = {case_of(run): run for run in runs if (run["kernels"], run["variant"]) == (kernels, "clean")}
    counts = {}
    for run in runs:
        if (golden := goldens[case_of(run)]) is run:
            continue
        failures = compare(value_of(golden), value_of(run), Policy(dtype=run["dtype"])).failures
        ties = [failure.is_near_tie for failure in failures if isinstance(failure, Divergence)]
        count = counts.setdefault((run["dtype"], run["variant"]), Counter())
        count.update(dict(zip(COLUMNS, (1, int(bool(failures)), len(ties), sum(ties)), strict=True)))
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("path", type=Path)
    runs = [json.loads(line) for line in parser.parse_args().path.read_text(encoding="utf-8").splitlines()]
    (kernels,) = {run["kernels"] for run in runs if run["variant"] != "clean"}
    counts = replay(runs, kernels)
    print(f"goldens from {kernels}")
    print(" " * 26, *(f"{column:>9}" for column in COLUMNS))
    for (dtype, change), count in sorted(counts.items()):
        print(f"{dtype:10}{change:16}", *(f"{count[column]:9}" for column in COLUMNS))
    judged = [(change, count) for (dtype, change), count in counts.items() if dtype == "float32"]
    return int(any(count["fail"] != (0 if change == "clean" else count["runs"]) for change, count in judged))


if __name__ == "__main__":
    raise SystemExit(main())
