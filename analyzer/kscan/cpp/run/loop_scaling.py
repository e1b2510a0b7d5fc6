"""The value that a loop leaves in a variable which it doubles or halves, as the choice of a block size does."""

from __future__ import annotations

from functools import partial, reduce
from typing import NamedTuple

from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine.machine import Machine
from kscan.cpp.machine.task import LoopSummary
from kscan.cpp.resolve import names
from kscan.cpp.run import loop_syntax
from kscan.cpp.run.loop_syntax import names_in
from kscan.symbolic import inputs, terms
from kscan.symbolic.merge import guessed
from kscan.symbolic.terms import Term
from kscan.symbolic.values import Cell, Int, Value


class _Limit(NamedTuple):
    bound: Term
    inclusive: bool
    plain: bool  # it is on the variable itself, and not on a multiple
    steady: bool  # the loop does not move it


def _cofactor(m: Machine, node: ir.Node, name: str, summary: LoopSummary) -> Term | None:
    """What a variable is multiplied by, if the node is that variable or such a product."""
    if isinstance(node, ir.Name):
        return terms.ONE if node.parts == (name,) else None
    for own, other in (
        ((node.left, node.right), (node.right, node.left)) if isinstance(node, ir.Binary) and node.op == "*" else ()
    ):
        if isinstance(own, ir.Name) and own.parts == (name,) and not names_in(other) & summary.changing:
            return inputs.as_int(m, m.peek(other)).term
    return None


def settle(m: Machine, node: ir.Loop, before: dict[Cell, Value], as_written: bool) -> None:
    """`as_written` says that the body changed only what its text shows."""
    summary = loop_syntax.summary(m, node)
    for name, updates in summary.updates.items():
        cell, op, factor = names.local(m, name), updates[0].op, updates[0].value
        first = before.get(cell) if cell else None
        doubles = isinstance(factor, ir.Number) and (op, factor.value) in (("*", 2), ("<<", 1))
        if cell is None or not isinstance(first, Int) or not (doubles or op in ("/", ">>")):
            continue
        if limits := _limits(m, node, name, "<" if doubles else ">"):
            alone = as_written and len(updates) == 1
            last = (_doubled if doubles else _halved)(node, summary, first, limits, alone)
            if last is not None:
                m.write(cell, Int(last, first.type, (), first.declared))


def _limits(m: Machine, node: ir.Loop, name: str, direction: str) -> list[_Limit]:
    summary, found = loop_syntax.summary(m, node), []
    for relation, moving, fixed, comparison in loop_syntax.comparisons(node.condition):
        factor = _cofactor(m, moving, name, summary)
        if factor is not None and relation[0] == direction:
            bound = terms.binary("/", inputs.as_int(m, m.peek(fixed)).term, factor)
            steady = not names_in(fixed) & summary.changing and loop_syntax.is_steady(moving, comparison, summary)
            found.append(_Limit(bound, relation.endswith("="), factor is terms.ONE, steady))
    return found


def _doubled(node: ir.Loop, summary: LoopSummary, first: Int, limits: list[_Limit], alone: bool) -> Term:
    powers = [terms.power_of_two_above(terms.add(limit.bound, terms.const(limit.inclusive))) for limit in limits]
    end = terms.binary("max", first.term, reduce(partial(terms.binary, "min"), powers))
    if not alone or node.runs_once or summary.irregular or not all(limit.steady for limit in limits):
        return guessed(Int(end, first.type)).term
    if not (first.term.op == "const" and first.term.low.bit_count() == 1 and all(limit.plain for limit in limits)):
        most = terms.binary("max", end, terms.add(limits[0].bound, limits[0].bound))
        return terms.binary("min", terms.estimate(end, 1), most)
    return terms.up_to(end, 1) if summary.breaks or len(limits) < loop_syntax.conjuncts(node.condition) else end


def _halved(node: ir.Loop, summary: LoopSummary, first: Int, limits: list[_Limit], alone: bool) -> Term | None:
    tests = loop_syntax.conjuncts(node.condition)
    if len(loop_syntax.comparisons(node.condition)) != 2 * tests:
        return None
    end = terms.binary("min", first.term, reduce(partial(terms.binary, "max"), [limit.bound for limit in limits]))
    if not alone:
        return guessed(Int(end, first.type)).term
    reaches_it = len(limits) == tests and not summary.breaks and all(limit.steady for limit in limits)
    return terms.binary("min", terms.estimate(end, 0), end if reaches_it else first.term)
