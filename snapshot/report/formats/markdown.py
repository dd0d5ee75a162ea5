"""Render changes as Markdown for a comment or a job summary on GitHub."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from snapshot.project.node_ids import without_parameters
from snapshot.report import phrases
from snapshot.report.change import Change
from snapshot.report.ranking import Diff, groups_of
from snapshot.text import counted, listed, visible

SHOWN_IN_FULL = 100  # The most rows in the table.

# GitHub allows 65,536 characters. These limits are in bytes, and leave room for the closing lines and a bot's text.
_BYTES, _TABLE_BYTES = 62_000, 36_000
_DETAIL_LINES, _WIDTH = 40, 200
_MEMBERS, _HARDWARE_ROWS, _ROWS_OF_A_TEST = 10, 20, 10
# Matches text that neither Markdown nor GitHub treats specially.
_PLAIN = re.compile(r"(?!.*gh-\d)(?:[a-z0-9 ,;%()+='-]|[.:] |(?<=\d)[._]\d)*", re.ASCII | re.IGNORECASE)
# The characters to escape. Markdown is still parsed inside an inline tag, but not inside a block of HTML.
_INLINE = r"[^\w ,()=+%/-]|(?<![^\W_])_|_(?![^\W_])"
_IN_BLOCKS = r"[&<>`|@#]|(?<=\])\("


def markdown_report(diff: Diff) -> str:
    head = "".join(f"{line}\n" for line in _head(diff))
    if not diff.changes:
        return head
    groups = _fairly(groups_of(diff.changes))
    rows = _fitting((_row(group, diff) for group in groups[:SHOWN_IN_FULL]), _TABLE_BYTES)
    table = "\n| golden | hardware | change | what moved |\n| --- | --- | --- | --- |\n" + "".join(rows) + "\n"
    room = _BYTES - len((head + table).encode())
    blocks = _fitting((_details_block(group, diff) for group in groups[: len(rows)]), room)
    rest = [change for group in groups[len(rows) :] for change in group]
    return head + table + "".join(blocks) + _left_out(diff, rest, len(rows) - len(blocks))


def _fairly(groups: Sequence[list[Change]]) -> list[list[Change]]:
    """Move a test's many findings behind those of the other tests, so that it cannot crowd them out of the table."""
    seen: Counter[tuple[str, str]] = Counter()
    first: list[list[Change]] = []
    later: list[list[Change]] = []
    for group in groups:
        seen[test := (group[0].place.file, without_parameters(group[0].key.test))] += 1
        (first if seen[test] <= _ROWS_OF_A_TEST or group[0].flags else later).append(group)
    return first + later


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
    table = {} if labels else phrases.hardware_table(changes)
    if len(table) > 1:
        headings = ["hardware", *next(iter(table.values()))]
        yield f"\n| {' | '.join(headings)} |\n{'| --- ' * len(headings)}|"
        for hardware, counts in islice(table.items(), _HARDWARE_ROWS):
            yield f"| {_code(hardware)} | {' | '.join(f'{count:,}' if count else '' for count in counts.values())} |"
        if len(table) > _HARDWARE_ROWS:
            yield f"| and {len(table) - _HARDWARE_ROWS:,} more |"
    if behind := phrases.not_updated(changes):
        yield f"\n**Not updated:** {phrases.some([f'`{hardware}` ({count})' for hardware, count in behind.items()])}"


def _row(group: Sequence[Change], diff: Diff) -> str:
    """Return the row of alike changes. Its figures are those of the first, which is the largest."""
    change, (test, name) = group[0], phrases.group_title(group)
    dtypes = phrases.some(sorted({one.dtype for one in group}))
    golden = [_code(f"{change.place.file}::{test}".removesuffix("::")), _code(f"{name} [{dtypes}]".lstrip())]
    hardware = [phrases.some([_code(one) for one in phrases.by_hardware(group) if one], "<br>")]
    if behind := phrases.not_updated(group):
        hardware.append(f"not updated on {phrases.some([_code(other) for other in behind])}")
    kind = [
        _text(phrases.label(change.kind, diff.sides.labels)),
        phrases.verdict_text(change),
        phrases.least_text(group),
    ]
    if len(group) > 1:
        golden.append(f"**{len(group):,} alike**" + (f": {spread}" if (spread := phrases.spread_text(group)) else ""))
    moved = [f"**suspicious:** {_text(phrases.flags_text(change))}"] if change.flags else []
    moved += phrases.summary_text(change, _code, _text), phrases.hint_text(change, _code, _text)
    notes = [change.details.in_order if change.details else "", *phrases.group_remarks(group, phrases.notes)]
    cells = golden, hardware, kind, [*moved, *map(_text, notes)]
    return f"| {' | '.join('<br>'.join(filter(None, cell)) for cell in cells)} |\n"


def _details_block(group: Sequence[Change], diff: Diff) -> str:
    change, *others = group
    details = change.details.lines if change.details else ()
    lines = [*phrases.remarks(change), *details] or [phrases.summary_text(change)]
    if len(lines) > _DETAIL_LINES:
        lines[_DETAIL_LINES:] = [f"... {counted(len(lines) - _DETAIL_LINES, 'more line')} left out"]
    if others:
        lines += "", "alike:", *listed([_member_line(other) for other in others], _MEMBERS)
    where = f" on {change.place.hardware}" if change.place.hardware else ""
    title = _escaped(phrases.cut(phrases.golden_title(change) + where, _WIDTH), _IN_BLOCKS)
    body = "\n".join(_escaped(phrases.cut(line, _WIDTH), _IN_BLOCKS) for line in lines)
    kind = phrases.label(change.kind, diff.sides.labels)
    more = f" and {len(others):,} alike" if others else ""
    return f"<details><summary>{kind} <code>{title}</code>{more}</summary>\n\n<pre>{body}</pre>\n\n</details>\n\n"


def _member_line(change: Change) -> str:
    size = phrases.verdict_text(change) or change.form
    return visible(f"  {change.key.test} {change.key.name} [{change.dtype}] on {change.place.hardware}: {size}")


def _left_out(diff: Diff, rest: Sequence[Change], bare_rows: int) -> str:
    parts = []
    if rest:
        totals = filter(None, [phrases.counts_text(rest, diff.sides.labels), phrases.weights_text(rest)])
        parts.append(f"{counted(len(rest), 'more change')} ({_text('; '.join(totals))})")
    if bare_rows:
        parts.append(f"the details of the last {counted(bare_rows, 'row')}")
    if not parts:
        return ""
    return f"**Left out** to fit a comment: {' and '.join(parts)}. `snapshot diff` with `--format text` lists all.\n"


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
