"""Check one change: choose the files to scan, and tell which of their findings it introduces."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path

from msgspec.structs import replace

from kscan.cli.analyzer import Analyzer
from kscan.cli.settings import Settings, change_to_check, earlier_options
from kscan.config import CONFIG_NAMES
from kscan.engine.dependents import Reach
from kscan.errors import KscanError
from kscan.findings import CONFIDENCE_RANK, Finding, ScanResult
from kscan.project.focus import Focus
from kscan.project.root import SOURCE_SUFFIXES, find_root
from kscan.workflow import suppress
from kscan.workflow.changes import Version
from kscan.workflow.compare import REVISION_KEYS, introduced
from kscan.workflow.files import absolute
from kscan.workflow.lineage import Lineage


class Review:
    def __init__(self, paths: Sequence[Path], settings: Settings, analyzer: Analyzer) -> None:
        self._settings, self._analyzer = settings, analyzer
        staged = settings.staged if settings.from_index else None
        self.change = staged or change_to_check(settings.start, settings.flags, settings.from_index)
        self._named = self._meant_by(paths)

    def _meant_by(self, paths: Sequence[Path]) -> set[Path]:
        change, hooked = self.change, self._settings.flags.get("pre_commit")
        named = {absolute(path): path for path in paths or ([] if hooked else [Path()])}
        for path, given in named.items():
            if not os.path.lexists(path) and path not in change.files and change.after.read(path) is None:
                raise KscanError(f"{given} does not exist")
        if hooked or (self._settings.from_index and "PRE_COMMIT_TO_REF" in os.environ):
            # pre-commit names no file that is not on disk: one that was deleted, or is on another branch.
            return {*named, *(path for path in change.files if not os.path.lexists(path))}
        return set(named)

    def _is_named(self, path: Path) -> bool:
        return not self._named.isdisjoint((path, *path.parents))

    def _analyzer_of(self, parent: Version) -> Analyzer:
        options = earlier_options(self._settings, parent.read)
        return (
            self._analyzer if options == self._settings.options else Analyzer(replace(self._settings, options=options))
        )

    @cached_property
    def _reaches(self) -> list[tuple[Reach, bool]]:
        """Of the changes under the named paths, and of the others."""
        change = self.change
        return [
            (reach, inside)
            for inside in (True, False)
            for reach in self._analyzer.reach(
                {path: change.parents[0].read(path) for path in change.files if self._is_named(path) == inside},
                change.after.overlay,
            )
        ]

    @cached_property
    def targets(self) -> list[Path]:
        """The files that a change under the named paths can affect, and those under them that any change can."""
        reached = {
            path for reach, inside in self._reaches for path in map(Path, reach.files) if inside or self._is_named(path)
        }
        return sorted(reached | self._reconfigured())

    def _reconfigured(self) -> set[Path]:
        """A bound or a guard that left the config may have protected any file."""
        if self._analyzer_of(self.change.parents[0]) is self._analyzer:
            return set()
        if self._settings.flags.get("pre_commit") or any(path.name in CONFIG_NAMES for path in self._named):
            return {find_root(self._settings.start)}
        sources = (path for path in self._named if path.name.endswith(SOURCE_SUFFIXES))
        return {*filter(Path.is_dir, self._named), *filter(self.change.after.read, sources)}

    @cached_property
    def focus(self) -> Focus:
        found = Focus(screening=self._settings.min_confidence)
        for reach, _ in self._reaches:
            found.add(reach.focus)
        return found

    def is_partly_scanned(self, path: str) -> bool:
        return self.focus.narrows(os.path.realpath(path))

    def unless_something_is_new(self, wanted: Callable[[Finding], bool]) -> ScanResult | None:
        """A scan of the code that the change can affect. Most changes introduce nothing, and need no more than that."""
        if self._reconfigured():
            return None
        # A finding in the edited code is most often an old one, which takes a scan of the other side to show.
        edited = sorted(set(self.change.files).intersection(self.targets))
        with self._analyzer.anticipating(edited, self.change.parents[0].overlay_with(edited), self.focus):
            result, every = self._focused
            return None if self._introduced(list(filter(wanted, every)), every, in_whole_files=False) else result

    @cached_property
    def _focused(self) -> tuple[ScanResult, Sequence[Finding]]:
        return self._scan(self.targets, self.focus)

    def _scan(self, files: Sequence[Path], focus: Focus) -> tuple[ScanResult, Sequence[Finding]]:
        overlay = self.change.after.overlay_with(self.targets)
        result = self._analyzer.scan(files, overlay, "Scanning", focus)
        return result, suppress.sift(result.findings, (), overlay).kept

    def with_overlooked(self, findings: Sequence[Finding]) -> list[Finding]:
        """With what the changed code leads to, where a scan of whole files passes over it among many callers."""
        overlooked = set(map(id, _surest([*findings, *self._focused[1]]))) - set(map(id, findings))
        files = sorted({absolute(finding.path) for finding in self._focused[1] if id(finding) in overlooked})
        return _surest([*findings, *self._scan(files, dataclasses.replace(self.focus, screening=None))[1]])

    def introduced(self, candidates: list[Finding], every: Sequence[Finding]) -> list[Finding]:
        """The candidates that no parent had. `every` holds them, and the other findings of their files."""
        return self._introduced(candidates, every, in_whole_files=True)

    def _introduced(self, candidates: list[Finding], every: Sequence[Finding], in_whole_files: bool) -> list[Finding]:
        for parent in self.change.parents:
            analyzer = self._analyzer_of(parent)
            lineage = Lineage(Path.cwd(), self.change.after.read, parent.read)
            scanned: set[Path] = set()
            before: list[Finding] = []
            # The other changed files are searched for where a finding came from only if its own file's past lacks it.
            for files in ({absolute(finding.path) for finding in candidates}, set(self.change.files)):
                if candidates and (fresh := files - scanned):
                    scan = partial(analyzer.findings, sorted(fresh), parent.overlay_with(fresh))
                    before += _surest([*(scan() if in_whole_files else ()), *scan(self.focus)])
                    scanned |= fresh
                    after = [finding for finding in every if absolute(finding.path) in scanned]
                    new = set(map(id, introduced(after, before, REVISION_KEYS, lineage.continues)))
                    candidates = [finding for finding in candidates if id(finding) in new]
        return candidates


def _surest(findings: Sequence[Finding]) -> list[Finding]:
    """One for each id."""
    by_id: dict[str, Finding] = {}
    for finding in findings:
        known = by_id.setdefault(finding.id, finding)
        if CONFIDENCE_RANK[known.confidence] < CONFIDENCE_RANK[finding.confidence]:
            by_id[finding.id] = finding
    return list(by_id.values())
