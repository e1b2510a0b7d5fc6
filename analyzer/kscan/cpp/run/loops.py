"""Loops.

A body is evaluated once, for an iteration number that stands for all iterations. A variable that
grows by the same step each time is its first value plus that number of steps, which covers
counters, running offsets and advancing pointers alike. Any other variable keeps its first value,
so a witness never rests on an iteration that may not happen.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import partial

from msgspec import Struct

from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine import convert
from kscan.cpp.machine.machine import Handlers, Machine
from kscan.cpp.machine.task import LoopSummary
from kscan.cpp.objects import lists
from kscan.cpp.resolve import names
from kscan.cpp.run import statements
from kscan.symbolic import arithmetic, hazards, inputs, terms
from kscan.symbolic.integers import INT32, INT64, UINT32, UNRESOLVED, IntType
from kscan.symbolic.merge import union
from kscan.symbolic.observations import Hazard, HazardKind, Taint, Use
from kscan.symbolic.paths import Path
from kscan.symbolic.state import Landing
from kscan.symbolic.terms import Term
from kscan.symbolic.values import Cell, Int, Items, Object, Pointer, Sizes, Unknown, Value

_SMALLEST_RISKY_STEP = 1 << 16  # a smaller one wraps only for counts within a hair of the limit
_MOST_UNROLLED = 8
_FLIPPED = {"<": ">", ">": "<", "<=": ">=", ">=": "<=", "!=": "!="}


class _Iteration(Struct, eq=False):
    number: Term = terms.ZERO
    trips: Term = terms.ONE
    first: dict[Cell, Value] = {}
    steps: dict[Cell, Int] = {}
    limits: tuple[Taint, ...] = ()  # of the values that set the number of trips
    ranges: dict[Term, tuple[Term, Term]] = {}  # the values that each counter takes


def _summary(m: Machine, node: ir.Loop | ir.Each) -> LoopSummary:
    if node not in m.task.loops:
        updates, declared, returns = defaultdict(list), set(), False
        for inner in ir.walk(node):
            if isinstance(inner, ir.Assign) and isinstance(inner.target, ir.Name):
                updates[inner.target.parts[0]].append(inner)
            elif isinstance(inner, ir.Variable):
                declared.add(inner.name)
            elif isinstance(inner, ir.Jump):
                returns |= inner.kind == "return" and isinstance(inner.value, ir.Index)
        kept = {name: found for name, found in updates.items() if name not in declared}
        m.task.loops[node] = LoopSummary(kept, declared | updates.keys(), returns)
    return m.task.loops[node]


def _uses(node: ir.Node) -> set[str]:
    return {inner.parts[0] for inner in ir.walk(node) if isinstance(inner, ir.Name)}


def _peek(m: Machine, node: ir.Node) -> Value:
    """Evaluate without a trace."""
    mark, path, quiet, m.quiet = len(m.journal), m.path, m.quiet, True
    value = m.evaluate(node)
    m.undo(mark)
    m.path, m.quiet, m.alive = path, quiet, True
    return value


def _prepare(m: Machine, summary: LoopSummary) -> _Iteration:
    iteration = _Iteration()
    for name, updates in summary.updates.items():
        cell = names.local(m, name)
        if cell is None or not isinstance(cell.value, (Int, Pointer)):
            continue
        iteration.first[cell] = cell.value
        if all(update.op in ("+", "-") and not _uses(update.value) & summary.changing for update in updates):
            step = inputs.as_int(m, m.evaluate(updates[-1].value))
            iteration.steps[cell] = step if updates[-1].op == "+" else Int(terms.sub(terms.ZERO, step.term), step.type)
    return iteration


def _comparisons(node: ir.Node | None) -> list[tuple[str, ir.Node, ir.Node, ir.Node]]:
    """Each `a < b` of a condition, both ways round."""
    if not isinstance(node, ir.Binary):
        return []
    if node.op == "&&":
        return _comparisons(node.left) + _comparisons(node.right)
    if node.op not in _FLIPPED:
        return []
    return [(node.op, node.left, node.right, node), (_FLIPPED[node.op], node.right, node.left, node)]


def _advanced(first: Value, step: Int, count: Term, taints: tuple[Taint, ...] = ()) -> Value:
    distance = Int(terms.mul(count, step.term), step.type, union(step.taints, taints))
    if isinstance(first, Pointer):
        return arithmetic.advance(first, distance)
    assert isinstance(first, Int)
    return Int(terms.add(first.term, distance.term), first.type, union(first.taints, distance.taints), first.declared)


def _suspect(
    m: Machine, kind: HazardKind, node: ir.Node, term: Term, cell: Cell, operands: tuple[Int, ...]
) -> Hazard | None:
    type_ = cell.type
    if not isinstance(type_, IntType) or type_.bits != 32 or term.high <= type_.maximum:
        return None
    hazard = hazards.suspect(m, kind, m.site(node), term, type_, operands)
    hazard.holders += [cell.declared] if cell.declared else []
    return hazard


def _start(m: Machine, iteration: _Iteration, summary: LoopSummary, counters: dict[Cell, tuple[Taint, ...]]) -> None:
    iteration.number = terms.below(iteration.trips)
    for name, updates in summary.updates.items():
        cell = names.local(m, name)
        if cell is None or cell not in iteration.first:
            continue
        first, step = iteration.first[cell], iteration.steps.get(cell)
        if step is not None:
            value, taints = _advanced(first, step, iteration.number), counters.get(cell, ())
            if isinstance(value, Int) and isinstance(first, Int):
                end = terms.add(first.term, terms.mul(iteration.trips, step.term))
                down = (terms.add(end, terms.ONE), terms.add(first.term, terms.ONE))
                iteration.ranges[value.term] = (first.term, end) if step.term.low > 0 else down
                if cell not in counters and step.term.high > 1 and iteration.trips.high > 1:
                    repeated = Int(step.term, step.type, union(step.taints, iteration.limits), step.declared)
                    hazard = _suspect(m, "accumulation", updates[-1], value.term, cell, (first, repeated))
                    taints = (Taint(hazard),) if hazard else ()
            m.write(cell, _advanced(first, step, iteration.number, taints))
        elif all(update.op == "+" for update in updates):
            hazard = None
            if isinstance(first, Int) and (
                hazard := _suspect(m, "accumulation", updates[-1], terms.const(terms.HUGE), cell, ())
            ):
                hazard.term = terms.ZERO  # until the body says what is added
                m.write(cell, Int(first.term, first.type, (*first.taints, Taint(hazard)), first.declared))
            m.carried[cell] = partial(_accumulate, m, iteration, first, hazard)


def _accumulate(
    m: Machine, iteration: _Iteration, first: Value, hazard: Hazard | None, step: Value, node: ir.Assign
) -> Value:
    """What `+= step` has added by the end of the loop, if every step is like this one."""
    if not isinstance(step, Int):
        return step
    total = terms.mul(iteration.trips, step.term)
    if hazard and isinstance(first, Int) and step.term.high > 1:
        hazard.term, hazard.operands = terms.add(first.term, total), (first, step)
        hazard.path, hazard.site = m.path, m.site(node)
    return Int(total, step.type, step.taints)


def _run(m: Machine, iteration: _Iteration, before: Path, body: Callable[[], object]) -> None:
    frame = m.running
    outer = frame.breaks, frame.continues
    frame.breaks, frame.continues = Landing(len(m.journal)), Landing(len(m.journal))
    m.loop_depth += 1
    with m.within(m.scope.inner()):
        body()
    m.loop_depth -= 1
    m.land(m.running.continues)
    m.land(m.running.breaks)
    if not m.alive:
        m.undo(m.running.breaks.mark)
    frame.breaks, frame.continues = outer
    facts, m.path, m.alive = m.path.since(before), before, True
    for fact in facts:
        if fact.kind != "branch" and not fact.condition.varying and m.launch is None:
            m.path = Path(m.path, fact.condition, fact.kind, fact.hazard)
    for cell, first in iteration.first.items():
        m.carried.pop(cell, None)
        last = cell.value
        if cell in iteration.steps:
            taints = last.taints if isinstance(last, Int) else ()
            m.write(
                cell, _advanced(first, iteration.steps[cell], terms.binary("max", iteration.trips, terms.ZERO), taints)
            )
        elif isinstance(first, Int) and isinstance(last, Int):
            factors = last.term.args if last.term.op == "*" else (last.term,)
            for size in factors:
                if size.op == "pick" and size.args[0] in iteration.ranges and terms.mul(first.term, size) is last.term:
                    product = terms.mul(first.term, terms.extents(*iteration.ranges[size.args[0]], size.args[1:]))
                    m.write(cell, Int(product, last.type, last.taints, last.declared))
                    for taint in last.taints:
                        if taint.hazard.term is last.term:
                            taint.hazard.term = product


def _limit(m: Machine, node: ir.Loop, summary: LoopSummary, iteration: _Iteration) -> dict[Cell, tuple[Taint, ...]]:
    """Count the trips from the loop's condition, and return its counters with their own hazards."""
    counters: dict[Cell, tuple[Taint, ...]] = {}
    trips: Term | None = None
    for op, moving, fixed, comparison in _comparisons(node.condition):
        cells = [
            cell
            for name in sorted(_uses(moving) & summary.updates.keys())
            if (cell := names.local(m, name)) in iteration.steps
        ]
        if not cells or cells[0] is None or _uses(fixed) & summary.changing:
            continue
        cell, start, bound = cells[0], _peek(m, moving), inputs.as_int(m, _peek(m, fixed))
        if not isinstance(start, Int):
            continue
        step = iteration.steps[cell].term
        distance, step = (
            (terms.sub(start.term, bound.term), terms.sub(terms.ZERO, step))
            if op[0] == ">"
            else (terms.sub(bound.term, start.term), step)
        )
        count = terms.ceil_div(terms.add(distance, terms.const(op in ("<=", ">="))), step)
        if isinstance(moving, ir.Binary) and moving.op == "<<" and op == "<":  # a logarithm
            count = terms.binary("bits", terms.sub(bound.term, terms.ONE), terms.ZERO)
        trips = count if trips is None else terms.binary("min", trips, count)
        counters[cell] = ()
        iteration.limits = union(iteration.limits, union(start.taints, bound.taints))
        too_wide = bound.type.bits == 64 or (bound.type is UINT32 and cell.type is INT32)
        rises = op[0] != ">" and isinstance(moving, ir.Name)
        if rises and too_wide and (hazard := _suspect(m, "counter", comparison, bound.term, cell, (start, bound))):
            counters[cell] = (Taint(hazard),)
    iteration.trips = trips or terms.const(2)
    return counters


