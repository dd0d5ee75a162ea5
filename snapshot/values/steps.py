"""A trace as a value: a root of kind "trace", whose children are its steps in the order that they ran.

The path of a step is like <h.3>, or <h.3#2> for the second of several calls. <h.3@float16> says that the step was
computed in float16 although it holds wider floats, and <h.3.grad@gradient> gives its kind. What the traced function
returned is the last step, "result".
"""

import re
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, cast
from urllib.parse import quote, unquote

from snapshot.values.paths import joined_path
from snapshot.values.tree import Leaf, Value, container, value_of

RESULT = "result"
GRAD = "grad"  # The last part of the name of a gradient, as in h.3.grad.

# Most steps have no kind. The others are a model's state, a router's choice, the gradient of another step's
# output, or that of a parameter. The result is a gradient where it may hold those of the parameters.
Kind = Literal["", "state", "choice", "gradient", "parameter"]
# The parts of a state, each a mapping by name. The optimizer's has a mapping for each parameter.
WEIGHTS, BUFFERS, OPTIMIZER = "weights", "buffers", "optimizer"
# The parts of a choice. The chosen indices are along the last axis of the scores, with the best first.
SCORES, CHOSEN = "scores", "chosen"

_PATH = re.compile(r"<([^<>#@]+)(?:#([1-9][0-9]{0,8}))?(?:@(\w+))??(?:@(state|choice|gradient|parameter))?>")
_COUNTER = re.compile(r"(?<=[^.\d])\d+(\.\d+)?")


class Step(NamedTuple):
    name: str
    call: int | None = None  # The number of the call, from 1. It is None if the name has only one call.
    precision: str = ""
    kind: Kind = ""

    @property
    def identity(self) -> tuple[str, int]:
        """What makes it the same step in another run."""
        return self.name, self.call or 1

    @property
    def is_backward(self) -> bool:
        """Whether the backward pass took this step."""
        return self.kind in ("gradient", "parameter") and self.name != RESULT

    @property
    def source(self) -> "Step":
        """For a step of the backward pass, the step or the parameter that it is the gradient of."""
        return Step(self.name.rpartition(".")[0], self.call)

    @property
    def series(self) -> str:
        """The name without its counters, so that step1 and step2 are like two calls of step. h.1 is a module's name."""
        return _COUNTER.sub("", self.name)

    @property
    def title(self) -> str:
        return f"{self.name}#{self.call}" if self.call else self.name

    @property
    def path(self) -> str:
        escaped = self._replace(name=re.sub("[%<>#@]", lambda found: quote(found[0]), self.name))
        return f"<{'@'.join(filter(None, (escaped.title, self.precision, self.kind)))}>"

    def path_of(self, inner: str) -> str:
        """Return the path in the trace of what lies at `inner` in this step's output."""
        return joined_path(self.path, inner)


class StepValue(NamedTuple):
    step: Step
    leaves: Sequence[Leaf]  # Their paths begin with the step's.


def is_trace(value: Value) -> bool:
    return value.leaves[0].kind == "trace"


def split_step(path: str) -> tuple[Step | None, str]:
    """Return the step that a path lies in, if it lies in one, and the rest of the path."""
    if not path.startswith("<") or not (found := _PATH.match(path)):
        return None, path
    name, call, precision, kind = found.groups("")
    step = Step(unquote(name), int(call) if call else None, precision, cast(Kind, kind))
    return step, path[found.end() :].removeprefix(".")


def step_named(title: str) -> Step:
    """Return the step that a user writes as h.3, or as h.3#2."""
    found = re.fullmatch(r"(.+)#([1-9][0-9]{0,8})", title)
    return Step(found[1], int(found[2])) if found else Step(title)


def step_of(path: str) -> Step | None:
    return split_step(path)[0]


def steps_of(trace: Value) -> list[StepValue]:
    found: list[tuple[Step, list[Leaf]]] = []
    for leaf in trace.leaves[1:]:
        if found and leaf.path.startswith(found[-1][1][0].path):
            found[-1][1].append(leaf)
        elif step := step_of(leaf.path):
            found.append((step, [leaf]))
    return [StepValue(*one) for one in found]


def placed(step: Step, leaves: Iterable[Leaf]) -> StepValue:
    """Return a step that holds the leaves of a value, or those of another step."""
    root = step.path
    return StepValue(step, [leaf._replace(path=joined_path(root, split_step(leaf.path)[1])) for leaf in leaves])


def trace_of(steps: Sequence[StepValue]) -> Value:
    """The last of `steps` is the result, which the shape of the root does not count."""
    return value_of([container("", "trace", (len(steps) - 1,)), *(leaf for one in steps for leaf in one.leaves)])


def distinct_bytes(leaves: Iterable[Leaf]) -> int:
    """Return the size of leaves in a trace, where identical ones are stored once."""
    return sum({leaf.content: leaf.nbytes for leaf in leaves}.values())
