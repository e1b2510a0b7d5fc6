"""Work out, in memory, which fixes are safe to write.

Widening a value can expose the next place that narrows it, so the edited code is scanned again and what is newly
reported is fixed in turn. A set of fixes is accepted only if that ends with each finding gone and none new.
Otherwise the set is split until the fix to blame stands alone, and that one is withheld.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence, Set
from pathlib import Path
from typing import Protocol

from kscan.findings import CONFIDENCE_RANK, Confidence, Finding
from kscan.workflow import edits
from kscan.workflow.compare import REVISION_KEYS, introduced, pair
from kscan.workflow.files import Overlay, absolute, read

_MOST_ROUNDS = 12
# An edit inside a faulty expression changes that finding's id and message, but not its line.
_KEYS = (*REVISION_KEYS[:3], lambda finding: (finding.path, finding.rule, finding.line))


class Analyzer(Protocol):
    def findings(self, files: Sequence[Path], overlay: Overlay) -> Sequence[Finding]:
        """At every confidence, less the suppressed."""

    def affected(self, before: Overlay, overlay: Overlay) -> list[Path]:
        """The files whose findings may differ now that those in `before` have changed."""


class Fixer:
    def __init__(self, analyzer: Analyzer, min_confidence: Confidence) -> None:
        self._analyzer = analyzer
        # A hook that shows only high confidence must still not leave a medium finding behind.
        self._threshold = min(CONFIDENCE_RANK[min_confidence], CONFIDENCE_RANK["medium"])
        self._scanned: dict[Path, list[Finding]] = {}
        self.originals: dict[Path, bytes] = {}
        self.contents: Overlay = {}
        self.fixed: list[Finding] = []
        self.withheld: list[tuple[Finding, Finding]] = []  # each with the finding that its fix would leave

    def fix(self, findings: Sequence[Finding]) -> None:
        """A withheld fix may work once others are in, and is tried again now so that a second run changes nothing."""
        waiting = sorted((finding for finding in findings if finding.fix), key=lambda f: (f.path, f.line, f.column))
        while waiting:
            self.withheld = []
            before = len(self.fixed)
            self._fix_or_split(waiting)
            waiting = [finding for finding, _ in self.withheld] if len(self.fixed) > before else []

    def _fix_or_split(self, findings: Sequence[Finding]) -> None:
        obstacles = self._attempt(findings)
        if not obstacles:
            self.fixed += findings
        elif len(findings) == 1:
            self.withheld.append((findings[0], obstacles[0]))
        else:
            for part in _split(findings, obstacles):
                self._fix_or_split(part)

    def _attempt(self, findings: Sequence[Finding]) -> list[Finding]:
        """Accept the fixes and those that follow from them, or return the findings that stand in the way."""
        contents = dict(self.contents)
        scope = set(map(_file, findings))
        # Earlier fixes have moved the columns, so the findings are looked up afresh.
        current = self._standing(scope)
        partners = list(zip(current, pair(current, findings, _KEYS), strict=True))
        pending = [finding for finding, partner in partners if partner is not None]
        bystanders = [finding for finding, partner in partners if partner is None]
        latest = _by_file(scope, current)
        tried: set[tuple[str, int, int]] = set()
        for _ in range(_MOST_ROUNDS):
            applied, by_file = edits.compatible([f for f in pending if f.fix and _place(f) not in tried], contents)
            if not applied:
                break
            tried.update(map(_place, applied))
            files = {absolute(path): file_edits for path, file_edits in by_file.items()}
            before = {path: read(path, contents) for path in files}
            for path, file_edits in files.items():
                data = before[path] or b""
                self.originals.setdefault(path, data)
                contents[path] = edits.apply(data, file_edits)
            reached = {*map(_file, applied), *self._analyzer.affected(before, contents)}
            bystanders += self._standing(reached - latest.keys())
            latest |= _by_file(reached, self._analyzer.findings(sorted(reached), contents))
            exposed = introduced([finding for found in latest.values() for finding in found], bystanders, _KEYS)
            pending = [finding for finding in exposed if CONFIDENCE_RANK[finding.confidence] >= self._threshold]
        if not pending:
            self.contents = contents
            self._scanned |= latest
        return pending

    def _standing(self, files: Set[Path]) -> list[Finding]:
        """The findings in these files, with the fixes accepted so far."""
        if missing := files - self._scanned.keys():
            self._scanned |= _by_file(missing, self._analyzer.findings(sorted(missing), self.contents))
        return [finding for path in sorted(files) for finding in self._scanned[path]]


def _file(finding: Finding) -> Path:
    return absolute(finding.path)


def _place(finding: Finding) -> tuple[str, int, int]:
    return finding.id, finding.line, finding.column


def _by_file(files: Set[Path], findings: Sequence[Finding]) -> dict[Path, list[Finding]]:
    grouped: dict[Path, list[Finding]] = {path: [] for path in sorted(files)}
    for finding in findings:
        grouped.setdefault(_file(finding), []).append(finding)
    return grouped


def _split(findings: Sequence[Finding], obstacles: Sequence[Finding]) -> list[Sequence[Finding]]:
    """Each try costs a scan of its files. So keep together what is far from any obstacle, and halve only the rest."""
    for near in (_kernels_and_function, _path):
        blocked = [near(obstacle) for obstacle in obstacles]
        parts: dict[str | None, list[Finding]] = defaultdict(list)
        for finding in findings:
            parts[finding.path if any(near(finding) & places for places in blocked) else None].append(finding)
        if len(parts) > 1:
            return list(parts.values())
    return [findings[: len(findings) // 2], findings[len(findings) // 2 :]]


def _kernels_and_function(finding: Finding) -> set[str]:
    return {finding.function, *finding.kernels}


def _path(finding: Finding) -> set[str]:
    return {finding.path}
