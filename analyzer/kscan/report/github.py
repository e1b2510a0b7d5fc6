"""Workflow commands that GitHub Actions turns into annotations.

A step keeps only its first ten of each level, so the most important come first. The log shows them all.
"""

from __future__ import annotations

from kscan.findings import Finding
from kscan.report import phrases
from kscan.report.escape import one_line, printable
from kscan.report.model import Report

_LONGEST_MESSAGE = 4096
_COMMANDS = {"error": "error", "warning": "warning", "note": "notice"}
_DATA_ESCAPES = {"%": "%25", "\r": "%0D", "\n": "%0A"}
_DATA = str.maketrans(_DATA_ESCAPES)
_PROPERTY = str.maketrans(_DATA_ESCAPES | {":": "%3A", ",": "%2C"})


def render(report: Report) -> str:
    lines = [_annotation(report, group) for group in report.shown()]
    for kind, where, text in phrases.remarks(report):
        place: dict[str, object] = {"file": report.checkout_path(where.path), "line": where.line or 1}
        lines.append(_command("notice", {**place, "title": f"kscan: {kind}"}, one_line(f"{where.path}: {text}")))
    return "\n".join([*lines, *map(printable, phrases.closing(report))]) + "\n"


def _annotation(report: Report, group: list[Finding]) -> str:
    finding = group[0]
    verdict = report.verdict(finding)
    properties: dict[str, object] = {
        "file": report.checkout_path(finding.path),
        "line": finding.line,
        "endLine": finding.end_line,
    }
    if finding.line == finding.end_line:  # GitHub takes no columns for a span of several lines
        properties |= {"col": finding.column, "endColumn": finding.end_column}
    properties["title"] = f"kscan: {finding.rule} ({verdict.outcome if verdict else finding.confidence})"
    others = [one_line(f"also at {place}") for place in phrases.other_places(group)]
    lines = [one_line(phrases.cause(group)), *phrases.description(report, finding), *others]
    return _command(_COMMANDS[report.level(finding)], properties, "\n".join(filter(None, lines)))


def _command(name: str, properties: dict[str, object], message: str) -> str:
    if len(message) > _LONGEST_MESSAGE:
        message = message[: _LONGEST_MESSAGE - 3] + "..."
    fields = ",".join(f"{key}={printable(str(value).translate(_PROPERTY))}" for key, value in properties.items())
    return f"::{name} {fields}::{message.translate(_DATA)}"
