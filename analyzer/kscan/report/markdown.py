"""Markdown, for GitHub's step summary or a comment on a pull request."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import accumulate

from click import unstyle

from kscan.findings import EntrySizes, Finding
from kscan.report import phrases, sizes
from kscan.report.escape import one_line
from kscan.report.model import Report
from kscan.report.text import diagnostic

# GitHub rejects a step summary over 1 MiB, so the three lists share a little less than that.
_REMARK_BYTES = 100_000
_DETAILED_BYTES = 450_000
_BRIEF_BYTES = 450_000

_PIPE = re.compile(r"\\?\|")  # it ends a cell, even inside a code span
_CODE_OR_MARKUP = re.compile(r"(?<!`)`[^`]+`(?!`)|(?P<markup>[\\`*_\[\]<>&|~$@#!])")


def render(report: Report) -> str:
    if report.entries is not None:
        return _safe_sizes(report.entries)
    groups = report.shown()
    detailed = _fitting([_detailed(report, group) for group in groups], _DETAILED_BYTES)
    brief = [f"- {_title(report, group)}\n" for group in groups[len(detailed) :]]
    remarks = [f"- {_code(phrases.place(where))}: {_prose(text)}\n" for _, where, text in phrases.remarks(report)]
    parts = [
        f"## kscan{'' if report.verdicts is None else ' confirm'}\n",
        _prose(" ".join(phrases.closing(report))) + "\n",
        _list(remarks, _REMARK_BYTES),
        *detailed,
        _list(brief, _BRIEF_BYTES),
    ]
    return "\n".join(filter(None, parts))


def _safe_sizes(entries: Sequence[EntrySizes]) -> str:
    """A section for a project's own docs."""
    given = any(entry.input for entry in entries)
    rows = [("entry", "input", "outcome", "headroom") if given else ("entry", "largest input", "past it", "undecided")]
    for entry in entries:
        name = _code(entry.entry)
        if given:
            outcome = f"**{entry.outcome}**: {_prose(entry.reason)}"
            rows.append((name, _code(sizes.given(entry)), outcome, _prose(sizes.headroom(entry))))
            continue
        limits = [(_code(limit.limit) + sizes.unproved(limit), _prose(sizes.past(limit))) for limit in entry.limits]
        (first, *others), open_ = limits or [("any" if entry.outcome == "safe" else "not known", "")], entry.undecided
        rows += [(name, *first, phrases.count(open_, "site") if open_ else ""), *(("", *other, "") for other in others)]
    head, *body = ("| " + " | ".join(_PIPE.sub(r"\\|", cell) for cell in row) + " |" for row in rows)
    return "\n".join(["## Safe sizes", "", sizes.ASSUMPTIONS, "", head, "|---|---|---|---|", *body, ""])


def _fitting(items: list[str], limit: int) -> list[str]:
    totals = accumulate(len(item.encode()) + 1 for item in items)
    return [item for item, total in zip(items, totals, strict=True) if total <= limit]


def _list(items: list[str], limit: int) -> str:
    shown = _fitting(items, limit)
    left = len(items) - len(shown)
    return "".join(shown) + (f"- and {left:,} more, which `--format json` lists\n" if left else "")


def _title(report: Report, group: list[Finding]) -> str:
    finding = group[0]
    place = _code(f"{finding.path}:{finding.line}") + (f" and {len(group) - 1:,} more" if len(group) > 1 else "")
    return f"{place} **{finding.rule}**: {_prose(phrases.headline(report, finding))}"


def _detailed(report: Report, group: list[Finding]) -> str:
    block = unstyle("\n".join(diagnostic(report, group)))
    fence = _backticks(block, at_least=3)
    return f"{_title(report, group)}\n\n{fence}text\n{block}\n{fence}\n"


def _backticks(text: str, at_least: int) -> str:
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    quote = _backticks(text, at_least=1)
    pad = " " if len(quote) > 1 else ""
    return f"{quote}{pad}{one_line(text)}{pad}{quote}"


def _prose(text: str) -> str:
    """Keep `code spans`, and escape all other markup."""
    return _CODE_OR_MARKUP.sub(lambda match: f"\\{match[0]}" if match["markup"] else match[0], one_line(text))
