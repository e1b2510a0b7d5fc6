"""Make up the arguments of a function that nothing in sight calls."""

from __future__ import annotations

import ast
import re

from kscan.python.machine import convert
from kscan.python.machine.machine import Machine
from kscan.python.machine.values import FLOAT, Arguments, Free, Instance
from kscan.python.source.module import Function
from kscan.symbolic.terms import SymbolKind
from kscan.symbolic.values import Value

_TENSOR = re.compile(r"(?:Optional\[|None \| )?(?:torch\.)?\w*Tensor\]?(?: \| None)?")
_LIST = re.compile(r"(?i)\b(?:list|tuple|sequence)\b")


def _literal(node: ast.expr | None) -> object:
    if (
        isinstance(node, ast.UnaryOp)
        and isinstance(node.op, ast.USub)
        and isinstance(inner := _literal(node.operand), int)
    ):
        return -inner
    return node.value if isinstance(node, ast.Constant) else None


def _argument(m: Machine, function: Function, parameter: ast.arg, kind: SymbolKind) -> Value:
    written = function.module.written(parameter.annotation) if parameter.annotation else ""
    default = function.defaults.get(parameter.arg)
    if written == "float" or isinstance(_literal(default), float):
        return FLOAT
    if written.isidentifier() and written[0].isupper() and "Tensor" not in written:
        meaning = m.index.resolve(function.module, parameter.annotation, function.parent)
        if isinstance(meaning, Function) and meaning.is_class and not m.index.bases(meaning):
            return Instance(meaning, parameter.arg)
    optional = not written or "None" in written or "Optional" in written or default is not None
    value = Free(parameter.arg, kind, optional and _literal(default) is None, _literal(default))
    if written == "bool" and value.default is None:
        value.default = True
    value.is_required = default is None and not written
    value.is_list = _LIST.search(written) is not None
    if _TENSOR.fullmatch(written):
        convert.tensor(m, value)
    return value


def arguments(m: Machine, function: Function, kind: SymbolKind, skipped: int = 0) -> Arguments:
    """For all but the first few parameters. `kind` is that of their integers."""
    values = {p.arg: _argument(m, function, p, kind) for p in function.named_parameters[skipped:]}
    return Arguments([], values, Free(kind=kind))
