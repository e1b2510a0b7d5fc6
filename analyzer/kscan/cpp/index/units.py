"""One file as one target sees it: outlined when first needed, and lowered a chunk at a time."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from kscan.cpp.frontend.directives import Preprocessed
from kscan.cpp.frontend.macros import Macro
from kscan.cpp.frontend.outline import Chunk
from kscan.cpp.frontend.tokens import only_words
from kscan.cpp.frontend.variants import SourceFile, Variant
from kscan.cpp.ir import nodes as ir
from kscan.errors import LimitExceeded
from kscan.project.root import UNIT_SUFFIXES
from kscan.source import SourceText

if TYPE_CHECKING:
    from kscan.cpp.index.lookup import Index

_DEFINED = re.compile(r"defined\((\w+)\)")
_USING = re.compile(r"\busing\s+(?:namespace\s+(?:\w*::)*(\w+)|(?:\w*::)*(\w+)::(\w+))\s*;")
_CALLED = re.compile(r"\b([^\W\d]\w{3,})\s*[(<]")


@dataclass(eq=False)
class Definition:
    unit: Unit
    chunk: Chunk
    node: ir.Declaration


class Unit:
    def __init__(self, index: Index, path: str) -> None:
        self.index = index
        self.path = path
        self.problem = index.project.files[path].problem if path in index.project.files else ""
        self.borrowed: set[str] = set()  # files outside the include closure that lent a macro
        self.pasted: set[str] = set()
        self.long_bits = 32 if index.project.options.windows and not path.endswith(".cl") else 64
        self._lowered: dict[Chunk, list[Definition]] = {}
        self._launching: dict[tuple[int, int], bool] = {}
        self._testing: dict[tuple[int, int], bool] = {}
        self._outside: dict[str, Macro | None] = {}

    @cached_property
    def source(self) -> SourceText:
        try:
            return self.index.store.file(self.path, "" if self.problem else self.index.project.text(self.path)).source
        except OSError as error:
            self.problem = f"it cannot be read: {error.strerror}"
            return SourceText("")

    @cached_property
    def _file(self) -> SourceFile:
        return self.index.store.file(self.path, self.source.text)

    @cached_property
    def _variant(self) -> Variant:
        try:
            return self._file.variant(self.index.defines, self.index.models.target_macros)
        except LimitExceeded as error:
            self.problem = str(error)
            return Variant(Preprocessed(""))

    @cached_property
    def preprocessed(self) -> Preprocessed:
        return self._variant.preprocessed

    @cached_property
    def chunks(self) -> list[Chunk]:
        return self._variant.chunks

    @cached_property
    def chunks_by_name(self) -> dict[str, list[Chunk]]:
        return self._variant.chunks_by_name

    def words(self, chunk: Chunk) -> frozenset[str]:
        """The chunk's words, with those of the file's own macros that it uses."""
        return self._variant.words(chunk)

    @cached_property
    def bindings(self) -> list[Chunk]:
        """The file's Python bindings and operator registrations."""
        binders = self.index.models.tables.names["binders"]
        return [chunk for chunk in self.chunks if chunk.names[:1] and chunk.names[0] in binders]

    @cached_property
    def registered(self) -> frozenset[str]:
        return frozenset(word for chunk in self.bindings for word in self.words(chunk))

    @cached_property
    def brings_in(self) -> frozenset[tuple[str, str]]:
        """Each namespace and name of its `using` declarations. With `using namespace`, the name is empty."""
        return frozenset((whole or scope, name) for whole, scope, name in _USING.findall(self.code))

    def called(self, chunk: Chunk) -> list[str]:
        return _CALLED.findall(self.preprocessed.text, chunk.start, chunk.stop)

    def definitions(self, chunk: Chunk) -> list[Definition]:
        """Raises LimitExceeded."""
        if chunk not in self._lowered:
            self.pasted = self._file.pasted
            nodes = self._file.declarations(self.preprocessed, chunk, self.index.macro_names, self._expandable)
            self._lowered[chunk] = [Definition(self, chunk, node) for node in nodes]
        return self._lowered[chunk]

    def lowered(self) -> list[Definition]:
        """What some scan has asked for so far, in the order of the file."""
        return [definition for chunk in self.chunks for definition in self._lowered.get(chunk, ())]

    def readable_definitions(self, chunk: Chunk) -> list[Definition]:
        """For context: a chunk past a limit is left out here, and reported when its own file is scanned."""
        try:
            return self.definitions(chunk)
        except (LimitExceeded, RecursionError):
            return []

    def depends_on_target(self, chunk: Chunk) -> bool:
        return self.differs_by_target(chunk.start, chunk.stop)

    def differs_by_target(self, start: int, stop: int) -> bool:
        return any(lo < stop and start < hi for lo, hi in self.preprocessed.target_ranges)

    def is_decided_by_target(self, macro: str) -> bool:
        """Whether the file, or one header that it includes, defines a macro for some targets only."""
        project = self.index.project
        paths = [path for path in project.macro_files.get(macro, ()) if path in project.closure(self.path)]
        if len(paths) != 1:
            return False
        header = self.index.unit(paths[0])
        definition = re.search(rf"#\s*define\s+{macro}\b", header.source.text)
        return definition is not None and header.differs_by_target(*definition.span())

    def launches_in(self, start: int, stop: int) -> bool:
        """Whether a stretch of the file launches a kernel, itself or through a macro. Parses nothing."""
        key = (start, stop)
        if key not in self._launching:
            text = self.code[start:stop]
            self._launching[key] = "<<<" in text or self._name_a_launch(set(only_words(text).split()), start)
        return self._launching[key]

    def _name_a_launch(self, words: set[str], offset: int) -> bool:
        met: set[str] = set()
        while words:
            if "<<<" in words or not words.isdisjoint(self.index.models.tables.launchers):
                return True
            met |= words
            # A function may define the macro in its own body.
            macros = (
                self.macro(word, offset) or self.macro(word, -1) for word in sorted(words & self.index.macro_names)
            )
            words = {token for macro in macros if macro for token in macro.body} - met
        return False

    def tests_for_32_bits(self, start: int, stop: int) -> bool:
        """Whether a stretch of the file seems to check that sizes fit, or to choose an index type by that."""
        if (start, stop) not in self._testing:
            self._testing[start, stop] = self.index.models.tests_of_32_bits.search(self.code, start, stop) is not None
        return self._testing[start, stop]

    def build_flags(self, offset: int) -> list[tuple[str, bool]]:
        """The `#if` conditions that hold at an offset."""
        return [(text, value) for lo, hi, text, value in self.preprocessed.regions if lo <= offset < hi]

    def opt_ins(self, offset: int) -> int:
        """How many macros a build must be given to compile the code at an offset."""
        flags = (_DEFINED.fullmatch(text) for text, holds in self.build_flags(offset) if holds)
        return sum(flag is not None and self.macro(flag[1], -1) is None for flag in flags)

    @cached_property
    def code(self) -> str:
        return self.preprocessed.text

    def statement_start(self, offset: int) -> int:
        return max(self.code.rfind(end, 0, offset) for end in ";{},\n")

    def is_built_for(self, platform: str, offset: int) -> bool:
        flags = self.build_flags(offset) if platform == "rocm" else ()
        return not any(holds and self.index.models.is_a("other_platforms", text) for text, holds in flags)

    def _expandable(self, name: str, offset: int) -> Macro | None:
        macro = self.macro(name, offset)
        return None if macro is None or is_default_size(macro) else macro

    def macro(self, name: str, offset: int) -> Macro | None:
        """The definition in force at an offset; a negative one asks for any."""
        index = self.index
        if name not in index.macro_names:
            return None
        if name in index.fixed_macros:
            return index.fixed_macros[name]
        own = self.preprocessed.macros.get(name)
        if own:
            earlier = [macro for macro in own if macro.offset <= offset] if offset >= 0 else own[:1]
            chosen = self._in_force(earlier, offset) if earlier else None
            if chosen and not (chosen.default and self._included_macro(name)):
                return chosen
        if name not in self._outside:
            self._outside[name] = self._included_macro(name) or (None if own else self._borrowed_macro(name))
        return self._outside[name]

    def _in_force(self, macros: list[Macro], offset: int) -> Macro | None:
        here = self.build_flags(offset)
        if here:
            macros = [
                m for m in macros if not any((text, not value) in here for text, value in self.build_flags(m.offset))
            ]
        if not macros or (macros[-1].removed and macros[-1].usual):
            return None
        defined = [macro for macro in macros if not macro.removed]
        for macro in defined:
            if "__global__" in macro.body or "__device__" in macro.body:
                return macro  # the build that we care about is the one for the GPU
        inside = [
            macro for macro in defined if macro.usual or (here and set(self.build_flags(macro.offset)) <= set(here))
        ]
        return inside[-1] if inside else defined[0] if defined else None

    def _exported_macro(self, name: str) -> Macro | None:
        return self._in_force(self.preprocessed.macros.get(name, []), -1)

    def _included_macro(self, name: str) -> Macro | None:
        ranks = self.index.project.closure(self.path)
        paths = sorted(
            (path for path in self.index.project.macro_files.get(name, ()) if ranks.get(path)), key=ranks.__getitem__
        )
        found = [macro for path in paths if (macro := self.index.unit(path)._exported_macro(name))]
        return max(found, key=lambda macro: macro.usual, default=None)

    def _borrowed_macro(self, name: str) -> Macro | None:
        """A header can lean on what its includer saw, and generated headers break the include chain."""
        paths = [path for path in self.index.project.macro_files.get(name, ()) if not path.endswith(UNIT_SUFFIXES)]
        if len(paths) == 1 and name.isupper() and "_" in name:
            self.borrowed.add(paths[0])
            macro = self.index.unit(paths[0])._exported_macro(name)
            if macro and (macro.usual or macro.parameters is not None):
                return macro
        return self.index.fallback_macros.get(name)


def is_default_size(macro: Macro) -> bool:
    """An `#ifndef` default for a number: the evaluator decides whether -D overrides it."""
    return macro.default and macro.parameters is None and len(macro.body) == 1 and macro.body[0].isdigit()
