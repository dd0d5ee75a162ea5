"""Run a function step by step: compare the output of each step with its golden, and hand the golden on."""
