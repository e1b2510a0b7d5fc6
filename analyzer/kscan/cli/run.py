"""Wire the analyzer to the workflow: scan, then keep what the user has asked to hear about."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from kscan.cli.analyzer import Analyzer
from kscan.cli.review import Review
from kscan.cli.settings import Settings
from kscan.config import nearest
from kscan.findings import CONFIDENCE_RANK, Finding, Problem
from kscan.report.model import Report
from kscan.workflow import baseline, suppress
from kscan.workflow.files import absolute, on_disk
from kscan_rules import RULES


def collect(paths: Sequence[str | Path], settings: Settings, analyzer: Analyzer | None = None) -> Report:
    """Scan, and leave out what is suppressed, below the confidence asked for, in the baseline, or not new."""
    analyzer = analyzer or Analyzer(settings)
    review = Review(list(map(Path, paths)), settings, analyzer) if settings.only_new else None
    read = review.change.after.read if review else on_disk
    accepted = baseline.load(settings.baseline, read) if settings.baseline else []  # before the scan, which may be long

    def is_shown(finding: Finding) -> bool:
        return CONFIDENCE_RANK[finding.confidence] >= CONFIDENCE_RANK[settings.min_confidence]

    targets = review.targets if review else list(map(Path, paths or ["."]))
    overlay = review.change.after.overlay_with(targets) if review else {}
    passed = review.unless_something_is_new(is_shown) if review and not settings.options.audit else None
    result = analyzer.scan(targets, overlay, "Scanning") if passed is None else passed
    partly = {path for path in result.paths if review and passed is not None and review.is_partly_scanned(path)}
    skipped = {problem.path for problem in result.summary.skipped}
    sifted = suppress.sift(result.findings, set(result.paths) - skipped, overlay)
    every = review.with_overlooked(sifted.kept) if review else sifted.kept

    shown = list(filter(is_shown, every))
    new = shown if passed is None else []
    if settings.baseline:
        new = baseline.unknown(new, accepted, settings.baseline, read)
    if review:
        new = review.introduced(new, every)
    return Report(
        findings=tuple(new),
        summary=replace(result.summary, hidden=len(every) - len(shown)),
        suppressed=sum(map(is_shown, sifted.suppressed)),
        sites=result.sites if settings.options.audit else None,
        known=len(shown) - len(new),
        unused_suppressions=tuple(
            comment
            for comment in _unused_suppressions(sifted, settings)
            if review is None or (absolute(comment.path) in review.change.files and comment.path not in partly)
        ),
    )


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
