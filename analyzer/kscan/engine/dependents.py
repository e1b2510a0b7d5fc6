"""Which files' findings a change can alter.

A changed file reaches the files that include it, and those that define what its changed code calls: that is where a
removed guard shows. Calls are followed function by function, so that a small edit scans few files.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from kscan.cpp.frontend.outline import Chunk
from kscan.cpp.index.lookup import Index
from kscan.cpp.index.units import Unit
from kscan.engine.analysis import Analyzer
from kscan.engine.difference import version
from kscan.engine.discovery import with_gpu_code
from kscan.project.listing import matcher
from kscan.project.root import UNIT_SUFFIXES

_MOST_FILES_FOR_A_CALLEE = 12  # a name in more files is a utility, not a launcher or a kernel
_HOPS = 3  # from one file to another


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


class _Calls:
    """Works on words, so a wrong guess costs time alone."""

    def __init__(self, index: Index) -> None:
        self.index = index
        self.project = index.project
        self._mentioning: dict[str, tuple[str, ...]] = {}

    def mentioning(self, name: str) -> tuple[str, ...]:
        """Empty for a common name."""
        if name not in self._mentioning:
            words = self.project.words
            self._mentioning[name] = () if words.is_common(name, _MOST_FILES_FOR_A_CALLEE) else words.holders(name)
        return self._mentioning[name]

    def defining(self, unit: Unit, name: str) -> list[Chunk]:
        """A dispatch stub's registration counts as its definition."""
        models = self.index.models

        def defines(chunk: Chunk) -> bool:
            if chunk.kind == "invocation":
                return chunk.names[0] in models.stubs and name != chunk.names[0]
            # A macro that heads a function is among its names, with its arguments.
            in_head = name in models.types or (name == chunk.names[0] and name in self.index.macro_names)
            return (
                chunk.kind != "declaration" and not (in_head and len(chunk.names) > 1) and not self.is_prologue(chunk)
            )

        return list(filter(defines, unit.chunks_by_name.get(name, ())))

    def is_prologue(self, chunk: Chunk) -> bool:
        prefixes = tuple(model.prefix for model in self.index.models.tables.prologues.values())
        macro = self.index.fixed_macros.get(chunk.names[0]) if len(chunk.names) > 1 else None
        return macro is not None and any(token.startswith(prefixes) for token in macro.body)

    def implementations(self, chunk: Chunk) -> list[str]:
        """The functions that run after this one, if it is an operator's prologue."""
        if not self.is_prologue(chunk):
            return []
        longer = re.compile(rb" (%b_\w+)" % re.escape(chunk.names[1].encode()))
        holders = (path for name in self.index.models.tables.prologues for path in self.project.words.holders(name))
        return [word.decode() for path in holders for word in longer.findall(self.project.files[path].words)]

    def callees(self, unit: Unit, chunk: Chunk) -> Iterator[tuple[Unit, Chunk]]:
        exists = unit.path in self.project.files
        included = self.project.closure(unit.path) if exists else {}
        declared = unit.words(chunk) & unit.chunks_by_name.keys()
        implementations = self.implementations(chunk)
        called = {*unit.called(chunk), *declared, *implementations}
        for name in sorted(unit.words(chunk) | called):
            own = self.defining(unit, name)
            yield from ((unit, found) for found in own)
            # A kernel that is only passed to a launch macro is declared in a header; a local variable is not.
            paths = self.mentioning(name)
            if name not in called and included.keys().isdisjoint(path for path in paths if path != unit.path):
                continue
            # Any input can reach an operator, whatever its callers check.
            public = name in self.index.operators and name not in implementations
            for path in paths:
                # What this file defines hides a function of the same name in one that it does not include.
                linked = not own and not public and (path.endswith(UNIT_SUFFIXES) or not exists)
                if path != unit.path and (linked or path in included) and self.index.chunks_named(path, name):
                    other = self.index.unit(path)
                    for found in self.defining(other, name):
                        if path in included or found.kind == "invocation" or "" not in found.scope:
                            yield other, found


def affected(analyzer: Analyzer, before: Mapping[str, bytes]) -> list[str]:
    """`before` holds the old contents of each changed file: empty if it is new, or if they are not known."""
    project, index = analyzer.project, analyzer.cpp.indexes["cuda"]
    found: set[str] = set()
    queue: list[tuple[Unit, Chunk, int]] = []
    for path, data in before.items():
        old = version(index, path, data)
        new = index.unit(path) if path in project.files else version(index, path, b"")
        changed = [
            (unit, chunk, 0) for unit, other in ((new, old), (old, new)) for chunk in _changed_chunks(unit, other)
        ]
        queue += changed
        if path in project.files:
            found.add(path)
            if changed or _directives(old) != _directives(new):
                found.update(project.includers(path))
    calls = _Calls(index)
    seen = {chunk for _, chunk, _ in queue}
    for unit, chunk, hops in queue:
        for other, callee in calls.callees(unit, chunk):
            crossed = hops + (other is not unit)
            if callee not in seen and crossed <= _HOPS:
                seen.add(callee)
                found.add(other.path)
                queue.append((other, callee, crossed))
    excluded = matcher(project.options.exclude)
    present = (path for path in found if path in project.files and not excluded(project.relative(path)))
    return sorted(with_gpu_code(project, analyzer.models, present))
