"""Triton's integer arithmetic: which type an operation runs in, and under what condition.

Tensors promote as in C, but no further than the wider operand. A constexpr never widens the other operand.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import reduce
from itertools import zip_longest

from msgspec.structs import replace

from kscan.python.machine import convert, dtypes
from kscan.python.machine.dtypes import I32, I64, U32, U64
from kscan.python.machine.machine import Machine
from kscan.python.machine.values import Number
from kscan.symbolic import arithmetic, hazards, terms
from kscan.symbolic.integers import BOOL, IntType
from kscan.symbolic.locations import Location
from kscan.symbolic.merge import union
from kscan.symbolic.observations import Taint
from kscan.symbolic.paths import Path
from kscan.symbolic.terms import Term


@contextmanager
def supposing(m: Machine, condition: Term) -> Iterator[None]:
    """What is noted inside holds only under a condition."""
    before = m.path
    if condition.op == "const":
        yield
        return
    start = m.path = Path(before, condition, "branch")
    yield
    facts, m.path = m.path.since(start), before
    for fact in facts:
        m.path = fact.restated(m.path, terms.either(terms.negate(condition), fact.condition))


def at_run_time(number: Number) -> Number:
    """A constant becomes a tensor, of a type that its value decides."""
    return replace(number, static=False, wide=number.is_wide) if number.static else number


def promoted(*numbers: Number) -> tuple[IntType, Term]:
    tensors = [number.type for number in numbers if not number.static and number.type is not BOOL]
    both_truths = all(number.type is BOOL for number in numbers)
    type_ = max(tensors, key=lambda type_: (type_.bits, not type_.signed), default=BOOL if both_truths else I32)
    return type_, reduce(terms.either, (number.is_wide for number in numbers))


def broadcast(m: Machine, a: Number, b: Number) -> tuple[Term, ...]:
    if len(a.tile) < 2 and len(b.tile) < 2:
        return a.tile or b.tile
    pairs = zip_longest(a.tile[::-1], b.tile[::-1], fillvalue=terms.ONE)
    tile = tuple(y if x is terms.ONE else x for x, y in pairs)[::-1]
    if tile != a.tile and tile != b.tile:
        limit_tile(m, reduce(terms.mul, tile))
    return tile


def limit_tile(m: Machine, count: Term) -> None:
    if not count.varying:
        m.assume(terms.at_most(count, terms.const(convert.LARGEST_TILE)), "implied")


def _apart(a: Number, b: Number) -> Number:
    """In `i[:, None] - i[None, :]`, the two are not the same lane."""
    if a.term is b.term and a.tile != b.tile and a.term.varying:
        return replace(b, term=terms.below(terms.add(b.term, terms.ONE)))
    return b


def operate(m: Machine, op: str, a: Number, b: Number, node: ast.expr | ast.stmt) -> Number:
    b, span = _apart(a, b), m.span(node)
    type_, wide = promoted(a, b)
    if wide.op != "const" and m.path.decides(wide):
        wide = terms.TRUE
    is_wide = wide is terms.TRUE
    in_type = (I64 if type_.signed else U64) if is_wide else type_
    with supposing(m, terms.negate(wide)):
        result = arithmetic.operate(m, op, a.as_int(), b.as_int(), in_type, span)
    if m.task.widths is not None and not (m.quiet or m.seen.stands_in):
        m.task.widths.setdefault(span, set()).add(in_type.bits)
    if op in ("&", "^"):  # the taint ends here, and with it all knowledge of where a wider value would go
        pin(union(a.taints, b.taints))
    data = all(side.data or side.term.op == "const" for side in (a, b))
    return Number(result.term, type_, wide, False, result.taints, a.origin or b.origin, broadcast(m, a, b), data)


def compare(m: Machine, op: str, a: Number, b: Number, node: ast.expr) -> Number:
    b = _apart(a, b)
    if any(side.data for side in (a, b)) and all(side.data or side.term.op == "const" for side in (a, b)):
        a, b = replace(a, taints=()), replace(b, taints=())
    result = arithmetic.compare(m, op, a.as_int(), b.as_int(), m.span(node))
    return Number(result.term, BOOL, tile=broadcast(m, a, b))


def select(m: Machine, condition: Term, a: Number, b: Number) -> Number:
    type_, wide = promoted(a, b)
    term, data = terms.select(condition, a.term, b.term), a.data or b.data
    return Number(term, type_, wide, False, union(a.taints, b.taints), a.origin or b.origin, broadcast(m, a, b), data)


def cast(m: Machine, number: Number, code: Term, site: Location, source: Location) -> Number:
    """To an integer type, or to a dtype that is not known."""
    target, wide = dtypes.type_of(code), dtypes.is_wide(code)
    if target is BOOL:
        return Number(terms.truth(number.term), BOOL, tile=number.tile)
    type_ = I32 if not isinstance(target, IntType) else target if target.bits < 64 else I32 if target.signed else U32
    result = Number(
        number.term, type_, wide, False, number.taints, number.origin, number.tile, number.data and wide.mask > 0
    )
    if wide is terms.TRUE or not isinstance(target, IntType):
        return result
    pin(number.taints)  # a wider value would be cut down again here
    if type_.bits == 32 and number.is_wide is not terms.FALSE and number.term.high > type_.maximum:
        with supposing(
            m, terms.TRUE if number.wide is terms.less(terms.const(I32.maximum), number.term) else number.wide
        ):
            hazard = hazards.suspect(m, "narrowing", site, number.term, type_, (number.as_int(wide=True),))
        hazard.source = source
        result.taints = union(number.taints, (Taint(hazard),))
    return result


def pin(taints: Iterable[Taint]) -> None:
    """These values reach a place where 64 bits would not compile, or would not help."""
    for taint in taints:
        taint.hazard.pinned = True
