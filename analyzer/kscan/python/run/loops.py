"""Loops.

A body is evaluated for one iteration that stands for all. In a kernel, a trial run first finds what each pass adds
to each variable, however the code spells that: the variable is then its first value plus so many steps. Any other
variable that the loop changes keeps its first value, as a guess. So do those of the host.
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from kscan.python.device import integers, memory
from kscan.python.host import sequences
from kscan.python.machine import convert, dtypes
from kscan.python.machine.machine import Machine
from kscan.python.machine.values import Free, Number, Range, Row, Window, exact
from kscan.python.run import statements
from kscan.python.source import module
from kscan.python.source.module import assigned, dotted
from kscan.symbolic import hazards, induction, terms
from kscan.symbolic.landings import Landing
from kscan.symbolic.merge import union
from kscan.symbolic.observations import HazardKind, Taint
from kscan.symbolic.paths import conjuncts
from kscan.symbolic.terms import Term
from kscan.symbolic.values import Cell, Int, Pointer, Value


class _Carried(Struct, eq=False):
    cell: Cell
    first: Number | Pointer
    update: ast.stmt
    now: Term  # stands for its value in the trial run
    step: Term | None = None

    @property
    def start(self) -> Term:
        return self.first.term if isinstance(self.first, Number) else self.first.offset

    def at(self, term: Term, taints: tuple[Taint, ...] = ()) -> Value:
        first, taints = self.first, union(self.first.taints, taints)
        if isinstance(first, Pointer):
            return replace(first, offset=term, taints=taints)
        return replace(first, term=term, taints=taints)

    def after(self, m: Machine, trips: Term) -> Term:
        return m.guess(self.start) if self.step is None else terms.add(self.start, terms.mul(trips, self.step))


def _anything() -> Term:
    return Term("below", (terms.const(terms.HUGE),), -terms.HUGE, terms.HUGE, 0, True)


def _carried(m: Machine, node: ast.For | ast.While) -> list[_Carried]:
    cells = ((m.local(name), update) for name, update in assigned(node.body).items() if statements.is_defined(m, name))
    return [
        _Carried(cell, cell.value, update, _anything())
        for cell, update in cells
        if isinstance(cell.value, Number | Pointer)
    ]


def _grown(node: ast.For | ast.While) -> list[str]:
    """The lists that a loop adds to."""
    calls = (dotted(each.value) for each in module.statements(node.body) if isinstance(each, ast.Expr))
    return [call.partition(".")[0] for call in calls if call.endswith((".append", ".extend"))]


def _forget_lists(m: Machine, node: ast.For | ast.While) -> None:
    """One pass stood for all, so their lengths are not known."""
    for name in () if m.launch else (*assigned(node.body), *_grown(node)):
        if isinstance(m.local(name).value, Row):
            m.write(m.local(name), Free(name))


def _pass(m: Machine, node: ast.For | ast.While) -> None:
    frame = m.running
    outer = frame.breaks, frame.continues
    breaks, continues = frame.breaks, frame.continues = Landing(len(m.journal)), Landing(len(m.journal))
    m.execute(node.body)
    frame.breaks, frame.continues = outer
    m.land(continues)
    m.land(breaks)
    if not m.alive:
        m.undo(breaks.mark)


def _difference(after: Term, before: Term, depth: int = 6) -> Term | None:
    """The most that was added."""
    if after is before:
        return terms.ZERO
    if not depth or not after.varying:
        return None
    if after.op == "select":
        then, otherwise = (_difference(arm, before, depth - 1) for arm in after.args[1:])
        return then and otherwise and (then if then is otherwise else terms.up_to(terms.binary("max", then, otherwise)))
    for own, other in (after.args, after.args[::-1])[: {"+": 2, "-": 1}.get(after.op, 0)]:
        if rest := _difference(own, before, depth - 1):
            return terms.binary(after.op, rest, other)
    return None


def _find_steps(m: Machine, carried: list[_Carried]) -> None:
    unknowns = {each.now for each in carried}
    for each in carried:
        last = each.cell.value
        term = last.term if isinstance(last, Number) else last.offset if isinstance(last, Pointer) else None
        step = term and _difference(term, each.now)
        each.step = step if step and (not step.varying or unknowns.isdisjoint(terms.parts(step))) else None


def _try_out(m: Machine, node: ast.For | ast.While, carried: list[_Carried], begin: Callable[[], Term]) -> Term:
    """Returns the loop's condition."""
    with m.aside(quiet=True):
        for each in carried:
            m.write(each.cell, each.at(each.now))
        condition = begin()
        if carried:
            _pass(m, node)
            _find_steps(m, carried)
    return condition


