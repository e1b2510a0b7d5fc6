"""What the evaluation of a file left out, so that the ledger calls none of it safe."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from kscan.judge.survey import Gap, Unevaluated
from kscan.python.entries import Plan
from kscan.python.source.module import Function, nodes, statements
from kscan.symbolic.locations import Location


def _gap(plan: Plan, function: Function, seen: set[Function]) -> Gap | None:
    """In the ways into a piece of device code."""
    callers, name = plan.callers, function.name
    seen.add(function)
    if function in plan.task.passed_over or plan.ran_out:
        return Gap(function, "budget", f"not every launch of `{name}` was evaluated")
    if function in callers.cut_off:
        return Gap(function, "caller", f"not every use of `{name}` in other files was followed")
    for user in callers.of[function]:
        if user in callers.heights:
            if not plan.is_done(user):
                return Gap(function, "caller", f"a launch in `{user.name}` was not reached")
        elif not plan.task.visited[user]:
            return Gap(function, "caller", f"its caller `{user.name}` was not reached")
        elif user not in seen and (above := _gap(plan, user, seen)):
            return above._replace(span=function)
    return None


def gaps(plan: Plan) -> Iterator[Gap]:
    return filter(None, (_gap(plan, function, set()) for function in plan.callers.device))


def _products(statement: ast.stmt) -> Iterator[ast.expr]:
    """In the statement itself, and not in its body."""
    own = (child for child in ast.iter_child_nodes(statement) if isinstance(child, ast.expr))
    inside = (node for child in own for node in nodes(child))
    return (node for node in inside if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult))


def unevaluated(plan: Plan) -> Iterator[Unevaluated]:
    task, callers = plan.task, plan.callers
    left: list[tuple[Function, ast.expr]] = []
    for function in callers.device:
        assert isinstance(function.tree, ast.FunctionDef)
        skipped = (each for each in statements(function.tree.body) if each not in task.executed)
        left += [(function, node) for statement in skipped for node in _products(statement)]
    for function in (each for each in callers.heights if each.module is task.module and not each.is_class):
        for call in function.launches:
            assert isinstance(call.func, ast.Subscript)
            kernel = task.index.resolve(task.module, call.func.value, function) if call not in task.reached else None
            left += [(function, call)] * (isinstance(kernel, Function) and task.index.is_jit(kernel))
    for function, node in left:
        site = Location(task.module, task.module.node(node), function)
        yield Unevaluated(site, "budget" if plan.ran_out else "unreached")
