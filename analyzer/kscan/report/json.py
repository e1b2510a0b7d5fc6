"""The report for programs. Fields may be added within a version; none is removed or changes its meaning."""

from __future__ import annotations

import json
from collections import Counter
from typing import Any

from msgspec import to_builtins

from kscan.findings import Finding
from kscan.report import audit
from kscan.report.model import Report

VERSION = 1


def dumps(document: Any) -> str:
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"


def render(report: Report) -> str:
    summary = {
        **to_builtins(report.summary),
        "by_rule": dict(sorted(Counter(finding.rule for finding in report.findings).items())),
        "groups": len({finding.group or finding.id for finding in report.findings}),
        "suppressed": report.suppressed,
        "known": report.known,
        "fixed": len(report.fixed),
        "fixed_unproved": report.fixed_unproved,
        "unused_suppressions": to_builtins(report.unused_suppressions),
    }
    shown = {finding.id for finding in report.ranked()}
    document = {"version": VERSION, "findings": [_entry(report, f) for f in report.findings if f.id in shown]}
    if report.entries is not None:
        document["entries"] = to_builtins(report.entries)
    if report.sites is not None:
        document["sites"] = to_builtins(report.sites)
        summary["sites"] = audit.by_outcome(report.sites)
        summary["undecided_by_cause"] = audit.by_cause(report.sites)
    return dumps({**document, "summary": summary})


def _entry(report: Report, finding: Finding) -> dict[str, Any]:
    entry: dict[str, Any] = to_builtins(finding)
    if (verdict := report.verdict(finding)) is not None:
        confirmation = to_builtins(verdict)
        entry |= {"verdict": confirmation.pop("outcome"), "confirmation": confirmation}
    return entry
