"""Shortcuts through the private layers, for tests that need no process."""

import io

from snapshot.compare.explain import explain
from snapshot.compare.options import OptionSet, parse_options
from snapshot.compare.tolerance import Policy
from snapshot.compare.verdict import compare
from snapshot.report.details import leaves_lines
from snapshot.store.files import saving
from snapshot.store.model import Golden, Key, Place
from snapshot.store.reader import Store
from snapshot.store.writer import write_store
from snapshot.values.flatten import flatten

PLACE = Place("test_it.py", "cpu-x86_64-avx2")


def value(obj):
    return flatten(obj)[0]


def golden(obj, name="out", test="test_it", dtype="", provenance=None):
    return Golden(Key(test, name, dtype), value(obj), provenance or {})


def store_bytes(goldens, place=PLACE):
    out = io.BytesIO()
    write_store(out, place, sorted(goldens, key=lambda one: one.key))
    return out.getvalue()


def save(folder, goldens, place=PLACE):
    """Write a store and its listing below the folder of all goldens."""
    with saving(folder, place, goldens) as path:
        return path


def stored(obj):
    """The value after it was written to a store and read back."""
    return Store(io.BytesIO(store_bytes([golden(obj)])), "a store").goldens()[0].value


def verdict(was, now, dtype="", **options):
    layers = (OptionSet(parse_options(options), "the call"),) if options else ()
    return compare(stored(was), value(now), Policy(layers, dtype))


def passes(was, now, **options):
    return verdict(was, now, **options).passed


def report(was, now, **options):
    """What a failure says of the leaves that fail; empty for a pass."""
    return "\n".join(leaves_lines(explain(verdict(was, now, **options).failures), {}, 0))
