"""Conclude from all tests of a run which goldens they left unused, and say how to remove those."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from snapshot.hardware.ids import ANY
from snapshot.runs.outcome import Outcome, UnusedGolden
from snapshot.text import Styled, command_line, counted, listed


def unused_in_run(outcomes: Mapping[tuple[str, str], Outcome], ended: set[str]) -> dict[str, list[UnusedGolden]]:
    """Return, by node id, the goldens that every test which answers for them has left, and that no test has used.

    `ended` has the node ids of the tests that passed or were skipped.
    """
    left_by = defaultdict(set)
    for (nodeid, _), outcome in outcomes.items():
        for golden in outcome.unused:
            left_by[golden.title].add(nodeid)
    if not left_by:
        return {}
    used = {
        (outcome.file, outcome.test, use.name, use.dtype, hardware)
        for outcome in outcomes.values()
        for use in outcome.uses
        for hardware in (use.hardware, use.owner, ANY)
    }
    found = defaultdict(list)
    for (nodeid, _), outcome in outcomes.items():
        for golden in outcome.unused:
            is_used = (outcome.file, outcome.test, golden.name, golden.dtype, golden.hardware) in used
            if len(left_by[golden.title]) >= golden.answering and ended.issuperset(golden.other_cases) and not is_used:
                found[nodeid].append(golden)
    return found


def unused_lines(goldens: Collection[UnusedGolden]) -> list[str]:
    titles = list(dict.fromkeys(f"  {one.title}{' (borrowed)' if one.is_borrowed else ''}" for one in goldens))
    lines = [Styled(f"passed without using {counted(len(titles), 'golden')}:", "caution"), *listed(titles)]
    if own := [one for one in goldens if not one.is_borrowed]:
        hardware = [word for one in sorted({one.hardware for one in own}) for word in ("--hardware", one)]
        functions = sorted({function for one in own for function in one.functions})
        command = command_line("snapshot", "prune", "--yes", *hardware, *functions)
        lines.append(f"to drop checks that are gone on purpose: {command}")
    return lines


def unused_failure(goldens: Collection[UnusedGolden]) -> str:
    advice = "if only some runs make a check, give it a test of its own, or set strict = false in [tool.snapshot]"
    return "\n".join([*unused_lines(goldens), advice])
