"""The names under which Python reaches a C++ function: aten's operators, or a project's bindings.

The analyzer's call graph goes by names alone, so it may hold too much. The profiler has the last word.
"""

from __future__ import annotations

import functools
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from kscan import models
from kscan.cpp.index.callers import call_graph, has_code, is_public
from kscan.cpp.index.lookup import Index
from kscan.cpp.index.units import Definition
from kscan.cpp.ir import nodes as ir
from kscan.options import Options
from kscan.project.tree import Project

NATIVE_FUNCTIONS = Path("aten/src/ATen/native/native_functions.yaml")
_MOST_FUNCTIONS = 200
# pybind11's `def`, and the dispatcher's `def`, `impl` and `op`: a name or a schema, and then what implements it.
_BINDING = re.compile(
    r"""\.\s*(?:def|impl|op)\s*\(\s*(?:\w+\()?"(?:\w+::)?(?P<name>\w+)[^"]*"(?P<rest>(?:(?!\.\s*(?:def|impl|op)\b)[^;])*)"""
)
_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')


def find_tree(path: Path) -> Path | None:
    """The root of the PyTorch tree whose aten holds this file."""
    for folder in path.resolve().parents:
        if folder.name == "aten" and (folder.parent / NATIVE_FUNCTIONS).is_file():
            return folder.parent
    return None


class WaysIn:
    def __init__(self, root: Path, options: Options) -> None:
        self._index = Index(Project(root, options), models.load(options.models), "cuda")
        self._callers: dict[Definition, list[Definition]] = {}

    def operators(self, path: Path, line: int) -> set[str]:
        """Those that can reach the function at this line."""
        outermost = self._nearest_above(self._at(path, line), lambda function: bool(self._names(function)))
        return {name for function in outermost for name in self._names(function)}

    def is_called_from_python(self, path: Path, line: int) -> bool:
        return any(map(self._names, self._at(path, line)))

    def kernels(self, path: Path, line: int) -> set[str]:
        """The kernels that run the function at this line, or else those that it launches."""
        own = self._at(path, line)
        running = {ir.declared_name(kernel.node) for kernel in self._nearest_above(own, _is_kernel)}
        named = ((function.unit, name) for function in own for name in function.unit.words(function.chunk))
        return running or {name for unit, name in named if any(map(_is_kernel, self._index.visible(unit, name)))}

    def kernels_named(self, name: str) -> int:
        units = map(self._index.unit, self._index.project.words.holders(name))
        chunks = ((unit, chunk) for unit in units for chunk in unit.chunks_by_name.get(name, ()))
        found = (item for unit, chunk in chunks for item in unit.readable_definitions(chunk))
        return sum(_is_kernel(item) and ir.declared_name(item.node) == name for item in found)

    def _at(self, path: Path, line: int) -> list[Definition]:
        if (file := os.path.realpath(path)) not in self._index.project.files:
            return []
        unit = self._index.unit(file)
        position = unit.source.position
        chunks = (chunk for chunk in unit.chunks if position(chunk.start)[0] <= line <= position(chunk.stop)[0])
        return [item for chunk in chunks for item in unit.readable_definitions(chunk) if has_code(item)]

    def _nearest_above(self, start: list[Definition], is_wanted: Callable[[Definition], bool]) -> Iterator[Definition]:
        seen = list(start)
        for function in seen:
            if is_wanted(function):
                yield function
            elif len(seen) < _MOST_FUNCTIONS:
                seen += [caller for caller in self._callers_of(function) if caller not in seen]

    def _callers_of(self, function: Definition) -> list[Definition]:
        if function not in self._callers:
            graph = call_graph(function.unit, [function])
            # Where that search stopped short, the next one starts with a full budget.
            known = graph.callers.keys() - (graph.cut_off | graph.incomplete) | {function}
            self._callers = {callee: graph.callers[callee] for callee in known} | self._callers
        return list(dict.fromkeys(self._callers[function]))

    def _names(self, function: Definition) -> set[str]:
        name, listed = ir.declared_name(function.node), self._index.operators
        operator = listed.get(name) or listed.get(re.sub(r"_(out|symint)$", "", name))
        if operator and is_public(function):
            return {operator.rstrip("_")}
        return set() if _is_kernel(function) else self._bound.get(name, set())

    @functools.cached_property
    def _bound(self) -> dict[str, set[str]]:
        """Read from the text, since the front end keeps no string."""
        project, names = self._index.project, defaultdict(set)
        for path in {path for word in ("def", "impl", "op") for path in project.words.holders(word)}:
            for binding in () if self._index.operators else _BINDING.finditer(project.text(path)):
                for function in re.findall(r"[A-Za-z_]\w*", _STRING.sub("", binding["rest"])):
                    names[function].add(binding["name"])
        return names


def _is_kernel(definition: Definition) -> bool:
    return isinstance(definition.node, ir.Function) and definition.node.kind == "kernel" and has_code(definition)
