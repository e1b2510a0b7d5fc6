"""The public `scan` and `safe_sizes`, and the other ways in that the command line uses."""

from __future__ import annotations

import difflib
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from msgspec.structs import replace

from kscan.engine import dependents, discovery, scanning, workers
from kscan.errors import KscanError, LimitExceeded
from kscan.findings import CONFIDENCE_RANK, Confidence, Edit, Finding, ScanResult
from kscan.options import Options
from kscan.project.focus import Focus
from kscan.project.root import PYTHON_SUFFIX, find_root
from kscan.source import decode
from kscan.trace import Trace
from kscan_rules import RULES


def _rule_names(names: Iterable[str]) -> set[str]:
    valid, given = [rule.name for rule in RULES], {names} if isinstance(names, str) else set(names)
    for name in sorted(given.difference(valid)):
        raise KscanError(
            f"there is no rule `{name}`; did you mean `{difflib.get_close_matches(name, valid, 1, 0)[0]}`?"
        )
    return given


def scan(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *,
    min_confidence: Confidence = "medium",
    select: Iterable[str] = (),
    ignore: Iterable[str] = (),
    options: Options | None = None,
    progress: Callable[[int, int], None] | None = None,
    suppressions: bool = True,
    audit: bool = False,
) -> ScanResult:
    """Scan files and folders. Reads no config file.

    `select` and `ignore` take rule names. `progress` gets the files done and their total.
    `suppressions` honours `// kscan: ignore[...]` comments. `audit` fills in the result's `sites`.
    Raises KscanError on bad arguments.
    """
    options = replace(options or Options(), audit=True) if audit else options or Options()
    options = replace(options, low_fixes=min_confidence == "low")
    return Scanner().scan(paths, min_confidence, select, ignore, options, progress, suppressions)


def safe_sizes(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *,
    entry: str | None = None,
    inputs: Mapping[str, int | Sequence[int]] | None = None,
    options: Options | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> ScanResult:
    """Say in the result's `entries` how large an input each way in can take, or whether it can take `inputs`.

    `inputs` has a shape for each tensor and a number for each scalar. It needs `entry` if there are several.
    The findings are those that the entries name, at any confidence. Raises KscanError on bad arguments.
    """
    from kscan.engine import sizing

    options = replace(options or Options(), audit=True, low_fixes=False)
    _check_clang(options)
    listed = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    return sizing.measure(scanning.Workspace(RULES), listed, options, entry, inputs or {}, progress)


def _check_clang(options: Options) -> None:
    if options.clang or options.build_dir:
        from kscan.cpp.clang import check_usable

        check_usable(options)


class Scanner:
    """Several questions about one state of the disk, with options that differ in `overlay` alone."""

    def __init__(self) -> None:
        self._workspace = scanning.Workspace(RULES)

    def scan(
        self,
        paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
        min_confidence: Confidence,
        select: Iterable[str],
        ignore: Iterable[str],
        options: Options,
        progress: Callable[[int, int], None] | None,
        suppressions: bool,
        focus: Focus | None = None,
    ) -> ScanResult:
        if min_confidence not in CONFIDENCE_RANK:
            raise KscanError(f"min_confidence must be low, medium or high, not {min_confidence!r}")
        wanted = (_rule_names(select) or {rule.name for rule in RULES}) - _rule_names(ignore)
        _check_clang(options)
        listed = [paths] if isinstance(paths, str | os.PathLike) else paths
        result = scanning.gather(*self._workspace.reports(listed, options, progress, focus))
        result = replace(result, findings=tuple(finding for finding in result if finding.rule in wanted))
        if suppressions:
            from kscan.workflow.suppress import without_suppressed

            result = without_suppressed(result, options)
        shown = tuple(f for f in result if CONFIDENCE_RANK[f.confidence] >= CONFIDENCE_RANK[min_confidence])
        return replace(result, findings=shown, summary=replace(result.summary, hidden=len(result) - len(shown)))

    def anticipating(self, paths: Iterable[Path], options: Options, focus: Focus) -> AbstractContextManager[None]:
        """A scan of these files with the same options and focus may follow."""
        return self._workspace.anticipating(map(os.path.realpath, paths), options, focus)

    def affected_files(self, before: Mapping[Path, bytes | None], options: Options) -> list[Path]:
        """The files whose findings a change can alter. `before` holds the old contents of the changed files."""
        return [Path(path) for reach in self.reach(before, options) for path in reach.files]

    def needless_casts(self, path: Path, before: bytes, options: Options) -> list[Edit]:
        """Edits that take out what fixes added to `before` and no longer need."""
        request = discovery.Request(files=[name := os.path.realpath(path)])
        analyzer, _ = self._workspace.open(options.root or find_root(path.parent), request, options)
        with suppress(LimitExceeded, RecursionError), workers.limited():
            language = analyzer.python if name.endswith(PYTHON_SUFFIX) else analyzer.cpp
            return language.needless_casts(name, decode(before))
        return []

    def reach(self, before: Mapping[Path, bytes | None], options: Options) -> list[dependents.Reach]:
        by_root: defaultdict[Path, dict[str, bytes]] = defaultdict(dict)
        for path, data in before.items():
            by_root[options.root or find_root(path.parent)][os.path.realpath(path)] = data or b""
        found = []
        for root, old in by_root.items():
            analyzer, _ = self._workspace.open(root, discovery.Request(files=list(old)), options)
            found.append(dependents.affected(analyzer, old))
        return found


def traces(findings: Iterable[Finding], options: Options | None = None) -> dict[str, Trace]:
    """The concrete run behind each finding, by its id."""
    from kscan.cpp.explain.tracing import trace
    from kscan.python.tracing import trace as python_trace

    options, findings = options or Options(), list(findings)
    wanted = {finding.id for finding in findings}
    found = {}
    for root, request in discovery.by_root({finding.path for finding in findings}, options).items():
        analyzer, _ = scanning.Workspace(RULES).open(root, request, options)
        for path in sorted(request.files):
            with workers.limited():
                for id_, fault in analyzer.faults_by_id(path).items():
                    if id_ in wanted and (run := (python_trace if path.endswith(PYTHON_SUFFIX) else trace)(fault)):
                        found[id_] = replace(run, edits=tuple(map(scanning.with_relative_path, run.edits)))
    return found
