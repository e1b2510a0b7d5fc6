"""Find what a name refers to, across the files of a project, for one target."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from kscan.frontend.macros import Macro, parse_macro
from kscan.frontend.outline import Chunk
from kscan.frontend.variants import Store
from kscan.ir import nodes as ir
from kscan.models import Models
from kscan.project.operators import operators
from kscan.project.tree import Project, nearest_first
from kscan.project.units import Definition, Unit

Platform = Literal["cuda", "rocm"]
_MOST_FILES_FOR_A_GUESS = 24  # a name that more files use belongs to some library


@dataclass
class Reads:
    """What an analysis looked at, so that the cache can tell when it is stale."""

    files: set[str] = field(default_factory=set)  # with all that they include
    names: set[str] = field(default_factory=set)  # searched for in the whole project


class Index:
    def __init__(self, project: Project, models: Models, platform: Platform, store: Store | None = None) -> None:
        self.project = project
        self.models = models
        self.platform = platform
        given = project.options.defines
        self.defines = models.defines[platform] | {name: value or "1" for name, value in given.items()}
        self.fixed_macros: dict[str, Macro | None] = dict.fromkeys(models.modelled_names)
        self.fixed_macros |= dict.fromkeys(filter(models.dispatcher, project.macro_files)) | models.macros
        for name, value in given.items():
            self.fixed_macros[name.partition("(")[0]] = parse_macro(f"{name} {value}")
        self.reads = Reads()
        self.store = store or Store()
        self.outlined: dict[str, bytes] = {}  # `Digest.declares` for the files that lacked it
        self._units: dict[str, Unit] = {}
        self._visible: dict[tuple[str, str], list[Definition]] = {}
        self._declared: dict[str, frozenset[bytes]] = {}

    @cached_property
    def macro_names(self) -> frozenset[str]:
        return frozenset((*self.project.macro_files, *self.fixed_macros, *self.models.fallback_macros))

    @cached_property
    def operators(self) -> dict[str, str]:
        return operators(self.project.root, self.models.tables.names["operator_lists"])

    def unit(self, path: str) -> Unit:
        if path not in self._units:
            self._units[path] = Unit(self, path)
        return self._units[path]

    def forget_definitions(self) -> None:
        for unit in self._units.values():
            unit.forget_definitions()
        self._visible.clear()

    def borrowed_files(self, paths: Iterable[str]) -> set[str]:
        """The files that lent macros to these, or to what they include."""
        borrowers = {path for path, unit in self._units.items() if unit.borrowed}
        reached = {included for path in paths for included in borrowers & self.project.closure(path).keys()}
        return {lender for path in reached for lender in self._units[path].borrowed}

    def chunks_named(self, path: str, name: str) -> list[Chunk]:
        word = name.encode()
        declared = self._declared.get(path)
        if declared is None:
            summary = self.project.files[path]
            if summary.declares is None or self.platform != "cuda":
                if not self.project.mentions(path, word):
                    return []
                names = " ".join(self.unit(path).chunks_by_name).encode()
                if self.platform == "cuda":
                    self.outlined[path] = names
            else:
                names = summary.declares
            declared = self._declared[path] = frozenset(names.split())
        return self.unit(path).chunks_by_name.get(name, []) if word in declared else []

    def _definitions(self, paths: Iterable[str], name: str) -> list[Definition]:
        return [
            definition
            for path in paths
            for chunk in self.chunks_named(path, name)
            for definition in self.unit(path).readable_definitions(chunk)
            if ir.declared_name(definition.node) == name
        ]

    def visible(self, unit: Unit, name: str) -> list[Definition]:
        """The declarations of a name in a file and in what it includes, nearest first."""
        self.reads.files.add(unit.path)
        key = (unit.path, name)
        if key not in self._visible:
            self._visible[key] = self._definitions(self.project.closure(unit.path), name)
        return self._visible[key]

    def mentioning(self, name: str, origin: str) -> list[str]:
        self.reads.names.add(name)
        return nearest_first(origin, self.project.files_mentioning(name))

    def anywhere(self, unit: Unit, name: str) -> list[Definition]:
        """The declarations of an uncommon name in the whole project, nearest first."""
        self.reads.names.add(name)
        if len(self.project.files_mentioning(name)) > _MOST_FILES_FOR_A_GUESS:
            return []
        found = self._definitions(self.mentioning(name, unit.path), name)
        self.reads.files.update(definition.unit.path for definition in found)
        return found

    def record_scopes(self, unit: Unit, name: str) -> list[tuple[str, ...]]:
        """The namespaces in which a visible struct has this name. Parses nothing."""
        self.reads.files.add(unit.path)
        chunks = (chunk for path in self.project.closure(unit.path) for chunk in self.chunks_named(path, name))
        return [chunk.scope for chunk in chunks if chunk.kind == "record" and chunk.names[-1] == name]
