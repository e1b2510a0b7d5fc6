"""What the front end makes of one file, worked out once for all the targets that see it alike.

Each result is kept with the questions that were asked about the target on the way to it. Another
target that gives the same answers gets the same result.
"""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Collection, Mapping, Set
from dataclasses import dataclass
from functools import cached_property

from kscan.cpp.frontend.directives import Preprocessed, preprocess
from kscan.cpp.frontend.lower import lower
from kscan.cpp.frontend.macros import PASTED, FindMacro, Macro
from kscan.cpp.frontend.mask import mask
from kscan.cpp.frontend.outline import Chunk, outline
from kscan.cpp.frontend.tokens import only_words
from kscan.cpp.ir import nodes as ir
from kscan.source import SourceText

# The memory that one character of source takes, measured on PyTorch.
_BYTES_READ = 4
_BYTES_LOWERED = 16


class Variant:
    """A file with its directives applied."""

    def __init__(self, preprocessed: Preprocessed) -> None:
        self.preprocessed = preprocessed
        self._words: dict[Chunk, frozenset[str]] = {}

    @cached_property
    def chunks(self) -> list[Chunk]:
        return outline(self.preprocessed.text)

    @cached_property
    def chunks_by_name(self) -> dict[str, list[Chunk]]:
        found = defaultdict(list)
        for chunk in self.chunks:
            for name in chunk.names:
                found[name].append(chunk)
        return dict(found)

    def words(self, chunk: Chunk) -> frozenset[str]:
        if chunk not in self._words:
            words = set(only_words(self.preprocessed.text[chunk.start : chunk.stop]).split())
            macros = self.preprocessed.macros
            pending = list(words & macros.keys())
            while pending:
                history = macros[pending.pop()]
                removed = max((m.offset for m in history if m.removed and m.offset < chunk.start), default=-1)
                fresh = {token for m in history if removed < m.offset < chunk.stop for token in m.body} - words
                words |= fresh
                pending += fresh & macros.keys()
            self._words[chunk] = frozenset(map(sys.intern, words))
        return self._words[chunk]


@dataclass(slots=True)
class _Lowered:
    file_text: str
    macros: dict[tuple[str, int], Macro | None]  # by name and offset of use
    declarations: list[ir.Declaration]


class SourceFile:
    def __init__(self, store: Store, text: str, opencl: bool) -> None:
        self.store = store
        self.source = SourceText(text)
        self.opencl = opencl
        self.pasted: set[str] = set()
        self._variants: list[Variant] = []
        self._lowered: dict[tuple[int, int], _Lowered] = {}

    def variant(self, defines: Mapping[str, str], target_macros: Collection[str]) -> Variant:
        """Raises LimitExceeded."""
        for variant in self._variants:
            if all(defines.get(name) == value for name, value in variant.preprocessed.consulted.items()):
                return variant
        self._variants.append(Variant(preprocess(mask(self.source.text), defines, target_macros)))
        return self._variants[-1]

    def declarations(
        self, file: Preprocessed, chunk: Chunk, macro_names: Set[str], find: FindMacro
    ) -> list[ir.Declaration]:
        """`macro_names` is the same for every target. Raises LimitExceeded."""
        start, stop = chunk.start, chunk.stop
        known = self._lowered.get((start, stop))
        if (
            known
            and known.file_text[start:stop] == file.text[start:stop]
            and all(find(*use) == macro for use, macro in known.macros.items())
        ):
            return known.declarations
        macros: dict[tuple[str, int], Macro | None] = {}

        def find_and_note(name: str, offset: int) -> Macro | None:
            if offset == PASTED:
                self.pasted.add(name)
                return None
            if (name, offset) not in macros:
                macros[name, offset] = find(name, offset)
            return macros[name, offset]

        declarations = lower(file, chunk, macro_names, find_and_note, self.opencl)
        self._lowered[start, stop] = _Lowered(file.text, macros, declarations)
        self.store.size += _BYTES_LOWERED * (stop - start)
        return declarations


class Store:
    """The files of one project, for all of its targets."""

    def __init__(self) -> None:
        self.size = 0  # an estimate, in bytes
        self._files: dict[tuple[str, str], SourceFile] = {}

    def file(self, path: str, text: str) -> SourceFile:
        if (path, text) not in self._files:
            self._files[path, text] = SourceFile(self, text, path.endswith(".cl"))
            self.size += _BYTES_READ * len(text)
        return self._files[path, text]
