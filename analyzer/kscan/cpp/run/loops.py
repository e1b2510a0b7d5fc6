"""Loops: find the counters and the number of trips, and run the body once, as `kscan.symbolic.induction` explains."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from msgspec import Struct

from kscan.cpp.ir import dump
from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine import convert
from kscan.cpp.machine.machine import Handlers, Machine
from kscan.cpp.machine.task import LoopSummary
from kscan.cpp.objects import lists
from kscan.cpp.resolve import names
from kscan.cpp.run import loop_effects, loop_scaling, loop_syntax, statements
from kscan.cpp.run.loop_syntax import names_in
from kscan.symbolic import arithmetic, budgets, hazards, induction, inputs, terms
from kscan.symbolic.integers import INT32, INT64, UINT32, UNRESOLVED, IntType
from kscan.symbolic.landings import Landing
from kscan.symbolic.merge import guessed, union
from kscan.symbolic.observations import Hazard, HazardKind, Taint, Use
from kscan.symbolic.paths import Path
from kscan.symbolic.terms import Term
from kscan.symbolic.values import Cell, Int, Items, Object, Pointer, Sizes, Unknown, Value

_SMALLEST_RISKY_STEP = 1 << 16  # a smaller one wraps only for counts within a hair of the limit


class _Iteration(Struct, eq=False):
    number: Term = terms.ZERO
    trips: Term = terms.ONE
    first: dict[Cell, Value] = {}
    inside: dict[Cell, Value | None] = {}  # at the start of the body
    steps: dict[Cell, Int] = {}
    inexact: set[Cell] = set()  # whose steps are not one a trip
    ends_on_time: bool = True  # its condition lets it make all the trips
    shrinking: set[Cell] = set()
    limits: tuple[Taint, ...] = ()  # of the values that set the number of trips
    exclusive: set[Cell] = set()  # counters that stay below a bound of their own type
    ranges: dict[Term, tuple[Term, Term]] = {}  # the values that each counter takes


def _prepare(m: Machine, summary: LoopSummary) -> _Iteration:
    iteration = _Iteration()
    for name, updates in summary.updates.items():
        cell = names.local(m, name)
        if cell is None or not isinstance(cell.value, (Int, Pointer)):
            continue
        iteration.first[cell] = cell.value
        if all(update.op in ("+", "-") and not names_in(update.value) & summary.changing for update in updates):
            step = inputs.as_int(m, m.evaluate(updates[-1].value))
            iteration.steps[cell] = step if updates[-1].op == "+" else Int(terms.sub(terms.ZERO, step.term), step.type)
            uneven = name in summary.irregular or loop_syntax.reads_a_changing_part(updates[-1].value, summary)
            if uneven or (name in summary.conditional and step.term.low < 0):
                iteration.inexact.add(cell)
        if all(update.op in ("/", ">>", "%", "-") for update in updates):
            iteration.shrinking.add(cell)
    return iteration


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
        if cell is not None:
            loop_effects.forget_buffer(m, cell, name, updates)
        if cell is None or cell not in iteration.first:
            continue
        first, step = iteration.first[cell], iteration.steps.get(cell)
        if step is not None:
            value, taints = induction.advanced(first, step, iteration.number), counters.get(cell, ())
            if isinstance(value, Int) and isinstance(first, Int):
                end = terms.add(first.term, terms.mul(iteration.trips, step.term))
                down = (terms.add(end, terms.ONE), terms.add(first.term, terms.ONE))
                iteration.ranges[value.term] = (first.term, end) if step.term.low > 0 else down
                if cell not in counters and step.term.high > 1 and iteration.trips.high > 1:
                    repeated = Int(step.term, step.type, union(step.taints, iteration.limits), step.declared)
                    hazard = _suspect(m, "accumulation", updates[-1], value.term, cell, (first, repeated))
                    taints = (Taint(hazard),) if hazard else ()
                if not taints and cell not in counters and first.type.bits != 64 and step.term.high > 0:
                    sum_ = Int(terms.estimate(value.term) if cell in iteration.inexact else value.term, first.type)
                    taints = hazards.operation(m, updates[-1], sum_, (first, step)).taints
            number = terms.up_to(iteration.number) if name in summary.conditional else iteration.number
            m.write(cell, induction.advanced(first, step, number, taints))
        elif all(update.op == "+" for update in updates):
            hazard = None
            if isinstance(first, Int) and (
                hazard := _suspect(m, "accumulation", updates[-1], terms.const(terms.HUGE), cell, ())
            ):
                hazard.term = terms.estimate(terms.ZERO)  # until the body says what is added
                m.write(cell, Int(first.term, first.type, (*first.taints, Taint(hazard)), first.declared))
            m.carried[cell] = partial(_accumulate, m, iteration, first, hazard)
        if step is None or cell in iteration.inexact:
            _forget(m, iteration, cell)
        iteration.inside[cell] = cell.value
    for cell in _other_changes(m, summary, iteration):
        induction.forget(m, cell)
    _carry_over(m, summary, iteration)


def _carry_over(m: Machine, summary: LoopSummary, iteration: _Iteration) -> None:
    """After `previous = i`, the search takes `previous` to be about as large as the counter."""
    counters = {name for name in summary.updates if names.local(m, name) in iteration.steps}
    for name, (update, *others) in summary.updates.items():
        cell, used = names.local(m, name), names_in(update.value) & summary.changing
        if cell and isinstance(now := cell.value, Int) and not (update.op or others) and used and used <= counters:
            later = m.peek(update.value)
            if isinstance(later, Int) and later.term.varying:
                m.write(cell, guessed(Int(later.term, now.type, now.taints, now.declared)))


def _forget(m: Machine, iteration: _Iteration, cell: Cell) -> None:
    first, now = iteration.first[cell], cell.value
    induction.forget(m, cell)
    if cell in iteration.shrinking and isinstance(first, Int) and isinstance(now := cell.value, Int):
        m.write(cell, Int(terms.binary("min", now.term, first.term), now.type, now.taints, now.declared))


def _other_changes(m: Machine, summary: LoopSummary, iteration: _Iteration) -> list[Cell]:
    """The fields, elements and objects that the body assigns."""
    found = []
    for name, member in sorted(summary.parts | {(name, "") for name in summary.updates}):
        cell = (
            m.lookup(ir.Name(0, 0, (name,), (None,)))
            if name in summary.updates or name not in summary.changing
            else None
        )
        if isinstance(cell, Cell) and cell not in iteration.first:
            field = cell.value.fields.get(member) if member and isinstance(cell.value, Object) else cell
            if field is cell and name not in summary.updates:
                found += loop_effects.behind_subscript(cell)
            elif field:
                found.append(field)
    return found


def _accumulate(
    m: Machine, iteration: _Iteration, first: Value, hazard: Hazard | None, step: Value, node: ir.Assign
) -> Value:
    """What `+= step` has added by the end of the loop, if every step is like this one."""
    if not isinstance(step, Int):
        return step
    total = terms.mul(iteration.trips, step.term)
    if hazard and isinstance(first, Int) and (step.term.high > 1 or hazard.term.op == "estimate"):
        hazard.term, hazard.operands = terms.add(first.term, total), (first, step)
        hazard.path, hazard.site = m.path, m.site(node)
    return Int(total, step.type, step.taints)


def _run(m: Machine, node: ir.Loop | ir.Each, iteration: _Iteration, before: Path, body: Callable[[], object]) -> bool:
    """Returns whether the body changed only what its text shows."""
    frame, summary = m.running, loop_syntax.summary(m, node)
    outer = frame.breaks, frame.continues
    frame.breaks, frame.continues = Landing(len(m.journal)), Landing(len(m.journal))
    watched, earlier, stores = loop_effects.watched(m, summary), len(m.seen.hazards), len(m.stores)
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
    loop_effects.keep_checks(m, facts, iteration.trips)
    changed = [cell for cell, value in watched.items() if cell.value is not value]
    changed += loop_effects.assigned_indirectly(m, node, summary, stores)
    for hazard in m.seen.hazards[earlier:] if changed else ():
        hazard.term = terms.estimate(hazard.term)  # it was worked out for the first trip only
    for cell in (*dict.fromkeys(changed), *_other_changes(m, summary, iteration)):
        if not isinstance(cell.value, Items):  # an array keeps what the loop has filled it with
            induction.forget(m, cell)
    for cell in iteration.first:
        m.carried.pop(cell, None)
        _finish(m, iteration, cell, summary.breaks or not iteration.ends_on_time)
        if changed:
            induction.forget(m, cell)
    return not changed


def _finish(m: Machine, iteration: _Iteration, cell: Cell, may_end_early: bool) -> None:
    """Give a variable its value after the last trip."""
    first, inside, last = iteration.first[cell], iteration.inside.get(cell), cell.value
    if cell in iteration.steps:
        trips = terms.binary("max", iteration.trips, terms.ZERO)
        taints = last.taints if isinstance(last, Int) else ()
        m.write(
            cell,
            induction.advanced(first, iteration.steps[cell], terms.up_to(trips) if may_end_early else trips, taints),
        )
        if cell not in iteration.inexact:
            return
    elif isinstance(first, Int) and isinstance(inside, Int) and isinstance(last, Int):
        product = induction.product_of_extents(first.term, inside.term, last.term, iteration.ranges)
        if product is None and m.launch is None and iteration.trips.high > 1:
            product = induction.product_of_sizes(m, first.term, inside.term, last.term)
        if product is not None:
            m.write(cell, Int(product, last.type, last.taints, last.declared))
            for taint in last.taints:
                if taint.hazard.term is last.term:
                    taint.hazard.term = product
            return
    _forget(m, iteration, cell)


def _limit(m: Machine, node: ir.Loop, summary: LoopSummary, iteration: _Iteration) -> dict[Cell, tuple[Taint, ...]]:
    """Count the trips from the loop's condition, and return its counters with their own hazards."""
    counters: dict[Cell, tuple[Taint, ...]] = {}
    trips: Term | None = None
    exact = 0  # comparisons
    for op, moving, fixed, comparison in loop_syntax.comparisons(node.condition):
        cells = [
            cell
            for name in sorted(names_in(moving) & summary.updates.keys())
            if (cell := names.local(m, name)) in iteration.steps
        ]
        if not cells or cells[0] is None or names_in(fixed) & summary.changing:
            continue
        cell, start, bound = cells[0], m.peek(moving), inputs.as_int(m, m.peek(fixed))
        if not isinstance(start, Int):
            continue
        step = iteration.steps[cell].term
        ends = (bound.term, start.term, terms.sub(terms.ZERO, step)) if op[0] == ">" else (start.term, bound.term, step)
        count = induction.trips(*ends, inclusive=op in ("<=", ">="))
        if isinstance(moving, ir.Binary) and moving.op == "<<" and op == "<":  # a logarithm
            count = terms.binary("bits", terms.sub(bound.term, terms.ONE), terms.ZERO)
        elif cell in iteration.inexact or not loop_syntax.is_steady(moving, comparison, summary):
            count = terms.estimate(count)
        exact += not isinstance(moving, ir.Binary) or moving.op in ("+", "<<")
        trips = count if trips is None else terms.binary("min", trips, count)
        counters[cell] = ()
        iteration.limits = union(iteration.limits, union(start.taints, bound.taints))
        too_wide = bound.type.bits >= 64 or (bound.type is UINT32 and cell.type is INT32)
        rises = op[0] != ">" and isinstance(moving, ir.Name)
        if rises and op == "<" and bound.type is cell.type:
            iteration.exclusive.add(cell)
        if rises and too_wide and (hazard := _suspect(m, "counter", comparison, bound.term, cell, (start, bound))):
            counters[cell] = (Taint(hazard),)
    iteration.trips = trips or induction.unknown_trips()
    iteration.ends_on_time = trips is None or exact == loop_syntax.conjuncts(node.condition)
    if node.runs_once:
        iteration.trips = terms.binary("max", iteration.trips, terms.ONE)
    return counters


