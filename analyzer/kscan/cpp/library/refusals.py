"""Calls that refuse an input: helpers that never return, and checks from outside the tree."""

from __future__ import annotations

from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine.cpp_values import Argument, Routine
from kscan.cpp.machine.machine import Machine
from kscan.cpp.objects import operators
from kscan.symbolic import inputs, terms
from kscan.symbolic.integers import BOOL
from kscan.symbolic.values import Int

_LONGEST_HELPER = 2_000  # characters


def never_returns(m: Machine, routine: Routine) -> bool:
    """By its attribute or its last statement, so that the answer does not hang on whether the call is followed."""
    function = routine.function
    if function in m.task.relevant or not function.name:
        return False
    if function.noreturn or not function.lower_body or function.hi - function.lo > _LONGEST_HELPER:
        return function.noreturn
    if function not in m.task.never_returns:
        likely = m.models.failures.search(routine.scope.unit.code, function.lo, function.hi)
        m.task.never_returns[function] = bool(likely and function.body and _always_fails(m, function.body))
    return m.task.never_returns[function]


def _always_fails(m: Machine, body: ir.Block) -> bool:
    last = body.statements[-1] if body.statements else None
    if isinstance(last, ir.Call) and isinstance(last.callee, ir.Name):
        fails = m.models.meaning(last.callee.parts) == "fail"
    else:
        fails = isinstance(last, ir.Jump) and last.kind == "throw"
    return fails and not any(isinstance(node, ir.Jump) and node.kind == "return" for node in ir.walk(body))


def unseen_check(m: Machine, name: str, args: list[Argument], node: ir.Node) -> bool:
    """Assume what an undeclared check demands, if its name and its operands leave no doubt of that."""
    demand = m.models.fallback_guard(name)
    if demand is None or not args or m.models.is_a("debug_checks", name):
        return False
    first = args[0].value
    if demand in ("true", "false"):
        # Anything but a truth value may be a status, for which zero is good.
        if not isinstance(first, Int) or first.type is not BOOL:
            return False
        if first.term.op == "const" and not (args[1:] or name.isupper()):  # a setter, as in `set_check(false)`
            return False
        m.assume(first.term if demand == "true" else terms.negate(first.term), certain=False)
    elif len(args) > 1:
        m.assume(inputs.truth(m, operators.operate(m, demand, first, args[1].value, node)), certain=False)
    return True
