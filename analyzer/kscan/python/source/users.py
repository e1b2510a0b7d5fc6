"""Who launches or calls a function. A use is any mention of its name that may refer to it."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from kscan.project.root import is_test_path, module_name
from kscan.python.source.index import Index, Variable
from kscan.python.source.module import Function, Module, dotted, targets
from kscan.symbolic import budgets

_QUALIFIER = re.compile(r"(?<![\w.])[\w.]*\.\Z")
_LONGEST_QUALIFIER = 200


def _users_in(index: Index, module: Module, meaning: Function | Variable, name: str, depth: int) -> Iterator[Function]:
    is_method = isinstance(meaning, Function) and meaning.owner is not None
    for match in re.finditer(rf"{name}\b(?<!\w{name})", module.bare) if module.body else ():
        user, statement = module.function_at(match.start()), module.statement_at(match.start())
        qualifier = _QUALIFIER.search(module.bare, max(match.start() - _LONGEST_QUALIFIER, 0), match.start())
        if isinstance(statement, ast.ImportFrom):
            for alias in statement.names:
                if alias.name == name and alias.asname not in (None, name) and depth:
                    yield from _users_in(index, module, meaning, alias.asname or "", depth - 1)
            continue
        found = index.resolve_name(module, qualifier[0] + name if qualifier else name, user)
        is_open = qualifier is not None and not isinstance(found, Function)
        if user is meaning or not (_may_be(module, meaning, is_method) if is_open else found == meaning):
            continue
        if user is not None and not user.is_class:
            yield user
        elif depth:  # `fast = autotune(...)(kernel)`, or a table of kernels
            for target in targets(statement):
                if isinstance(target, ast.Name) and target.id != name:
                    yield from _users_in(index, module, Variable(module, target.id, user), target.id, depth - 1)


def _may_be(module: Module, meaning: Function | Variable, is_method: bool) -> bool:
    if module is meaning.module:
        return is_method or meaning.owner is not None
    home = meaning.owner.name if meaning.owner else module_name(meaning.module.path)
    return home in module.bare or meaning.module.path.split("/")[-2] in module.bare


def nearby(index: Index, function: Function) -> list[Function]:
    """The users in its own file."""
    return list(dict.fromkeys(_users_in(index, function.module, function, function.name, 2)))


def _holders(index: Index, function: Function) -> list[str]:
    """The files with its name, nearest first, without tests."""
    origin = function.module.path
    holders = list(index.mentioning(function.name, origin))
    if function.owner and function.is_decorated("staticmethod"):  # its name may be as common as `forward`
        holders = [path for path in index.mentioning(function.owner.name, origin) if path in holders]
    return [path for path in holders if path == origin or not is_test_path(index.project.relative(path))]


def elsewhere(index: Index, function: Function) -> Iterator[Function]:
    """The users in other files, nearest first, without tests."""
    origin, tried = function.module.path, 0
    for path in _holders(index, function):
        if path != origin:
            module = index.module(path)
            # A file with a definition of its own is no user, and neither is one that only passes the name on.
            if (
                re.search(rf"def {function.name}\b", module.source.text)
                and f".{function.name}" not in module.source.text
            ):
                continue
            yield from dict.fromkeys(_users_in(index, module, function, function.name, 2))
            if (tried := tried + 1) == budgets.FILES_PER_FUNCTION:
                return


def is_public(index: Index, function: Function) -> bool:
    """A package exports it, it is an operator, or too many files use it to follow them all."""
    paths = _holders(index, function)
    return (
        any(path.endswith("__init__.py") for path in paths)
        or any(dotted(each).endswith(("_op", "impl", "register")) for each in function.decorators)
        or len(paths) >= budgets.FILES_PER_FUNCTION
    )


def escapes(index: Index, function: Function) -> bool:
    """Something other than a function takes it, as a registry of operators does."""
    mention = re.compile(rf"\b{function.name}\b")
    return any(
        module.function_at(match.start()) is None and not isinstance(module.statement_at(match.start()), ast.ImportFrom)
        for module in map(index.module, _holders(index, function))
        for match in mention.finditer(module.code)
    )
