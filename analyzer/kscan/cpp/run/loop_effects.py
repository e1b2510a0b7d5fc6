"""What a loop's body leaves behind besides its counters: writes that its text does not show, and checks."""

from __future__ import annotations

from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine.cpp_types import RecordType
from kscan.cpp.machine.machine import Machine
from kscan.cpp.machine.task import LoopSummary
from kscan.cpp.resolve import names, records
from kscan.cpp.run.loop_syntax import names_in
from kscan.symbolic import induction
from kscan.symbolic.integers import IntType
from kscan.symbolic.merge import astray
from kscan.symbolic.paths import Path
from kscan.symbolic.terms import Term
from kscan.symbolic.values import Cell, Int, Items, Object, Pointer, Value


def forget_buffer(m: Machine, cell: Cell, name: str, updates: list[ir.Assign]) -> None:
    if isinstance(cell.value, Pointer) and any(not u.op and name not in names_in(u.value) for u in updates):
        m.write(cell, astray(cell.value))
    induction.forget_shape(m, cell)


def _only_indexes(operator: ir.Declaration) -> bool:
    """It returns an element, or a pointer that is not the address of a field."""
    if not isinstance(operator, ir.Function) or not operator.body or len(operator.body.statements) != 1:
        return False
    (last,) = operator.body.statements
    if not isinstance(last, ir.Jump) or last.value is None:
        return False
    is_pointer = operator.result is not None and operator.result.pointers > 0 and not operator.result.reference
    is_plain = all(isinstance(node, ir.Name | ir.Number | ir.Binary | ir.Index) for node in ir.walk(last.value))
    return is_plain and (is_pointer or isinstance(last.value, ir.Index))


def behind_subscript(cell: Cell) -> list[Cell]:
    """What `view[i] = x` may change. A view's own numbers, such as its strides, stay as they are."""
    view = cell.value
    if isinstance(view, Object) and isinstance(view.type, RecordType):
        _, operators = records.members_named(view.type, "operator[]")
        if operators and all(map(_only_indexes, operators)):
            return [field for field in view.fields.values() if not isinstance(field.value, Int)]
    return [cell]


def watched(m: Machine, summary: LoopSummary) -> dict[Cell, Value | None]:
    """The integers that a call in the body may change, with their values."""
    unassigned = (name for name in sorted(summary.passed) if (name, "") not in summary.parts)
    cells = [cell for name in unassigned if (cell := names.local(m, name))]
    cells += [field for cell in cells if isinstance(cell.value, Object) for field in cell.value.fields.values()]
    arrays = [cell.value for cell in cells if isinstance(cell.value, Items) and isinstance(cell.value.element, IntType)]
    cells += [item for array in arrays for position, item in array.cells.items() if position is not None]
    return {cell: cell.value for cell in cells if isinstance(cell.value, Int)}


def assigned_indirectly(m: Machine, node: ir.Node, summary: LoopSummary, since: int) -> list[Cell]:
    """The integers from outside the loop that a callee, a lambda or an alias has assigned."""
    own = {update.target for updates in summary.updates.values() for update in updates}
    return [
        cell
        for cell, target in m.stores[since:]
        if isinstance(cell.value, Int)
        and (declared := cell.declared) is not None
        and declared.role in ("local", "parameter")
        and target not in own
        and not isinstance(target, ir.Index)
        and (
            0 < cell.depth <= m.depth and not (declared.unit is m.scope.unit and node.lo <= declared.node.lo < node.hi)
        )
    ]


def keep_checks(m: Machine, facts: list[Path], trips: Term) -> None:
    """Those that the body made on the host still hold after it, if there was a trip."""
    entered = trips.low > 0 or trips.op == "symbol"  # a size is positive
    for fact in facts if m.launch is None else ():
        if fact.kind != "branch" and not fact.condition.varying:
            m.path = fact.restated(m.path, fact.condition)
            m.path.certain &= entered
