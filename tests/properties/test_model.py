"""Random histories of a project, played by real commands and by a few dictionaries."""

import random
import shutil
from itertools import count
from typing import NamedTuple

import pytest

from snapshot.store.model import all_stores
from snapshot.store.reader import open_store
from support.forked import Forked
from support.repository import start

# The order of lookup of each.
HARDWARE = {"cuda-sm80": ["cuda-sm80", "cuda-sm90"], "cuda-sm90": ["cuda-sm90", "cuda-sm80"], "rocm-a": ["rocm-a"]}


class Slot(NamedTuple):
    file: str
    test: str
    name: str
    hardware: str

    @property
    def store(self):
        return f"{self.file.removesuffix('.py')}/{self.hardware}"


class History:
    """Each action changes the dictionaries, runs its command, and checks the exit code."""

    def __init__(self, project, seed):
        self.project = project
        self.random = random.Random(seed)
        self.numbers = (f"{number:03}" for number in count())
        self.code = {}  # (file, test): {name: number}
        self.goldens = {}  # slot: number
        self.pending = {}  # slot: (number, the number that it replaces)
        self.left_out = {}  # slot: number, for the stores that the sparse checkout leaves out of `goldens`
        self.lost = set()  # The slots whose listing has a value that their store lacks.
        self.refusals = set()  # The causes for which a store was not written.
        self.artifacts = []
        # Only the goldens are under git, so the model need not know which code made a value.
        (project.root / "goldens").mkdir()
        start(project, cwd="goldens")
        for file in ("test_a.py", "sub/test_b.py") * 2:
            self.code[file, f"test_{next(self.numbers)}"] = {"x": 0, "y": 0}

    def command(self, code, *arguments, hardware=None):
        for path in self.project.root.rglob("test_*.py"):
            path.unlink()
        files = {}
        for (file, test), checks in self.code.items():
            lines = [f"    snapshot.check({number}, name={name!r})\n" for name, number in checks.items()]
            files[file] = files.get(file, "") + f"def {test}(snapshot):\n{''.join(lines)}"
        for file, text in files.items():
            self.project.write(file, text)
        launch = self.project.pytest if arguments[0] == "pytest" else self.project.snapshot
        launch(*arguments[arguments[0] == "pytest" :], hardware=hardware).expect(code)

    def git(self, *arguments):
        self.project.git(*arguments, cwd="goldens").expect(0)

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "-qm", "Change goldens", "--allow-empty")

    def may_write(self, store, changing=()):
        causes = {"sparse" for slot in self.left_out if slot.store == store}
        causes |= {"lost" for slot in self.lost if slot.store == store and slot not in changing}
        self.refusals |= causes
        return not causes

    def pick(self, choices):
        return self.random.choice(sorted(choices))

    def edit(self):
        """Change values; now and then drop a check, or put a new test in the place of one."""
        for checks in self.code.values():
            checks[self.pick("xyz")] = self.pick(range(3))
            if len(checks) > 1 and self.random.random() < 0.3:
                del checks[self.pick(checks)]
        if self.random.random() < 0.3:
            file, test = self.pick(self.code)
            self.code[file, f"test_{next(self.numbers)}"] = self.code.pop((file, test))

    def some_tests(self):
        file, test = self.pick(self.code)
        prefix = self.pick(["", "", file, f"{file}::{test}"])
        return [prefix] if prefix else [], [node for node in self.code if "::".join(node).startswith(prefix)]

    def ran(self, tests, hardware, everything=False):
        """Clear what the tests left before, and give what they leave now."""
        self.pending = {
            slot: left for slot, left in self.pending.items() if slot[:2] not in tests or slot[3] != hardware
        }
        left = {}
        for node in tests:
            for name, number in self.code[node].items():
                slots = [Slot(*node, name, owner) for owner in HARDWARE[hardware]]
                if everything or [self.goldens[slot] for slot in slots if slot in self.goldens][:1] != [number]:
                    left[slots[0]] = number, self.goldens.get(slots[0])
        return left

    def run(self):
        (arguments, tests), hardware = self.some_tests(), self.pick(HARDWARE)
        left = self.ran(tests, hardware)
        self.pending |= left
        unused = [
            slot
            for slot in self.goldens
            if slot[:2] in tests and slot.hardware == hardware and slot.name not in self.code[slot[:2]]
        ]
        self.command(int(bool(left or unused)), "pytest", *arguments, hardware=hardware)

    def update(self):
        (arguments, tests), hardware, flags = self.some_tests(), self.pick(HARDWARE), self.pick([[], [], ["--all"]])
        refused, _ = self.taken(self.ran(tests, hardware, bool(flags)), force=False)
        self.pending |= refused
        self.command(int(bool(refused)), "update", *flags, *arguments, hardware=hardware)

    def make_sparse(self):
        if self.goldens and not self.left_out:
            self.commit()
            store = self.pick(self.goldens).store
            self.left_out = {slot: self.goldens.pop(slot) for slot in list(self.goldens) if slot.store == store}
            self.git("sparse-checkout", "set", "--no-cone", "/*", f"!/{store}.*")

    def make_full(self):
        self.git("sparse-checkout", "disable")
        self.goldens, self.left_out = self.goldens | self.left_out, {}

    def merge_one_sided(self):
        """Another branch records goldens, and the merge takes its listings but keeps our stores."""
        self.make_full()
        self.give_up_lost()
        self.commit()
        self.git("switch", "-qC", "other")
        ours = dict(self.goldens)
        self.edit()
        self.update()
        self.commit()
        self.git("switch", "-q", "main")
        self.git("merge", "-q", "--no-ff", "--no-commit", "other")
        if self.goldens != ours:
            self.git("restore", "--source=HEAD", "--staged", "--worktree", "*.h5")
        self.commit()
        self.lost, self.goldens = {slot for slot, _ in self.goldens.items() - ours.items()}, ours

    def give_up_lost(self):
        self.lost = {slot for slot in self.lost if slot.store in stores_of(self.left_out)}
        self.command(0, "verify", "--fix")

    def taken(self, values, force):
        """Accept them. Give those that are refused, and the exit code of `accept`."""
        refused = {slot: left for slot, left in values.items() if not force and self.goldens.get(slot) not in left}
        written = {
            slot: new for slot, (new, _) in values.items() if slot not in refused and self.goldens.get(slot) != new
        }
        touched = stores_of(written) | (stores_of(values) & stores_of(self.left_out))
        kept = {store for store in touched if not self.may_write(store, written)}
        self.goldens |= {slot: number for slot, number in written.items() if slot.store not in kept}
        self.lost -= {slot for slot in written if slot.store not in kept}
        refused |= {slot: left for slot, left in values.items() if slot.store in kept}
        return refused, 2 if kept else int(bool(refused))

    def some_pending(self):
        one = self.pick(self.pending)
        arguments = self.pick([[], ["--hardware", one.hardware], ["-k", one.test]])
        return arguments, {
            slot: self.pending.pop(slot) for slot in list(self.pending) if set(arguments[1:]) <= set(slot)
        }

    def accept(self):
        if self.pending:
            arguments, values = self.some_pending()
            refused, code = self.taken(values, force=False)
            self.pending |= refused
            self.command(code, "accept", *arguments)

    def reject(self):
        if self.pending:
            self.command(0, "reject", *self.some_pending()[0])

    def upload(self):
        if self.pending:
            folder = self.project.root.with_name(f"artifact-{next(self.numbers)}")
            self.artifacts.append((shutil.copytree(self.project.root / "goldens-pending", folder), dict(self.pending)))

    def accept_artifact(self):
        if self.artifacts:
            (folder, values), flags = self.random.choice(self.artifacts), self.pick([[], [], ["--force"]])
            self.command(self.taken(values, bool(flags))[1], "accept", folder, *flags)

    def move(self):
        (file, test), number = self.pick(self.code), next(self.numbers)
        old, new = self.pick(
            [((file,), (f"test_{number}.py",)), ((file, test), (self.pick(self.code)[0], f"test_{number}"))]
        )

        def renamed(held, make):
            return {make([*new, *key[len(new) :]]) if key[: len(old)] == old else key: held[key] for key in held}

        found = any(slot[: len(old)] == old for slot in self.goldens | self.pending)
        moving = [slot for slot in self.goldens if slot[: len(old)] == old]
        stores = stores_of(moving) | stores_of(renamed(dict.fromkeys(moving), Slot._make))
        if found and not all(map(self.may_write, stores | stores_of(one for one in self.left_out if one.file == file))):
            self.command(2, "move", "::".join(old), "::".join(new))
            return
        self.code = renamed(self.code, tuple)
        self.goldens, self.pending = renamed(self.goldens, Slot._make), renamed(self.pending, Slot._make)
        self.command(0 if found else 2, "move", "::".join(old), "::".join(new))

    def prune(self):
        hardware, flags = self.pick(HARDWARE), self.pick([[], ["--yes"], ["--yes"]])
        left = self.ran(list(self.code), hardware)
        self.pending |= left
        passed = self.code.keys() - {slot[:2] for slot in left}
        lacking = {number for number, replaces in left.values() if replaces is None}
        named = self.pick(["*", hardware])
        chosen = {slot: number for slot, number in self.goldens.items() if named in ("*", slot.hardware)}
        gone = {slot: number for slot, number in chosen.items() if slot[:2] not in self.code}
        renamed = {slot.file for slot, number in gone.items() if number in lacking}
        unused = {slot for slot in chosen if slot[:2] in passed and slot.name not in self.code[slot[:2]]}
        unused = gone.keys() | {slot for slot in unused if slot.hardware == hardware}
        unused = {slot for slot in unused if flags and slot.file not in renamed}
        kept = {store for store in stores_of(unused) if not self.may_write(store, unused)}
        for slot in (slot for slot in unused if slot.store not in kept):
            del self.goldens[slot]
            self.lost.discard(slot)
        self.command(2 if kept else int(bool(left)), "prune", *flags, f"--hardware={named}", hardware=hardware)

    def check(self):
        folder, goldens = self.project.root / "goldens", {}
        for path in all_stores(folder):
            with open_store(folder, path) as store:
                goldens |= {slot_of(store.place, golden): number_of(golden) for golden in store.goldens()}
        assert goldens == self.goldens
        pending = [(slot_of(value.place, value.golden), number_of(value.golden)) for value in self.project.pending()]
        assert sorted(pending) == sorted((slot, number) for slot, (number, _) in self.pending.items())
        files = {name: data for name, data in self.project.files().items() if not name.startswith(".git/")}
        listed = goldens.keys() | {slot for slot in self.lost if slot.store not in stores_of(self.left_out)}
        assert files.keys() == {f"{slot.store}.h5" for slot in goldens} | {f"{slot.store}.txt" for slot in listed}
        assert all(f"== {slot.test} {slot.name} ".encode() in files[f"{slot.store}.txt"] for slot in listed)


