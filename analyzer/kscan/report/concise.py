"""One line for each finding, in the form that editors know from compilers."""

from __future__ import annotations

from click import style

from kscan.report import phrases
from kscan.report.escape import one_line, printable
from kscan.report.model import Report
from kscan.report.text import LEVEL_COLORS


def render(report: Report) -> str:
    lines = [
        *(
            _line(f"{f.path}:{f.line}:{f.column}", report.level(f), phrases.headline(report, f), f.rule)
            for f in report.ranked()
        ),
        *(
            _line(f"{where.path}:{where.line or 1}:1", "warning", text, kind)
            for kind, where, text in phrases.remarks(report)
        ),
        *map(printable, phrases.closing(report)),
    ]
    return "\n".join(lines) + "\n"


def _line(position: str, level: str, text: str, name: str) -> str:
    tag = style(level, fg=LEVEL_COLORS[level], bold=True)
    return f"{style(printable(position), bold=True)}: {tag}: {one_line(text)} [{name}]"
