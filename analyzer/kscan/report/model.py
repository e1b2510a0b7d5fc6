"""Everything that one run has to say."""

from __future__ import annotations

import posixpath
from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from kscan.findings import EntrySizes, Finding, Problem, Site, Summary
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
    entries: tuple[EntrySizes, ...] | None = None  # None unless safe sizes were asked for
    verdicts: Mapping[str, Verdict] | None = None  # by finding id; None for a scan, and no entry for one not run
    suppressed: int = 0
    known: int = 0  # in the baseline, or there before the change
    unused_suppressions: tuple[Problem, ...] = ()
    fixed: tuple[Finding, ...] = ()
    fixed_unproved: int = 0  # those of them whose kernel still has undecided sites
    rewrites: tuple[Rewrite, ...] = ()  # proposed, and not written
    rules: tuple[Rule, ...] = ()  # for formats that carry the manual
    top: int | None = None  # how many groups to show
    ungrouped: bool = False
    on_terminal: bool = False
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

    def groups(self) -> list[list[Finding]]:
        """All of them, the most important first. Each verdict stands by itself."""
        levels = ("error", "warning", "note")
        apart, found = self.ungrouped or self.verdicts is not None, defaultdict(list)
        for number, finding in enumerate(sorted(self.findings, key=lambda f: levels.index(self.level(f)))):
            found[number if apart else finding.group or number].append(finding)
        return list(found.values())

    def shown(self) -> list[list[Finding]]:
        return self.groups()[: self.top]

    def ranked(self) -> list[Finding]:
        """The findings of the groups that are shown."""
        return [finding for group in self.shown() for finding in group]
