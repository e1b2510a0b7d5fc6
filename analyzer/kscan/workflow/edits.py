"""Apply edits to a file's bytes, and keep every other byte."""

from __future__ import annotations

from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Iterable

from kscan.findings import Edit, Finding
from kscan.source import SourceText, decode


def compatible(findings: Iterable[Finding]) -> tuple[list[Finding], dict[str, set[Edit]]]:
    """The findings whose fixes can be applied together, each whole, and their edits by file."""
    chosen = []
    edits: dict[str, set[Edit]] = defaultdict(set)
    for finding in findings:
        if not any(_clash(edit, other) for edit in finding.fix for other in edits.get(edit.path, ())):
            chosen.append(finding)
            for edit in finding.fix:
                edits[edit.path].add(edit)
    return chosen, edits


def _clash(first: Edit, second: Edit) -> bool:
    if first == second:  # two fixes can share a widened declaration, but not one half of a cast
        return first.text.count("(") != first.text.count(")")
    return _start(first) <= _end(second) and _start(second) <= _end(first)


def _start(edit: Edit) -> tuple[int, int]:
    return edit.line, edit.column


def _end(edit: Edit) -> tuple[int, int]:
    return edit.end_line, edit.end_column


def apply(data: bytes, edits: Iterable[Edit]) -> bytes:
    source = SourceText(decode(data))
    pieces, position = [], 0
    for edit in sorted(edits, key=lambda edit: (_start(edit), _end(edit), edit.text)):
        start = source.offset(*_start(edit))
        line_end = source.text.find("\n", start)
        newline = "\r\n" if line_end > 0 and source.text[line_end - 1] == "\r" else "\n"
        pieces += [source.text[position:start], edit.text.replace("\r\n", "\n").replace("\n", newline)]
        position = source.offset(*_end(edit))
    text = "".join([*pieces, source.text[position:]])
    return BOM_UTF8 * data.startswith(BOM_UTF8) + text.encode(errors="surrogateescape")
