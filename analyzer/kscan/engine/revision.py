"""What an edit changes in one file: its declarations, and the meaning of names that it does not declare."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable

from kscan.cpp.frontend.outline import Chunk
from kscan.cpp.index.lookup import Index
from kscan.cpp.index.units import Unit
from kscan.engine.difference import version
from kscan.project.digest import digest

_SUPPRESSION = re.compile(r"^.*kscan:.*\n?.*", re.MULTILINE)
Code = tuple[Unit, Chunk]


def _by_code(unit: Unit) -> dict[tuple[object, ...], Chunk]:
    macros, regions = unit.preprocessed.macros, unit.preprocessed.regions

    def key(chunk: Chunk) -> tuple[object, ...]:
        used = sorted(unit.words(chunk) & macros.keys())
        in_force = (sum(macro.offset < chunk.start for macro in macros[name]) for name in used)
        flags = ((condition, holds) for lo, hi, condition, holds in regions if lo < chunk.stop and chunk.start < hi)
        return chunk.scope, *flags, *in_force, *unit.code[chunk.start : chunk.stop].split()

    return {key(chunk): chunk for chunk in unit.chunks}


def _macros(unit: Unit) -> dict[str, list[object]]:
    return {
        name: [(m.parameters, m.body, m.default, m.usual, m.removed, unit.build_flags(m.offset)) for m in history]
        for name, history in unit.preprocessed.macros.items()
    }


def _providers(index: Index, headers: Iterable[str]) -> dict[str, list[object]]:
    """Each name that the headers declare or define, with those that do."""
    found: dict[str, list[object]] = defaultdict(list)
    for path in headers:
        for name in {*map(bytes.decode, index.declared_in(path)), *index.project.files[path].macros}:
            found[name].append(path)
    return found


def _differing(old: dict[str, list[object]], new: dict[str, list[object]]) -> set[str]:
    return {name for name in old.keys() | new.keys() if old.get(name) != new.get(name)}


def _suppressions(unit: Unit) -> list[str]:
    """Each with the line after it, which it may be meant for."""
    text = unit.source.text
    return _SUPPRESSION.findall(text) if "kscan:" in text else []


def _is_suppressed(unit: Unit, chunk: Chunk) -> bool:
    text = unit.source.text
    return "kscan:" in text[unit.code.rfind("}", 0, chunk.start) + 1 : text.find("\n", chunk.stop)]


class Revision:
    def __init__(self, index: Index, path: str, before: bytes) -> None:
        self._index, self._before = index, before
        self.old = version(index, path, before)
        self.new = index.unit(path) if path in index.project.files else version(index, path, b"")
        olds, news = _by_code(self.old), _by_code(self.new)
        self.edited: list[Code] = [
            (unit, chunk)
            for unit, ours, theirs in ((self.old, olds, news), (self.new, news, olds))
            for code, chunk in ours.items()
            if code not in theirs
        ]

    def redefined(self) -> set[str]:
        """Its macros that changed, and the names that its includes now take from other headers or in another order."""
        project, path = self._index.project, self.new.path
        names = _differing(_macros(self.old), _macros(self.new))
        was = project.resolve(path, digest(self._before).includes)
        now = project.includes(path) if path in project.files else []
        if was != now:
            names |= _differing(*(_providers(self._index, project.reach(headers)) for headers in (was, now)))
        return names

    def may_alter_any_name(self) -> bool:
        return bool(self.old.problem or self.new.problem) or self.old.brings_in != self.new.brings_in

    def touches_a_suppression(self) -> bool:
        return _suppressions(self.old) != _suppressions(self.new) or any(_is_suppressed(*code) for code in self.edited)

    def rebound(self) -> set[str]:
        """A binding, a table of functions or a prototype can make a way in of a function that it does not call."""

        def named(unit: Unit) -> set[str]:
            chunks = (chunk for home, chunk in self.edited if home is unit and chunk.kind == "declaration")
            return set(unit.registered).union(*map(unit.words, chunks))

        return named(self.old) ^ named(self.new)
