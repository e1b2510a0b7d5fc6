"""The user's files: their includes, macros and declarations, each worked out once."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from kscan.cpp.frontend.macros import Macro
from kscan.source import SourceText, decode
from kscan_validate.source.unit.macros import parse_macro
from kscan_validate.source.unit.outline import Declaration, outline
from kscan_validate.source.unit.tokens import Token, directive_parts, tokenize

COMPILED_SUFFIXES = (".cu", ".hip", ".cpp", ".cc", ".cxx", ".c", ".cl")
_TORCH_FOLDERS = ("ATen/", "c10/", "torch/")


@dataclass(frozen=True)
class Include:
    token: Token
    name: str
    target: Path | None  # None if the header is not the project's


@dataclass(eq=False)
class File:
    path: Path
    source: SourceText
    tokens: list[Token]
    includes: list[Include] = field(default_factory=list)

    @cached_property
    def directives(self) -> list[Token]:
        return [token for token in self.tokens if token.kind == "directive"]

    @cached_property
    def definitions(self) -> list[tuple[Macro, Token]]:
        return [(macro, token) for token in self.directives if (macro := parse_macro(token))]

    @cached_property
    def macros(self) -> list[Macro]:
        return [macro for macro, _ in self.definitions]


class Tree:
    def __init__(self, root: Path, include_dirs: Sequence[Path] = (), system_dirs: Sequence[Path] = ()) -> None:
        self.root = root
        self._include_dirs = include_dirs
        self._system_dirs = system_dirs
        self._files: dict[Path, File] = {}
        self._outlines: dict[Path, list[Declaration]] = {}
        self._definers: dict[str, list[File]] = {}

    def file(self, path: Path) -> File:
        if path not in self._files:
            text = decode(path.read_bytes())
            file = File(path, SourceText(text), tokenize(text))
            for token in file.directives:
                keyword, rest = directive_parts(token)
                if keyword == "include" and (match := re.match(r'"([^"]+)"|<([^>]+)>', rest)):
                    name = match[1] or match[2]
                    file.includes.append(Include(token, name, self._resolve(name, bool(match[1]), path)))
            self._files.setdefault(path, file)
        return self._files[path]

    def closure(self, path: Path) -> list[File]:
        """The file, then every header of the project that it may include."""
        found = {path: self.file(path)}
        pending = [path]
        while pending:
            for include in found[pending.pop()].includes:
                if include.target and include.target not in found:
                    found[include.target] = self.file(include.target)
                    pending.append(include.target)
        return list(found.values())

    def macros(self, path: Path) -> dict[str, Macro]:
        """The definition nearest to the file, for each macro that it can see."""
        return {macro.name: macro for file in reversed(self.closure(path)) for macro in reversed(file.macros)}

    def declarations(self, file: File) -> list[Declaration]:
        if file.path not in self._outlines:
            self._outlines.setdefault(file.path, outline(file.tokens, self.macros(file.path)))
        return self._outlines[file.path]

    def function(self, path: Path, name: str, line: int) -> Declaration | None:
        """The definition of this name that is nearest to the line."""
        file = self.file(path)
        return nearest_function(self.declarations(file), file.source, name, line)

    def definers(self, name: str, near: Path) -> list[File]:
        """The compiled files that define this function, nearest first."""
        if name not in self._definers:
            pattern = re.compile(rb"%b\s*\([^;{}]*\)\s*\{" % re.escape(name.encode()))
            files = (self.file(path) for path, data in self._compiled.items() if pattern.search(data))
            self._definers[name] = [file for file in files if self.function(file.path, name, 0)]
        return sorted(self._definers[name], key=lambda file: _distance(file.path, near))

    def includers(self, header: Path) -> Iterator[Path]:
        """The compiled files that include this header directly, nearest first."""
        for path in sorted(self._compiled, key=lambda path: _distance(path, header)):
            if os.fsencode(header.name) in self._compiled[path] and self.file(header) in self.closure(path):
                yield path

    def is_system_header(self, name: str) -> bool:
        return any((folder / name).is_file() for folder in self._system_dirs)

    def _resolve(self, name: str, is_quoted: bool, includer: Path) -> Path | None:
        for folder in (*([includer.parent] if is_quoted else []), *self._include_dirs):
            if (folder / name).is_file():
                return (folder / name).resolve()
        # PyTorch's own tree lacks its generated headers, so the installed ones serve, except for the kernels.
        if self.is_system_header(name) and not (name.startswith(_TORCH_FOLDERS) and "/native/" in name):
            return None
        matches = [path for path in self._by_name.get(Path(name).name, ()) if path.as_posix().endswith(f"/{name}")]
        if not is_quoted and "/" not in name:
            matches = [path for path in matches if "." in name]
        return min(matches, key=lambda path: _distance(path, includer), default=None)

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        paths = defaultdict(list)
        for folder, folders, names in os.walk(self.root):
            is_foreign = "pyvenv.cfg" in names or ("manifest.json" in names and Path(folder) != self.root)
            folders[:] = [] if is_foreign else sorted(name for name in folders if not name.startswith("."))
            for name in names:
                paths[name].append(Path(folder, name))
        return paths

    @cached_property
    def _compiled(self) -> dict[Path, bytes]:
        paths = (path for name, paths in self._by_name.items() if name.endswith(COMPILED_SUFFIXES) for path in paths)
        return {path: path.read_bytes() for path in paths if path.is_file()}


def nearest_function(
    declarations: Sequence[Declaration], source: SourceText, name: str, line: int
) -> Declaration | None:
    def distance(declaration: Declaration) -> int:
        return max(source.position(declaration.start)[0] - line, line - source.position(declaration.end)[0], 0)

    functions = [found for found in declarations if found.kind == "function" and name in found.names]
    return min(functions, key=distance, default=None)


def _distance(path: Path, other: Path) -> tuple[int, int, str]:
    return -len(Path(os.path.commonpath([path, other])).parts), len(path.parts), str(path)
