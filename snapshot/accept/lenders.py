"""Tell hardware that simply differs from its lender from a change that leaves the lender behind."""

from contextlib import suppress
from functools import cache

from snapshot.accept.acceptance import Acceptance
from snapshot.config import Config
from snapshot.runs.code import Checkout
from snapshot.runs.git import Clone, GitError, find_top
from snapshot.store.code import Code, Commit
from snapshot.store.listing import title, titles_in
from snapshot.store.model import Key, Place, store_path


def current_lenders(config: Config, result: Acceptance) -> set[tuple[Place, Key]]:
    """Return the goldens that only seem stale: new hardware differs from them, but they were committed with this code.

    If git cannot show that, a golden is not among them.
    """
    changed = {(value.place.file, value.golden.key) for value in result.changed}
    if doubted := {(place, key) for place, key in result.stale if (place.file, key) not in changed}:
        with suppress(GitError):
            clone, checkout = Clone(find_top(config.root)), Checkout(config)
            titles = cache(lambda place: _committed_with_this_code(config, clone, checkout, place))
            return {(place, key) for place, key in doubted if title(key) in titles(place)}
    return set()


def _committed_with_this_code(config: Config, clone: Clone, checkout: Checkout, place: Place) -> set[str]:
    """Return the titles of the goldens that the store's last commit recorded, if its code is what is checked out."""
    listing = store_path(config.goldens, place).with_suffix(".txt").resolve()
    if not listing.is_relative_to(clone.top):
        return set()
    name = listing.relative_to(clone.top).as_posix()
    commit = clone.ask("rev-list", "-1", "HEAD", "--", name)
    if not commit or checkout.differing_from(Code((Commit(commit, None),), (), ())) != []:
        return set()
    parents = clone.parents(commit)
    if not all(clone.ask("cat-file", "-t", parent) for parent in parents):  # A shallow clone hides what was there.
        return set()
    after, *before = (titles_in(clone.ask("cat-file", "blob", f"{one}:{name}") or "") for one in (commit, *parents))
    return {recorded for recorded, _ in after.difference(*before)}
