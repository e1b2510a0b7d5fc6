"""The value that a loop leaves in a variable which it doubles or halves, as the choice of a block size does."""

from __future__ import annotations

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


def _is_power_of_two(term: Term) -> bool:
    return term.op == "const" and term.low.bit_count() == 1


def settle(m: Machine, node: ir.Loop, before: dict[Cell, Value], as_written: bool) -> None:
    """`as_written` says that the body changed only what its text shows."""
    summary = loop_syntax.summary(m, node)
    for name, updates in summary.updates.items():
        cell = names.local(m, name)
        first = before.get(cell) if cell else None
        op = updates[0].op
        if cell is None or not isinstance(first, Int) or op not in ("*", "<<", "/", ">>"):
            continue
        doubles, factor_node = op in ("*", "<<"), updates[0].value
        if doubles and not (isinstance(factor_node, ir.Number) and factor_node.value == (2 if op == "*" else 1)):
            continue
        end: Term | None = None
        most: Term | None = None  # whatever it starts from
        steady, tests = name not in summary.conditional | summary.irregular, loop_syntax.conjuncts(node.condition)
        for relation, moving, fixed, comparison in loop_syntax.comparisons(node.condition):
            factor = _cofactor(m, moving, name, summary)
            if factor is not None and relation[0] == ("<" if doubles else ">"):
                bound = terms.binary("/", inputs.as_int(m, m.peek(fixed)).term, factor)
                steady &= not names_in(fixed) & summary.changing and loop_syntax.is_steady(moving, comparison, summary)
                if doubles:
                    most = None if factor is terms.ONE and _is_power_of_two(first.term) else terms.add(bound, bound)
                    bound = terms.power_of_two_above(terms.add(bound, terms.const(relation == "<=")))
                end = bound if end is None else terms.binary("min" if doubles else "max", end, bound)
        if end is None or not (doubles or len(loop_syntax.comparisons(node.condition)) == 2 * tests):
            continue
        end = terms.binary("max" if doubles else "min", first.term, end)
        last = Int(end, first.type, (), first.declared)
        if not (steady and as_written) or (node.runs_once if doubles else summary.breaks or tests > 1):
            last = guessed(last)
        elif most is not None:
            last.term = terms.binary("min", terms.estimate(end, 1), terms.binary("max", end, most))
        elif not doubles or summary.breaks or tests > 1:
            last.term = terms.up_to(end)
        m.write(cell, last)
