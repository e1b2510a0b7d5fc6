"""Integer operators in a given type, and the hazards that they raise. The language says what the type is."""

from __future__ import annotations

from collections import Counter

from kscan.symbolic import hazards, inputs, terms
from kscan.symbolic.integers import BOOL, INT32, IntType
from kscan.symbolic.locations import Span
from kscan.symbolic.merge import union
from kscan.symbolic.observations import Taint, Use
from kscan.symbolic.state import State
from kscan.symbolic.terms import Symbol, Term
from kscan.symbolic.values import GuessedSize, Int, Pointer

_WIDEST_SWIZZLE = 1 << 16
_FEW = 1 << 16
_HASH_MULTIPLIER = 1 << 26  # an unsigned product with a larger constant is meant to wrap


def advance(pointer: Pointer, count: Int, op: str = "+") -> Pointer:
    size = pointer.element.byte_size()
    offset = terms.binary(op, pointer.offset, terms.mul(count.term, terms.const(size)))
    added = tuple([Taint(taint.hazard, taint.covered and op == "+", size) for taint in count.taints])
    ambiguous = pointer.ambiguous or (op == "-" and _is_far(count))
    return Pointer(pointer.buffer, pointer.element, offset, union(pointer.taints, added), ambiguous)


def _is_far(distance: Int) -> bool:
    """Taking it away can bring an offset that has passed 32 bits back into a small buffer."""
    return distance.type.bits == 64 and distance.term.high > INT32.maximum


def uncovered(taints: tuple[Taint, ...]) -> tuple[Taint, ...]:
    return tuple([Taint(taint.hazard, False) for taint in taints]) if taints else ()


def _multiplies(op: str, a: Term, b: Term) -> bool:
    if op == "<<":
        return b.op == "const" and 0 < b.low < _HASH_MULTIPLIER.bit_length()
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
    return hazards.carried_on(hazard, taints, [other for other in inner if other.limit >= hazard.limit])


def _compared(m: State, number: Int) -> Term:
    """A branch on the size of an element is open, as its type is. A tuning constant keeps to the guess."""
    return m.element_size(number.of) if isinstance(number, GuessedSize) and m.in_condition else number.term


def compare(m: State, op: str, a: Int, b: Int, node: Span) -> Int:
    result = terms.apply(op, _compared(m, a), _compared(m, b))
    if op in ("==", "!=") and m.launch is None:
        inputs.may_equal(m, a.term, b.term)
        inputs.may_equal(m, b.term, a.term)
    if a.taints or b.taints:
        taints = union(a.taints, b.taints)
        if m.launch is None:
            hazards.read(m, taints)
            atom = result.args[0] if result.op == "not" else result
            m.seen.compared.setdefault(atom, []).extend(taint.hazard for taint in hazards.suspects(taints))
            taints = tuple(taint for taint in taints if taint.hazard.kind == "product")
        use = Use("bound" if m.launch else "decision", m.site(node), m.path, m.launch)
        use.extent = next(
            (side.term for side in (a, b) if side.type.bits == 32 and not hazards.suspects(side.taints)), None
        )
        hazards.record(m, uncovered(taints), use)
        for value, limit in ((a, b), (b, a)):
            if limit.type.bits == 64 and limit.term.op != "const":
                hazards.meet_64_bits(value)
            if value.type.bits == 32 and limit.term.low >= value.type.maximum - 1 and hazards.suspects(value.taints):
                # The value has wrapped before it is compared, so this guards nothing.
                return Int(terms.const((op[0] == "<") == (value is a) if op[0] in "<>" else op == "!="), BOOL)
    return Int(result, BOOL)


def _passed_on(op: str, a: Int, b: Int) -> tuple[Taint, ...]:
    if op in ("+", "*", "|"):
        return union(a.taints, b.taints)
    if op in ("-", "<<"):
        return union(uncovered(a.taints) if op == "-" and _is_far(b) else a.taints, uncovered(b.taints))
    if op == "^" and min(a.term.high, b.term.high) < _WIDEST_SWIZZLE:
        return uncovered(union(a.taints, b.taints))
    if op == "^" or (op == "&" and not any(side.term.high < 0 or side.term.low > INT32.maximum for side in (a, b))):
        return ()  # the low bits are right even after a wrap; a mask that only aligns keeps the high ones
    return union(a.taints, b.taints) if op == "&" else uncovered(union(a.taints, b.taints))


