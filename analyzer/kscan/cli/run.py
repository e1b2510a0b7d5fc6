"""Wire the analyzer to the workflow: scan, then keep what the user has asked to hear about."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from kscan import api
from kscan.cli.output import progress_bar
from kscan.cli.settings import Settings, common_folder
from kscan.config import nearest
from kscan.errors import KscanError
from kscan.findings import CONFIDENCE_RANK, Finding, Problem, ScanResult, Summary
from kscan.project.root import find_root
from kscan.report.model import Report
from kscan.workflow import suppress
from kscan.workflow.files import Overlay, absolute, read
from kscan_rules import RULES

if TYPE_CHECKING:
    from kscan.workflow.changes import Change


class Analyzer:
    """The analyzer with the user's settings, on any version of the tree."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._scanner = api.Scanner()

    def scan(self, paths: Sequence[Path], overlay: Overlay, title: str) -> ScanResult:
        """At every confidence: a hidden finding still uses its suppression, and a change may raise it."""
        if not paths or not self._settings.rules:
            return ScanResult(findings=(), summary=Summary())
        with progress_bar(title) as advance:
            return self._scanner.scan(
                paths,
                min_confidence="low",
                select=self._settings.rules,
                ignore=(),
                options=replace(self._settings.options, overlay=overlay),
                progress=advance,
                suppressions=False,
            )

    def findings(self, files: Sequence[Path], overlay: Overlay) -> Sequence[Finding]:
        present = [path for path in files if read(path, overlay) is not None]
        return suppress.sift(self.scan(present, overlay, "Comparing").findings, (), overlay).kept

    def affected(self, before: Overlay, overlay: Overlay) -> list[Path]:
        return self._scanner.affected_files(before, replace(self._settings.options, overlay=overlay))


def collect(paths: Sequence[str | Path], settings: Settings) -> Report:
    """Scan, and leave out what is suppressed, below the confidence asked for, in the baseline, or not new."""
    analyzer = Analyzer(settings)
    targets = list(map(Path, paths or ["."]))
    if settings.baseline:
        from kscan.workflow import baseline

        accepted = baseline.load(settings.baseline)  # before the scan, which may be long
    change = None
    if settings.only_new:
        from kscan.workflow.changes import read_change

        change = read_change(find_root(common_folder(paths)), settings.diff, settings.from_index)
        targets = _reached_by(change, targets, analyzer)

    overlay = change.after if change else {}
    result = analyzer.scan(targets, overlay, "Scanning")
    skipped = {problem.path for problem in result.summary.skipped}
    sifted = suppress.sift(result.findings, set(result.paths) - skipped, overlay)
    threshold = CONFIDENCE_RANK[settings.min_confidence]
    shown = [finding for finding in sifted.kept if CONFIDENCE_RANK[finding.confidence] >= threshold]

    new = shown
    if settings.baseline:
        new = baseline.unknown(new, accepted, settings.baseline)
    if change:
        new = _introduced_by(change, new, sifted.kept, analyzer)
    return Report(
        findings=tuple(new),
        summary=replace(result.summary, hidden=len(sifted.kept) - len(shown)),
        suppressed=sum(CONFIDENCE_RANK[finding.confidence] >= threshold for finding in sifted.suppressed),
        known=len(shown) - len(new),
        unused_suppressions=tuple(
            comment
            for comment in _unused_suppressions(sifted, settings)
            if change is None or absolute(comment.path) in change.files
        ),
    )


def _reached_by(change: Change, paths: Sequence[Path], analyzer: Analyzer) -> list[Path]:
    """The files that a change under `paths` can affect, and the files under `paths` that any change can affect."""
    named = {absolute(path): path for path in paths}
    for path, given in named.items():
        if not os.path.lexists(path) and path not in change.files and path not in change.after:
            raise KscanError(f"{given} does not exist")

    def is_named(path: Path) -> bool:
        return not named.keys().isdisjoint((path, *path.parents))

    def affected(changed: list[Path]) -> set[Path]:
        return set(analyzer.affected({path: read(path, change.parents[0]) for path in changed}, change.after))

    inside = [path for path in change.files if is_named(path)]
    outside = [path for path in change.files if not is_named(path)]
    reached = affected(inside) | set(filter(is_named, affected(outside)))
    return sorted(path for path in reached if read(path, change.after) is not None)


def _introduced_by(
    change: Change, candidates: list[Finding], every: Sequence[Finding], analyzer: Analyzer
) -> list[Finding]:
    from kscan.workflow.compare import introduced

    for parent in change.parents:
        scanned: set[Path] = set()
        before: list[Finding] = []
        # Only if a finding is not in its own file's past are the other changed files searched, for where it came from.
        for files in ({absolute(finding.path) for finding in candidates}, set(change.files)):
            if candidates and files - scanned:
                before += analyzer.findings(sorted(files - scanned), parent)
                scanned |= files
                after = [finding for finding in every if absolute(finding.path) in scanned]
                fresh = set(map(id, introduced(after, before)))
                candidates = [finding for finding in candidates if id(finding) in fresh]
    return candidates


def _unused_suppressions(sifted: suppress.Sifted, settings: Settings) -> Iterator[Problem]:
    known = [rule.name for rule in RULES]
    for path, line, rule in sifted.unused:
        if not rule:
            reason = "name the rule to ignore, as in `// kscan: ignore[index-overflow] reason`"
        elif rule not in known:
            reason = f"unknown rule `{rule}`; did you mean `{nearest(rule, known)}`?"
        elif rule in settings.rules and not (settings.options.target == "cuda" and rule.startswith("hip-")):
            reason = f"`ignore[{rule}]` matches no finding; remove it"
        else:
            continue  # the rule did not run
        yield Problem(path=path, line=line, reason=reason)
