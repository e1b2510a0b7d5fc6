"""GitLab's Code Quality report."""

from __future__ import annotations

from hashlib import sha256
from typing import Any

from kscan.findings import Finding
from kscan.report import phrases
from kscan.report.escape import one_line
from kscan.report.json import dumps
from kscan.report.model import Report


def render(report: Report) -> str:
    issues = [
        _issue(
            finding.rule,
            " | ".join(phrases.description(report, finding)),
            _severity(report, finding),
            report.checkout_path(finding.path),
            finding.line,
            identity=finding.id,
        )
        for finding in report.ranked()
    ]
    issues += [
        _issue(kind, one_line(text), "info", report.checkout_path(where.path), where.line or 1, f"{where.line}{text}")
        for kind, where, text in phrases.remarks(report)
    ]
    return dumps(issues)


def _severity(report: Report, finding: Finding) -> str:
    level = report.level(finding)
    if level == "warning":
        return "major" if finding.confidence == "high" else "minor"
    return "critical" if level == "error" else "info"


def _issue(name: str, description: str, severity: str, path: str, line: int, identity: str) -> dict[str, Any]:
    return {
        "description": description,
        "check_name": name,
        # GitLab merges issues with equal fingerprints, and compares branches by them.
        "fingerprint": sha256(ascii((name, path, identity)).encode()).hexdigest()[:32],
        "severity": severity,
        "location": {"path": path, "lines": {"begin": line}},
    }
