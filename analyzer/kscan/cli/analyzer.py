"""The analyzer with the user's settings, on any version of the tree."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from msgspec.structs import replace

from kscan import api
from kscan.cli.output import progress_bar
from kscan.cli.settings import Settings
from kscan.engine.dependents import Reach
from kscan.findings import Finding, ScanResult, Summary
from kscan.project.focus import Focus
from kscan.workflow import suppress
from kscan.workflow.files import Overlay, read


class Analyzer:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._scanner = api.Scanner()

    def scan(self, paths: Sequence[Path], overlay: Overlay, title: str, focus: Focus | None = None) -> ScanResult:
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
                focus=focus,
            )

    def findings(self, files: Sequence[Path], overlay: Overlay, focus: Focus | None = None) -> Sequence[Finding]:
        present = [path for path in files if read(path, overlay) is not None]
        return suppress.sift(self.scan(present, overlay, "Comparing", focus).findings, (), overlay).kept

    def anticipating(self, files: Sequence[Path], overlay: Overlay, focus: Focus) -> AbstractContextManager[None]:
        return self._scanner.anticipating(files, replace(self._settings.options, overlay=overlay), focus)

    def reach(self, before: Overlay, overlay: Overlay) -> list[Reach]:
        return self._scanner.reach(before, replace(self._settings.options, overlay=overlay))