def _suspect(m: Machine, kind: HazardKind, each: _Carried, term: Term, node: ast.expr | ast.stmt) -> tuple[Taint, ...]:
    """`term` is what a counter must reach, or what a running sum comes to."""
    first = each.first
    if not isinstance(first, Number) or first.data or first.wide is terms.TRUE or term.high <= first.type.maximum:
        return ()
    if first.type.bits != 32:
        return ()
    with integers.supposing(m, terms.negate(first.wide)):
        hazard = hazards.suspect(m, kind, m.place(node), term, first.type, (first.as_int(), Int(term, dtypes.I64)))
    hazard.holders += [first.assigned] if first.assigned else []
    hazard.pinned = first.assigned is None
    return (Taint(hazard),)


def _settle(m: Machine, each: _Carried, trips: Term) -> None:
    """After the body, what it added is known with its taints."""
    last = each.cell.value
    if not isinstance(last, Number | Pointer):
        return
    added = [taint for taint in last.taints if taint not in each.first.taints]
    if isinstance(last, Pointer) and added:
        memory.touch(m, last, None, each.update)  # on the next pass
    elif isinstance(each.first, Number):
        # The variable must keep one type, so a wider step needs a wider start, and a wider start a wider update.
        if each.step is None or each.first.assigned is None:
            integers.pin({*last.taints} ^ {*each.first.taints})
        if each.first.assigned and each.first.wide is not terms.TRUE:
            for taint in added:
                taint.hazard.holders.append(each.first.assigned)
    if each.step is not None:
        m.write(each.cell, each.at(each.after(m, terms.binary("max", trips, terms.ZERO)), last.taints))
    elif isinstance(last, Number):
        m.write(each.cell, replace(last, term=m.guess(last.term)))


def _iterate(
    m: Machine,
    node: ast.For | ast.While,
    carried: list[_Carried],
    trips: Term,
    number: Term,
    begin: Callable[[], Term],
    counters: dict[_Carried, tuple[Taint, ...]],
) -> None:
    before, blocks = m.path, [m.local(name) for name in assigned(node.body) if isinstance(m.local(name).value, Window)]
    for each in carried:
        term, taints = each.after(m, number), counters.get(each, ())
        if each not in counters and each.step is not None and each.step.high > 1:
            taints = _suspect(m, "accumulation", each, term, each.update)
        if not taints and isinstance(each.first, Number) and m.launch and each.first.wide is not terms.TRUE:
            with integers.supposing(m, terms.negate(each.first.wide)):
                taints = hazards.operation(m, m.span(each.update), Int(term, each.first.type), ()).taints
        m.write(each.cell, each.at(term, taints))
    for cell in blocks:
        block = cell.value
        assert isinstance(block, Window)
        m.write(cell, replace(block, offsets=tuple(replace(o, term=m.guess(o.term)) for o in block.offsets)))
    m.assume(begin(), "branch")
    if m.alive:
        _pass(m, node)
    m.alive = True
    for each in carried:
        _settle(m, each, trips)
    m.path = before


