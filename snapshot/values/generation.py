"""Generated text, with the tokens and log-probabilities that tell noise from a regression."""

import operator
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np

from snapshot.errors import OptionError
from snapshot.values.from_transformers import sequences_of

# The element type and the number of axes of each list.
_LISTS: dict[str, tuple[type, int]] = {
    "tokens": (int, 1),
    "logprobs": (float, 1),
    "top_tokens": (int, 2),
    "top_logprobs": (float, 2),
}
FIELDS = ("text", "seed", "sampled", *_LISTS)


@dataclass(frozen=True)
class Generation:
    """One generated sequence. Each list has one entry for each token, and may be given as an array or a tensor.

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
        if self.seed is not None:
            object.__setattr__(self, "seed", _whole_number("a Generation's seed", self.seed))
        if self.sampled not in (True, False):
            raise OptionError(f"a Generation's sampled must be True or False, not {self.sampled!r}")
        lengths = {}
        for field, (element, axes) in _LISTS.items():
            if (given := getattr(self, field)) is not None:
                try:
                    object.__setattr__(self, field, _to_lists(given, element, axes))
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

    @classmethod
    def from_transformers(
        cls,
        output: Any,
        tokenizer: Any,
        *,
        sampled: bool | None = None,
        seed: int | None = None,
        prompt_length: int | None = None,
        top: int = 5,
        end_tokens: int | Sequence[int] | None = None,
    ) -> list[Self]:
        """Read each sequence of `model.generate(..., return_dict_in_generate=True, output_scores=True)`.

        Each Generation holds the new tokens, without prompt or padding, and the `top` candidates of each step.
        `sampled` is inferred from the scores unless it is given. An output without scores or logits gives text
        and tokens only, and those of a decoder-only model include the prompt unless `prompt_length` is given.
        `end_tokens` are the ids at which generate() ended a sequence. They are inferred unless they are given.

        Give `sampled` if sampling always drew the best token or used beams, or if greedy search ran under a constraint
        or a penalty. Give `end_tokens` if a sampled batch stops at an ordinary token, such as a line break, or is
        padded with its end token. Without them, padding in a greedy batch that the model would have chosen anyway
        counts as its choice.

        Under top-p, `output_logits=True` is steadier than the scores, since noise can move a token into the nucleus and
        so change all other scores.
        """
        ends = None
        if end_tokens is not None:
            given = end_tokens if isinstance(end_tokens, list | tuple) else [end_tokens]
            ends = {_whole_number("each of end_tokens", token, least=0) for token in given}
        if prompt_length is not None:
            prompt_length = _whole_number("prompt_length", prompt_length, least=0)
        found = sequences_of(output, tokenizer, sampled, prompt_length, _whole_number("top", top, least=1), ends)
        return [cls(**fields, seed=seed) for fields in found]

    def stored_fields(self) -> dict[str, object]:
        """Return the fields that are stored, with the lists as arrays."""
        fields: dict[str, object] = {"text": self.text, "sampled": bool(self.sampled)}
        if self.seed is not None:
            fields["seed"] = self.seed
        for field, (element, axes) in _LISTS.items():
            if (given := getattr(self, field)) is not None:
                array = np.array(given, np.float64 if element is float else np.int64)
                fields[field] = array if given else array.reshape((0,) * axes)
        return fields


def _whole_number(name: str, given: object, least: int | None = None) -> int:
    if isinstance(given, bool) or not isinstance(given, Integral) or (least is not None and int(given) < least):
        raise OptionError(f"{name} must be a whole number{'' if least is None else f' from {least} on'}, not {given!r}")
    return int(given)


def _to_lists(given: Any, element: type, axes: int) -> Any:
    if isinstance(given, str):
        raise TypeError("it has text")
    if not axes:
        return float(given) if element is float else _token(given)
    items = given.tolist() if hasattr(given, "tolist") else given
    return [_to_lists(item, element, axes - 1) for item in items]


def _token(given: Any) -> int:
    if not -(2**63) <= (token := operator.index(given)) < 2**63:
        raise ValueError("a token must fit 64 bits")
    return token
