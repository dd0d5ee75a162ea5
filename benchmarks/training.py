"""Count the false alarms and missed bugs of `tap_state`, of routing and of TF32, with no options.

    python benchmarks/training.py [training] [routing] [tf32] [--seeds N]

Goldens are recorded with this CPU's own kernels, and every other run has other kernels. Every verdict comes from a real
pytest process. TF32 is emulated by rounding the inputs of each product. It needs torch and transformers.
"""

import argparse
import re
import shutil
import tempfile
from collections import Counter
from itertools import product
from pathlib import Path

from motion import failures
from traces import KERNELS

BUG_SEEDS = 4  # Bugs are planted only under the first seeds.
LAYER = r"model\.layers\.2[.,]"
# For each subject: its settings, its seeds, and its variants with what their failure must begin with.
SUBJECTS = {
    "training": (
        [("gpt2", "opt"), ("SGD", "SGD with momentum", "AdamW"), ("float32", "autocast", "bfloat16")],
        1,
        {
            "clean": None,
            "no step": r"state#[12],.*\n *(weights|optimizer)\[",
            "step 7 left out": r"state#7,.*\n *(weights|optimizer)\[",
            "rate off by 10%": r"state#\d+,.*\n *weights\[",
            "no weight decay": r"state#\d+,.*\n *(weights|optimizer)\[",
        },
    ),
    "routing": (
        [("mixtral", "qwen3-moe"), ("float32", "bfloat16")],
        16,
        {"clean": None}
        | dict.fromkeys(("wrong top-k", "no renormalisation", "experts swapped", "router's rows swapped"), LAYER),
    ),
    "tf32": (
        [("gpt2", "llama", "mixtral", "resnet")],
        4,
        {
            "flag on": None,
            "flag off": "",
            "flag on, device without TF32": "",
            "flag on, block scaled by 1%": r"\S+\.1,.*\n.*TF32",
        },
    ),
}


def measure(root, subject, seeds):
    choices, usual_seeds, variants = SUBJECTS[subject]
    settings = list(product(*choices, range(seeds or usual_seeds)))
    failures(root, [(subject, "recorded", *one) for one in settings], "--goldens-update")
    counts, notes = Counter(), []
    for turn, (kernels, variables) in enumerate(KERNELS.items()):
        # What should pass runs on each set of kernels, and each bug on one of them.
        cases = [
            (subject, variant, *one)
            for number, one in enumerate(settings)
            for offset, (variant, blame) in enumerate(variants.items())
            if blame is None or (one[-1] < BUG_SEEDS and (number + number // 3 + offset) % len(KERNELS) == turn)
        ]
        for (_, variant, *one), failure in zip(cases, failures(root, cases, **variables), strict=True):
            row, blame = (variant, "float32" if subject == "tf32" else one[-2]), variants[variant]
            is_named = failure is not None and blame is not None and bool(re.match(blame, failure))
            counts.update({(*row, "runs"): 1, (*row, "failed"): failure is not None, (*row, "named"): is_named})
            if not (failure is None if blame is None else is_named):
                notes.append(f"{one}, {variant}, {kernels}: {' '.join((failure or 'missed').splitlines()[:3])}")
    print(f"| {subject} | precision | runs | failed | of those, at the right place |\n|{' --- |' * 5}")
    for row in sorted({key[:2] for key in counts}, key=lambda row: (list(variants).index(row[0]), row[1])):
        print("|", " | ".join([*row, *(str(counts[*row, column]) for column in ("runs", "failed", "named"))]), "|")
    print("", *notes, "", sep="\n", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("subjects", nargs="*", default=list(SUBJECTS))
    parser.add_argument("--seeds", type=int)
    arguments = parser.parse_args()
    for subject in arguments.subjects:
        with tempfile.TemporaryDirectory() as scratch:
            (Path(scratch) / "pytest.ini").touch()
            shutil.copy(Path(__file__).with_name("training_suite.py"), Path(scratch) / "test_training.py")
            measure(Path(scratch), subject, arguments.seeds)


if __name__ == "__main__":
    main()
