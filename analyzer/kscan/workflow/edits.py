"""Choose edits that go together, and apply them to a file's bytes, keeping every other byte."""

from __future__ import annotations

import re
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Iterable, Sequence

from kscan.findings import Edit, Finding
from kscan.source import SourceText, decode
from kscan.workflow.files import Overlay, absolute, read

_DECLARED = re.compile(r"[^;=()]*?(\w+)\s*[;=(),]")
_WORD = re.compile(r"\w+")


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
    """Hold back a cast in an expression whose variable another fix declares wider: afterwards it may be needless."""
    paths = {edit.path for finding in findings for edit in finding.fix}
    sources = {path: SourceText(decode(read(absolute(path), overlay) or b"")) for path in paths}

    def text(place: Edit | Finding) -> str:
        source = sources[place.path]
        return source.text[source.offset(*_start(place)) : source.offset(*_end(place))]

    def declared(finding: Finding) -> set[tuple[str, str]]:
        """A cast keeps the text that it replaces. A new type does not, and has a name after it."""
        retyped = (edit for edit in finding.fix if edit.text.isidentifier() or text(edit) not in edit.text)
        matches = ((e.path, _DECLARED.match(sources[e.path].text, sources[e.path].offset(*_end(e)))) for e in retyped)
        return {(path, match[1]) for path, match in matches if match}

    own = [declared(finding) for finding in findings]
    wider: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for finding, names in zip(findings, own, strict=True):
        for scope in (finding.function, *finding.kernels):
            wider[scope] |= names

    def waits(finding: Finding, names: set[tuple[str, str]]) -> bool:
        casts = (edit for edit in finding.fix if "(" in edit.text and edit.path == finding.path)
        if not any(_start(finding) <= _start(edit) < _end(finding) for edit in casts):
            return False
        operands = {(finding.path, word) for word in _WORD.findall(text(finding))} - names
        return any(operands & wider[scope] for scope in (finding.function, *finding.kernels))

    ready = [finding for finding, names in zip(findings, own, strict=True) if not waits(finding, names)]
    moving = {edit.path for finding in ready for edit in finding.fix}  # elsewhere, the fixes all wait for one another
    return [*ready, *(finding for finding in findings if finding.path not in moving and finding not in ready)]


def _clash(first: Edit, second: Edit) -> bool:
    """Two fixes can share an edit, and can each add a statement at one place."""
    add_statements = all(_start(edit) == _end(edit) and edit.text[-1:].isspace() for edit in (first, second))
    return first != second and not add_statements and _start(first) <= _end(second) and _start(second) <= _end(first)


def _start(place: Edit | Finding) -> tuple[int, int]:
    return place.line, place.column


def _end(place: Edit | Finding) -> tuple[int, int]:
    return place.end_line, place.end_column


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
