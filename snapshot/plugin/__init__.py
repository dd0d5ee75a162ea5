"""The pytest plugin. A check goes through fixture.py, options.py, check.py, judge.py, record.py and finish.py."""

import sys

# pytest rewrites the asserts in every module of a plugin, and so cannot use the bytecode that pip compiled. Where it
# may not cache its own, as in most containers, that adds some 0.3 s to every run. So take this package off its list.
for _hook in sys.meta_path:
    getattr(_hook, "_must_rewrite", set()).discard("snapshot")
