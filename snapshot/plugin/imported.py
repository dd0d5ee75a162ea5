"""Say what to run if a file was imported while its test could not run, and so has the wrong key or form."""

import shlex
from contextlib import suppress

from snapshot.errors import StoreError
from snapshot.plugin.check import Check
from snapshot.project.lookup import Lookup
from snapshot.store.listing import title
from snapshot.store.model import Golden, Place
from snapshot.text import visible


def imported_elsewhere(lookup: Lookup, check: Check, node: str) -> list[str]:
    """Return advice for a check without a golden, if its test has an imported one under another name or dtype."""
    for owner in lookup.order_for(check.place):
        with suppress(StoreError):
            for key in lookup.keys_of(Place(check.place.file, owner), check.key.test):
                is_near = key.name == check.key.name or key.dtype == check.key.dtype
                store = lookup.find(check.place, key) if is_near else None
                if store and "imported" in (golden := store.golden(key)).provenance:
                    advice = _again(golden, check, node)
                    return [f"  a file was imported as {title(key)}; if it is for this check, {advice}"]
    return []


def imported_in_another_form(golden: Golden, check: Check, node: str) -> list[str]:
    forms = ([(leaf.path, leaf.kind, leaf.shape) for leaf in value.leaves] for value in (golden.value, check.value))
    if "imported" not in golden.provenance or next(forms) == next(forms):
        return []
    return [f"  to give the file the dtypes and the form of this check, {_again(golden, check, node)} --force"]


def _again(golden: Golden, check: Check, node: str) -> str:
    dtype = ["--dtype", check.key.dtype] if check.key.dtype else []
    words = ["snapshot", "import", golden.provenance["imported"], node, "--name", check.key.name, *dtype]
    return visible(f"run here: {shlex.join(words)}")
