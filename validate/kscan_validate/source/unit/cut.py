"""Keep the declarations that an entry needs, and blank the rest."""

from __future__ import annotations

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from kscan.cpp.frontend.macros import Macro
from kscan_validate.source.unit.macros import body_of, expand
from kscan_validate.source.unit.outline import Declaration
from kscan_validate.source.unit.tokens import closing, names_in
from kscan_validate.source.unit.tree import File, Include, Tree


class Splice(NamedTuple):
    """Replace a range of a file's text. An empty range inserts."""

    start: int
    end: int
    text: str


Splices = Mapping[Path, Sequence[Splice]]


class Cut:
    """Names decide what is kept, so an overload or a namesake of something needed is kept as well."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.units: list[Path] = []  # the files that are compiled; the first holds the entry
        self.files: dict[Path, File] = {}
        self.needed: set[str] = set()
        self.kept: set[Declaration] = set()
        self.repairs: dict[Path, list[Splice]] = defaultdict(list)
        self._declared: dict[str, list[Declaration]] = defaultdict(list)
        self._macros: dict[str, list[Macro]] = defaultdict(list)
        self._fragments: set[Path] = set()

    def add_unit(self, path: Path) -> None:
        self.units.append(path)
        added = [file for file in self.tree.closure(path) if file.path not in self.files]
        self.files.update((file.path, file) for file in added)
        wanted = set(self.needed)
        for file in added:
            for macro in file.macros:
                self._macros[macro.name].append(macro)
            for declaration in self.tree.declarations(file):
                for name in declaration.names:
                    self._declared[name].append(declaration)
                if declaration.kind == "structure":
                    self.kept.add(declaration)
            for fragment in self._fragments_of(file):
                self._fragments.add(fragment)
                wanted |= names_in(self.files[fragment].tokens)
        self.needed.clear()
        self.require(wanted)

    def _fragments_of(self, file: File) -> Iterator[Path]:
        """Files that are included in the middle of a declaration, and so cannot be cut."""
        for include in file.includes:
            inside = (found.start < include.token.start < found.end for found in self.tree.declarations(file))
            if include.target and any(inside):
                yield include.target

    def require(self, names: Iterable[str]) -> bool:
        """Keep whatever these names lead to. Returns whether that was anything new."""
        before = len(self.kept)
        pending = set(names) - self.needed
        while pending:
            name = pending.pop()
            self.needed.add(name)
            for macro in self._macros.get(name, ()):
                pending |= names_in(body_of(macro)) - self.needed - set(macro.parameters or ())
            if name != "operator":
                for declaration in self._declared.get(name, ()):
                    pending |= self._keep(declaration)
            if not pending:
                for declaration in self._declared.get("operator", ()):
                    if self._applies(declaration):
                        pending |= self._keep(declaration)
        return len(self.kept) > before

    def _keep(self, declaration: Declaration) -> set[str]:
        # An explicit instantiation serves other files, and costs time where there are none.
        if declaration in self.kept or (declaration.kind == "instantiation" and len(self.units) == 1):
            return set()
        self.kept.add(declaration)
        names = names_in(declaration.tokens)
        if not names.isdisjoint(self._macros):  # pasting makes names that the text does not hold
            names |= names_in(expand(declaration.tokens, {name: all_[0] for name, all_ in self._macros.items()}))
        return names - self.needed

    def _applies(self, operator: Declaration) -> bool:
        """No name calls an operator, so it is kept along with the types that it takes."""
        signature = names_in(operator.tokens[: closing(operator.tokens, operator.parameters)])
        types = {name for name in signature if any(found.kind == "type" for found in self._declared.get(name, ()))}
        return types <= self.needed

    def declared(self, name: str) -> Sequence[Declaration]:
        return self._declared.get(name, ())

    def kept_at(self, path: Path, offset: int) -> Declaration | None:
        declarations = self.tree.declarations(self.files[path]) if path in self.files else ()
        return next((found for found in declarations if found in self.kept and found.start <= offset < found.end), None)

    def name_of(self, path: Path) -> str:
        """Where the file goes in the unit's folder. Compilers pass names through a shell, so they are plain."""
        if path.is_relative_to(self.tree.root):
            name = path.relative_to(self.tree.root).as_posix()
        else:
            name = f"external/{path.name}"
        plain = re.sub(r"[^\w./+-]", "_", name, flags=re.ASCII)
        if plain != name or name.startswith("external/"):
            plain = f"{hashlib.sha256(os.fsencode(path)).hexdigest()[:8]}/{plain}"
        return f"source/{plain}"

    def text(self, file: File, splices: Sequence[Splice], replaced: Mapping[str, str]) -> str:
        """The file as it is built. `replaced` gives other headers, or none, for some outside the project."""
        text = file.source.text
        dropped = [] if file.path in self._fragments else self.tree.declarations(file)
        blanks = [Splice(found.start, found.end, "") for found in dropped if found not in self.kept]
        blanks += self.repairs[file.path]
        changes = [splice for splice in splices if not any(blank.start <= splice.start < blank.end for blank in blanks)]
        for blank in _widest(blanks):
            # Directives stay, since the `#endif` or the use of a `#define` may lie outside.
            inner = (token for token in file.directives if blank.start < token.start < blank.end)
            start, replacement = blank.start, blank.text
            for stop, resume in (*((token.start, token.end) for token in inner), (blank.end, blank.end)):
                changes.append(Splice(start, stop, replacement + "\n" * text.count("\n", start, stop)))
                start, replacement = resume, ""
        for include in file.includes:
            if (directive := self._directive(file, include, replaced)) is not None:
                token = include.token
                changes.append(Splice(token.start, token.end, directive + "\n" * token.text.count("\n")))
        return apply(text, changes)

    def _directive(self, file: File, include: Include, replaced: Mapping[str, str]) -> str | None:
        if include.target:
            return f'#include "{os.path.relpath(self.name_of(include.target), Path(self.name_of(file.path)).parent)}"'
        if include.name in replaced:
            return replaced[include.name] and f"#include <{replaced[include.name]}>"
        return None


def _widest(ranges: Iterable[Splice]) -> Iterator[Splice]:
    end = -1
    for splice in sorted(ranges, key=lambda splice: (splice.start, -splice.end)):
        if splice.start >= end:
            end = splice.end
            yield splice


def apply(text: str, splices: Iterable[Splice]) -> str:
    """Where two splices overlap, the earlier one holds."""
    pieces = []
    position = 0
    for splice in sorted(splices, key=lambda splice: splice[:2]):
        if splice.start >= position:
            pieces += [text[position : splice.start], splice.text]
            position = splice.end
    return "".join(pieces) + text[position:]
