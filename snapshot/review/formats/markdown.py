"""Render changes as Markdown for a comment or a job summary on GitHub."""

import re
from collections.abc import Iterable, Iterator

from snapshot.review import phrases
from snapshot.review.change import Change
from snapshot.review.ranking import Diff
from snapshot.text import counted, visible

SHOWN_IN_FULL = 100  # The most rows in the table.

# GitHub allows 65,536 characters. These limits are in bytes, and leave room for the closing lines and a bot's text.
_BYTES, _TABLE_BYTES = 62_000, 36_000
_DETAIL_LINES, _WIDTH = 40, 200
# Matches text that neither Markdown nor GitHub treats specially.
_PLAIN = re.compile(r"(?!.*gh-\d)(?:[a-z0-9 ,;%()+='-]|[.:] |(?<=\d)[._]\d)*", re.ASCII | re.IGNORECASE)
# The characters to escape. Markdown is still parsed inside an inline tag, but not inside a block of HTML.
_INLINE = r"[^\w ,()=+%/-]|(?<![^\W_])_|_(?![^\W_])"
_IN_BLOCKS = r"[&<>`|@#]|(?<=\])\("


def markdown_report(diff: Diff) -> str:
    head = "".join(f"{line}\n" for line in _head(diff))
    if not diff.changes:
        return head
    shown = [change for change in diff.changes if change.details]
    rows = _fitting((_row(change, diff) for change in shown), _TABLE_BYTES)
    table = "\n| golden | hardware | change | what moved |\n| --- | --- | --- | --- |\n" + "".join(rows) + "\n"
    room = _BYTES - len((head + table).encode())
    blocks = _fitting((_details_block(change, diff) for change in shown[: len(rows)]), room)
    return head + table + "".join(blocks) + "".join(f"{line}\n" for line in _left_out(diff, len(rows), len(blocks)))


def _fitting(pieces: Iterable[str], room: int) -> list[str]:
    taken = []
    for piece in pieces:
        room -= len(piece.encode())
        if room < 0:
            break
        taken.append(piece)
    return taken


def _head(diff: Diff) -> Iterator[str]:
    changes, labels = diff.changes, diff.sides.labels
    old, new = _code(diff.sides.old), _code(diff.sides.new)
    if not changes:
        yield f"### Goldens: no changes\n\nComparing {old} with {new}{diff.sides.scope}."
        return
    yield f"### Goldens: {_text(phrases.counts_text(changes, labels))}\n"
    weights = phrases.weights_text(changes)
    yield f"{f'**{weights}.** ' if weights else ''}Comparing {old} (golden) with {new} (actual){diff.sides.scope}."
    if not labels:
        each = phrases.by_hardware(changes).items()
        yield f"\n- Hardware: {phrases.some([f'`{name}` ({phrases.counts_text(own, None)})' for name, own in each])}"
    if behind := phrases.not_updated(changes):
        yield f"- **Not updated:** {phrases.some([f'`{hardware}` ({count})' for hardware, count in behind.items()])}"


def _row(change: Change, diff: Diff) -> str:
    hardware = [_code(change.place.hardware)]
    if change.not_updated:
        hardware.append(f"not updated on {phrases.some([_code(other) for other in change.not_updated])}")
    kind = [_text(phrases.label(change.kind, diff.sides.labels)), phrases.size_text(change)]
    moved = [f"**suspicious:** {_text(phrases.flags_text(change))}"] if change.flags else []
    if change.weight:
        moved.append(f"{f'{_code(change.weight.path)}: ' if change.weight.path else ''}{_text(change.weight.summary)}")
    else:
        moved.append(_text(change.form))
    if change.details and change.details.looks_like:
        moved.append(f"looks like: {_text(change.details.looks_like)}")
    name = [_code(f"{change.place.file}::{change.key.test}"), _code(f"{change.key.name} [{change.dtype}]")]
    cells = name, hardware, kind, [*moved, *map(_text, change.notes[:4])]
    return f"| {' | '.join('<br>'.join(filter(None, cell)) for cell in cells)} |\n"


def _details_block(change: Change, diff: Diff) -> str:
    lines = [*phrases.remarks(change), *(change.details.lines if change.details else ())] or [
        phrases.summary_text(change)
    ]
    if len(lines) > _DETAIL_LINES:
        lines[_DETAIL_LINES:] = [f"... {counted(len(lines) - _DETAIL_LINES, 'more line')} left out"]
    title = _escaped(phrases.cut(f"{phrases.golden_title(change)} on {change.place.hardware}", _WIDTH), _IN_BLOCKS)
    body = "\n".join(_escaped(phrases.cut(line, _WIDTH), _IN_BLOCKS) for line in lines)
    kind = phrases.label(change.kind, diff.sides.labels)
    return f"<details><summary>{kind} <code>{title}</code></summary>\n\n<pre>{body}</pre>\n\n</details>\n\n"


def _left_out(diff: Diff, rows: int, blocks: int) -> Iterator[str]:
    parts = []
    if rest := diff.changes[rows:]:
        totals = filter(None, [phrases.counts_text(rest, diff.sides.labels), phrases.weights_text(rest)])
        parts.append(f"{counted(len(rest), 'more change')} ({_text('; '.join(totals))})")
    if blocks < rows:
        parts.append(f"the details of the last {counted(rows - blocks, 'row')}")
    if parts:
        yield f"**Left out** to fit a comment: {' and '.join(parts)}. `snapshot diff` with `--format text` lists all."


def _text(text: str) -> str:
    """Return the text as it is if it is plain. Otherwise it may hold a user's text, so format it as code."""
    return phrases.cut(text, 2 * _WIDTH) if _PLAIN.fullmatch(text) else _code(text)


def _code(text: str) -> str:
    """Format text as code, where GitHub makes no mentions or links. Escape whatever would end the span or the cell."""
    text = phrases.cut(visible(text), _WIDTH)
    if not re.search(r"[<>`|@\\]", text):
        return f"`{text}`"
    # The <wbr> after @ stops GitHub from turning an e-mail address into a link.
    return f"<code>{_escaped(text, _INLINE).replace('&#64;', '&#64;<wbr>')}</code>"


def _escaped(text: str, special: str) -> str:
    return re.sub(special, lambda match: f"&#{ord(match[0])};", text)
