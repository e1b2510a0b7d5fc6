"""Choose edits that go together, and apply them to a file's bytes, keeping every other byte."""

from __future__ import annotations

from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Iterable, Sequence

from kscan.findings import Edit, Finding
from kscan.source import SourceText, decode


def compatible(findings: Sequence[Finding]) -> tuple[list[Finding], dict[str, set[Edit]]]:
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
    """Two fixes can share an edit, and can each add a statement at one edit."""
    add_statements = all(_start(edit) == _end(edit) and edit.text[-1:].isspace() for edit in (first, second))
    return first != second and not add_statements and _start(first) <= _end(second) and _start(second) <= _end(first)


def _start(edit: Edit) -> tuple[int, int]:
    return edit.line, edit.column


def _end(edit: Edit) -> tuple[int, int]:
    return edit.end_line, edit.end_column


def moved_line(line: int, edits: Iterable[Edit]) -> int:
    """Where a line of a file is after these edits to it."""
    earlier = (edit for edit in edits if _end(edit) <= (line, 1) or (edit.line == line and edit.text.count("\n")))
    return line + sum(edit.text.count("\n") - (edit.end_line - edit.line) for edit in earlier)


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
