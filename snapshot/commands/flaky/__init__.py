"""`snapshot flaky`: find goldens that depend on chance or on the order of tests."""
