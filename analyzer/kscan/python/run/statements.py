"""Run each kind of statement, loops aside."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from msgspec.structs import replace

from kscan.python.device import integers
from kscan.python.host import sequences
from kscan.python.machine import conventions, convert
from kscan.python.machine.machine import Machine
from kscan.python.machine.values import NONE, Constant, Dims, Either, Free, Number, Routine, Row, Table
from kscan.python.run import names, operators
from kscan.python.source.module import assigned
from kscan.symbolic import terms
from kscan.symbolic.observations import Taint
from kscan.symbolic.values import Value


def _unpack(m: Machine, targets: list[ast.expr], value: Value) -> None:
    star = next((at for at, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
    if star is None:
        values = list(sequences.unpacked(m, value, len(targets)))
    else:
        value, after = convert.present(m, value), star + 1 - len(targets)
        values = [sequences.item(m, value, terms.const(at)) for at in (*range(star), *range(after, 0))]
        ends = (terms.const(end) if end else None for end in (star, after, 0))
        values.insert(star, sequences.sliced(m, value, *ends))
    for target, item in zip(targets, values, strict=True):
        assign(m, target.value if isinstance(target, ast.Starred) else target, item)


def _set_item(m: Machine, target: ast.Subscript, value: Value) -> None:
    if not isinstance(target.value, ast.Name):
        return
    owner = convert.present(m, m.evaluate(target.value))
    if isinstance(owner, Table | Free) and isinstance(key := m.evaluate(target.slice), Constant):
        table = owner if isinstance(owner, Table) else Table({}, owner)
        assign(m, target.value, Table(table.entries | {str(key.value): value}, table.rest))
    elif isinstance(owner, Row | Dims):
        items, at = list(sequences.listed(m, owner) or ()), convert.number(m, m.evaluate(target.slice)).term.constant
        if known := at is not None and -len(items) <= at < len(items):
            items[at or 0] = value
        assign(m, target.value, Row(tuple(items)) if known else Free())


def assign(m: Machine, target: ast.expr, value: Value) -> None:
    if isinstance(target, ast.Name):
        m.write(m.local(target.id), names.named(value, target.id))
        if m.launch is None:
            conventions.name(m, target.id, value)
    elif isinstance(target, ast.Tuple | ast.List):
        _unpack(m, target.elts, value)
    elif isinstance(target, ast.Attribute):
        names.set_attribute(m, convert.present(m, m.evaluate(target.value)), target.attr, value)
    elif isinstance(target, ast.Subscript):
        _set_item(m, target, value)


def _stored(m: Machine, value: Value, source: ast.expr) -> Value:
    """In a kernel, a plain assignment turns a constexpr into a tensor."""
    if isinstance(value, Row) and isinstance(source, ast.Tuple) and len(value.items) == len(source.elts):
        return Row(tuple(map(partial(_stored, m), value.items, source.elts)))
    if isinstance(value, Number):
        return replace(integers.at_run_time(value), assigned=m.place(source), lapsed=False)
    return value


def is_defined(m: Machine, name: str) -> bool:
    value = m.local(name).value
    return value is not None and not (isinstance(value, Number) and value.lapsed)


def lapse(m: Machine, variables: Iterable[str]) -> None:
    for cell in map(m.local, variables):
        if isinstance(cell.value, Number):
            m.write(cell, replace(cell.value, lapsed=True))


def _assign(m: Machine, node: ast.Assign) -> None:
    target, source = node.targets[0], node.value
    value: Value
    if (
        isinstance(target, ast.Tuple)
        and isinstance(source, ast.Tuple)
        and any(isinstance(e, ast.Starred) for e in source.elts)
    ):
        spread = (
            sequences.spread(m, m.evaluate(e.value)) if isinstance(e, ast.Starred) else (m.evaluate(e),)
            for e in source.elts
        )
        value = Row(tuple(sequences.fitted(m, [item for items in spread for item in items], len(target.elts))))
    else:
        value = m.evaluate(source)
    for target in node.targets:
        assign(m, target, _stored(m, value, source) if m.launch else value)


def _annotated(m: Machine, node: ast.AnnAssign) -> None:
    if node.value is not None:
        value, is_constant = m.evaluate(node.value), "constexpr" in m.scope.module.written(node.annotation)
        assign(m, node.target, _stored(m, value, node.value) if m.launch and not is_constant else value)


def _update(m: Machine, node: ast.AugAssign) -> None:
    value = operators.binary(m, operators.SYMBOLS[type(node.op)], m.evaluate(node.target), m.evaluate(node.value), node)
    assign(m, node.target, integers.at_run_time(value) if m.launch and isinstance(value, Number) else value)


def _if(m: Machine, node: ast.If) -> None:
    test = m.evaluate(node.test)
    at_run_time = m.launch is not None and isinstance(test, Number) and not test.static
    changed = assigned([*node.body, *node.orelse]) if at_run_time else ()
    new = {name for name in changed if not is_defined(m, name)}
    new -= assigned(node.body).keys() & assigned(node.orelse).keys() if new else set()
    arms: list[dict[str, set[Taint]]] = []

    def arm(body: list[ast.stmt]) -> None:
        m.execute(body)
        arms.append({name: set(v.taints) for name in changed if isinstance(v := m.local(name).value, Number)})

    frame = m.running
    outer, frame.tests = frame.tests, (*frame.tests, node.test)
    m.fork(convert.truth(m, test), lambda: arm(node.body), lambda: arm(node.orelse))
    frame.tests = outer
    for name in arms[0].keys() & arms[1].keys() - new if len(arms) == 2 else ():
        integers.pin(arms[0][name] ^ arms[1][name])  # a variable must have one type after both arms
    lapse(m, new)


def _dictate_shapes(m: Machine, test: ast.expr) -> None:
    """`assert y.shape == (a, b)` gives a tensor its shape, if the code has not yet asked for it."""
    if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And):
        _dictate_shapes(m, test.values[0])
    if not isinstance(test, ast.Compare) or not isinstance(test.ops[0], ast.Eq):
        return
    sides = [test.left, *test.comparators]
    for side, other in zip(sides, [*sides[1:], sides[0]], strict=True):
        if isinstance(side, ast.Attribute) and side.attr == "shape" and isinstance(side.value, ast.Name):
            value = convert.present(m, m.evaluate(side.value))
            # Where the check is made for some inputs only, the others are free to have another shape.
            always = all(side.value.id in m.scope.module.written(outer) for outer in m.running.tests)
            if not always or isinstance(value, Either) or convert.tensor(m, value).shape.value is not None:
                continue
            wanted = convert.present(m, m.evaluate(other))
            if isinstance(wanted, Row | Dims) and convert.tensor(m, value).shape.value is None:
                m.write(convert.tensor(m, value).shape, sequences.as_shape(m, [wanted]))


def _assert(m: Machine, node: ast.Assert) -> None:
    if m.launch is not None:  # left out of a normal build
        return
    _dictate_shapes(m, node.test)
    condition = convert.truth(m, m.evaluate(node.test))
    # The code is right on small inputs, so a check that always fails was misunderstood.
    if condition is not terms.FALSE or isinstance(node.test, ast.Constant):
        m.assume(condition)


def _leave(m: Machine, node: ast.Return | ast.Break | ast.Continue) -> None:
    if isinstance(node, ast.Return):
        landing, value = m.running.returns, m.evaluate(node.value) if node.value else NONE
    else:
        landing, value = m.running.breaks if isinstance(node, ast.Break) else m.running.continues, None
    if landing is not None:
        m.jump(landing, value)


def _raise(m: Machine, node: ast.Raise) -> None:
    m.alive = False


def _with(m: Machine, node: ast.With) -> None:
    for item in node.items:
        if item.optional_vars is not None:
            assign(m, item.optional_vars, Free())
    m.execute(node.body)


def _try(m: Machine, node: ast.Try) -> None:
    def attempt() -> None:
        m.execute([*node.body, *node.orelse])

    if node.handlers:
        m.fork(m.flag(""), attempt, lambda: m.execute(node.handlers[0].body))
    else:
        attempt()
    m.execute(node.finalbody)


def _match(m: Machine, node: ast.Match) -> None:
    m.one_of(node.cases, lambda case: m.execute(case.body))


def _define(m: Machine, node: ast.FunctionDef | ast.ClassDef) -> None:
    m.write(m.local(node.name), Routine(m.scope.module.function(node, m.scope.function), m.scope))


def _import(m: Machine, node: ast.Import | ast.ImportFrom) -> None:
    for alias in node.names:
        name = alias.asname or alias.name.partition(".")[0]
        m.write(m.local(name), names.value_of(m, m.index.bound_by(m.scope.module, node, name)))


HANDLERS: dict[type[ast.AST], Callable[[Machine, Any], object]] = {
    ast.Expr: lambda m, node: m.evaluate(node.value),
    ast.Assign: _assign,
    ast.AnnAssign: _annotated,
    ast.AugAssign: _update,
    ast.If: _if,
    ast.Assert: _assert,
    ast.Raise: _raise,
    ast.With: _with,
    ast.Try: _try,
    ast.Match: _match,
    **dict.fromkeys((ast.Return, ast.Break, ast.Continue), _leave),
    **dict.fromkeys((ast.FunctionDef, ast.ClassDef), _define),
    **dict.fromkeys((ast.Import, ast.ImportFrom), _import),
}
