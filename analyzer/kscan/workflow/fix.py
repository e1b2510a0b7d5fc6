"""Work out, in memory, which fixes are safe to write.

Widening a value can expose the next place that narrows it, so the edited code is scanned again and what is newly
reported is fixed in turn. A set of fixes is accepted only if that ends with each finding gone and none new.
Otherwise the set is halved until the fix to blame stands alone, and that one is withheld.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

from kscan.findings import CONFIDENCE_RANK, Confidence, Finding
from kscan.workflow import edits
from kscan.workflow.compare import REVISION_KEYS, introduced, pair
from kscan.workflow.files import Overlay, read

_MOST_ROUNDS = 12
# An edit inside a faulty expression changes that finding's id and message, but not its line.
_KEYS = (*REVISION_KEYS[:3], lambda finding: (finding.path, finding.rule, finding.line))


class Analyzer(Protocol):
    def findings(self, files: Sequence[Path], overlay: Overlay) -> Sequence[Finding]:
        """At every confidence, less the suppressed."""

    def affected(self, changed: Sequence[Path], overlay: Overlay) -> list[Path]: ...


class Fixer:
    def __init__(self, analyzer: Analyzer, min_confidence: Confidence) -> None:
        self._analyzer = analyzer
        # A hook that shows only high confidence must still not leave a medium finding behind.
        self._threshold = min(CONFIDENCE_RANK[min_confidence], CONFIDENCE_RANK["medium"])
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
        obstacle = self._attempt(findings)
        if obstacle is None:
            self.fixed += findings
        elif len(findings) == 1:
            self.withheld.append((findings[0], obstacle))
        else:
            for part in _split(findings, obstacle):
                self._fix_or_split(part)

    def _attempt(self, findings: Sequence[Finding]) -> Finding | None:
        """Accept the fixes and those that follow from them, or return the finding that stands in the way."""
        contents = dict(self.contents)
        scope = {Path(finding.path).resolve() for finding in findings}
        # Earlier fixes have moved the columns, so the findings are looked up afresh.
        current = self._analyzer.findings(sorted(scope), contents)
        partners = list(zip(current, pair(current, findings, _KEYS), strict=True))
        pending = [finding for finding, partner in partners if partner is not None]
        bystanders = [finding for finding, partner in partners if partner is None]
        edited: set[Path] = set()
        for _ in range(_MOST_ROUNDS):
            if stuck := next((finding for finding in pending if not finding.fix), None):
                return stuck
            if not pending:
                self.contents = contents
                return None
            applied, by_file = edits.compatible(pending)
            files = {Path(path).resolve(): file_edits for path, file_edits in by_file.items()}
            if fresh := sorted(files.keys() - edited):
                edited.update(fresh)
                if wider := sorted(set(self._analyzer.affected(fresh, contents)) - scope):
                    bystanders += self._analyzer.findings(wider, contents)
                    scope.update(wider)
            for path, file_edits in files.items():
                data = read(path, contents) or b""
                self.originals.setdefault(path, data)
                contents[path] = edits.apply(data, file_edits)
            exposed = introduced(self._analyzer.findings(sorted(scope), contents), bystanders, _KEYS)
            pending = [finding for finding in exposed if CONFIDENCE_RANK[finding.confidence] >= self._threshold]
            tried = {(finding.id, finding.line, finding.column) for finding in applied}
            if uncured := next((f for f in pending if (f.id, f.line, f.column) in tried), None):
                return uncured
        return pending[0] if pending else findings[0]


def _split(findings: Sequence[Finding], obstacle: Finding) -> tuple[Sequence[Finding], ...]:
    """Each try costs a scan of its files, so part the files first, and then look near the obstacle."""
    paths = sorted({finding.path for finding in findings})
    tests: list[Callable[[Finding], bool]] = [
        lambda finding: finding.path in paths[: len(paths) // 2],
        lambda finding: finding.function != obstacle.function,
    ]
    for test in tests:
        if 0 < len(first := list(filter(test, findings))) < len(findings):
            return first, [finding for finding in findings if not test(finding)]
    return findings[: len(findings) // 2], findings[len(findings) // 2 :]
