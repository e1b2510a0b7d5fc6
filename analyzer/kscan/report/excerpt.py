"""Lay out source lines with the marks that go under them."""

from __future__ import annotations

from typing import NamedTuple

from kscan.findings import Finding, Related
from kscan.report.escape import printable

_MOST_LINES = 6
_WIDEST_LINE = 160
_CONTEXT = 40  # characters kept before the mark when a line is cut


class MarkedLine(NamedTuple):
    number: int
    text: str
    indent: int  # terminal cells before the mark
    width: int  # and under it


def marked_lines(span: Finding | Related) -> list[MarkedLine]:
    lines = []
    for number, raw in enumerate(span.source.split("\n")[:_MOST_LINES], span.line):
        text = printable(raw.rstrip())
        if not text:
            continue
        start = span.column - 1 if number == span.line else len(text) - len(text.lstrip())
        end = span.end_column - 1 if number == span.end_line else len(text)
        if len(text) > _WIDEST_LINE:
            text, start, end = _cut(text, start, end)
        indent = _cells(text[:start])
        lines.append(MarkedLine(number, text.expandtabs(4), indent, max(1, _cells(text[:end]) - indent)))
    return lines


def _cut(text: str, start: int, end: int) -> tuple[str, int, int]:
    first = 0 if end <= _WIDEST_LINE else max(0, start - _CONTEXT)
    last = first + _WIDEST_LINE
    head, tail = "..." if first else "", "..." if last < len(text) else ""
    shift = len(head) - first
    return head + text[first:last] + tail, start + shift, min(end, last) + shift


def _cells(text: str) -> int:
    text = text.expandtabs(4)
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