def _check_steps(
    m: Machine, summary: LoopSummary, iteration: _Iteration, counters: dict[Cell, tuple[Taint, ...]]
) -> None:
    for name, updates in summary.updates.items():
        cell = names.local(m, name)
        if cell in counters and cell and not counters[cell] and isinstance(now := cell.value, Int) and m.launch:
            step = iteration.steps[cell]
            if step.term.high >= _SMALLEST_RISKY_STEP:
                hazard = _suspect(m, "step", updates[-1], terms.add(now.term, step.term), cell, (now, step))
                if hazard:
                    hazards.record(m, [Taint(hazard, False)], Use("bound", hazard.site, m.path, m.launch))


def _conjuncts(node: ir.Node | None) -> int:
    return _conjuncts(node.left) + _conjuncts(node.right) if isinstance(node, ir.Binary) and node.op == "&&" else 1


def _cofactor(m: Machine, node: ir.Node, name: str, summary: LoopSummary) -> Term | None:
    """What a variable is multiplied by, if the node is that variable or such a product."""
    if isinstance(node, ir.Name):
        return terms.ONE if node.parts == (name,) else None
    for own, other in (
        ((node.left, node.right), (node.right, node.left)) if isinstance(node, ir.Binary) and node.op == "*" else ()
    ):
        if isinstance(own, ir.Name) and own.parts == (name,) and not _uses(other) & summary.changing:
            return inputs.as_int(m, _peek(m, other)).term
    return None


