"""Put differences into words: for a failing test, and for a report on many goldens."""