def _for_range(m: Machine, node: ast.For, bounds: Range) -> None:
    start, stop, step = bounds.start, bounds.stop, bounds.step
    down = step.term.high < 0
    rising = (stop.term, start.term, terms.sub(terms.ZERO, step.term)) if down else (start.term, stop.term, step.term)
    trips = induction.trips(*rising)
    number = terms.below(trips) if m.launch else m.symbol("", "scalar", 0, terms.HUGE, 0)
    counter = Number(terms.add(start.term, terms.mul(number, step.term)), static=True)
    if m.launch and not bounds.static:
        type_, wide = integers.promoted(start, stop, step)
        counter = Number(counter.term, type_, wide, taints=union(start.taints, step.taints))

    def begin() -> Term:
        statements.assign(m, node.target, counter)
        if counter.static:
            return terms.less(stop.term, counter.term) if down else terms.less(counter.term, stop.term)
        return integers.compare(m, ">" if down else "<", counter, stop, node.iter).term

    carried, new = _carried(m, node), [name for name in assigned(node.body) if not statements.is_defined(m, name)]
    if m.launch:
        _try_out(m, node, carried, begin)
    if m.launch and m.quiet:  # inside a trial run, only the loop's effect matters
        for each in carried:
            m.write(each.cell, each.at(each.after(m, trips)))
    else:
        _iterate(m, node, carried, trips, number, begin, {})
    statements.lapse(m, () if counter.static else new)


def _accumulated_product(node: ast.For) -> ast.expr | None:
    """`n` in `for size in shape: n *= size`."""
    match node.target, node.body:
        case ast.Name(id=item), [ast.AugAssign(target=total, op=ast.Mult(), value=ast.Name(id=factor))]:
            return total if item == factor else None
    return None


def _for(m: Machine, node: ast.For) -> None:
    source = convert.present(m, m.evaluate(node.iter))
    if m.launch is None and (factor := _accumulated_product(node)) and (shape := sequences.as_whole_shape(m, source)):
        before = convert.number(m, m.evaluate(factor))
        statements.assign(m, factor, exact(terms.mul(before.term, shape.numel)))
        return
    is_counted = isinstance(source, Range) and (m.launch or not _grown(node))
    if not is_counted and (items := sequences.listed(m, source)) is not None and len(items) <= sequences.MOST_UNROLLED:
        for item in items:
            statements.assign(m, node.target, item)
            _pass(m, node)
        return

    def begin() -> Term:
        statements.assign(m, node.target, sequences.item(m, source, m.guess(terms.ZERO)))
        return terms.TRUE

    if isinstance(source, Range):
        _for_range(m, node, source)
    else:
        _iterate(m, node, _carried(m, node), induction.unknown_trips(), terms.ZERO, begin, {})
    _forget_lists(m, node)


def _while_on_the_host(m: Machine, node: ast.While, begin: Callable[[], Term]) -> None:
    """Over constants, as in a list of block sizes, it runs as it is written."""
    is_plain = not any(isinstance(each, ast.Break) for each in module.statements(node.body))
    for _ in range(sequences.MOST_UNROLLED * is_plain):
        if not m.alive or (condition := begin()) is terms.FALSE:
            return
        if condition is not terms.TRUE or isinstance(node.test, ast.Constant):
            break
        _pass(m, node)
    for each in _carried(m, node):  # most often a search for a block size
        name = next(name for name, cell in m.scope.names.items() if cell is each.cell)
        m.write(each.cell, convert.number(m, Free(name, derived_from=each.start.mask)))
    with m.aside():
        _pass(m, node)
    _forget_lists(m, node)


def _while(m: Machine, node: ast.While) -> None:
    def begin() -> Term:
        return convert.truth(m, m.evaluate(node.test))

    if m.launch is None:
        _while_on_the_host(m, node, begin)
        return
    carried, counters, trips = _carried(m, node), {}, None
    unknowns = {each.now: each for each in carried}
    for part in conjuncts(_try_out(m, node, carried, begin)):
        inclusive = part.op == "not"
        sides = part.args[0].args[::-1] if inclusive else part.args
        if (part.args[0] if inclusive else part).op != "<" or not unknowns.keys().isdisjoint(terms.parts(sides[1])):
            continue
        for each in carried:
            if each.step and each.step.high > 0 and (extra := _difference(sides[0], each.now)):
                trips = induction.trips(terms.add(each.start, extra), sides[1], each.step, inclusive)
                counters[each] = _suspect(m, "counter", each, sides[1], node.test) if not sides[1].varying else ()
    trips = trips or induction.unknown_trips()
    _iterate(m, node, carried, trips, terms.below(trips), begin, counters)


HANDLERS: dict[type[ast.AST], Callable[[Machine, Any], object]] = {ast.For: _for, ast.While: _while}
