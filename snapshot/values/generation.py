"""Generated text, with the tokens and log-probabilities that tell noise from a regression."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from snapshot.errors import OptionError

# The element type and the number of axes of each list.
_LISTS: dict[str, tuple[Callable[[Any], Any], int]] = {
    "tokens": (operator.index, 1),
    "logprobs": (float, 1),
    "top_tokens": (operator.index, 2),
    "top_logprobs": (float, 2),
}
PARTS = ("text", "seed", "sampled", *_LISTS)


@dataclass(frozen=True)
class Generation:
    """One generated sequence. The lists have one entry for each token; arrays and tensors do as well.

    Text and tokens must equal the golden's. Log-probabilities are compared as numbers, up to the first
    token that diverges. `top_tokens` and `top_logprobs` hold the likeliest candidates at each step.
    """

    text: str
    _: KW_ONLY
    tokens: Sequence[int] | None = None
    logprobs: Sequence[float] | None = None
    top_tokens: Sequence[Sequence[int]] | None = None
    top_logprobs: Sequence[Sequence[float]] | None = None
    seed: int | None = None
    sampled: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.text, str):
            raise OptionError(f"a Generation's text must be a str, not {type(self.text).__name__}")
        lengths = {}
        for field, (element, axes) in _LISTS.items():
            if (given := getattr(self, field)) is not None:
                try:
                    object.__setattr__(self, field, _plain(given, element, axes))
                except (TypeError, ValueError) as error:
                    wanted = "list of " * axes + ("floats" if element is float else "integers")
                    raise OptionError(f"a Generation's {field} must be a {wanted}: {error}") from None
                lengths[field] = len(getattr(self, field))
        if len(set(lengths.values())) > 1:
            found = ", ".join(f"{length} {field}" for field, length in lengths.items())
            raise OptionError(f"a Generation needs one entry for each token in each list, but has {found}")
        if (self.top_tokens is None) != (self.top_logprobs is None):
            raise OptionError("a Generation needs top_tokens and top_logprobs together")
        widths = {len(row) for rows in (self.top_tokens, self.top_logprobs) for row in rows or ()}
        if len(widths) > 1 or 0 in widths:
            raise OptionError("a Generation's top lists need the same number of candidates at every step")

    def parts(self) -> dict[str, object]:
        """What is stored of it."""
        import numpy as np

        parts: dict[str, object] = {"text": self.text, "sampled": bool(self.sampled)}
        if self.seed is not None:
            parts["seed"] = self.seed
        for field, (element, axes) in _LISTS.items():
            if (given := getattr(self, field)) is not None:
                array = np.array(given, np.float64 if element is float else np.int64)
                parts[field] = array if given else array.reshape((0,) * axes)
        return parts


def _plain(given: Any, element: Callable[[Any], Any], axes: int) -> Any:
    if not axes:
        return element(given)
    items = given.tolist() if hasattr(given, "tolist") else given
    return [_plain(item, element, axes - 1) for item in items]
