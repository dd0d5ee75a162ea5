"""Describe the differences of one value, in lines for a terminal. Both failures and reviews use this."""

import re
from collections.abc import Iterator, Mapping, Sequence

from snapshot.compare.differences import ArrayDifference
from snapshot.compare.explain import Explained
from snapshot.compare.suspicious import Suspicion
from snapshot.report.diagnosis import diagnosis_text
from snapshot.report.folding import Folded, Named
from snapshot.report.leaves import leaf_lines
from snapshot.text import quoted, visible
from snapshot.values.paths import plain_path
from snapshot.values.tree import Value

_SIGNS = {
    "empty": "the text is now empty",
    "repeats": "the text now repeats itself",
    "nan": "there are new NaN",
    "infinite": "there are new infinite values",
    "constant": "the numbers are now constant",
}


def differences_lines(
    shown: Sequence[Explained], inputs: Mapping[str, Value] | None = None, verbosity: int = 0
) -> Iterator[str]:
    """Describe the first difference in full, and the others in a line each or folded.

    At a verbosity of 1 none is folded, and at 2 all are in full. The first that fails and the first array that
    fails are always in full, even if others come before them.
    """
    if verbosity > 1:
        for one in shown:
            yield from _full_lines(one, inputs or {}, verbosity)
        return
    failures = [one for one in shown if not one.difference.passed]
    leads = [*shown[:1], *failures[:1], *[one for one in failures if one.is_array][:1]]
    leads += [one for one in shown if not plain_path(one.difference.path)]  # These have no name to head a line.
    in_full = {id(one): one for one in leads}
    others = [Named(path_text(one.difference.path), one) for one in shown if id(one) not in in_full]
    folded, source = Folded(others, is_verbose=verbosity > 0), ""
    for one in in_full.values():
        yield from _full_lines(one, inputs or {}, verbosity, is_outranked=folded.has_clue)
        source = one.difference.tolerance.source if isinstance(one.difference, ArrayDifference) else source
    yield from folded.lines(("leaf", "leaves"), known_source=source)


def _full_lines(
    shown: Explained, inputs: Mapping[str, Value], verbosity: int, *, is_outranked: bool = False
) -> Iterator[str]:
    """`is_outranked` says that another leaf has a clue, beside which "noise" would mislead."""
    first, *rest = leaf_lines(shown, inputs, verbosity)
    if shown.diagnosis and (shown.has_clue or not is_outranked):
        rest.append(f"looks like: {diagnosis_text(shown.diagnosis)}")
    if path := plain_path(shown.difference.path):
        yield f"{path_text(path)}: {first}"
        yield from (f"  {line}" for line in rest)
    else:
        yield from (first, *rest)


def path_text(path: str) -> str:
    """Return a leaf's path, spelled as in a rule's `path`."""
    path = plain_path(path)
    item = re.fullmatch(r"\[(\d+)\]", path)
    return f"{path} (item {item[1]})" if item else visible(path)


def suspicion_text(suspicion: Suspicion) -> str:
    place = f" in {path_text(suspicion.path)}" if plain_path(suspicion.path) else ""
    return _SIGNS[suspicion.sign] + place + (f" and {suspicion.others:,} more" if suspicion.others else "")


def error_lines(golden: Value, actual: Value) -> Iterator[str]:
    """Describe the exception if only one of the two sides raised one."""
    for name, value, other in (("golden", golden, actual), ("actual", actual, golden)):
        if value.label == "error" != other.label:
            texts = {leaf.path: leaf.text() for leaf in value.leaves if leaf.kind == "text"}
            yield f"the {name} raised {visible(texts.get('type', ''))}: {quoted(texts.get('message', ''), 400)}"
