"""Which files' findings a change can alter.

A changed file reaches the files that include it, and those that define what its changed code calls: that is where a
removed guard shows. Calls are followed function by function, so that a small edit scans few files.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from kscan.cpp.frontend.outline import Chunk
from kscan.cpp.index.units import Unit
from kscan.engine.analysis import Analyzer
from kscan.engine.calls import Calls
from kscan.engine.difference import version
from kscan.engine.discovery import with_gpu_code
from kscan.engine.rivals import Rivals, find_rivals
from kscan.project.listing import matcher
from kscan.project.root import PYTHON_SUFFIX


class Reach(NamedTuple):
    files: list[str]
    rivals: Rivals


def _code(unit: Unit, chunk: Chunk) -> tuple[object, ...]:
    return chunk.scope, *unit.build_flags(chunk.start), *unit.preprocessed.text[chunk.start : chunk.stop].split()


def _directives(unit: Unit) -> list[str]:
    lines = unit.source.text.replace("\r", "").replace("\\\n", " ").split("\n")
    return [line for line in lines if line.lstrip().startswith("#")]


def _changed_chunks(unit: Unit, other: Unit) -> list[Chunk]:
    """The chunks that the other version lacks, and those that use a name which either version changed."""
    if _directives(unit) != _directives(other):
        return unit.chunks
    ours, theirs = ({_code(version, chunk): chunk for chunk in version.chunks} for version in (unit, other))
    changed = [chunk for code, chunk in ours.items() if code not in theirs]
    fresh = [*changed, *(chunk for code, chunk in theirs.items() if code not in ours)]
    while fresh:
        # A kernel hands nothing back to its launcher, so a change stops there.
        sources = [chunk for chunk in fresh if "__global__" not in (unit if chunk in changed else other).words(chunk)]
        names = {name for chunk in sources for name in (chunk.names[-1:] if chunk.kind == "function" else chunk.names)}
        fresh = [chunk for chunk in unit.chunks if chunk not in changed and not names.isdisjoint(unit.words(chunk))]
        changed += fresh
    return changed


def affected(analyzer: Analyzer, before: Mapping[str, bytes]) -> Reach:
    """`before` holds the old contents of each changed file: empty if it is new, or if they are not known."""
    project, index = analyzer.project, analyzer.cpp.indexes["cuda"]
    found: set[str] = set()
    changed: list[tuple[Unit, Chunk]] = []
    written: set[Chunk] = set()  # the changed code, as it is now
    scripts = {path: data for path, data in before.items() if path.endswith(PYTHON_SUFFIX)}
    if scripts:
        from kscan.python import dependents

        found |= dependents.affected(project, scripts)
    for path, data in (item for item in before.items() if item[0] not in scripts):
        old = version(index, path, data)
        new = index.unit(path) if path in project.files else version(index, path, b"")
        added, removed = _changed_chunks(new, old), _changed_chunks(old, new)
        changed += [*((new, chunk) for chunk in added), *((old, chunk) for chunk in removed)]
        written.update(added)
        if path in project.files:
            found.add(path)
            if added or removed or _directives(old) != _directives(new):
                found.update(project.includers(path))
    graph = Calls(index)
    calls = graph.below(changed)
    found.update(call.home.path for call in calls)
    excluded = matcher(project.options.exclude)
    present = (path for path in found if path in project.files and not excluded(project.relative(path)))
    files = sorted(with_gpu_code(project, analyzer.models, present))
    return Reach(files, find_rivals(graph, calls, written))
