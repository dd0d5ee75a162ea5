"""Lay out a report as Markdown for a comment or a job summary on GitHub."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from snapshot.project.node_ids import without_parameters
from snapshot.report.change import Change
from snapshot.report.overview import (
    Group,
    Report,
    Sides,
    groups_of,
    hardware_of,
    hardware_table,
    not_updated,
    not_updated_texts,
    states_text,
)
from snapshot.text import counted, cut, listed, some, visible

# GitHub allows 65,536 characters. These limits are in bytes, and leave room for the closing lines and a bot's text.
_BYTES, _TABLE_BYTES = 62_000, 36_000
_DETAIL_LINES, _WIDTH, _COMMAND = 40, 200, 1_000
_ROWS, _ROWS_OF_A_TEST, _MEMBERS, _HARDWARE_ROWS = 100, 10, 10, 20
# Matches text that neither Markdown nor GitHub treats specially.
_PLAIN = re.compile(r"(?!.*gh-\d)(?:[a-z0-9 ,;%()+='-]|[.:] |(?<=\d)[._]\d)*", re.ASCII | re.IGNORECASE)
# The characters to escape. Markdown is still parsed inside an inline tag, but not inside a block of HTML.
_INLINE = r"[^\w ,()=+%/-]|(?<![^\W_])_|_(?![^\W_])"
_IN_BLOCKS = r"[&<>`|@#]|(?<=\])\("


def report_lines(report: Report) -> Iterator[str]:
    sides = report.sides
    if not report.changes:
        yield f"### {sides.title}: no changes\n\nComparing {_code(sides.old)} with {_code(sides.new)}{sides.scope}."
        return
    groups = _with_room_for_each_test(groups_of(report.changes))
    rows = _fitting((_row(group, sides) for group in groups[:_ROWS]), _TABLE_BYTES)
    top = "\n".join([*_head(report), "", "| golden | hardware | change | what moved |", "| --- " * 4 + "|", *rows, ""])
    steps = [f"- {step.purpose}: {_code(step.command, _COMMAND)}" for step in sides.next_steps(report.changes)]
    room = _BYTES - len("".join([top, *steps]).encode())
    blocks = _fitting((_details_block(group, sides) for group in groups[: len(rows)]), room)
    yield from (top, *blocks)
    yield from _left_out(sides, [one for group in groups[len(rows) :] for one in group], len(rows) - len(blocks))
    yield from steps


def _with_room_for_each_test(groups: Iterable[Group]) -> list[Group]:
    """Move all but the first rows of a test behind those of the other tests. A suspicious row keeps its place."""
    seen: Counter[tuple[str, str]] = Counter()
    first: list[Group] = []
    later: list[Group] = []
    for group in groups:
        test = group[0].place.file, without_parameters(group[0].key.test)
        seen[test] += 1
        (first if seen[test] <= _ROWS_OF_A_TEST or group[0].flags else later).append(group)
    return first + later


def _fitting(lines: Iterable[str], room: int) -> list[str]:
    taken = []
    for line in lines:
        room -= len(line.encode()) + 1
        if room < 0:
            break
        taken.append(line)
    return taken


def _head(report: Report) -> Iterator[str]:
    changes, sides = report.changes, report.sides
    yield f"### {sides.title}: {_text(sides.counts_text(changes))}\n"
    states = states_text(changes)
    yield f"{f'**{states}.** ' if states else ''}Comparing {sides.text(_code)}."
    table = {} if sides.labels else hardware_table(changes)
    if len(table) > 1:
        headings = ["hardware", *next(iter(table.values()))]
        yield f"\n| {' | '.join(headings)} |\n{'| --- ' * len(headings)}|"
        for hardware, counts in islice(table.items(), _HARDWARE_ROWS):
            yield f"| {_code(hardware)} | {' | '.join(f'{count:,}' if count else '' for count in counts.values())} |"
        if len(table) > _HARDWARE_ROWS:
            yield f"| and {len(table) - _HARDWARE_ROWS:,} more |"
    if behind := not_updated_texts(changes, _code):
        yield f"\n**Not updated:** {some(behind)}"


def _row(group: Group, sides: Sides) -> str:
    """The figures of a row are those of its first change."""
    first, dtypes = group.lead, some(sorted({one.dtype for one in group}))
    golden = [_code(f"{first.place.file}::{group.test}".removesuffix("::")), _code(f"{group.name} [{dtypes}]".lstrip())]
    if len(group) > 1:
        golden.append(f"**{len(group):,} alike**")
    hardware = [some(list(map(_code, hardware_of(group))), "<br>")]
    if behind := not_updated(group):
        hardware.append(f"not updated on {some(list(map(_code, behind)))}")
    size = [_text(sides.label(first.kind)), first.size_text(), group.least_text()]
    moved = [f"**suspicious:** {_text(first.flags_text())}"] if first.flags else []
    moved += first.summary.text(_code, _text), first.diagnosis_text(_code, _text)
    moved += map(_text, [first.layer_runs, *group.remarks(lambda one: one.notes)])
    return f"| {' | '.join('<br>'.join(filter(None, cell)) for cell in (golden, hardware, size, moved))} |"


def _details_block(group: Group, sides: Sides) -> str:
    first, *others = group
    lines = [*first.remarks(), *first.details]
    if len(lines) > _DETAIL_LINES:
        lines[_DETAIL_LINES:] = [f"... {counted(len(lines) - _DETAIL_LINES, 'more line')} left out"]
    if others:
        lines += "", "alike:", *listed(list(map(_member_line, others)), _MEMBERS)
    where = f" on {' and '.join(first.hardware)}" if first.hardware else ""
    title = _escaped(cut(first.title + where, _WIDTH), _IN_BLOCKS)
    summary = f"{sides.label(first.kind)} <code>{title}</code>" + (f" and {len(others):,} alike" if others else "")
    body = "\n".join(_escaped(cut(line, _WIDTH), _IN_BLOCKS) for line in lines)
    return f"<details><summary>{summary}</summary>\n\n<pre>{body}</pre>\n\n</details>\n"


def _member_line(change: Change) -> str:
    key, size = change.key, change.size_text() or change.summary.words
    return visible(f"  {key.test} {key.name} [{change.dtype}] on {' and '.join(change.hardware)}: {size}")


def _left_out(sides: Sides, rest: Sequence[Change], bare_rows: int) -> Iterator[str]:
    parts = []
    if rest:
        totals = filter(None, [sides.counts_text(rest), states_text(rest)])
        parts.append(f"{counted(len(rest), 'more change')} ({_text('; '.join(totals))})")
    if bare_rows:
        parts.append(f"the details of the last {counted(bare_rows, 'row')}")
    if parts:
        yield f"**Left out** to fit a comment: {' and '.join(parts)}. `--format html` lists more.\n"


def _text(text: str) -> str:
    """Return the text as it is if it is plain. Otherwise it may hold a user's text, so format it as code."""
    return cut(text, 2 * _WIDTH) if _PLAIN.fullmatch(text) else _code(text)


def _code(text: str, width: int = _WIDTH) -> str:
    """Format text as code, where GitHub makes no mentions or links. Escape whatever would end the span or the cell."""
    text = cut(visible(text), width)
    if not re.search(r"[<>`|@\\]", text):
        return f"`{text}`"
    # The <wbr> after @ stops GitHub from turning an e-mail address into a link.
    return f"<code>{_escaped(text, _INLINE).replace('&#64;', '&#64;<wbr>')}</code>"


def _escaped(text: str, special: str) -> str:
    return re.sub(special, lambda match: f"&#{ord(match[0])};", text)