def _check_steps(
    m: Machine, node: ir.Loop, summary: LoopSummary, iteration: _Iteration, counters: dict[Cell, tuple[Taint, ...]]
) -> None:
    """The value after the step meets the loop's condition, although no trip may follow."""
    for inner in ir.walk(node.step) if node.step else ():
        m.note_evaluated(inner)
    tested = names_in(node.condition) if node.condition else set()
    for name, updates in summary.updates.items():
        cell, update = names.local(m, name), updates[-1]
        if name not in tested or cell is None or not isinstance(now := cell.value, Int) or now.type.bits == 64:
            continue
        step = iteration.steps.get(cell)
        if (
            m.launch is None
            or counters.get(cell)
            or (step.term.high <= 0 if step else update.op not in ("*", "<<", "+"))
        ):
            continue
        step = step or inputs.as_int(m, m.peek(update.value))
        after = terms.binary("+" if cell in iteration.steps else update.op, now.term, step.term)
        if cell in iteration.exclusive and step.term is terms.ONE:
            after = terms.binary("min", after, terms.const(now.type.maximum))
        risky = cell in counters and step.term.high >= _SMALLEST_RISKY_STEP
        hazard = _suspect(m, "step", update, after, cell, (now, step)) if risky else None
        taints = (
            (Taint(hazard),)
            if hazard
            else hazards.operation(m, update, Int(after, now.type), (now, step), "step").taints
        )
        for taint in () if hazard else taints:
            taint.hazard.holders += [cell.declared] if cell.declared else []
        hazards.record(m, arithmetic.uncovered(taints), Use("bound", m.site(update), m.path, m.launch))


