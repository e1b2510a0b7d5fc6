"""Everything that one run has to say."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from kscan.findings import CONFIDENCE_RANK, Finding, Problem, Site, Summary
from kscan.verdict import Verdict

if TYPE_CHECKING:
    from kscan.rule import Rule

Level = Literal["error", "warning", "note"]


class Rewrite(Struct, frozen=True, kw_only=True):
    """A file before and after its fixes."""

    path: str
    before: bytes
    after: bytes


class Report(Struct, frozen=True, kw_only=True):
    findings: tuple[Finding, ...]
    summary: Summary
    sites: tuple[Site, ...] | None = None  # None unless this is an audit
    verdicts: Mapping[str, Verdict] | None = None  # by finding id; None for a scan, and no entry for one not run
    suppressed: int = 0
    known: int = 0  # in the baseline, or there before the change
    unused_suppressions: tuple[Problem, ...] = ()
    fixed: tuple[Finding, ...] = ()
    rewrites: tuple[Rewrite, ...] = ()  # proposed, and not written
    rules: tuple[Rule, ...] = ()  # for formats that carry the manual
    list_unanalyzed: bool = False
    fix_command: str = "kscan --fix"
    folder: str = "."  # the working directory, from the top of its checkout

    def checkout_path(self, path: str) -> str:
        """Code hosts know a file by its path from the top of the checkout."""
        return posixpath.normpath(posixpath.join(self.folder, path))

    def verdict(self, finding: Finding) -> Verdict | None:
        return (self.verdicts or {}).get(finding.id)

    def level(self, finding: Finding) -> Level:
        """Only proof makes an error."""
        verdict = self.verdict(finding)
        if verdict is not None and verdict.is_confirmed:
            return "error"
        if verdict is not None and verdict.outcome == "not-reproduced":
            return "note"
        return "note" if finding.confidence == "low" else "warning"

    def ranked(self) -> list[Finding]:
        """The findings, most important first. Among equals the scan's order holds."""
        levels = ("error", "warning", "note")
        return sorted(self.findings, key=lambda f: (levels.index(self.level(f)), -CONFIDENCE_RANK[f.confidence]))
