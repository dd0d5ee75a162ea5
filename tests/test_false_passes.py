"""The quick part of benchmarks/false_passes.py."""

import re
from pathlib import Path

BENCHMARK = Path(__file__).parents[1] / "benchmarks" / "false_passes.py"


def test_no_change_is_missed_and_noise_passes(fresh_project):
    output = fresh_project.run("python", BENCHMARK, "--quick").expect(0).stdout
    rows = re.findall(r"\| (\d+) of (\d+) \| (\d+) of ([\d,]+) \|", output)
    assert len(rows) == 2, output
    for alarms, noises, missed, changes in rows:
        assert int(noises) > 50 and int(changes.replace(",", "")) > 1500, output
        assert int(missed) == 0 and int(alarms) <= int(noises) / 100, output
