"""Count the false alarms and missed bugs of traces on public models, with no options and no calibration.

    python benchmarks/traces.py [MODEL ...]

Goldens are recorded with this CPU's own kernels. Each model then runs clean under three other kernel sets, and with
each planted bug under one of them. Every verdict comes from a real pytest process. It needs torch and transformers.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

from models import BUGS, MODELS

CHOSEN_ON = ("distilgpt2", "minilm", "t5", "resnet", "dinov2")
HELD_OUT = ("smollm2", "distilbert", "flan-t5", "vit")
DTYPES = ("float32", "bfloat16", "float16")
KERNELS = {
    "avx512 without bfloat16": {"ONEDNN_MAX_CPU_ISA": "AVX512_CORE", "MKL_CBWR": "COMPATIBLE"},
    "avx2": {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"},
    "sse4": {"ATEN_CPU_CAPABILITY": "default", "ONEDNN_MAX_CPU_ISA": "SSE41", "MKL_CBWR": "COMPATIBLE"},
}


def run(root, cases, *arguments, **variables):
    """Yield each case with the step that its failure names first, or None, and the step that is to blame."""
    variables |= {"TRACE_CASES": json.dumps(cases), "PYTHONPATH": str(Path(__file__).parent.absolute())}
    command = [sys.executable, "-m", "pytest", "-p", "no:randomly", "--junitxml=out.xml", *arguments]
    done = subprocess.run(command, cwd=root, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode not in ((0,) if arguments else (0, 1)):
        sys.exit(done.stdout + done.stderr)
    for case, test in zip(cases, ElementTree.parse(root / "out.xml").iter("testcase"), strict=True):
        if test.find("skipped") is None:
            problem, blame = next(test.iterfind("failure"), None), test.find("properties/property")
            named = None if problem is None else re.search(r"first differs at (.+?),.*\n(.*)", problem.text)
            if test.find("error") is not None or (problem is not None and not named):
                sys.exit(f"{case} broke:\n{done.stdout}")
            yield case, named, None if blame is None else blame.get("value")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", help=f"some of {', '.join(MODELS)}")
    names = parser.parse_args().models or [*CHOSEN_ON, *HELD_OUT]
    pairs = [(name, dtype) for name in names for dtype in DTYPES]

    def clean(name):
        return ["clean", *(["generation"] if MODELS[name][1].endswith("LM") else [])]

    counts, notes = Counter(), []
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        (root / "pytest.ini").touch()
        shutil.copy(Path(__file__).with_name("trace_suite.py"), root / "test_traces.py")
        list(run(root, [(*pair, variant) for pair in pairs for variant in clean(pair[0])], "--goldens-update"))
        for turn, (kernels, variables) in enumerate(KERNELS.items()):
            cases = [
                (*pair, variant)
                for number, pair in enumerate(pairs)
                for variant in [*clean(pair[0]), *BUGS[(turn + number + number // 3) % 3 :: 3]]
            ]
            for (name, dtype, variant), named, blame in run(root, cases, **variables):
                group = "chosen on" if name in CHOSEN_ON else "held out"
                outcome = "passed" if not named else "named" if named[1] == blame else "failed"
                counts.update([(variant, group, "runs"), (variant, group, outcome)])
                if outcome != ("named" if blame else "passed"):
                    notes.append(f"{name} {dtype} {variant}, {kernels}: {named[0] if named else 'missed'}")
    print("| variant | models | runs | failed | of those, at the right step |\n| --- | --- | --- | --- | --- |")
    for variant in ("clean", "generation", *BUGS):
        for group in ("chosen on", "held out"):
            runs, named, failed = (counts[variant, group, outcome] for outcome in ("runs", "named", "failed"))
            if runs:
                print(f"| {variant} | {group} | {runs} | {named + failed} | {named if variant in BUGS else ''} |")
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()
