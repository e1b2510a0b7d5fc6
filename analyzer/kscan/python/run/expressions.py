"""Evaluate each kind of expression."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import Any

from msgspec.structs import replace

from kscan.python.device import integers
from kscan.python.host import library, sequences, views
from kscan.python.machine import convert
from kscan.python.machine.machine import Machine
from kscan.python.machine.values import (
    FLOAT,
    NONE,
    Arguments,
    Constant,
    Dims,
    Float,
    Free,
    Method,
    Number,
    Range,
    Routine,
    Row,
    Scope,
    Spread,
    Table,
    boolean,
    exact,
    join,
)
from kscan.python.run import launches, names, operators, statements
from kscan.symbolic import terms
from kscan.symbolic.integers import BOOL
from kscan.symbolic.values import Pointer, Value

_MOST_COMPREHENDED = 600
_MOST_CHOICES = 8


def _constant(m: Machine, node: ast.Constant) -> Value:
    value = node.value
    if isinstance(value, bool):
        return boolean(terms.const(int(value)))
    if isinstance(value, int):
        return exact(min(value, terms.HUGE**2))
    if isinstance(value, float):
        return Float((terms.const(int(value)), terms.ONE)) if value.is_integer() and 1 <= value < terms.HUGE else FLOAT
    return NONE if value is None else Constant(value)


def items(m: Machine, nodes: Sequence[ast.expr]) -> list[Value]:
    return [
        value
        for node in nodes
        for value in (
            sequences.spread(m, m.evaluate(node.value)) if isinstance(node, ast.Starred) else (m.evaluate(node),)
        )
    ]


def _tuple(m: Machine, node: ast.Tuple | ast.List | ast.Set) -> Value:
    value = sequences.built(m, items(m, node.elts))
    return replace(value, written=m.place(node)) if isinstance(value, Row) and m.launch is None else value


def _merged(m: Machine, table: Table, other: Value) -> Table:
    other = convert.present(m, other)
    if isinstance(other, Table):
        return Table(table.entries | other.entries, table.rest or other.rest)
    known = getattr(other, "then", None), getattr(other, "otherwise", None)
    for side in known:
        table = _merged(m, table, side) if side else table
    return Table(table.entries, table.rest or (other if isinstance(other, Free) else Free()))


def _dict(m: Machine, node: ast.Dict) -> Value:
    table = Table({})
    for key, value in zip(node.keys, node.values, strict=True):
        if key is None:
            table = _merged(m, table, m.evaluate(value))
        elif isinstance(name := m.evaluate(key), Constant):
            table.entries[str(name.value)] = m.evaluate(value)
        else:
            table.rest = table.rest or Free()
    return table


def _short_circuit(m: Machine, is_and: bool, nodes: Sequence[ast.expr]) -> Value:
    first = m.evaluate(nodes[0])
    if len(nodes) == 1:
        return first
    condition, rest = convert.truth(m, first), partial(_short_circuit, m, is_and, nodes[1:])
    if isinstance(first, Number) and not first.static:  # lane by lane
        return Number((terms.both if is_and else terms.either)(condition, convert.truth(m, rest())), BOOL)
    if not is_and and not (isinstance(first, Number) and first.type is BOOL):  # `size or 1`
        return m.fork(condition, lambda: first, rest)
    # Joined by hand, so that a check still reads as a list of conditions.
    later = [terms.const(int(is_and))]
    m.fork(
        condition if is_and else terms.negate(condition), lambda: later.append(convert.truth(m, rest())), lambda: None
    )
    return boolean((terms.both if is_and else terms.either)(condition, later[-1]))


def _compare(m: Machine, node: ast.Compare) -> Value:
    left, results = m.evaluate(node.left), []
    for op, operand in zip(node.ops, node.comparators, strict=True):
        right = m.evaluate(operand)
        results.append(operators.compare(m, op, left, right, node))
        left = right
    for result in results[1:]:
        results[0] = boolean(terms.both(convert.truth(m, results[0]), convert.truth(m, result)))
    return results[0]


def _choice(m: Machine, node: ast.IfExp) -> Value:
    test = m.evaluate(node.test)
    value = m.fork(convert.truth(m, test), lambda: m.evaluate(node.body), lambda: m.evaluate(node.orelse))
    if isinstance(test, Number) and not test.static and isinstance(value, Number):
        integers.pin(value.taints)  # the two arms must keep one type
    return value


def _index(m: Machine, node: ast.expr) -> Value:
    if not isinstance(node, ast.Slice):
        value = m.evaluate(node)
        return convert.number(m, value) if isinstance(value, Free) and value.number else value
    parts = zip((node.lower, node.upper, node.step), (exact(0), views.END, exact(1)), strict=True)
    start, stop, step = (convert.number(m, m.evaluate(part)) if part else default for part, default in parts)
    return Range(start, stop, step)


def _element(m: Machine, owner: Value, node: ast.expr) -> Value:
    nodes = node.elts if isinstance(node, ast.Tuple) else [node]
    if isinstance(owner, Number):  # a tile gains an axis
        kept = iter(owner.tile)
        tile = tuple(next(kept, terms.ONE) if isinstance(each, ast.Slice) else terms.ONE for each in nodes)
        return replace(owner, tile=tile)
    if isinstance(owner, Float | Pointer):
        return owner
    if isinstance(owner, Routine):
        return Method(Row((owner, m.evaluate(node))), "launch")
    indices = [_index(m, each) for each in nodes]
    if m.launch is None and (convert.is_tensor(owner) or (isinstance(owner, Free) and len(nodes) > 1)):
        return views.indexed(m, convert.tensor(m, owner), indices)
    match owner, indices:
        case Free(), [Constant(value=str(key))]:
            return sequences.member(owner, key, key)
        case Table(), [Constant(value=key)]:
            return library.entry(owner, str(key))
        case Table(rest=None), [_] if 0 < len(owner.entries) <= _MOST_CHOICES:
            return reduce(lambda a, b: join(m.flag(""), a, b), owner.entries.values())
        case Row() | Dims(), [Range(start=start, stop=stop, step=step)]:
            ends = (None if start.term is terms.ZERO else start.term, None if stop is views.END else stop.term)
            return sequences.sliced(m, owner, *ends, None if step.term is terms.ONE else step.term)
        case (Row() | Dims(), [position]) | (Free(), [Number() as position]):
            return sequences.item(m, owner, convert.number(m, position).term)
    return owner if m.launch is not None else Free()


def _subscript(m: Machine, node: ast.Subscript) -> Value:
    return convert.each(m, m.evaluate(node.value), partial(_element, m, node=node.slice))


def _call(m: Machine, node: ast.Call) -> Value:
    callee = m.evaluate(node.func)
    args, keywords = Arguments(items(m, node.args)), Table({})
    for keyword in node.keywords:
        if keyword.arg is None:
            keywords = _merged(m, keywords, m.evaluate(keyword.value))
        else:
            keywords.entries[keyword.arg] = m.evaluate(keyword.value)
    args.keywords, args.more = keywords.entries, keywords.rest
    if (
        isinstance(callee, Method)
        and isinstance(node.func, ast.Attribute)
        and _changes(m, callee, args, node.func.value)
    ):
        return NONE
    if isinstance(node.func, ast.Subscript) and isinstance(callee, Free) and m.launch is None:
        return launches.of_unknown_kernel(m, node, args)
    return m.call(callee, args, node)


def _changes(m: Machine, method: Method, args: Arguments, holder: ast.expr) -> bool:
    """A list or a dict is a value here, so a method that changes it assigns its variable."""
    owner, first = method.owner, args.get(0) or Table({})
    changed: Value
    if isinstance(owner, Table) and method.name == "update":
        changed = _merged(m, _merged(m, owner, first), Table(args.keywords))
    elif isinstance(owner, Row) and method.name in ("append", "extend"):
        added = sequences.spread(m, first) if method.name == "extend" else (first,)
        changed = Free() if any(isinstance(each, Spread) for each in added) else Row((*owner.items, *added))
    elif isinstance(owner, Row) and method.name in ("insert", "pop", "remove", "reverse", "sort"):
        changed = Free()
    else:
        return False
    statements.assign(m, holder, changed)
    return method.name != "pop"


def _comprehended(m: Machine, node: ast.expr, loops: Sequence[ast.comprehension]) -> Iterator[Value]:
    """A `Spread` of the source where the items cannot be listed."""
    if not loops:
        yield m.evaluate(node)
        return
    listed = sequences.listed(m, source := m.evaluate(loops[0].iter))
    if listed is None:
        yield Spread(source)
    for item in listed or ():
        m.step()
        statements.assign(m, loops[0].target, item)
        if all(convert.truth(m, m.evaluate(test)) is not terms.FALSE for test in loops[0].ifs):
            yield from _comprehended(m, node, loops[1:])


def _comprehension(m: Machine, node: ast.ListComp | ast.GeneratorExp | ast.SetComp) -> Value:
    found: list[Value] = []
    with m.within(Scope(m.scope.module, m.scope.function, m.scope, depth=m.scope.depth)):
        for value in _comprehended(m, node.elt, node.generators):
            if isinstance(value, Spread):
                return Free(derived_from=convert.size_mask(value.values))
            if len(found) == _MOST_COMPREHENDED:
                return Free()
            found.append(value)
    return Row(tuple(found))


def _walrus(m: Machine, node: ast.NamedExpr) -> Value:
    statements.assign(m, node.target, value := m.evaluate(node.value))
    return value


HANDLERS: dict[type[ast.AST], Callable[[Machine, Any], Value]] = {
    ast.Constant: _constant,
    ast.Name: lambda m, node: names.lookup(m, node.id),
    ast.Attribute: lambda m, node: names.attribute(m, m.evaluate(node.value), node.attr),
    ast.BinOp: lambda m, node: operators.binary(
        m, operators.SYMBOLS[type(node.op)], m.evaluate(node.left), m.evaluate(node.right), node
    ),
    ast.UnaryOp: lambda m, node: operators.unary(m, node, m.evaluate(node.operand)),
    ast.BoolOp: lambda m, node: _short_circuit(m, isinstance(node.op, ast.And), node.values),
    ast.Compare: _compare,
    ast.IfExp: _choice,
    ast.Subscript: _subscript,
    ast.Call: _call,
    ast.Lambda: lambda m, node: Routine(m.scope.module.function(node, m.scope.function), m.scope),
    ast.Dict: _dict,
    ast.NamedExpr: _walrus,
    **dict.fromkeys((ast.Tuple, ast.List, ast.Set), _tuple),
    **dict.fromkeys((ast.ListComp, ast.GeneratorExp, ast.SetComp), _comprehension),
}