def _follow(m: Machine, follower: ir.Assign, iteration: _Iteration) -> None:
    """It is part of the step, so on the first trip its variable still has its first value."""
    m.locate(follower)
    cell = names.local(m, follower.target.parts[0]) if isinstance(follower.target, ir.Name) else None
    first, now = (iteration.first.get(cell), cell.value) if cell else (None, None)
    if not (cell and isinstance(first, Int) and isinstance(now, Int)):
        return
    if terms.substitute(now.term, iteration.number, terms.ZERO) is not first.term:
        term = terms.select(terms.less(iteration.number, terms.ONE), first.term, now.term)
        m.write(cell, Int(term, now.type, union(first.taints, now.taints), now.declared))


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
    summary = loop_syntax.summary(m, node)
    iteration = _prepare(m, summary)
    before = m.path
    counters = _limit(m, node, summary, iteration)
    if (
        m.launch is None
        and summary.returns
        and 1 < (iteration.trips.constant or 0) <= budgets.UNROLLED_TRIPS
        and node.step
    ):
        _unroll(m, node, iteration.trips.low)
        return
    _start(m, iteration, summary, counters)

    def body() -> None:
        if node.condition is not None:
            m.running.statement = node.condition
            goes_on = inputs.truth(m, m.evaluate(node.condition))
            m.assume(
                terms.either(terms.less(iteration.number, terms.ONE), goes_on) if node.runs_once else goes_on, "branch"
            )
        if m.alive:
            _check_steps(m, node, summary, iteration, counters)
            for follower in loop_syntax.followers(node.step):
                _follow(m, follower, iteration)
            m.locate(node.body)

    loop_scaling.settle(m, node, iteration.first, _run(m, node, iteration, before, body))
    if m.launch is not None and node.condition is not None and _computes_with_a_counter(node.condition, summary):
        m.evaluate(node.condition)  # once more, for the test that ends the loop


