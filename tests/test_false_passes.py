"""The quick part of benchmarks/false_passes.py."""

import re
from pathlib import Path

BENCHMARK = Path(__file__).parents[1] / "benchmarks" / "false_passes.py"


def test_noise_passes_and_only_changes_of_the_size_of_residue_are_missed(fresh_project):
    output = fresh_project.run("python", BENCHMARK, "--quick", "--seeds", "200").expect(0).stdout
    rows = re.findall(r"\| (\d+) of (\d+) \| (\d+) of ([\d,]+) \|", output)
    assert len(rows) == 2, output
    for alarms, noises, missed, changes in rows:
        assert int(noises) > 50 and int(changes.replace(",", "")) > 1500, output
        assert int(alarms) <= int(noises) / 100 and int(missed) <= 10, output
    assert not re.search(r"missed change \((row|column)", output), output
    assert all(float(share) <= 4 * 2**-23 for share in re.findall(r"by at most (\S+) of", output)), output
