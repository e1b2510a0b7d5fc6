"""Binary operators, with C's conversions."""

from __future__ import annotations

from collections import Counter

from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine import convert, inputs, types
from kscan.cpp.machine.machine import Machine
from kscan.cpp.machine.merge import union
from kscan.cpp.machine.types import RealType
from kscan.cpp.machine.values import Int, Items, Object, Pointer, Real, Reference, Sizes, Tensor, Unknown, Value
from kscan.symbolic import hazards, terms
from kscan.symbolic.integers import BOOL, INT32, UNRESOLVED, IntType, common_type, promote
from kscan.symbolic.intervals import EXACT
from kscan.symbolic.observations import Taint, Use
from kscan.symbolic.terms import Symbol, Term

COMPARISONS = frozenset({"<", ">", "<=", ">=", "==", "!="})
_HASH_MULTIPLIER = 1 << 26  # a product with a larger constant is meant to wrap


def operate(m: Machine, op: str, a: Value, b: Value, node: ir.Node) -> Value:
    if isinstance(a, Int) and isinstance(b, Int):
        return compare(m, op, a, b, node) if op in COMPARISONS else _integers(m, op, a, b, node)
    if op in COMPARISONS:
        return _compare_others(m, op, a, b, node)
    if op == "+" and isinstance(b, Pointer):
        a, b = b, a
    if isinstance(a, Pointer) and op in "+-" and not isinstance(b, Pointer):
        return advance(a, inputs.as_int(m, b), op)
    if isinstance(a, Sizes) and isinstance(b, Int) and op in "+-":
        return Sizes(a.shape, terms.binary(op, a.start, b.term), a.stop, a.stride_unit)
    if isinstance(a, (Items, Object, Reference)) and not isinstance(b, (Pointer, Items)):
        return a
    if isinstance(a, Tensor) or isinstance(b, Tensor):
        return Unknown("", like=a if isinstance(a, Tensor) else b if isinstance(b, Tensor) else None)
    sized = any(
        isinstance(side, Int) or (isinstance(side, Unknown) and (side.is_input or side.sized)) for side in (a, b)
    )
    if not sized or any(isinstance(side, Real) and side.type is not types.AUTO for side in (a, b)):
        hazards.scale(m, b, node)
        return _reals(op, a, b)
    return _integers(m, op, inputs.as_int(m, a), inputs.as_int(m, b), node)


def advance(pointer: Pointer, count: Int, op: str = "+") -> Pointer:
    size = types.size_of(pointer.element)
    offset = terms.binary(op, pointer.offset, terms.mul(count.term, terms.const(size)))
    added = tuple([Taint(taint.hazard, taint.covered and op == "+", size) for taint in count.taints])
    return Pointer(pointer.buffer, pointer.element, offset, union(pointer.taints, added))


def _ratio(value: Value) -> tuple[Term, Term] | None:
    return (value.term, terms.ONE) if isinstance(value, Int) else value.ratio if isinstance(value, Real) else None


def _reals(op: str, a: Value, b: Value) -> Real:
    known = [side.type for side in (a, b) if isinstance(side, Real) and side.type is not types.AUTO]
    type_ = max(known, key=lambda t: t.bits if isinstance(t, RealType) else 33, default=types.AUTO)
    x, y = _ratio(a), _ratio(b)
    if x is None or y is None or op not in "+-*/":
        return Real(type_)
    if op == "/":
        y = y[::-1]
    if op in "*/":
        return Real(type_, (terms.mul(x[0], y[0]), terms.mul(x[1], y[1])))
    return Real(type_, (terms.binary(op, terms.mul(x[0], y[1]), terms.mul(y[0], x[1])), terms.mul(x[1], y[1])))


def _uncovered(taints: tuple[Taint, ...]) -> tuple[Taint, ...]:
    return tuple([Taint(taint.hazard, False) for taint in taints]) if taints else ()


def _integers(m: Machine, op: str, a: Int, b: Int, node: ir.Node) -> Int:
    if op not in EXACT:
        return inputs.integer(m, "", UNRESOLVED, "opaque")
    type_ = promote(a.type) if op in ("<<", ">>") else common_type(a.type, b.type)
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
        elif op == "/" and isinstance(node, ir.Binary) and _rounds_up(node.left, a):
            hazard = hazards.suspect(m, "round-up", m.site(node.left), a.term, a.type, (a, b))
            taints = union(taints, (Taint(hazard, False),))
        elif op == "/" and term.op == "/":
            m.divisors[term] = terms.factors(b.term)
    return Int(term, type_, taints, a.declared or b.declared)


def _multiplies(op: str, a: Term, b: Term) -> bool:
    if op == "<<":
        return b.op == "const" and 0 < b.low < 16
    return a.high > 1 and b.high > 1


def _undoes_division(m: Machine, op: str, product: Term, a: Term, b: Term) -> bool:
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


def _rounds_up(node: ir.Node, dividend: Int) -> bool:
    """`(n + step - 1) / step`, in 32 bits, on a count that the input decides."""
    term = dividend.term
    return (
        isinstance(node, ir.Binary)
        and (node.op == "+" or (isinstance(node.left, ir.Binary) and node.left.op == "+"))
        and dividend.type.bits == 32
        and term.high > dividend.type.maximum
        and not term.varying
    )


def _product(
    m: Machine, node: ir.Node, term: Term, type_: IntType, a: Int, b: Int, taints: tuple[Taint, ...]
) -> tuple[Taint, ...]:
    hazard = hazards.suspect(m, "product", m.site(node), term, type_, (a, b))
    inner = [
        taint.hazard
        for taint in taints
        if taint.covered
        and taint.hazard.kind == "product"
        and taint.hazard.site.unit is m.scope.unit
        and taint.hazard.activation is m.activation
        and node.lo <= taint.hazard.site.node.lo
        and taint.hazard.site.node.hi <= node.hi
    ]
    hazard.inner = tuple(inner)
    # An inner product that wraps sooner than the whole stays a suspect in its own right.
    kept = [taint for taint in taints if taint.hazard not in inner or taint.hazard.limit < hazard.limit]
    return (*kept, Taint(hazard))


def compare(m: Machine, op: str, a: Int, b: Int, node: ir.Node) -> Int:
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


def _compare_others(m: Machine, op: str, a: Value, b: Value, node: ir.Node) -> Value:
    equality = op in ("==", "!=")
    if equality and isinstance(a, (Sizes, Items)) and isinstance(b, (Sizes, Items)):
        from kscan.cpp.objects.lists import same_items

        return Int(terms.apply(op, same_items(m, a, b), terms.TRUE), BOOL)
    for pointer, other in ((a, b), (b, a)):
        if (
            equality
            and isinstance(other, Int)
            and other.term is terms.ZERO
            and not isinstance(pointer, (Unknown, Real))
        ):
            return Int(terms.apply(op, inputs.truth(m, pointer), terms.FALSE), BOOL)
    if isinstance(a, (Int, Unknown)) and isinstance(b, (Int, Unknown)):
        chosen = equality and all(isinstance(side, Unknown) or side.type is types.ENUM for side in (a, b))
        x, y = (
            Int(convert.enumerator(m, side), types.ENUM)
            if chosen and isinstance(side, Unknown)
            else inputs.as_int(m, side)
            for side in (a, b)
        )
        return compare(m, op, x, y, node)
    left, right = _ratio(a), _ratio(b)
    if left and right:
        return Int(terms.apply(op, terms.mul(left[0], right[1]), terms.mul(right[0], left[1])), BOOL)
    return Int(m.flag(""), BOOL)
