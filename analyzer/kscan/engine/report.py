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
    reads: Reads | None = None