def stores_of(slots):
    return {slot.store for slot in slots}


def slot_of(place, golden):
    return Slot(place.file, golden.key.test, golden.key.name, place.hardware)


def number_of(golden):
    return golden.value.leaves[0].array().item()


ACTIONS = ["edit", "run", "run", "update", "update", "accept", "reject", "upload", "accept_artifact", "move", "prune"]
WITH_GIT = [*ACTIONS, "update", "make_sparse", "merge_one_sided"]


@pytest.mark.parametrize(
    ("seed", "actions"),
    [(0, ACTIONS), *(pytest.param(seed, WITH_GIT, marks=pytest.mark.slow) for seed in (1, 2, 3))],
)
def test_a_random_history_agrees_with_the_model(tmp_path, seed, actions):
    history = History(Forked(tmp_path / "project"), seed)
    for _ in range(3):
        for action in history.random.sample(actions, len(actions)):
            print(action)
            getattr(history, action)()
            history.check()
    history.make_full()
    history.check()
    assert history.goldens
    history.command(int(bool(history.lost)), "verify")
    assert history.refusals == ({"sparse", "lost"} if "make_sparse" in actions else set())


@pytest.mark.parametrize("stray", [["reject"], ["accept"], ["update", "test_a.py"]], ids=" ".join)
def test_the_model_notices_a_command_that_it_was_not_told_of(tmp_path, stray):
    history = History(Forked(tmp_path / "project"), 0)
    history.run()
    history.check()
    history.project.snapshot(*stray, hardware="rocm-a").expect(0)
    with pytest.raises(AssertionError):
        history.check()
