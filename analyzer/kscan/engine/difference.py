"""How two versions of a file differ, as the analysis of another file can see them."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher

from kscan.cpp.frontend.outline import Chunk
from kscan.cpp.index.lookup import Index
from kscan.cpp.index.units import Unit
from kscan.source import SourceText, decode


@dataclass
class Difference:
    """Of the chunks that only one version has."""

    declared: set[str] = field(default_factory=set)
    used: set[str] = field(default_factory=set)
    moved: list[tuple[int, int]] = field(default_factory=list)  # the lines of old chunks that are gone or elsewhere


def version(index: Index, path: str, data: bytes) -> Unit:
    unit = Unit(index, path)
    unit.source = SourceText(decode(data))
    return unit


def _context(unit: Unit) -> tuple[object, ...]:
    """What bears on more than one chunk."""
    macros = sorted((m for history in unit.preprocessed.macros.values() for m in history), key=lambda m: m.offset)
    return unit.problem, unit.registered, [(replace(m, offset=0), unit.build_flags(m.offset)) for m in macros]


def _lines(unit: Unit, chunk: Chunk) -> tuple[int, int]:
    return unit.source.position(chunk.start)[0], unit.source.position(chunk.stop)[0]


def _identities(unit: Unit) -> list[Hashable]:
    """All that can be seen of each chunk, but for its place."""
    code, source = unit.preprocessed, unit.source
    macros = [macro.offset for history in code.macros.values() for macro in history]

    def identity(chunk: Chunk) -> Hashable:
        start, stop = chunk.start, chunk.stop
        first, last = _lines(unit, chunk)
        spans: Iterable[tuple[int, int, Hashable]] = (
            *((lo, hi, (condition, holds)) for lo, hi, condition, holds in code.regions),
            *((lo, hi, None) for lo, hi in code.target_ranges),
            *((at, at + 1, condition) for at, condition in code.markers.items()),
        )
        return (
            (chunk.kind, chunk.names, chunk.scope, code.text[start:stop]),
            (source.position(start)[1], source.text[source.offset(first, 1) : source.offset(last + 1, 0)]),
            (sum(at < start for at in macros), *sorted(at - start for at in macros if start <= at < stop)),
            *((max(lo, start) - start, min(hi, stop) - start, of) for lo, hi, of in spans if lo < stop and start < hi),
        )

    return list(map(identity, unit.chunks))


def difference(indexes: Iterable[Index], path: str, before: bytes) -> Difference | None:
    """None if the change may bear on any code in the file, or in one that includes it."""
    found = Difference()
    for index in indexes:
        old, new = version(index, path, before), index.unit(path)
        if _context(old) != _context(new):
            return None
        matcher = SequenceMatcher(None, _identities(old), _identities(new))
        for tag, start, stop, new_start, new_stop in matcher.get_opcodes():
            olds, news = old.chunks[start:stop], new.chunks[new_start:new_stop]
            if tag == "equal":
                places = ((_lines(old, was), _lines(new, now)) for was, now in zip(olds, news, strict=True))
                found.moved += [was for was, now in places if was != now]
                continue
            found.moved += [_lines(old, chunk) for chunk in olds]
            for unit, chunks in ((old, olds), (new, news)):
                for chunk in chunks:
                    found.declared.update(chunk.names)
                    found.used.update(unit.words(chunk))
    return found
