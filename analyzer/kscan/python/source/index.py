"""The Python files of a project: what an import or a name refers to, and which files use a name."""

from __future__ import annotations

import ast
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from kscan.project.digest import holds_word, words_of
from kscan.project.nearness import nearest_first
from kscan.project.reads import Reads
from kscan.project.root import PYTHON_SUFFIX, module_name
from kscan.project.tree import Project
from kscan.python.source.module import Function, Module, dotted
from kscan.source import decode

_SEARCHES_BEFORE_INVERTING = 60
_MOST_MODULES = 150
_MOST_HOPS = 8  # of imports that only pass a name on
_LIBRARIES = frozenset({"torch", "triton", "numpy", *sys.stdlib_module_names})
# Projects pass these on from a module of their own, which stands in for them where Triton is not installed.
_PASSED_ON = {"triton": "triton", "tl": "tl", "gl": "tl", "gluon": "gluon"}
_LANGUAGE = re.compile(r"^triton\.(?:experimental\.gluon\.)?language(?:\.core|\.standard)?\b")


@dataclass(frozen=True)
class Variable:
    """A name that is assigned at the top of a module or a class."""

    module: Module
    name: str
    owner: Function | None = None


Meaning = Function | Module | Variable | str  # a string is the full name of something outside the tree


def outside(name: str) -> str:
    """One spelling for each library name: Triton's and Gluon's languages are both `tl`."""
    return _LANGUAGE.sub("tl", name)


