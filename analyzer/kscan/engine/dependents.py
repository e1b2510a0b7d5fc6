"""Which files' findings a change can alter."""

from __future__ import annotations

from collections.abc import Iterable

from kscan.engine.analysis import Analyzer
from kscan.engine.discovery import holds_gpu_code
from kscan.ir import nodes as ir
from kscan.project.callers import is_private
from kscan.project.listing import matcher

_MOST_FILES_FOR_A_CALLEE = 12  # a name in more files is a utility, not a launcher or a kernel
_HOPS = 3


def _callee_files(analyzer: Analyzer, path: str) -> set[str]:
    """The files with GPU code that define a function or functor which this file uses."""
    project, index = analyzer.project, analyzer.indexes["cuda"]
    own = index.unit(path)
    used = {name for chunk in own.chunks if chunk.kind != "declaration" for name in own.called(chunk)}
    found = set()
    for name in used:
        paths = project.files_mentioning(name)
        for other in paths if len(paths) <= _MOST_FILES_FOR_A_CALLEE else ():
            if other != path and other not in found and holds_gpu_code(project, analyzer.models, other):
                unit = index.unit(other)
                chunks = [chunk for chunk in index.chunks_named(other, name) if chunk.kind != "declaration"]
                definitions = [item for chunk in chunks for item in unit.readable_definitions(chunk)]
                if any(not is_private(item) and isinstance(item.node, ir.Function | ir.Record) for item in definitions):
                    found.add(other)
    return found


def affected(analyzer: Analyzer, changed: Iterable[str]) -> list[str]:
    project = analyzer.project
    direct = [path for path in changed if path in project.files]
    found = {reader for path in direct for reader in (path, *project.includers(path))}
    frontier = set(direct)
    for _ in range(_HOPS):
        frontier = {callee for path in frontier for callee in _callee_files(analyzer, path)} - found
        found |= frontier
    excluded = matcher(project.options.exclude)
    return sorted(p for p in found if holds_gpu_code(project, analyzer.models, p) and not excluded(project.relative(p)))
