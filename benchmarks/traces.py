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

CHOSEN_ON = {
    "distilgpt2": ("distilbert/distilgpt2", "AutoModelForCausalLM"),
    "minilm": ("sentence-transformers/all-MiniLM-L6-v2", "AutoModel"),
    "t5": ("google-t5/t5-small", "AutoModelForSeq2SeqLM"),
    "resnet": ("microsoft/resnet-50", "AutoModelForImageClassification"),
    "dinov2": ("facebook/dinov2-small", "AutoModel"),
}
HELD_OUT = {
    "smollm2": ("HuggingFaceTB/SmolLM2-135M-Instruct", "AutoModelForCausalLM"),
    "distilbert": ("distilbert/distilbert-base-uncased", "AutoModel"),
    "flan-t5": ("google/flan-t5-small", "AutoModelForSeq2SeqLM"),
    "vit": ("google/vit-base-patch16-224", "AutoModelForImageClassification"),
}
MODELS = CHOSEN_ON | HELD_OUT
DTYPES = ("float32", "bfloat16", "float16")
BUGS = ("block scaled", "norm epsilon", "dropped tail", "cast", "mask", "residual", "inner layer scaled")
KERNELS = {
    "avx512 without bfloat16": {"ONEDNN_MAX_CPU_ISA": "AVX512_CORE", "MKL_CBWR": "COMPATIBLE"},
    "avx2": {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"},
    "sse4": {"ATEN_CPU_CAPABILITY": "default", "ONEDNN_MAX_CPU_ISA": "SSE41", "MKL_CBWR": "COMPATIBLE"},
}


def run(root, cases, *arguments, **variables):
    """Yield each case with the step that its failure names first, or None, and the step that is to blame."""
    variables["TRACE_SETTINGS"] = json.dumps({"models": MODELS, "cases": cases})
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
    names = parser.parse_args().models or list(MODELS)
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
