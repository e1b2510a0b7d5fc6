"""The Python files whose findings a change can alter."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping

from kscan.project.tree import Project
from kscan.python.source.index import Index
from kscan.python.source.module import Function, Module, dotted, statements
from kscan.source import decode

_HOPS = 3  # of files: from a launcher to its kernel, and on to that one's helpers


def _changed(module: Module, other: Module) -> list[ast.stmt]:
    kept = set(map(other.written, other.body))
    return [statement for statement in module.body if module.written(statement) not in kept]


def _is_decorated_anew(module: Module, other: Module) -> Iterator[ast.stmt]:
    """A statement's text leaves its decorators out."""
    kept = {(function.name, *map(other.written, function.decorators)) for function in other.functions}
    for function in module.functions:
        if (function.name, *map(module.written, function.decorators)) not in kept:
            assert isinstance(function.tree, ast.stmt)
            yield function.tree


def _used(index: Index, module: Module, tree: ast.AST) -> Iterator[Function]:
    within = module.function_at(module.node(tree).lo) if isinstance(tree, ast.stmt) else None
    names = {dotted(node): node for node in ast.walk(tree) if isinstance(node, ast.Name | ast.Attribute)}
    for node in names.values():
        if isinstance(meaning := index.resolve(module, node, within), Function):
            yield meaning


def _below(index: Index, starts: list[tuple[Module, ast.AST]]) -> set[str]:
    """What the changed code calls or launches now gets other arguments."""
    queue, seen = [(module, tree, 0) for module, tree in starts], set[Function]()
    for module, tree, hops in queue:
        for function in _used(index, module, tree):
            crossed = hops + (function.module.path != module.path)
            if function not in seen and crossed <= _HOPS:
                seen.add(function)
                queue.append((function.module, function.tree, crossed))
    return {function.module.path for function in seen}


def _names(module: Module, changed: list[ast.stmt]) -> set[str]:
    inside = set(statements(changed))
    return {name for name, found in module.bindings.items() if not inside.isdisjoint(found)}


def affected(project: Project, before: Mapping[str, bytes]) -> set[str]:
    """`before` holds the old contents of each changed file. Files without GPU code are among those returned."""
    index, found = Index(project), set(before)
    if not any("kernels" in summary.holds for summary in project.files.values()):
        return found
    starts: list[tuple[Module, ast.AST]] = []
    for path, data in before.items():
        old, new = Module(path, decode(data)), index.module(path) if path in project.files else Module(path, "")
        for module, other in ((old, new), (new, old)):
            changed = [*_changed(module, other), *_is_decorated_anew(module, other)]
            starts += [(module, statement) for statement in changed]
            for holder, name in _users(index, module, changed):
                found.add(holder.path)
                starts += [(holder, each.tree) for each in holder.functions if name in each.code]
    return found | _below(index, starts)


def _users(index: Index, module: Module, changed: list[ast.stmt]) -> Iterator[tuple[Module, str]]:
    """Each file with a name that now means another helper, constant or kernel.

    The change spreads on through constants, imports and helpers. It ends at a class, and at what leads to a launch.
    """
    queue = [(module, statement, 0, _launches(module, statement)) for statement in changed]
    seen = set(changed)
    for home, used, hops, launches in queue:
        for name in sorted(_names(home, [used])):
            word = re.compile(rf"\b{re.escape(name)}\b")
            for path in index.mentioning(name, home.path):
                if path != home.path and not _imports_from(index, path, name, home.path):
                    continue
                holder, crossed = index.module(path), hops + (path != home.path)
                yield holder, name
                for user in holder.body:
                    if user not in seen and word.search(holder.written(user)):
                        seen.add(user)
                        ends = launches or _launches(holder, user) or isinstance(user, ast.ClassDef)
                        if not ends and crossed < _HOPS:
                            queue.append((holder, user, crossed, False))


def _launches(module: Module, statement: ast.stmt) -> bool:
    return "](" in module.written(statement)


def _imports_from(index: Index, user: str, name: str, path: str) -> bool:
    """A file with a definition of its own, or an import from elsewhere, does not."""
    meaning = index.lookup(index.module(user), name)
    home = getattr(meaning, "module", None)
    return home is None or home.path == path if not isinstance(meaning, str) else path not in index.project.files