def _settle_scaling(m: Machine, node: ir.Loop, summary: LoopSummary, iteration: _Iteration) -> None:
    """`while (x < n) x *= 2` and its halving twin, which choose block sizes."""
    for name, updates in summary.updates.items():
        cell = names.local(m, name)
        first = iteration.first.get(cell) if cell else None
        op = updates[0].op
        if cell is None or not isinstance(first, Int) or op not in ("*", "<<", "/", ">>"):
            continue
        doubles = op in ("*", "<<")
        end: Term | None = None
        for relation, moving, fixed, _ in _comparisons(node.condition):
            factor = _cofactor(m, moving, name, summary)
            if factor is not None and relation[0] == ("<" if doubles else ">"):
                bound = terms.binary("/", inputs.as_int(m, _peek(m, fixed)).term, factor)
                if doubles:
                    bound = terms.power_of_two_above(terms.add(bound, terms.const(relation == "<=")))
                end = bound if end is None else terms.binary("min" if doubles else "max", end, bound)
        if end is not None and (doubles or len(_comparisons(node.condition)) == 2 * _conjuncts(node.condition)):
            m.write(
                cell, Int(terms.binary("max" if doubles else "min", first.term, end), first.type, (), first.declared)
            )


def _followers(step: ir.Node | None) -> list[ir.Node]:
    """The plain assignments of a `for` step, which keep a second variable in line with the counter."""
    if isinstance(step, ir.Binary) and step.op == ",":
        return _followers(step.left) + _followers(step.right)
    plain = isinstance(step, ir.Assign) and not step.op and not _uses(step.target) & _uses(step.value)
    return [step] if step and plain else []


