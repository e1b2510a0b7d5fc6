"""Scan projects: discover, consult the cache, analyse, and put the results in order."""

from __future__ import annotations

import gc
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from kscan import models
from kscan.engine import discovery, workers
from kscan.engine.analysis import Analyzer
from kscan.engine.cache import Cache
from kscan.engine.report import FileReport
from kscan.findings import CONFIDENCE_RANK, Edit, Finding, Problem, Related, ScanResult, Summary
from kscan.options import Options
from kscan.project.tree import Project
from kscan.rule import Rule

Paths = Iterable[str | os.PathLike[str]]
Progress = Callable[[int, int], None]
Placed = TypeVar("Placed", Finding, Related, Edit, Problem)


def open_project(
    root: Path, request: discovery.Request, options: Options, rules: Sequence[Rule]
) -> tuple[Analyzer, Cache]:
    cache = Cache(root, options)
    project = Project(root, options, [*request.files, *request.folders], cache.stored.digests)
    return Analyzer(project, models.load(options.models), rules), cache


def reports(paths: Paths, options: Options, rules: Sequence[Rule], progress: Progress | None) -> dict[str, FileReport]:
    gc.collect()  # an earlier scan's syntax trees, which grew while the collector was off
    found: dict[str, FileReport] = {}
    for root, request in discovery.by_root(paths, options).items():
        analyzer, cache = open_project(root, request, options, rules)
        project = analyzer.project
        cache.refresh(project, analyzer.traits)
        targets = discovery.targets(project, analyzer.models, request)
        found.update({path: report for path in targets if (report := cache.get(path))})
        missing = [path for path in targets if path not in found]
        try:
            for done, (path, report, outlined) in enumerate(workers.analyse_all(analyzer, missing, options.jobs), 1):
                found[path] = report
                cache.put(path, report)
                for other, names in outlined.items():
                    project.files[other].declares = names
                if progress:
                    progress(done, len(missing))
        finally:
            if missing:
                cache.save()
    return dict(sorted(found.items()))


def _relative(path: str) -> str:
    return os.path.relpath(path).replace(os.sep, "/")


def with_relative_path(item: Placed) -> Placed:
    return replace(item, path=_relative(item.path))


def _order(finding: Finding) -> tuple[int, int, str, int, int, str]:
    cost = finding.witness.bytes.bit_length() if finding.witness else 0
    return -CONFIDENCE_RANK[finding.confidence], cost, finding.path, finding.line, finding.column, finding.rule


def gather(by_path: dict[str, FileReport]) -> ScanResult:
    """With every finding, whatever its confidence."""
    every = by_path.values()
    findings = [
        replace(
            with_relative_path(f),
            related=tuple(map(with_relative_path, f.related)),
            fix=tuple(map(with_relative_path, f.fix)),
        )
        for report in every
        for f in report.findings
    ]
    not_analyzed = tuple(with_relative_path(problem) for report in every for problem in report.not_analyzed)
    summary = Summary(
        files=len(by_path),
        kernels=sum(report.kernels for report in every),
        kernels_not_analyzed=len(not_analyzed),
        kernels_launched=sum(report.kernels_launched for report in every),
        skipped=tuple(
            Problem(path=_relative(path), reason=report.skipped) for path, report in by_path.items() if report.skipped
        ),
        not_analyzed=not_analyzed,
        warnings=tuple(with_relative_path(problem) for report in every for problem in report.warnings),
    )
    return ScanResult(
        findings=tuple(sorted(findings, key=_order)), summary=summary, paths=tuple(map(_relative, by_path))
    )
