"""What changed code calls, down to the kernels that it launches."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from kscan.cpp.frontend.outline import Chunk
from kscan.cpp.index.lookup import Index
from kscan.cpp.index.units import Unit
from kscan.project.root import UNIT_SUFFIXES

_MOST_FILES_FOR_A_CALLEE = 12  # a name in more files is a utility, unless its definition leads to a launch
_MOST_FILES_FOR_A_LAUNCHER = 100
_FUNCTOR_TYPE = re.compile(r"(?i)\b(?:typename|class)\s+(?:f|\w*(?:func|fn|lambda|callable)\w*|\w*ops?(?:_t)?)\b")
_HOPS = 3  # from one file to another


class Call(NamedTuple):
    unit: Unit
    caller: Chunk
    name: str
    home: Unit
    callee: Chunk


class Calls:
    """Works on words, so a wrong guess costs time alone."""

    def __init__(self, index: Index) -> None:
        self.index = index
        self.project = index.project
        self._mentioning: dict[tuple[str, int], tuple[str, ...]] = {}

    def mentioning(self, name: str, most: int = _MOST_FILES_FOR_A_CALLEE) -> tuple[str, ...]:
        """Empty for a name in more than `most` files."""
        if (name, most) not in self._mentioning:
            words = self.project.words
            self._mentioning[name, most] = () if words.is_common(name, most) else words.holders(name)
        return self._mentioning[name, most]

    def launches(self, unit: Unit, chunk: Chunk) -> bool:
        """Whether it is a kernel, or starts one."""
        return "__global__" in unit.words(chunk) or unit.launches_in(chunk.start, chunk.stop)

    def may_be_a_launcher(self, unit: Unit, chunk: Chunk) -> bool:
        """Whether a function that many files call is worth following: most are utilities."""
        if chunk.kind == "record" or _takes_a_functor(unit, chunk):
            return False
        if self.launches(unit, chunk):
            return True
        paths = (
            (path, name) for name in unit.called(chunk) if name not in chunk.names for path in self.mentioning(name)
        )
        return any(
            self.project.mentions(path, b"<<<") and self.defining(self.index.unit(path), name) for path, name in paths
        )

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

    def is_a_macro(self, unit: Unit, chunk: Chunk, name: str) -> bool:
        return name.isupper() and unit.macro(name, chunk.start) is not None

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

    def launched_by_macros(self, unit: Unit, chunk: Chunk) -> Iterator[str]:
        """The kernels and launchers that the macros of its headers name."""
        for word in unit.words(chunk) & self.project.macro_files.keys() if unit.path in self.project.files else ():
            macro = unit.macro(word, chunk.start)
            for name in filter(str.isidentifier, set(macro.body) - set(macro.parameters or ())) if macro else ():
                holders = (path for path in self.mentioning(name) if self.project.mentions(path, b"__global__"))
                homes = (self.index.unit(path) for path in holders if self.index.chunks_named(path, name))
                if any(self.launches(home, found) for home in homes for found in self.defining(home, name)):
                    yield name

    def callees(self, unit: Unit, chunk: Chunk) -> Iterator[Call]:
        exists = unit.path in self.project.files
        included = self.project.closure(unit.path) if exists else {}
        declared = unit.words(chunk) & unit.chunks_by_name.keys()
        implementations = self.implementations(chunk)
        called = {*unit.called(chunk), *declared, *implementations, *self.launched_by_macros(unit, chunk)}
        for name in sorted(unit.words(chunk) | called):
            own = self.defining(unit, name)
            yield from (Call(unit, chunk, name, unit, found) for found in own)
            # A kernel that is only passed to a launch macro is declared in a header; a local variable is not.
            paths = self.mentioning(name)
            widely_used = not paths and name in called and not (exists and self.is_a_macro(unit, chunk, name))
            if widely_used:
                paths = self.mentioning(name, _MOST_FILES_FOR_A_LAUNCHER)
            if name not in called and included.keys().isdisjoint(path for path in paths if path != unit.path):
                continue
            # Any input can reach an operator, whatever its callers check.
            public = name in self.index.operators and name not in implementations
            for path in paths:
                # What this file defines hides a function of the same name in one that it does not include.
                linked = not own and not public and (path.endswith(UNIT_SUFFIXES) or not exists)
                if path == unit.path or not (linked or path in included):
                    continue
                if self.index.is_known_not_to_declare(path, name):
                    continue
                if widely_used and not _seems_to_define(self.index.unit(path).source.text, name):
                    continue  # an outline of each of its callers would take too long
                if self.index.chunks_named(path, name):
                    other = self.index.unit(path)
                    for found in self.defining(other, name):
                        if widely_used and not self.may_be_a_launcher(other, found):
                            continue
                        if path in included or found.kind == "invocation" or "" not in found.scope:
                            yield Call(unit, chunk, name, other, found)

    def below(self, starts: Iterable[tuple[Unit, Chunk]]) -> list[Call]:
        """The calls that these make, directly or not."""
        queue = [(unit, chunk, 0) for unit, chunk in starts]
        seen = {chunk for _, chunk, _ in queue}
        calls = []
        for unit, chunk, hops in queue:
            for call in self.callees(unit, chunk):
                crossed = hops + (call.home is not unit)
                if crossed <= _HOPS and call.callee is not chunk:
                    calls.append(call)
                    if call.callee not in seen:
                        seen.add(call.callee)
                        queue.append((call.home, call.callee, crossed))
        return calls


def _seems_to_define(source: str, name: str) -> bool:
    return re.search(re.escape(name) + r"\s*\([^;{}]*\)[\w\s]*\{", source) is not None


def _takes_a_functor(unit: Unit, chunk: Chunk) -> bool:
    """A library's generic loop. It checks its own sizes, and its headers take seconds to scan."""
    return _FUNCTOR_TYPE.search(unit.preprocessed.text[chunk.start : chunk.stop].partition("{")[0]) is not None