def _unroll(m: Machine, node: ir.Loop, trips: int) -> None:
    """For a search through a short table, which returns one particular entry."""
    outer, m.running.breaks = (m.running.breaks, m.running.continues), Landing(len(m.journal))
    for _ in range(trips):
        if m.alive:
            m.running.continues = Landing(len(m.journal))
            m.locate(node.body)
            m.land(m.running.continues)
        if m.alive and node.step is not None:
            m.locate(node.step)
    m.land(m.running.breaks)
    m.running.breaks, m.running.continues = outer


def _loop(m: Machine, node: ir.Loop) -> None:
    summary = _summary(m, node)
    iteration = _prepare(m, summary)
    before = m.path
    counters = _limit(m, node, summary, iteration)
    if m.launch is None and summary.returns and 1 < (iteration.trips.constant or 0) <= _MOST_UNROLLED and node.step:
        _unroll(m, node, iteration.trips.low)
        return
    _start(m, iteration, summary, counters)

    def body() -> None:
        if node.condition is not None:
            m.assume(inputs.truth(m, m.evaluate(node.condition)), "branch")
        if m.alive:
            _check_steps(m, summary, iteration, counters)
            for follower in _followers(node.step):
                m.locate(follower)
            m.locate(node.body)

    _run(m, iteration, before, body)
    _settle_scaling(m, node, summary, iteration)


def _bind(m: Machine, variable: ir.Variable | ir.Unpack, value: Value) -> None:
    if isinstance(variable, ir.Unpack):
        statements.unpack(m, variable, value)
    else:
        type_ = m.resolve_type(variable.type)
        statements.declare(m, variable.name, convert.convert(m, value, type_, variable), type_, None)


def _each(m: Machine, node: ir.Each) -> None:
    source, summary = m.evaluate(node.source), _summary(m, node)
    iteration = _prepare(m, summary)
    start, type_ = terms.ZERO, INT64
    is_range = isinstance(source, Object) and set(source.fields) == {"$start", "$stop"}
    if isinstance(source, Object) and is_range:
        first, stop = (inputs.as_int(m, source.fields[key].value or source) for key in ("$start", "$stop"))
        start, type_, iteration.trips = first.term, stop.type, terms.sub(stop.term, first.term)
    else:
        iteration.trips = lists.length(m, source) if isinstance(source, (Items, Sizes)) else terms.const(2)
    if (
        isinstance(source, Items)
        and 0 < len(source.cells) <= _MOST_UNROLLED
        and len(source.cells) == iteration.trips.constant
    ):
        for cell in list(source.cells.values()):
            _visit(m, node, _Iteration(), cell.value or Unknown(""))
        return
    _start(m, iteration, summary, {})
    position = terms.add(start, iteration.number)
    element: Value = Int(position, type_ if is_range else UNRESOLVED)
    if isinstance(source, (Items, Sizes)):
        element = lists.item(source, iteration.number)
        start = source.start if isinstance(source, Sizes) else start
        position = terms.add(start, iteration.number)
    elif not is_range:
        element = Unknown("", isinstance(source, Unknown) and source.is_input)
    iteration.ranges[position] = (start, terms.add(start, iteration.trips))
    _visit(m, node, iteration, element)


def _visit(m: Machine, node: ir.Each, iteration: _Iteration, element: Value) -> None:
    def body() -> None:
        _bind(m, node.variable, element)
        m.locate(node.body)

    _run(m, iteration, m.path, body)


HANDLERS: Handlers = {ir.Loop: _loop, ir.Each: _each}
