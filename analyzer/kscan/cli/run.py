"""Wire the analyzer to the workflow: scan, then keep what the user has asked to hear about."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from kscan import api
from kscan.cli.output import progress_bar
from kscan.cli.settings import Settings
from kscan.report.model import Report


def collect(paths: Sequence[str | Path], settings: Settings) -> Report:
    with progress_bar("Scanning") as advance:
        result = api.scan(
            list(map(Path, paths or ["."])),
            min_confidence=settings.min_confidence,
            select=settings.rules,
            options=settings.options,
            progress=advance,
        )
    return Report(findings=result.findings, summary=result.summary)
