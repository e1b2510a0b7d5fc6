"""Python's operators, on the host and in a kernel."""

from __future__ import annotations

import ast

from msgspec.structs import replace

from kscan.python.device import integers, memory
from kscan.python.host import comparisons, numbers, sequences, tensors
from kscan.python.machine import convert
from kscan.python.machine.dtypes import I32, U32
from kscan.python.machine.machine import Machine
from kscan.python.machine.values import FLOAT, Constant, Dims, Either, Float, Free, Number, Row, Table, boolean, exact
from kscan.symbolic import arithmetic, hazards, terms
from kscan.symbolic.integers import BOOL
from kscan.symbolic.terms import Term
from kscan.symbolic.values import Pointer, Value

SYMBOLS: dict[type[ast.AST], str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.LShift: "<<",
    ast.RShift: ">>",
    ast.BitAnd: "&",
    ast.BitOr: "|",
    ast.BitXor: "^",
    ast.MatMult: "@",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
}


def _is_pointer(value: Value) -> bool:
    return isinstance(value, Pointer) or (
        isinstance(value, Either) and any(map(_is_pointer, (value.then, value.otherwise)))
    )


def _exact(m: Machine, op: str, a: Number, b: Number) -> Number:
    term = numbers.operate(m, op, a.term, b.term)
    return boolean(term) if a.type is b.type is BOOL and op in "&|^" else exact(term)


def _on_device(m: Machine, op: str, a: Value, b: Value, node: ast.expr | ast.stmt) -> Value:
    if _is_pointer(a) or _is_pointer(b):
        address, offset = (a, b) if _is_pointer(a) else (b, a)
        if op not in "+-" or _is_pointer(offset):
            return Free()
        if isinstance(offset, Float):  # no real number moves a pointer, so it was a result that is not known
            hazards.hand_over_unseen(m, m.span(node), "")
        return arithmetic.advance(memory.pointer(m, address), convert.number(m, offset).as_int(), op)
    if isinstance(a, Float) or isinstance(b, Float) or op in "/@":
        return FLOAT
    left, right = convert.number(m, a), convert.number(m, b)
    if (left.static and right.static) or op == "**":
        return _exact(m, op, left, right)
    return integers.operate(m, "/" if op == "//" else op, left, right, node)


def _of_sequences(m: Machine, op: str, a: Value, b: Value) -> Value:
    if op == "+":
        return sequences.built(m, [*sequences.spread(m, a), *sequences.spread(m, b)])
    row, count = (a, b) if isinstance(a, Row) else (b, a)
    times = convert.number(m, count).term.constant if op == "*" else None
    if isinstance(row, Row) and times is not None and times * len(row.items) <= sequences.MOST_UNROLLED:
        return Row(row.items * times)
    return Free()


def binary(m: Machine, op: str, a: Value, b: Value, node: ast.expr | ast.stmt) -> Value:
    a, b = convert.present(m, a), convert.present(m, b)
    if isinstance(a, Row | Dims) or isinstance(b, Row | Dims):
        return _of_sequences(m, op, a, b)
    if isinstance(a, Constant) or isinstance(b, Constant):
        return Free()
    if m.launch is not None:
        return _on_device(m, op, a, b, node)
    if isinstance(a, Table) and isinstance(b, Table):
        return Table(a.entries | b.entries, a.rest or b.rest)
    if convert.is_tensor(a) or convert.is_tensor(b):
        return Free() if op == "@" else tensors.combined(m, a, b)
    if op == "/" or isinstance(a, Float) or isinstance(b, Float):
        return numbers.real(m, op, a, b)
    if op == "@" or all(isinstance(side, Free) and side.number is None and side.kind == "opaque" for side in (a, b)):
        return Free(derived_from=convert.size_mask(a) | convert.size_mask(b))  # perhaps two tensors
    return _exact(m, op, convert.number(m, a), convert.number(m, b))


def negated(m: Machine, value: Value) -> Number:
    condition = terms.negate(convert.truth(m, value))
    return replace(value, term=condition, type=BOOL, taints=()) if isinstance(value, Number) else boolean(condition)


def unary(m: Machine, node: ast.UnaryOp, value: Value) -> Value:
    if isinstance(node.op, ast.Not) or (
        isinstance(node.op, ast.Invert) and isinstance(value, Number) and value.type is BOOL
    ):
        return negated(m, value)
    if isinstance(node.op, ast.UAdd):
        return value
    return binary(m, "-", exact(0 if isinstance(node.op, ast.USub) else -1), value, node)


def _note_unread_test(m: Machine, *sides: Term) -> None:
    """Something that was computed from the sizes, in a way that is not modelled, is compared with about 2^31."""
    for limit, measure in (sides, sides[::-1]):
        is_limit = limit.op == "const" and I32.maximum // 2 <= limit.low <= U32.maximum + 1
        if is_limit and any(symbol.derived_from for symbol in m.seen.symbols_in(measure.mask)):
            m.seen.unlikely = "the host tests its sizes for 32 bits, in a way that was not understood"


def compare(m: Machine, op: ast.cmpop, a: Value, b: Value, node: ast.expr) -> Value:
    if isinstance(op, ast.In | ast.NotIn):
        found = comparisons.contains(m, b, a)
        return boolean(terms.negate(found) if isinstance(op, ast.NotIn) else found)
    left, right = convert.present(m, a), convert.present(m, b)
    of_tiles = any(isinstance(side, Number) and not side.static for side in (left, right))
    is_none = any(isinstance(side, Constant) for side in (a, b))
    if isinstance(op, ast.Is | ast.IsNot) or (isinstance(op, ast.Eq | ast.NotEq) and (is_none or not of_tiles)):
        if (
            m.launch is None
            and isinstance(op, ast.Eq | ast.NotEq)
            and not is_none
            and any(map(convert.is_tensor, (a, b)))
        ):
            return Free()
        same = comparisons.equal(m, a, b)
        if same.varying:  # of real numbers in a kernel
            return Number(same, BOOL)
        return boolean(same if isinstance(op, ast.Is | ast.Eq) else terms.negate(same))
    if not all(isinstance(side, Number | Free | Either) and not convert.is_tensor(side) for side in (left, right)):
        return Number(m.unknown_truth(), BOOL, static=m.launch is None)
    x, y = convert.number(m, left), convert.number(m, right)
    if of_tiles:
        return integers.compare(m, SYMBOLS[type(op)], x, y, node)
    _note_unread_test(m, x.term, y.term)
    return boolean(terms.apply(SYMBOLS[type(op)], x.term, y.term))
