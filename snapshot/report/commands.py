"""Write a command that the user can paste into this system's shell."""

import re
import shlex
import sys

from snapshot.text import visible


def command_line(*words: str) -> str:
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
