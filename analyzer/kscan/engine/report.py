"""What the analysis of one file gives, as the cache keeps it."""

from __future__ import annotations

from msgspec import Struct

from kscan.findings import Finding, Outcome, Problem, Site
from kscan.project.reads import Reads


class FileReport(Struct, kw_only=True):
    """Paths are absolute."""

    findings: tuple[Finding, ...] = ()
    sites: tuple[Site, ...] = ()
    kernels: tuple[tuple[str, Outcome], ...] = ()
    other_kernels: dict[str, Outcome] = {}
    ways_in: tuple[tuple[str, str], ...] = ()  # that lead to its sites, each a path and a name
    kernels_launched: int = 0
    not_analyzed: tuple[Problem, ...] = ()
    warnings: tuple[Problem, ...] = ()
    skipped: str = ""
    lacks_low_fixes: bool = False
    reads: Reads | None = None


def joined(own: FileReport, embedded: FileReport) -> FileReport:
    """With the report on code in another language that the file holds, and that reads no other file."""
    return FileReport(
        findings=own.findings + embedded.findings,
        sites=tuple(sorted(own.sites + embedded.sites, key=lambda site: (site.line, site.column))),
        kernels=own.kernels + embedded.kernels,
        other_kernels=own.other_kernels,
        kernels_launched=own.kernels_launched + embedded.kernels_launched,
        not_analyzed=own.not_analyzed + embedded.not_analyzed,
        warnings=own.warnings + embedded.warnings,
        lacks_low_fixes=own.lacks_low_fixes or embedded.lacks_low_fixes,
        reads=own.reads,
    )
