"""The analyzer for `--fix`."""

from __future__ import annotations

from collections.abc import Sequence, Set
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from kscan.cli.analyzer import Analyzer
from kscan.cli.settings import Settings
from kscan.findings import Edit, ScanResult
from kscan.project.focus import Focus
from kscan.workflow import suppress
from kscan.workflow.files import Overlay, absolute, read
from kscan.workflow.fix import Audit


class Auditor(Analyzer):
    """It asks the ledger too, and goes back to how files were before its edits."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(replace(settings, options=replace(settings.options, audit=True)))
        self._unedited: dict[Path, Audit] = {}
        self._has_seen_edits = False

    def scan(self, paths: Sequence[Path], overlay: Overlay, title: str, focus: Focus | None = None) -> ScanResult:
        result = super().scan(paths, overlay, title, focus)
        if not (overlay or focus):
            self._unedited |= _by_file(result, overlay)
        return result

    @cached_property
    def _uncached(self) -> Analyzer:
        return Analyzer(replace(self._settings, options=replace(self._settings.options, cache=False)))

    def audits(self, files: Set[Path], overlay: Overlay) -> dict[Path, Audit]:
        known = {} if overlay else self._unedited
        wanted = [path for path in sorted(files - known.keys()) if read(path, overlay) is not None]
        # To take the cache back to the unedited tree would cost it the reports on all edited files.
        analyzer = self._uncached if self._has_seen_edits and not overlay else self
        self._has_seen_edits |= bool(overlay)
        found = known | _by_file(analyzer.scan(wanted, overlay, "Fixing"), overlay)
        return {path: found.get(path, Audit([], [])) for path in sorted(files)}

    def needless_casts(self, path: Path, original: bytes, overlay: Overlay) -> list[Edit]:
        return self._scanner.needless_casts(path, original, replace(self._settings.options, overlay=overlay))

    def affected(self, before: Overlay, overlay: Overlay) -> list[Path]:
        return self._scanner.affected_files(before, replace(self._settings.options, overlay=overlay))


def _by_file(result: ScanResult, overlay: Overlay) -> dict[Path, Audit]:
    audits = {path: Audit([], []) for path in result.paths}
    for finding in suppress.sift(result.findings, (), overlay).kept:
        audits.setdefault(finding.path, Audit([], [])).findings.append(finding)
    for site in result.sites:
        if site.outcome == "undecided":
            audits.setdefault(site.path, Audit([], [])).undecided.append(site)
    return {absolute(path): audit for path, audit in audits.items()}
