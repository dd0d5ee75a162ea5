"""Random histories of a project, played by real commands and by a few dictionaries."""

import random
import shutil
from itertools import count
from typing import NamedTuple

import pytest

from snapshot.store.model import all_stores
from snapshot.store.reader import open_store
from support.forked import Forked

# The order of lookup of each.
HARDWARE = {"cuda-sm80": ["cuda-sm80", "cuda-sm90"], "cuda-sm90": ["cuda-sm90", "cuda-sm80"], "rocm-a": ["rocm-a"]}


class Slot(NamedTuple):
    file: str
    test: str
    name: str
    hardware: str


class History:
    """Each action changes the dictionaries, runs its command, and checks the exit code."""

    def __init__(self, project, seed):
        self.project = project
        self.random = random.Random(seed)
        self.numbers = (f"{number:03}" for number in count())
        self.code = {}  # (file, test): {name: number}
        self.goldens = {}  # slot: number
        self.pending = {}  # slot: (number, the number that it replaces)
        self.artifacts = []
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
        start = self.project.pytest if arguments[0] == "pytest" else self.project.snapshot
        start(*arguments[arguments[0] == "pytest" :], hardware=hardware).expect(code)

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
        self.goldens |= {slot: number for slot, (number, _) in self.ran(tests, hardware, bool(flags)).items()}
        self.command(0, "update", *flags, *arguments, hardware=hardware)

    def taken(self, values, force):
        """Accept them, and give those that are refused."""
        refused = {slot: left for slot, left in values.items() if not force and self.goldens.get(slot) not in left}
        self.goldens |= {slot: number for slot, (number, _) in values.items() if slot not in refused}
        return refused

    def some_pending(self):
        one = self.pick(self.pending)
        arguments = self.pick([[], ["--hardware", one.hardware], ["-k", one.test]])
        return arguments, {
            slot: self.pending.pop(slot) for slot in list(self.pending) if set(arguments[1:]) <= set(slot)
        }

    def accept(self):
        if self.pending:
            arguments, values = self.some_pending()
            refused = self.taken(values, force=False)
            self.pending |= refused
            self.command(int(bool(refused)), "accept", *arguments)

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
            self.command(int(bool(self.taken(values, bool(flags)))), "accept", folder, *flags)

    def move(self):
        (file, test), number = self.pick(self.code), next(self.numbers)
        old, new = self.pick(
            [((file,), (f"test_{number}.py",)), ((file, test), (self.pick(self.code)[0], f"test_{number}"))]
        )

        def renamed(held, make):
            return {make([*new, *key[len(new) :]]) if key[: len(old)] == old else key: held[key] for key in held}

        found = any(slot[: len(old)] == old for slot in self.goldens | self.pending)
        self.code = renamed(self.code, tuple)
        self.goldens, self.pending = renamed(self.goldens, Slot._make), renamed(self.pending, Slot._make)
        self.command(0 if found else 2, "move", "::".join(old), "::".join(new))

    def prune(self):
        hardware, flags = self.pick(HARDWARE), self.pick([[], ["--yes"], ["--yes"]])
        left = self.ran(list(self.code), hardware)
        self.pending |= left
        passed = self.code.keys() - {slot[:2] for slot in left}
        lacking = {(slot.name, number) for slot, (number, replaces) in left.items() if replaces is None}
        named = self.pick(["*", hardware])
        chosen = {slot: number for slot, number in self.goldens.items() if named in ("*", slot.hardware)}
        gone = {slot: number for slot, number in chosen.items() if slot[:2] not in self.code}
        renamed = {slot.file for slot, number in gone.items() if (slot.name, number) in lacking}
        for slot in [slot for slot in chosen if slot.file not in renamed] if flags else ():
            node = slot[:2]
            if node not in self.code or (
                node in passed and slot.hardware == hardware and slot.name not in self.code[node]
            ):
                del self.goldens[slot]
        self.command(int(bool(left)), "prune", *flags, f"--hardware={named}", hardware=hardware)

    def check(self):
        folder, goldens = self.project.root / "goldens", {}
        for path in all_stores(folder):
            with open_store(folder, path) as store:
                goldens |= {slot_of(store.place, golden): number_of(golden) for golden in store.goldens()}
        assert goldens == self.goldens
        pending = [(slot_of(value.place, value.golden), number_of(value.golden)) for value in self.project.pending()]
        assert sorted(pending) == sorted((slot, number) for slot, (number, _) in self.pending.items())
        stores = {f"{slot.file[:-3]}/{slot.hardware}" for slot in goldens}
        assert self.project.files().keys() == {store + suffix for store in stores for suffix in (".h5", ".txt")}


def slot_of(place, golden):
    return Slot(place.file, golden.key.test, golden.key.name, place.hardware)


def number_of(golden):
    return golden.value.leaves[0].array().item()


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_a_random_history_agrees_with_the_model(tmp_path, seed):
    history = History(Forked(tmp_path / "project"), seed)
    actions = [
        "edit",
        "run",
        "run",
        "update",
        "update",
        "accept",
        "reject",
        "upload",
        "accept_artifact",
        "move",
        "prune",
    ]
    for _ in range(3):
        for action in history.random.sample(actions, len(actions)):
            print(action)
            getattr(history, action)()
            history.check()
    assert history.goldens
    history.command(0, "verify")


@pytest.mark.parametrize("stray", [["reject"], ["accept"], ["update", "test_a.py"]], ids=" ".join)
def test_the_model_notices_a_command_that_it_was_not_told_of(tmp_path, stray):
    history = History(Forked(tmp_path / "project"), 0)
    history.run()
    history.check()
    history.project.snapshot(*stray, hardware="rocm-a").expect(0)
    with pytest.raises(AssertionError):
        history.check()
