"""The protocol of a lintrunner adapter: one JSON object a line."""

from __future__ import annotations

import json
from typing import Any

from kscan.report import phrases
from kscan.report.escape import one_line
from kscan.report.model import Report

_SEVERITIES = {"error": "error", "warning": "warning", "note": "advice"}


def render(report: Report) -> str:
    messages = [
        _message(f.path, f.line, f.column, _SEVERITIES[report.level(f)], f.rule, phrases.description(report, f))
        for f in report.ranked()
    ]
    for rewrite in report.rewrites:
        try:
            patch = {"original": rewrite.before.decode(), "replacement": rewrite.after.decode()}
        except UnicodeDecodeError:
            continue  # lintrunner would write the file back as UTF-8; `kscan --fix` keeps its bytes
        # lintrunner takes one replacement for a file, so all of its fixes travel together.
        messages.append(_message(rewrite.path, None, None, "advice", "fix", ["kscan's fixes for this file"]) | patch)
    messages += [
        _message(where.path, where.line or None, None, "advice", kind, [one_line(text)])
        for kind, where, text in phrases.remarks(report)
    ]
    return "".join(json.dumps(message, ensure_ascii=False) + "\n" for message in messages)


def _message(
    path: str, line: int | None, column: int | None, severity: str, name: str, description: list[str]
) -> dict[str, Any]:
    return {
        "path": path,
        "line": line,
        "char": column,
        "code": "KSCAN",
        "severity": severity,
        "name": name,
        "description": "\n".join(description),
        "original": None,
        "replacement": None,
    }
