"""Integer operators in a given type, and the hazards that they raise. The language says what the type is."""

from __future__ import annotations

from collections import Counter

from kscan.symbolic import hazards, terms
from kscan.symbolic.integers import BOOL, INT32, IntType
from kscan.symbolic.locations import Span
from kscan.symbolic.merge import union
from kscan.symbolic.observations import Taint, Use
from kscan.symbolic.state import State
from kscan.symbolic.terms import Symbol, Term
from kscan.symbolic.values import Int, Pointer

_HASH_MULTIPLIER = 1 << 26  # a product with a larger constant is meant to wrap


def advance(pointer: Pointer, count: Int, op: str = "+") -> Pointer:
    size = pointer.element.byte_size()
    offset = terms.binary(op, pointer.offset, terms.mul(count.term, terms.const(size)))
    added = tuple([Taint(taint.hazard, taint.covered and op == "+", size) for taint in count.taints])
    return Pointer(pointer.buffer, pointer.element, offset, union(pointer.taints, added))


def _uncovered(taints: tuple[Taint, ...]) -> tuple[Taint, ...]:
    return tuple([Taint(taint.hazard, False) for taint in taints]) if taints else ()


def _multiplies(op: str, a: Term, b: Term) -> bool:
    if op == "<<":
        return b.op == "const" and 0 < b.low < 16
    return a.high > 1 and b.high > 1


def _undoes_division(m: State, op: str, product: Term, a: Term, b: Term) -> bool:
    """`i / (h * w) * h` is no larger than `i`, and `n / world_size * rank` no larger than `n`."""
    for quotient, other in ((a, b), (b, a)) if op == "*" else ():
        if quotient in m.divisors:
            if isinstance(other, Symbol) and m.models.is_a("process_ranks", other.name):
                return True
            left, taken = Counter(m.divisors[quotient]), Counter(terms.factors(other))
            if taken <= left:
                m.divisors[product] = list((left - taken).elements())
                return True
    return False


def _product(
    m: State, node: Span, term: Term, type_: IntType, a: Int, b: Int, taints: tuple[Taint, ...]
) -> tuple[Taint, ...]:
    hazard = hazards.suspect(m, "product", m.site(node), term, type_, (a, b))
    inner = [
        taint.hazard
        for taint in taints
        if taint.covered
        and taint.hazard.kind == "product"
        and taint.hazard.site.unit is hazard.site.unit
        and taint.hazard.activation is m.activation
        and node.lo <= taint.hazard.site.node.lo
        and taint.hazard.site.node.hi <= node.hi
    ]
    hazard.inner = tuple(inner)
    # An inner product that wraps sooner than the whole stays a suspect in its own right.
    kept = [taint for taint in taints if taint.hazard not in inner or taint.hazard.limit < hazard.limit]
    return (*kept, Taint(hazard))


def compare(m: State, op: str, a: Int, b: Int, node: Span) -> Int:
    if a.taints or b.taints:
        taints = union(a.taints, b.taints)
        if m.launch is None:
            # The host compares in 64 bits because it expects the value to be large.
            wide = op[0] in "<>" and 64 in (a.type.bits, b.type.bits)
            taints = tuple(taint for taint in taints if wide and taint.hazard.kind == "product")
        use = Use("bound" if m.launch else "decision", m.site(node), m.path, m.launch)
        use.extent = next((side.term for side in (a, b) if side.type.bits == 32 and not side.taints), None)
        hazards.record(m, _uncovered(taints), use)
        for value, limit in ((a, b), (b, a)):
            if value.taints and value.type.bits == 32 and limit.term.low >= value.type.maximum - 1:
                # The value has wrapped before it is compared, so this guards nothing.
                return Int(terms.const((op[0] == "<") == (value is a) if op[0] in "<>" else op == "!="), BOOL)
    return Int(terms.apply(op, a.term, b.term), BOOL)


def operate(m: State, op: str, a: Int, b: Int, type_: IntType, node: Span, written_sum: Span | None = None) -> Int:
    """`written_sum` is the left operand, if it is spelled as a sum, as in `(n + step - 1) / step`."""
    term = terms.binary(op, a.term, b.term)
    if term.op == "const" and not type_.signed:
        term = terms.const(type_.wrap(term.low))
    if op in ("+", "*", "|"):
        taints = union(a.taints, b.taints)
    elif op in ("-", "<<"):
        taints = union(a.taints, _uncovered(b.taints))
    elif op in ("&", "^"):
        taints = ()  # the low bits are right even after a wrap
    else:
        taints = _uncovered(union(a.taints, b.taints))
    if type_.bits == 32 and term.op != "const":
        if op == "*" and any(side.term.op == "const" and side.term.low >= _HASH_MULTIPLIER for side in (a, b)):
            return Int(terms.below(terms.const(2)), type_)
        if op in ("*", "<<") and term.high > INT32.maximum and _multiplies(op, a.term, b.term):
            if not _undoes_division(m, op, term, a.term, b.term):
                taints = _product(m, node, term, type_, a, b, taints)
        elif op == "/" and written_sum is not None and _rounds_up(a):
            hazard = hazards.suspect(m, "round-up", m.site(written_sum), a.term, a.type, (a, b))
            taints = union(taints, (Taint(hazard, False),))
        elif op == "/" and term.op == "/":
            m.divisors[term] = terms.factors(b.term)
    return Int(term, type_, taints, a.declared or b.declared)


def _rounds_up(dividend: Int) -> bool:
    """In 32 bits, on a count that the input decides."""
    return dividend.type.bits == 32 and dividend.term.high > dividend.type.maximum and not dividend.term.varying
