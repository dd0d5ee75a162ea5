"""Branches whose stores differ, made without a test run."""

from snapshot.store.listing import listing
from snapshot.store.model import all_stores
from snapshot.store.reader import open_store
from support.pending import held
from support.repository import commit
from support.values import PLACE, golden, save

STORE = f"goldens/test_it/{PLACE.hardware}.h5"
LISTING = f"goldens/test_it/{PLACE.hardware}.txt"


def record(project, named, place=PLACE, folder="goldens"):
    """Make the store hold just these values, by name. With none, it is deleted."""
    return save(project.root / folder, [golden(obj, name) for name, obj in named.items()], place)


def diverge(project, base, ours, theirs, folder="goldens"):
    """Commit `base`, then `theirs` on the branch "other", and `ours` on main. Each is values, or a function."""

    def step(change, message):
        if callable(change):
            change()
        else:
            record(project, change, folder=folder)
        commit(project, message)

    step(base, "Base")
    project.git("checkout", "-q", "-b", "other").expect(0)
    step(theirs, "Theirs")
    project.git("checkout", "-q", "main").expect(0)
    step(ours, "Ours")


def by_name(project, folder="goldens"):
    return {name: found for (_, _, name), found in held(project, folder).items()}


def unmerged(project):
    return project.git("diff", "--name-only", "--diff-filter=U").expect(0).stdout.split()


def assert_settled(project, folder="goldens"):
    """Nothing is in conflict or unstaged, and each listing is its store's, byte for byte."""
    assert project.git("diff", "--name-only").stdout == ""
    assert project.git("ls-files", "--others", "--exclude-standard").stdout == ""
    goldens = project.root / folder
    stores = list(all_stores(goldens))
    assert [path.with_suffix(".h5") for path in sorted(goldens.rglob("c*-*.txt"))] == stores
    for path in stores:
        with open_store(goldens, path) as store:
            assert path.with_suffix(".txt").read_bytes() == listing(store.place, store.goldens()).encode()