class Index:
    """Whatever it tells of another file is noted in `reads`."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.reads = Reads()
        self._modules: dict[str, Module] = {}
        self._holders: dict[bytes, list[str]] = {}
        self._inverted = False

    def start(self, reads: Reads) -> None:
        self.reads = reads
        if len(self._modules) > _MOST_MODULES:
            self._modules.clear()

    @cached_property
    def _paths(self) -> list[str]:
        return [path for path in self.project.files if path.endswith(PYTHON_SUFFIX)]

    def _data(self, path: str) -> bytes:
        with suppress(OSError):
            return b"" if self.project.files[path].problem else self.project.read(path)
        return b""

    @cached_property
    def _contents(self) -> dict[str, bytes]:
        return {path: self._data(path) for path in self._paths}

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in self._paths:
            found[module_name(path)].append(path)
        return dict(found)

    def module(self, path: str) -> Module:
        self.reads.files.add(path)
        if path not in self._modules:
            self._modules[path] = Module(path, decode(self._data(path)))
        return self._modules[path]

    def mentioning(self, name: str, origin: str) -> Iterator[str]:
        """The files that hold a word, nearest first."""
        self.reads.traced.add(name)
        word = name.encode()
        if word not in self._holders and not self._inverted:
            if len(self._holders) < _SEARCHES_BEFORE_INVERTING:
                self._holders[word] = [p for p, data in self._contents.items() if holds_word(data, word)]
            else:
                self._holders, self._inverted = defaultdict(list), True
                for path, data in self._contents.items():
                    for other in words_of(data):
                        self._holders[other].append(path)
        return nearest_first(origin, self._holders.get(word, ()))

    def _file(self, stem: str) -> Module | None:
        self.reads.looked_up.add(os.path.basename(stem))
        paths = (os.path.join(stem, "__init__.py"), stem + PYTHON_SUFFIX)
        return next((self.module(path) for path in paths if path in self.project.files), None)

    def imported(self, importer: Module, name: str, level: int = 0) -> Module | str:
        parts = name.split(".") if name else []
        if level:
            stem = os.path.normpath(os.path.join(importer.path, *[os.pardir] * level, *parts))
            return self._file(stem) or f".{name}"
        if parts[0] in _LIBRARIES:
            return outside(name)
        self.reads.looked_up.add(parts[-1])
        tails = tuple(os.sep + os.path.join(*parts) + end for end in (PYTHON_SUFFIX, f"{os.sep}__init__.py"))
        candidates = [path for path in self._by_name.get(parts[-1], ()) if path.endswith(tails)]
        nearest = next(nearest_first(importer.path, candidates), None)
        return (nearest and self._file(nearest.removesuffix(PYTHON_SUFFIX).removesuffix(f"{os.sep}__init__"))) or name

    def member(self, owner: Module | str, name: str, hops: int = 0) -> Meaning:
        if isinstance(owner, str):
            return outside(f"{owner}.{name}")
        inner = self._file(os.path.join(os.path.dirname(owner.path), name)) if "__init__" in owner.path else None
        found = self.lookup(owner, name, None, hops + 1) if hops < _MOST_HOPS else None
        return found or inner or f"{module_name(owner.path)}.{name}"

    def bound_by(self, module: Module, statement: ast.Import | ast.ImportFrom, name: str, hops: int = 0) -> Meaning:
        alias = next(each for each in statement.names if name == (each.asname or each.name.partition(".")[0]))
        if isinstance(statement, ast.Import):
            return self.imported(module, alias.name if alias.asname else name)
        if alias.name in _PASSED_ON:
            return _PASSED_ON[alias.name]
        source = self.imported(module, statement.module or "", statement.level)
        if isinstance(source, str):  # perhaps a folder with no `__init__.py`
            inner = self.imported(module, f"{statement.module or ''}.{alias.name}".lstrip("."), statement.level)
            return inner if isinstance(inner, Module) else self.member(source, alias.name)
        return self.member(source, alias.name, hops)

    def lookup(self, module: Module, name: str, within: Function | None = None, hops: int = 0) -> Meaning | None:
        """Of several bindings, a definition or an import counts: the others stand in for it where it is missing."""
        found = (within or module).bindings.get(name, ())
        for statement in found:
            if isinstance(statement, ast.FunctionDef | ast.ClassDef):
                last = statement if statement not in module.body else _last_definition(module, found)
                return module.function(last, within)
            if isinstance(statement, ast.Import | ast.ImportFrom):
                return self.bound_by(module, statement, name, hops)
        if found:
            return Variable(module, name, within)
        if within is not None:
            outer = within.parent
            return self.lookup(module, name, outer.parent if outer and outer.is_class else outer, hops)
        for star in module.bindings.get("*", ()) if hops < _MOST_HOPS else ():
            assert isinstance(star, ast.ImportFrom)
            source = self.imported(module, star.module or "", star.level)
            if isinstance(source, Module) and (meaning := self.lookup(source, name, None, hops + 3)):
                return meaning
        return None

    def resolve(self, module: Module, node: ast.expr | None, within: Function | None = None) -> Meaning | None:
        """What a dotted name, or the callee of a call, refers to."""
        return self.resolve_name(module, dotted(node), within)

    def resolve_name(self, module: Module, written: str, within: Function | None) -> Meaning | None:
        first, *rest = written.split(".")
        found = self.lookup(module, first, within)
        for name in rest:
            if isinstance(found, Function):
                found = self.attribute(found, name) if found.is_class else None
            else:
                found = self.member(found, name) if isinstance(found, Module | str) else None
        return found

    def is_jit(self, function: Function) -> bool:
        """A project's own decorator may wrap Triton's, or a call may apply it, so the body counts too."""
        for decorator in () if function.is_class else function.wrappers:
            if dotted(decorator).endswith("jit"):
                meaning = self.resolve(function.module, decorator, function.parent)
                if isinstance(meaning, str) and meaning.startswith(("triton", "gluon")):
                    return True
        return function.has_device_code

    def bases(self, owner: Function) -> list[Meaning]:
        assert isinstance(owner.tree, ast.ClassDef)
        found = (self.resolve(owner.module, base, owner.parent) for base in owner.tree.bases)
        return [base for base in found if base and base is not owner]

    def lineage(self, owner: Function) -> list[Function]:
        """A class, and those in the tree that it derives from."""
        found = [owner]
        for each in found:
            found += [b for b in self.bases(each) if isinstance(b, Function) and b.is_class and b not in found]
        return found

    def attribute(self, owner: Function, name: str) -> Meaning | None:
        holder = next((each for each in self.lineage(owner) if name in each.bindings), None)
        return self.lookup(holder.module, name, holder) if holder else None

    def is_autograd(self, owner: Function) -> bool:
        bases = (base for each in self.lineage(owner) for base in self.bases(each))
        return any(isinstance(base, str) and base.endswith(".Function") for base in bases)


def _last_definition(module: Module, found: list[ast.stmt] | tuple[()]) -> ast.FunctionDef | ast.ClassDef:
    return [each for each in found if isinstance(each, ast.FunctionDef | ast.ClassDef) and each in module.body][-1]
