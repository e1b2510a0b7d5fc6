"""Work out, in memory, which fixes are safe to write.

Widening a value can expose the next place that narrows it, so the edited code is scanned again and what is newly
reported is fixed in turn. A set of fixes is accepted only if that ends with each finding gone and none new.
Otherwise the files with a finding left are undone, and their fixes are split until the one to blame stands alone.
That one is withheld.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from kscan.findings import CONFIDENCE_RANK, Confidence, Edit, Finding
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


@dataclass
class _Trial:
    """The tree with some fixes tried on top of those accepted."""

    contents: Overlay
    scanned: dict[Path, list[Finding]]  # the findings in the files that the fixes reach
    bystanders: list[Finding]  # those that were there before, and are to be left alone
    pending: list[Finding]  # those that must still go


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
        trial = self._attempt(findings)
        obstacles = trial.pending
        left = self._roll_back(trial, findings) if obstacles else []
        if not trial.pending:
            self.contents = trial.contents
            self._scanned |= trial.scanned
            unfixed = set(map(id, left))
            self.fixed += [finding for finding in findings if id(finding) not in unfixed]
            findings = left
        elif len(findings) == 1:
            self.withheld.append((findings[0], obstacles[0]))
            return
        for part in filter(None, _split(findings, obstacles)):
            self._fix_or_split(part)

    def _attempt(self, findings: Sequence[Finding]) -> _Trial:
        """Apply the fixes and those that follow from them. Whatever is then pending stands in the way."""
        scope = set(map(_file, findings))
        # Earlier fixes have moved the columns, so the findings are looked up afresh.
        current = self._standing(scope)
        partners = list(zip(current, pair(current, findings, _KEYS), strict=True))
        trial = _Trial(
            contents=dict(self.contents),
            scanned=_by_file(scope, current),
            bystanders=[finding for finding, partner in partners if partner is None],
            pending=[finding for finding, partner in partners if partner is not None],
        )
        tried: set[tuple[int, Edit]] = set()
        for _ in range(_MOST_ROUNDS):
            untried = [finding for finding in trial.pending if finding.fix and _remedy(finding) not in tried]
            applied, by_file = edits.compatible(untried, trial.contents)
            if not applied:
                break
            tried.update(map(_remedy, applied))
            changes: Overlay = {}
            for name, file_edits in by_file.items():
                data = read(path := absolute(name), trial.contents) or b""
                self.originals.setdefault(path, data)
                changes[path] = edits.apply(data, file_edits)
            self._change(trial, changes, set(map(_file, applied)))
        return trial

    def _roll_back(self, trial: _Trial, findings: Sequence[Finding]) -> list[Finding]:
        """Undo the files that hold obstacles, in the hope of keeping the others, and return their findings."""
        blocked = set(map(_file, trial.pending))
        left = [finding for finding in findings if _file(finding) in blocked]
        if 0 < len(left) < len(findings):
            trial.bystanders = [f for f in trial.bystanders if _file(f) not in blocked] + self._standing(blocked)
            self._change(trial, {path: read(path, self.contents) for path in blocked & trial.contents.keys()}, blocked)
        return left

    def _change(self, trial: _Trial, changes: Overlay, files: Set[Path]) -> None:
        """Make the changes, and scan `files` again with all that the changes can affect."""
        before = {path: read(path, trial.contents) for path in changes}
        trial.contents |= changes
        reached = {*files, *self._analyzer.affected(before, trial.contents)}
        trial.bystanders += self._standing(reached - trial.scanned.keys())
        trial.scanned |= _by_file(reached, self._analyzer.findings(sorted(reached), trial.contents))
        exposed = introduced([f for found in trial.scanned.values() for f in found], trial.bystanders, _KEYS)
        trial.pending = [finding for finding in exposed if CONFIDENCE_RANK[finding.confidence] >= self._threshold]

    def _standing(self, files: Set[Path]) -> list[Finding]:
        """The findings in these files, with the fixes accepted so far."""
        if missing := files - self._scanned.keys():
            self._scanned |= _by_file(missing, self._analyzer.findings(sorted(missing), self.contents))
        return [finding for path in sorted(files) for finding in self._scanned[path]]


def _file(finding: Finding) -> Path:
    return absolute(finding.path)


def _remedy(finding: Finding) -> tuple[int, Edit]:
    """To be offered the same edit for the same line again is to learn that it did not work."""
    return finding.line, finding.fix[0]


def _by_file(files: Set[Path], findings: Sequence[Finding]) -> dict[Path, list[Finding]]:
    grouped: dict[Path, list[Finding]] = {path: [] for path in sorted(files)}
    for finding in findings:
        grouped.setdefault(_file(finding), []).append(finding)
    return grouped


def _split(findings: Sequence[Finding], obstacles: Sequence[Finding]) -> list[Sequence[Finding]]:
    """Each try costs a scan of its files. So keep together what is far from any obstacle, and halve only the rest."""
    for near in (_line, _kernels_and_function, _path):
        blocked = [near(obstacle) for obstacle in obstacles]
        parts: dict[str | None, list[Finding]] = defaultdict(list)
        for finding in findings:
            parts[finding.path if any(near(finding) & places for places in blocked) else None].append(finding)
        if len(parts) > 1:
            return list(parts.values())
    return [findings[: len(findings) // 2], findings[len(findings) // 2 :]]


def _line(finding: Finding) -> set[str]:
    return {f"{finding.path}:{finding.line}"}


def _kernels_and_function(finding: Finding) -> set[str]:
    return {finding.function, *finding.kernels}


def _path(finding: Finding) -> set[str]:
    return {finding.path}
