"""The report for people, in the manner of rustc."""

from __future__ import annotations

from collections.abc import Iterator

from click import style

from kscan.findings import Finding, Related
from kscan.report import audit, phrases
from kscan.report.escape import one_line, printable
from kscan.report.excerpt import marked_lines
from kscan.report.model import Report

LEVEL_COLORS = {"error": "red", "warning": "yellow", "note": "cyan"}
_FRAME_COLOR = "blue"


def render(report: Report) -> str:
    blocks = [
        *("\n".join(diagnostic(report, finding)) for finding in report.ranked()),
        "\n".join(_verdict_table(report)),
        "\n".join(audit.listing(report.sites or ())),
        "\n".join(audit.totals(report.sites) if report.sites is not None else ()),
        "\n".join(
            f"{_tag('warning', kind)} {printable(phrases.place(where))}: {one_line(text)}"
            for kind, where, text in phrases.remarks(report)
        ),
        "\n".join(map(printable, phrases.closing(report))),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _tag(level: str, name: str) -> str:
    return style(f"{level}[{name}]", fg=LEVEL_COLORS[level], bold=True) + ":"


def _frame(text: str) -> str:
    return style(text, fg=_FRAME_COLOR, bold=True)


def diagnostic(report: Report, finding: Finding) -> Iterator[str]:
    level = report.level(finding)
    margin = " " * len(str(max([finding.end_line, *(related.end_line for related in finding.related)])))
    yield f"{_tag(level, finding.rule)} {style(one_line(finding.message), bold=True)}"
    function = f" in {one_line(finding.function)}" if finding.function else ""
    yield f"{margin}{_frame('-->')} {_position(finding)}{function}"
    yield from _excerpt(finding, margin, "^", finding.label, LEVEL_COLORS[level])
    for related in finding.related:
        yield f"{margin}{_frame(':::')} {_position(related)}"
        yield from _excerpt(related, margin, "-", related.message, _FRAME_COLOR)
    for label, text in phrases.notes(report, finding):
        first, *rest = map(printable, text.splitlines())
        yield f"{margin} {_frame('=')} {style(one_line(label), bold=True)}: {first}"
        yield from (f"{margin} {_frame('|')}   {line}" for line in rest)


def _position(span: Finding | Related) -> str:
    return f"{printable(span.path)}:{span.line}:{span.column}"


def _excerpt(span: Finding | Related, margin: str, mark: str, label: str, color: str) -> Iterator[str]:
    lines = marked_lines(span)
    if label and not lines:
        yield f"{margin} {_frame('|')} {style(one_line(label), fg=color, bold=True)}"
    for line in lines:
        marks = f"{mark * line.width} {one_line(label) if line is lines[-1] else ''}".rstrip()
        yield f"{_frame(f'{line.number:>{len(margin)}} |')} {line.text}"
        yield f"{margin} {_frame('|')} {' ' * line.indent}{style(marks, fg=color, bold=True)}"


def _verdict_table(report: Report) -> Iterator[str]:
    if report.verdicts is None or len(report.findings) < 2:
        return
    rows = [("verdict", "rule", "place", "function")]
    colors: list[str | None] = [None]
    for finding in report.ranked():
        verdict = report.verdict(finding)
        place = f"{printable(finding.path)}:{finding.line}"
        rows.append((verdict.outcome if verdict else "not run", finding.rule, place, one_line(finding.function)))
        colors.append(LEVEL_COLORS[report.level(finding)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row, color in zip(rows, colors, strict=True):
        outcome, *rest = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        yield "  ".join([style(outcome, fg=color, bold=True), *rest]).rstrip()
