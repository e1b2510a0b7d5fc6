"""SARIF 2.1.0, within what GitHub's code scanning accepts."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from kscan.findings import Edit, Finding, Problem, Related
from kscan.report import phrases
from kscan.report.escape import one_line
from kscan.report.json import dumps
from kscan.report.model import Report
from kscan.version import __version__

if TYPE_CHECKING:
    from kscan.rule import Rule

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_LONGEST_DESCRIPTION = 1024


def render(report: Report) -> str:
    remarks = [_notification(report, *remark) for remark in phrases.remarks(report)]
    run = {
        "tool": {"driver": {"name": "kscan", "semanticVersion": __version__, "rules": list(map(_rule, report.rules))}},
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": remarks}],
        "columnKind": "unicodeCodePoints",
        "results": [_result(report, finding) for finding in report.ranked()],
        "properties": {"summary": " ".join(phrases.closing(report))},
    }
    return dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]})


def _rule(rule: Rule) -> dict[str, Any]:
    opening = one_line(re.split(r"^(?:#|```|Bad:)", rule.manual, maxsplit=1, flags=re.MULTILINE)[0]) or rule.summary
    return {
        "id": rule.name,
        "name": rule.name.title().replace("-", ""),
        "shortDescription": {"text": rule.summary},
        "fullDescription": {"text": opening[:_LONGEST_DESCRIPTION]},
        "help": {"text": rule.manual, "markdown": rule.manual},
        "defaultConfiguration": {"level": "warning"},
        "properties": {"tags": ["correctness"]},
    }


def _result(report: Report, finding: Finding) -> dict[str, Any]:
    lines = list(map(_literal, phrases.description(report, finding)))
    # The description ends with the related places. Viewers show one only if the message links to its id.
    first = len(lines) - len(finding.related)
    for number, line in enumerate(phrases.description(report, finding)[first:]):
        lines[first + number] = f"[{_literal(line, in_link=True)}]({number + 1})"
    verdict = report.verdict(finding)
    result: dict[str, Any] = {
        "ruleId": finding.rule,
        "level": report.level(finding),
        "message": {"text": "\n".join(lines)},
        "locations": [_location(report, finding)],
        "relatedLocations": [
            {"id": number, **_location(report, place), "message": {"text": _literal(one_line(place.message))}}
            for number, place in enumerate(finding.related, 1)
        ],
        "partialFingerprints": {"kscanId/v1": finding.id},
        "properties": {"confidence": finding.confidence, **({"verdict": verdict.outcome} if verdict else {})},
    }
    if finding.function:
        result["locations"][0]["logicalLocations"] = [{"name": finding.function, "kind": "function"}]
    if finding.fix:
        result["fixes"] = [_fix(report, finding)]
    return result


def _literal(text: str, in_link: bool = False) -> str:
    """In a message, braces mark a placeholder and `[text](target)` is a link."""
    text = text.replace("{", "{{").replace("}", "}}")
    return re.sub(r"[\\\[\]]", r"\\\g<0>", text) if in_link or "](" in text else text


def _fix(report: Report, finding: Finding) -> dict[str, Any]:
    changes = [
        {
            "artifactLocation": _artifact(report, path),
            "replacements": [
                {"deletedRegion": _region(edit), "insertedContent": {"text": edit.text}}
                for edit in finding.fix
                if edit.path == path
            ],
        }
        for path in sorted({edit.path for edit in finding.fix})
    ]
    return {"description": {"text": _literal(one_line(finding.help or finding.message))}, "artifactChanges": changes}


def _notification(report: Report, kind: str, where: Problem, text: str) -> dict[str, Any]:
    region = {"region": {"startLine": where.line}} if where.line else {}
    return {
        "descriptor": {"id": kind},
        "level": "warning",
        "message": {"text": _literal(one_line(text))},
        "locations": [{"physicalLocation": {"artifactLocation": _artifact(report, where.path), **region}}],
    }


def _location(report: Report, span: Finding | Related) -> dict[str, Any]:
    return {"physicalLocation": {"artifactLocation": _artifact(report, span.path), "region": _region(span)}}


def _artifact(report: Report, path: str) -> dict[str, str]:
    return {"uri": quote(os.fsencode(report.checkout_path(path))), "uriBaseId": "%SRCROOT%"}


def _region(span: Finding | Related | Edit) -> dict[str, int]:
    return {"startLine": span.line, "startColumn": span.column, "endLine": span.end_line, "endColumn": span.end_column}
