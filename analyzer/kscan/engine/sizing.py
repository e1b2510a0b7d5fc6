"""Find the ways in that a scan met, and measure each."""

from __future__ import annotations

import difflib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from kscan.cpp.evaluate.whole import Follower
from kscan.engine import discovery, scanning, workers
from kscan.engine.analysis import Analyzer
from kscan.engine.omissions import omissions
from kscan.engine.report import FileReport
from kscan.errors import KscanError, LimitExceeded
from kscan.explain import sizes
from kscan.findings import EntrySizes, Finding, ScanResult, Site
from kscan.judge.sizes.arguments import Inputs
from kscan.judge.sizes.sites import Run
from kscan.options import Options
from kscan.symbolic.observations import Observations

_MOST_NAMED = 40
_ORDER = ("fault", "undecided", "refused", "safe")


class _WayIn(NamedTuple):
    name: str
    path: str
    files: list[str]  # that it reaches
    measurer: _Measurer


class _Measurer:
    """For one project."""

    def __init__(self, analyzer: Analyzer, reports: dict[str, FileReport]) -> None:
        self._cpp, self._reports, self._memory = analyzer.cpp, reports, analyzer.project.options.gpu_memory
        self._analyzer = analyzer
        self._followers = {platform: Follower(index) for platform, index in self._cpp.indexes.items()}

    def ways_in(self) -> Iterator[_WayIn]:
        files = defaultdict(list)
        for file, report in self._reports.items():
            for path, name in report.ways_in:
                files[path, name].append(file)
        return (_WayIn(name, path, reached, self) for (path, name), reached in sorted(files.items()))

    def _finding_at(self, path: str, line: int, column: int, limit: int) -> str:
        """A launch can have one for each of its limits. Other sites name theirs."""

        def is_here(span: Finding | Site) -> bool:
            return (span.line, span.column) <= (line, column) < (span.end_line, span.end_column)

        report = self._reports.get(path) or FileReport()
        own = [f.id for f in filter(is_here, report.findings) if f.witness and f.witness.limit == limit]
        return next(filter(None, (*own, *(site.finding for site in filter(is_here, report.sites)))), "")

    def measure(self, way: _WayIn, inputs: Inputs) -> EntrySizes:
        entry = EntrySizes(entry=way.name, path=way.path, line=1, outcome="undecided", input=dict(inputs))
        try:
            with workers.limited():
                return self._measure(way, entry, inputs)
        except LimitExceeded as error:
            return replace(entry, reason=str(error))
        except RecursionError:
            return replace(entry, reason="it nests too deeply")

    def _follow(self, way: _WayIn) -> list[Observations]:
        if self._analyzer.language_of(way.path) is self._analyzer.python:
            return self._analyzer.python.follow(way.path, way.name, way.files[0])
        platforms = dict.fromkeys(platform for file in way.files for platform in self._cpp.platforms(file))
        return [run for platform in platforms for run in self._followers[platform].runs(way.path, way.name, way.files)]

    def _measure(self, way: _WayIn, entry: EntrySizes, inputs: Inputs) -> EntrySizes:
        seen, syntax = self._follow(way), self._analyzer.language_of(way.path).syntax
        if not seen or seen[0].site is None:
            return replace(entry, reason="its definition could not be evaluated")
        entry = replace(entry, line=seen[0].site.unit.source.position(seen[0].site.node.lo)[0])
        context = [Run(run, self._memory) for run in seen], syntax, self._finding_at, self._memory
        return sizes.for_one_input(entry, *context, inputs) if inputs else sizes.for_any_input(entry, *context)


def _checked(inputs: Mapping[str, int | Sequence[int]]) -> Inputs:
    shapes = {name: tuple(value) if isinstance(value, list | tuple) else (value,) for name, value in inputs.items()}
    for name, numbers in shapes.items():
        if not numbers or not all(isinstance(number, int) for number in numbers):
            raise KscanError(f"the input `{name}` must be an integer or a shape, not {inputs[name]!r}")
    return {name: tuple(int(n) for n in numbers if isinstance(n, int)) for name, numbers in shapes.items()}


def _chosen(ways: list[_WayIn], entry: str | None, needs_one: bool) -> list[_WayIn]:
    names = sorted({way.name for way in ways})
    if entry in names or (entry is None and (len(names) == 1 or not needs_one)):
        return [way for way in ways if entry in (None, way.name)]
    nearest = sorted(difflib.get_close_matches(entry, names, _MOST_NAMED, 0)) if entry else names[:_MOST_NAMED]
    listed = ", ".join(nearest) + (f" and {len(names) - len(nearest):,} more" if len(names) > len(nearest) else "")
    problem = "an input needs the name of one entry" if entry is None else f"there is no entry `{entry}`"
    raise KscanError(f"{problem}; these paths have {listed or 'none'}")


def _in_rank_order(entry: EntrySizes, rank: dict[str, int]) -> EntrySizes:
    limits = sorted(entry.limits, key=lambda limit: rank.get(limit.finding, len(rank)))
    return replace(
        scanning.with_relative_path(entry),
        limits=tuple(map(scanning.with_relative_path, limits)),
        limit=" and ".join(limit.limit for limit in limits),
        findings=tuple(sorted(entry.findings, key=rank.__getitem__)),
    )


def measure(
    workspace: scanning.Workspace,
    paths: scanning.Paths,
    options: Options,
    entry: str | None,
    given: Mapping[str, int | Sequence[int]],
    progress: scanning.Progress | None,
) -> ScanResult:
    inputs, ways, reports = _checked(given), list[_WayIn](), dict[str, FileReport]()
    warnings = []
    for root, request in discovery.by_root(paths, options).items():
        analyzer, cache = workspace.open(root, request, options)
        own = scanning.reports_of(analyzer, cache, request, progress)
        ways += _Measurer(analyzer, own).ways_in()
        reports |= own
        warnings += omissions(analyzer.project, request, sorted(own))
    result = scanning.gather(dict(sorted(reports.items())), warnings)
    rank = {finding.id: number for number, finding in enumerate(result)}
    ways, entries = _chosen(ways, entry, bool(inputs)), []
    for way in ways:
        entries.append(_in_rank_order(way.measurer.measure(way, inputs), rank))
        if progress:
            progress(len(entries), len(ways))
    entries.sort(key=lambda e: (_ORDER.index(e.outcome), rank[e.findings[0]] if e.findings else len(rank)))
    named = {id_ for each in entries for id_ in each.findings}
    return replace(result, findings=tuple(f for f in result if f.id in named), entries=tuple(entries), sites=())
