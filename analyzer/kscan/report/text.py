"""The report for people, in the manner of rustc."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from click import style
from msgspec.structs import replace

from kscan.findings import Finding, Related
from kscan.report import audit, phrases, sizes
from kscan.report.escape import one_line, printable
from kscan.report.excerpt import marked_lines
from kscan.report.model import Report
from kscan.verdict import group_outcome

LEVEL_COLORS = {"error": "red", "warning": "yellow", "note": "cyan"}
_FRAME_COLOR = "blue"
_LONG = 15  # groups, on a terminal
_IN_FULL = 10
_MOST_ROWS = 40


def render(report: Report) -> str:
    if report.entries is not None:
        return (
            "\n\n".join(
                filter(
                    None,
                    [
                        *(sizes.as_text(report, entry) for entry in report.entries),
                        _remarks(report),
                        sizes.closing(report),
                    ],
                )
            )
            + "\n"
        )
    groups = report.shown()
    is_long = report.on_terminal and report.top is None and report.verdicts is None and len(groups) > _LONG
    in_full = groups[:_IN_FULL] if is_long else groups
    blocks = [
        *("\n".join(diagnostic(report, group)) for group in in_full),
        "\n".join(_the_rest(report, groups[len(in_full) :])),
        "\n".join(_verdict_table(report)),
        "\n".join(audit.listing(report.sites or ())),
        "\n".join(audit.totals(report.sites) if report.sites is not None else ()),
        _remarks(report),
        "\n".join(map(printable, phrases.closing(report))),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _remarks(report: Report) -> str:
    return "\n".join(
        f"{_tag('warning', kind)} {printable(phrases.place(where))}: {one_line(text)}"
        for kind, where, text in phrases.remarks(report)
    )


def _tag(level: str, name: str) -> str:
    return style(f"{level}[{name}]", fg=LEVEL_COLORS[level], bold=True) + ":"


def _frame(text: str) -> str:
    return style(text, fg=_FRAME_COLOR, bold=True)


def diagnostic(report: Report, group: Sequence[Finding]) -> Iterator[str]:
    finding = group[0]
    level = report.level(finding)
    if cause := phrases.cause(group):
        yield style(one_line(cause), bold=True, underline=True)
    margin = " " * len(str(max([finding.end_line, *(related.end_line for related in finding.related)])))
    yield f"{_tag(level, finding.rule)} {style(one_line(finding.message), bold=True)}"
    function = f" in {one_line(finding.function)}" if finding.function else ""
    yield f"{margin}{_frame('-->')} {_position(finding)}{function}"
    yield from _excerpt(finding, margin, "^", finding.label, LEVEL_COLORS[level])
    for related in finding.related:
        yield f"{margin}{_frame(':::')} {_position(related)}"
        yield from _excerpt(related, margin, "-", related.message, _FRAME_COLOR)
    others = "\n".join(map(printable, phrases.other_places(group)))
    for label, text in (*phrases.notes(report, finding), *[("also at", others)] * bool(others)):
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
    yield from _table(rows, colors)
    yield from _group_verdict_table(report)


def _group_verdict_table(report: Report) -> Iterator[str]:
    groups = replace(report, verdicts=None).groups()
    if len(groups) == len(report.findings):
        return
    rows = [("group's verdict", "findings", "first place", "cause")]
    for group in groups:
        outcome = group_outcome([each.outcome if each else "inconclusive" for each in map(report.verdict, group)])
        rows.append((outcome, str(len(group)), f"{printable(group[0].path)}:{group[0].line}", one_line(group[0].cause)))
    yield ""
    yield from _table(rows, [None] * len(rows))


def _the_rest(report: Report, groups: list[list[Finding]]) -> Iterator[str]:
    if not groups:
        return
    rows = [("harm", "confidence", "findings", "place", "fails when")]
    colors: list[str | None] = [None]
    for group in groups[:_MOST_ROWS]:
        first = group[0]
        place, threshold = f"{printable(first.path)}:{first.line}", first.witness.threshold if first.witness else ""
        rows.append((phrases.HARMS[first.harm], first.confidence, str(len(group)), place, one_line(threshold)))
        colors.append(LEVEL_COLORS[report.level(first)])
    yield from _table(rows, colors)
    more = f"And {len(groups) - _MOST_ROWS:,} more. " if len(groups) > _MOST_ROWS else ""
    yield f"{more}To see them in full, add --top {_IN_FULL + len(groups)} or --format html, or pipe the report."


def _table(rows: Sequence[tuple[str, ...]], colors: list[str | None]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row, color in zip(rows, colors, strict=True):
        outcome, *rest = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        yield "  ".join([style(outcome, fg=color, bold=True), *rest]).rstrip()
