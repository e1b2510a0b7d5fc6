"""Take out the casts that one fix added and another made needless."""

from __future__ import annotations

import ast

from kscan.explain.syntax import edit
from kscan.findings import Edit
from kscan.python.source.module import Function, Module, dotted


def _cast_operand(node: ast.AST) -> ast.expr | None:
    match node:
        case ast.Call(func=ast.Attribute(value=operand, attr="to"), args=[dtype]) if dotted(dtype).endswith(".int64"):
            return operand
    return None


def _is_wide(function: Function, node: ast.expr, seen: frozenset[str] = frozenset()) -> bool:
    """A cast, or a sum or product with one in it, or a variable that is only ever set to that."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub | ast.Mult):
        return _is_wide(function, node.left, seen) or _is_wide(function, node.right, seen)
    if isinstance(node, ast.Name) and node.id not in seen.union(parameter.arg for parameter in function.parameters):
        match function.bindings.get(node.id):
            case [ast.Assign(targets=[ast.Name()], value=value)]:
                return _is_wide(function, value, seen | {node.id})
    return _cast_operand(node) is not None


def needless_casts(module: Module, before: str) -> list[Edit]:
    """`before` is the file's text without any fix."""
    found = []
    for function in module.functions:
        for call in function.calls:
            operand = _cast_operand(call)
            if isinstance(operand, ast.Name) and module.written(call) not in before and _is_wide(function, operand):
                found.append(edit(module, module.node(operand).hi, module.node(call).hi, ""))
    return found
