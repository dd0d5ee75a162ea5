"""Helpers for escaping, quoting, encoding, matching and laying out text."""

import fnmatch
import json
import re
import shlex
import sys
from collections.abc import Sequence
from decimal import Decimal
from functools import cache
from os.path import commonprefix
from typing import Literal, Self

# The listing beside a store must be the same on every Python. So these are fixed ranges: the answer of
# str.isprintable changes with Python's Unicode version.
_INVISIBLE = (
    r"[\x00-\x1f\x7f-\xa0\xad\u034f\u061c\u115f\u1160\u1680\u180e\u2000-\u200f\u2028-\u202f\u205f-\u206f"
    r"\u3000\u3164\ud800-\udfff\ufe00-\ufe0f\ufeff\uffa0\ufff9-\ufffb\ufffe\uffff\U000e0000-\U000e01ef]"
)
_NAMED = 8

Style = Literal["heading", "caution", "alarm"]


class Styled(str):
    """A line that a terminal emphasises. Everywhere else it is an ordinary string."""

    style: Style

    def __new__(cls, text: str, style: Style) -> Self:
        line = super().__new__(cls, text)
        line.style = style
        return line


def visible(text: str) -> str:
    """Return the text as one line, with control, invisible and surrogate characters written as escapes."""
    if text.isascii() and text.isprintable():
        return text
    return re.sub(_INVISIBLE, lambda match: match[0].encode("unicode_escape").decode(), text)


def visible_lines(text: str) -> str:
    """Escape text as `visible` does, but keep its line breaks."""
    return "\n".join(map(visible, text.split("\n")))


def quoted(text: str, limit: int | None = None) -> str:
    """Return the text in double quotes, cut at `limit` characters. Escaping keeps different texts distinct."""
    shown = visible(text[:limit].replace("\\", "\\\\").replace('"', '\\"'))
    return f'"{shown}"' + ("..." if limit is not None and len(text) > limit else "")


def command_line(*words: str) -> str:
    """Write a command that the user can paste into this system's shell."""
    quote = _quoted_for_windows if sys.platform == "win32" else shlex.quote
    return " ".join(quote(visible(word)) for word in words)


def _quoted_for_windows(word: str) -> str:
    """Quote a word for cmd.exe, which knows only double quotes. PowerShell reads them alike, unless there is a % or $.

    Those two start a variable even between quotes. So each goes outside them, where a quote follows it and not a name.
    """
    if re.fullmatch(r"[\w./:+-]+", word, re.ASCII):
        return word
    # Backslashes are doubled only before a quote. A doubled quote stands for one, and keeps cmd.exe inside the quotes.
    escaped = re.sub(r'(\\+)(?=["%$]|\Z)', r"\1\1", word).replace('"', '""')
    return '"' + re.sub(r"[%$]+", r'"\g<0>"', escaped) + '"'


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(lines: Sequence[str], most: int = 20) -> list[str]:
    """Return the first `most` lines, followed by a count of those left out."""
    return [*lines[:most], *([f"  and {len(lines) - most:,} more"] if len(lines) > most else [])]


def first_few(names: Sequence[str], most: int, separator: str = ", ") -> str:
    return separator.join([*names[:most], *["..."] * (len(names) > most)])


def some(names: Sequence[str], separator: str = ", ") -> str:
    """Return the first few names, and a count of the others."""
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return separator.join(names[:_NAMED]) + more


def cut(text: str, width: int) -> str:
    """Shorten the text by removing its middle, since long names tend to differ at their ends."""
    return text if len(text) <= width else f"{text[: width * 2 // 3]}...{text[-(width // 3 - 3) :]}"


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def decode(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


# With ASCII escapes, reading the JSON back would join two lone surrogates into one character.
_JSON = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False)


def to_json(data: object) -> bytes:
    return encode(_JSON.encode(data))


def matches(pattern: str, text: str) -> bool:
    """Return whether the whole text matches a pattern in which only * is a wildcard."""
    return _compiled(pattern).fullmatch(text) is not None


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    # fnmatch's expressions do not backtrack, however many stars there are.
    return re.compile(fnmatch.translate(re.sub(r"[\[?]", r"[\g<0>]", pattern)))


def shared_start(first: str, second: str) -> str:
    """Return the text that both begin with."""
    return commonprefix([first, second])  # noqa: RUF071


def table(columns: Sequence[Sequence[str]]) -> list[str]:
    """Lay out columns of cells as lines."""
    widths = [max(map(len, column)) for column in columns]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in zip(*columns, strict=True)]


def size_text(nbytes: int) -> str:
    """Return a size like "172 kB"."""
    for unit, size in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if nbytes >= size:
            return f"{nbytes / size:.{int(nbytes < 10 * size)}f} {unit}"
    return counted(nbytes, "byte")


def share_text(share: float) -> str:
    """Return a share like "3.1%", or "0.000012%" without an exponent."""
    return f"{Decimal(f'{100 * share:.2g}'):,f}%"
