"""Which variables of a kernel are pointers, for when its launch does not say."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterator

from kscan.python.source.index import Index
from kscan.python.source.module import Function, dotted, statements

_TAKES_A_POINTER = re.compile(r"\.(?:load|store|atomic_\w+|make_block_ptr|\w*make_tensor_descriptor|buffer_load)$")
_POINTER_KEYWORDS = ("pointer", "base", "ptr", "global_address")
_POINTER_NAME = re.compile(r"(?i)(?:^|_)(?:ptrs?|pointer)$|^ptr_")


def _bases(node: ast.expr) -> Iterator[str]:
    """The names that an address may start from. Writers put the pointer first."""
    if isinstance(node, ast.Name):
        yield node.id
    elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
        named = isinstance(node.right, ast.Name) and _POINTER_NAME.search(node.right.id)
        yield from _bases(node.right if named else node.left)
    elif isinstance(node, ast.Subscript):
        yield from _bases(node.value)
    elif isinstance(node, ast.IfExp):
        yield from (*_bases(node.body), *_bases(node.orelse))


class Pointers:
    def __init__(self, index: Index) -> None:
        self._index = index
        self._found: dict[Function, set[str]] = {}

    def of(self, function: Function) -> set[str]:
        if function not in self._found:
            found = self._found[function] = {p.arg for p in function.parameters if _POINTER_NAME.search(p.arg)}
            assert isinstance(function.tree, ast.FunctionDef)
            origins: defaultdict[str, list[str]] = defaultdict(list)
            for statement in statements(function.tree.body):
                if isinstance(statement, ast.Assign) and isinstance(target := statement.targets[0], ast.Name):
                    origins[target.id] += _bases(statement.value)
            addresses = (address for call in function.calls for address in self._addresses(function, call))
            pending = [name for address in addresses for name in _bases(address)]
            for name in pending:
                found.add(name)
                pending += origins.pop(name, ())
        return self._found[function]

    def _addresses(self, function: Function, call: ast.Call) -> list[ast.expr]:
        name = dotted(call.func)
        if _TAKES_A_POINTER.search(name):
            return [*call.args[:1], *(keyword.value for keyword in call.keywords if keyword.arg in _POINTER_KEYWORDS)]
        helper = None if name.startswith(("tl.", ".")) else self._index.resolve(function.module, call, function.parent)
        if not isinstance(helper, Function) or not self._index.is_jit(helper):
            return []
        given: dict[str | None, ast.expr] = dict(zip((p.arg for p in helper.parameters), call.args, strict=False))
        given |= {keyword.arg: keyword.value for keyword in call.keywords}
        return [node for parameter, node in given.items() if parameter in self.of(helper)]
