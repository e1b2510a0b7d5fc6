"""`// kscan: ignore[rule] reason`, or in Python `# kscan: ignore[rule] reason`.

After code, the comment covers that line. On a line of its own it covers the next line of code, or the whole
function if one starts there. A formatter may break a statement into more lines, so a comment that matches
nothing on its line covers the rest of its statement.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from kscan.findings import Finding, ScanResult
from kscan.options import Options
from kscan.project.root import PYTHON_SUFFIX
from kscan.source import SourceText, decode, with_line_feeds
from kscan.workflow.files import Overlay, absolute, read

_LITERAL_OR_COMMENT = re.compile(
    r""" R"(?P<tag>\w{0,16})\(.*?(?:\)(?P=tag)"|\Z) | "(?:\\.|[^"\\\n])*"? | '(?:\\.|[^'\\\n])'
       | (?P<comment> //[^\n]* | /\*.*?(?:\*/|\Z) )""",
    re.DOTALL | re.VERBOSE,
)
_DIRECTIVE = re.compile(r"\bkscan:[\s/]*ignore\b\s*(?:\[([^\[\]]*)\])?")
_STATEMENT_END = re.compile(r"[;{}]\s*\\?$|^#")


class Suppression(NamedTuple):
    line: int  # of the comment
    rule: str
    target: int  # the line of code that it is about
    statement: range  # the lines of the statement around the target
    function_lines: range  # a function that starts on one of these is covered whole

    def covers(self, finding: Finding) -> bool:
        on_line = finding.line <= self.target <= finding.end_line
        return finding.rule == self.rule and (on_line or finding.function_line in self.function_lines)

    def covers_statement(self, finding: Finding) -> bool:
        return finding.rule == self.rule and finding.line in self.statement


class Sifted(NamedTuple):
    kept: tuple[Finding, ...]
    suppressed: tuple[Finding, ...]
    unused: list[tuple[str, int, str]]  # path, line and rule of each suppression that matched nothing


def without_suppressed(result: ScanResult, options: Options) -> ScanResult:
    return replace(result, findings=sift(result.findings, (), options.overlay).kept)


def sift(findings: Collection[Finding], scanned: Iterable[str], overlay: Overlay) -> Sifted:
    """Apply the comments in the findings' files, and look for unused ones in `scanned` as well."""
    by_path = defaultdict(list)
    for finding in findings:
        by_path[finding.path].append(finding)
    silenced: set[int] = set()
    unused = []
    for path in sorted({*scanned, *by_path}):
        data = read(absolute(path), overlay) or b""
        if b"kscan:" not in data:
            continue
        unmatched = []
        for suppression in (parse_python if path.endswith(PYTHON_SUFFIX) else parse)(decode(data)):
            if matches := {id(finding) for finding in by_path[path] if suppression.covers(finding)}:
                silenced |= matches
            else:
                unmatched.append(suppression)
        for suppression in unmatched:
            if matches := {id(f) for f in by_path[path] if suppression.covers_statement(f)} - silenced:
                silenced |= matches
            else:
                unused.append((path, suppression.line, suppression.rule))
    return Sifted(
        kept=tuple(finding for finding in findings if id(finding) not in silenced),
        suppressed=tuple(finding for finding in findings if id(finding) in silenced),
        unused=unused,
    )


def parse(text: str) -> Iterator[Suppression]:
    """One suppression for each rule that a comment names. A comment that names none gives the rule ""."""
    source = SourceText(text)
    uncommented = _LITERAL_OR_COMMENT.sub(
        lambda match: '""' * (not match["comment"]) + "\n" * match[0].count("\n"), text
    )
    code = ["", *(line.strip() for line in uncommented.split("\n"))]
    for match in _LITERAL_OR_COMMENT.finditer(text):
        if not match["comment"] or not (directive := _DIRECTIVE.search(text, match.start(), _block_end(text, match))):
            continue
        if directive.start() >= match.end():
            continue
        line, _ = source.position(directive.start())
        target = next((number for number in range(line, len(code)) if code[number]), line)
        statement = _statement(code, target)
        # Only a template header may lie between the start of a function and a comment that is above it.
        above = target != line and not any("(" in code[number] for number in range(statement.start, target))
        function_lines = range(statement.start, target + 1) if above else range(0)
        yield from (Suppression(line, rule, target, statement, function_lines) for rule in _rules(directive))


def _rules(directive: re.Match[str]) -> list[str]:
    return re.split(r"[\s,/]+", (directive[1] or "").strip(" \t,"))


def parse_python(text: str) -> Iterator[Suppression]:
    """With those of the CUDA in its strings."""
    from kscan.python.source.embedded import Embedded
    from kscan.python.source.module import STRING_OR_COMMENT, Module

    module = Module("", text)
    code = ["", *(line.strip() for line in module.bare.split("\n"))]
    for comment in STRING_OR_COMMENT.finditer(with_line_feeds(text)) if module.body else ():
        if not comment[0].startswith("#") or not (directive := _DIRECTIVE.search(comment[0])):
            continue
        line, _ = module.source.position(comment.start())
        target = next((number for number in range(line, len(code)) if code[number]), line)
        statement = module.lines_around(target)
        starting = (each.tree for each in module.functions if target != line and each.first_line <= target)
        function_lines = next((range(t.lineno, t.lineno + 1) for t in starting if target <= t.lineno), range(0))
        yield from (Suppression(line, rule, target, statement, function_lines) for rule in _rules(directive))
    yield from parse(Embedded(module).cuda())


def _block_end(text: str, comment: re.Match[str]) -> int:
    """A formatter may wrap a long `//` comment, so the list of rules can go on in the next two lines."""
    following = re.compile(r"(?:\s*//[^\n]*){0,2}").match(text, comment.end())
    return following.end() if following else comment.end()


def _statement(code: list[str], line: int) -> range:
    first = last = line
    while first > 1 and not _STATEMENT_END.search(code[first - 1]):
        first -= 1
    while last < len(code) - 1 and not _STATEMENT_END.search(code[last]):
        last += 1
    return range(first, last + 1)