def _magnitude(m: State, term: Term) -> tuple[Term, bool]:
    """With whether the term is negative, as far as its form or the path shows."""
    if term.op == "-" and term.args[0] is terms.ZERO:
        size, is_negative = _magnitude(m, term.args[1])
        return size, not is_negative
    if term.op == "-" and term.args[0] is terms.ONE and not term.varying and term.args[1].high > _FEW:
        return terms.sub(term.args[1], terms.ONE), True
    if isinstance(term, Symbol) and term.low < 0 and m.decides(terms.less(term, terms.ZERO)):
        return m.magnitude(term), True  # a negative stride: the symbol itself goes no lower than -1
    return (terms.sub(terms.ZERO, term), True) if term.high < -1 else (term, False)


def _by_magnitudes(m: State, a: Int, b: Int, type_: IntType, node: Span) -> Int | None:
    """Hazards are upper bounds, so a product with a negative factor is judged by its magnitude."""
    (x, x_falls), (y, y_falls) = _magnitude(m, a.term), _magnitude(m, b.term)
    if x is a.term and y is b.term:
        return None
    a, b = (n if t is n.term else Int(t, n.type, uncovered(n.taints), n.declared) for n, t in ((a, x), (b, y)))
    size = operate(m, "*", a, b, type_, node)
    if x_falls == y_falls:
        return size
    return Int(terms.sub(terms.ZERO, size.term), size.type, uncovered(size.taints), size.declared)


def operate(m: State, op: str, a: Int, b: Int, type_: IntType, node: Span, written_sum: Span | None = None) -> Int:
    """`written_sum` is the left operand, if it is spelled as a sum, as in `(n + step - 1) / step`."""
    if op == "*" and type_.bits == 32 and type_.signed and (product := _by_magnitudes(m, a, b, type_, node)):
        return product
    term, taints = terms.binary(op, a.term, b.term), _passed_on(op, a, b)
    declared = a.declared or b.declared
    if op == "*" and GuessedSize in (type(a), type(b)) and term.mask & m.seen.sizes & ~m.seen.constants:
        term = terms.mul(term, m.wider)
    if term.op == "const":
        return Int(term if type_.signed else terms.const(type_.wrap(term.low)), type_, taints, declared)
    if not (term.varying or term.mask & ~m.seen.constants):
        return Int(term, type_, taints, declared)
    if type_.bits == 32 and op in ("*", "<<") and term.high > INT32.maximum and _multiplies(op, a.term, b.term):
        if not type_.signed and any(side.term.op == "const" and side.term.low >= _HASH_MULTIPLIER for side in (a, b)):
            hashed = terms.estimate(terms.below(terms.const(2)), 0, type_.maximum)
            return Int(hashed, type_, hazards.operation(m, node, Int(term, type_), (a, b)).taints)
        if not _undoes_division(m, op, term, a.term, b.term):
            return Int(term, type_, _product(m, node, term, type_, a, b, taints), declared)
    elif type_.bits == 32 and op == "/" and written_sum is not None and _rounds_up(a):
        hazard = hazards.suspect(m, "round-up", m.site(written_sum), a.term, a.type, (a, b))
        taints = union(taints, (Taint(hazard, False),))
    elif type_.bits == 32 and op == "/" and term.op == "/":
        m.divisors[term] = terms.factors(b.term)
    result = Int(term, type_, taints, declared)
    can_grow = op in ("+", "*", "<<") or (op == "-" and b.term.high < 0)
    return hazards.operation(m, node, result, (a, b)) if can_grow and type_.bits != 64 else result


def _rounds_up(dividend: Int) -> bool:
    """In 32 bits, on a count that the input decides."""
    return dividend.type.bits == 32 and dividend.term.high > dividend.type.maximum and not dividend.term.varying
