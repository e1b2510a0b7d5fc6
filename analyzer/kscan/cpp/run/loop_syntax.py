"""What the text of a loop says, before any value is known."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine.machine import Machine
from kscan.cpp.machine.task import LoopSummary

_FLIPPED = {"<": ">", ">": "<", "<=": ">=", ">=": "<=", "!=": "!="}


def comparisons(node: ir.Node | None) -> list[tuple[str, ir.Node, ir.Node, ir.Node]]:
    """Each `a < b` of a condition, both ways round."""
    if not isinstance(node, ir.Binary):
        return []
    if node.op == "&&":
        return comparisons(node.left) + comparisons(node.right)
    if node.op not in _FLIPPED:
        return []
    return [(node.op, node.left, node.right, node), (_FLIPPED[node.op], node.right, node.left, node)]


def conjuncts(node: ir.Node | None) -> int:
    return conjuncts(node.left) + conjuncts(node.right) if isinstance(node, ir.Binary) and node.op == "&&" else 1


def followers(step: ir.Node | None) -> list[ir.Assign]:
    """The plain assignments of a `for` step, which keep a second variable in line with the counter."""
    if isinstance(step, ir.Binary) and step.op == ",":
        return followers(step.left) + followers(step.right)
    plain = isinstance(step, ir.Assign) and not step.op and not names_in(step.target) & names_in(step.value)
    return [step] if isinstance(step, ir.Assign) and plain else []


def names_in(node: ir.Node) -> set[str]:
    return {inner.parts[0] for inner in ir.walk(node) if isinstance(inner, ir.Name)}


def _root(target: ir.Node) -> tuple[str, str] | None:
    """The variable that `a.b[i].c` is a part of, with its field."""
    member = ""
    while isinstance(target, (ir.Member, ir.Index)):
        member, target = (target.name, target.owner) if isinstance(target, ir.Member) else ("", target.base)
    return (target.parts[0], member) if isinstance(target, ir.Name) else None


def reads_a_changing_part(node: ir.Node, loop: LoopSummary) -> bool:
    places = (inner for inner in ir.walk(node) if isinstance(inner, (ir.Member, ir.Index))) if loop.parts else ()
    return any(_root(place) in loop.parts for place in places)


def _rises_with(moving: ir.Node) -> bool:
    """At least as fast as the counter in it, as `i + 1` and `i * 4` do and `i / 4` does not."""
    if isinstance(moving, ir.Binary):
        return moving.op in ("+", "*") and _rises_with(moving.left) and _rises_with(moving.right)
    return not isinstance(moving, (ir.Call, ir.Index, ir.Choice))


def is_steady(moving: ir.Node, comparison: ir.Node, loop: LoopSummary) -> bool:
    """Each trip brings the comparison at least one step nearer to its end."""
    counters = names_in(moving) & loop.changing
    alone = len(counters) == 1 and not reads_a_changing_part(comparison, loop)
    return alone and counters.isdisjoint(loop.conditional) and _rises_with(moving)


def summary(m: Machine, node: ir.Loop | ir.Each) -> LoopSummary:
    if node not in m.task.loops:
        m.task.loops[node] = _summarize(node)
    return m.task.loops[node]


def _summarize(loop: ir.Loop | ir.Each) -> LoopSummary:
    found = LoopSummary(defaultdict(list), set(), set(), set(), set(), set(), False, False)
    loops, branches, continues, declared = [], [], [], set()
    for node in ir.walk(loop)[1:]:
        if isinstance(node, ir.Assign):
            if isinstance(node.target, ir.Name):
                found.updates[node.target.parts[0]].append(node)
            elif root := _root(node.target):
                found.parts.add(root)
        elif isinstance(node, ir.Variable):
            declared.add(node.name)
        elif isinstance(node, ir.Call):
            operands = (*node.arguments, *[node.callee] * isinstance(node.callee, ir.Member))
            roots = (_root(operand.operand if isinstance(operand, ir.Unary) else operand) for operand in operands)
            found.passed.update(root[0] for root in roots if root)
        elif isinstance(node, ir.Jump):
            continues += [node] if node.kind == "continue" else []
            found.breaks |= node.kind in ("break", "goto")
            found.returns |= node.kind == "return" and isinstance(node.value, ir.Index)
        elif isinstance(node, (ir.Loop, ir.Each, ir.Lambda)):
            loops.append(node)
        elif isinstance(node, (ir.If, ir.Switch, ir.Choice)):
            branches.append(node)
    found.changing = declared | found.updates.keys()
    found.updates = {name: updates for name, updates in found.updates.items() if name not in declared}
    found.passed -= found.changing
    in_step = set(ir.walk(loop.step)) if isinstance(loop, ir.Loop) and loop.step else set()
    for name, updates in found.updates.items():
        if len(updates) > 1 or (updates[0] not in in_step and _is_inside(updates[0], loops)):
            found.irregular.add(name)
        elif updates[0] not in in_step and (
            _is_inside(updates[0], branches) or any(jump.lo < updates[0].lo for jump in continues)
        ):
            found.conditional.add(name)
    return found


def _is_inside(node: ir.Node, others: Sequence[ir.Node]) -> bool:
    return any(other.lo <= node.lo and node.hi <= other.hi for other in others)
