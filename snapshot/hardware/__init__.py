"""Hardware ids, their detection, the order of lookup, and provenance."""
