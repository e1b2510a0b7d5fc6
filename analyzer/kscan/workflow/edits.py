"""Apply edits to a file's bytes, and keep every other byte."""

from __future__ import annotations

import re
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Iterable, Sequence

from kscan.findings import Edit, Finding
from kscan.source import SourceText, decode
from kscan.workflow.files import Overlay, absolute, read

_NEXT_NAME = re.compile(r"\s*(?:const\s+)?([^\W\d]\w*)")


def compatible(findings: Sequence[Finding], overlay: Overlay) -> tuple[list[Finding], dict[str, set[Edit]]]:
    """The findings whose fixes can be applied together, each whole, and their edits by file."""
    chosen = []
    edits: dict[str, set[Edit]] = defaultdict(set)
    for finding in _declarations_first(findings, overlay):
        if not any(_clash(edit, other) for edit in finding.fix for other in edits.get(edit.path, ())):
            chosen.append(finding)
            for edit in finding.fix:
                edits[edit.path].add(edit)
    return chosen, edits


def _declarations_first(findings: Sequence[Finding], overlay: Overlay) -> list[Finding]:
    """Hold back a fix that casts a variable which another fix declares wider: afterwards it may not be needed."""
    paths = {edit.path for finding in findings for edit in finding.fix}
    sources = {path: SourceText(decode(read(absolute(path), overlay) or b"")) for path in paths}

    def names(finding: Finding, inserting: bool) -> set[tuple[str, str]]:
        """The names that follow its insertions, which are casts, or its replacements, which are types."""
        matches = (
            (edit.path, _NEXT_NAME.match(sources[edit.path].text, sources[edit.path].offset(*_end(edit))))
            for edit in finding.fix
            if (_start(edit) == _end(edit)) == inserting
        )
        return {(path, match[1]) for path, match in matches if match}

    declared: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for finding in findings:
        for scope in (finding.function, *finding.kernels):
            declared[scope] |= names(finding, inserting=False)

    def waits(finding: Finding) -> bool:
        cast = names(finding, inserting=True) - names(finding, inserting=False)
        return any(cast & declared[scope] for scope in (finding.function, *finding.kernels))

    ready = [finding for finding in findings if not waits(finding)]
    moving = {finding.path for finding in ready}  # in any other file, the fixes all wait for one another
    return [*ready, *(finding for finding in findings if finding.path not in moving)]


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