def _computes_with_a_counter(condition: ir.Node, summary: LoopSummary) -> bool:
    sides = (side for _, side, _, _ in loop_syntax.comparisons(condition) if isinstance(side, ir.Binary))
    return any(not names_in(side).isdisjoint(summary.updates) for side in sides)


def _bind(m: Machine, variable: ir.Variable | ir.Unpack, value: Value) -> None:
    if isinstance(variable, ir.Unpack):
        statements.unpack(m, variable, value)
    else:
        type_ = m.resolve_type(variable.type)
        statements.declare(m, variable.name, convert.convert(m, value, type_, variable), type_, None)


def _each(m: Machine, node: ir.Each) -> None:
    source, summary = m.evaluate(node.source), loop_syntax.summary(m, node)
    iteration = _prepare(m, summary)
    start, type_ = terms.ZERO, INT64
    is_range = isinstance(source, Object) and set(source.fields) == {"$start", "$stop"}
    if isinstance(source, Object) and is_range:
        first, stop = (inputs.as_int(m, source.fields[key].value or source) for key in ("$start", "$stop"))
        start, type_, iteration.trips = first.term, stop.type, terms.sub(stop.term, first.term)
    else:
        iteration.trips = lists.length(m, source) if isinstance(source, (Items, Sizes)) else induction.unknown_trips()
    if (
        isinstance(source, Items)
        and 0 < len(source.cells) <= budgets.UNROLLED_TRIPS
        and len(source.cells) == iteration.trips.constant
    ):
        for cell in list(source.cells.values()):
            _visit(m, node, _Iteration(), cell.value or Unknown(""))
        return
    _start(m, iteration, summary, {})
    position = terms.add(start, iteration.number)
    element: Value = Int(position, type_ if is_range else UNRESOLVED)
    if isinstance(source, (Items, Sizes)):
        element = lists.item(m, source, iteration.number)
        start = source.start if isinstance(source, Sizes) else start
        position = terms.add(start, iteration.number)
    elif not is_range:
        is_input = isinstance(source, Unknown) and source.is_input
        element = Unknown(f"{dump.text(node.source)}[i]" if is_input else "", is_input)
    iteration.ranges[position] = (start, terms.add(start, iteration.trips))
    _visit(m, node, iteration, element)


def _visit(m: Machine, node: ir.Each, iteration: _Iteration, element: Value) -> None:
    def body() -> None:
        _bind(m, node.variable, element)
        m.locate(node.body)

    _run(m, node, iteration, m.path, body)


HANDLERS: Handlers = {ir.Loop: _loop, ir.Each: _each}
