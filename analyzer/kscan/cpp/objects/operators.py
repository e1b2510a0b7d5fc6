"""Binary operators, with C's conversions."""

from __future__ import annotations

from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine import convert
from kscan.cpp.machine.cpp_types import RecordType
from kscan.cpp.machine.cpp_values import Argument
from kscan.cpp.machine.machine import Machine
from kscan.cpp.objects import lists
from kscan.cpp.resolve import records
from kscan.symbolic import arithmetic, hazards, induction, inputs, reals, terms, types
from kscan.symbolic.integers import BOOL, ENUM, INT64, UNRESOLVED, common_type, promote
from kscan.symbolic.intervals import EXACT
from kscan.symbolic.observations import Use
from kscan.symbolic.terms import Term
from kscan.symbolic.types import RealType, Type
from kscan.symbolic.values import Cell, Int, Items, Object, Pointer, Real, Reference, Sizes, Tensor, Unknown, Value

COMPARISONS = frozenset({"<", ">", "<=", ">=", "==", "!="})


def operate(m: Machine, op: str, a: Value, b: Value, node: ir.Node) -> Value:
    if isinstance(a, Int) and isinstance(b, Int):
        return arithmetic.compare(m, op, a, b, node) if op in COMPARISONS else _integers(m, op, a, b, node)
    if op in COMPARISONS:
        return _compare_others(m, op, a, b, node)
    if op == "+" and m.launch is not None and isinstance(a, Unknown) and m.models.is_a("starts_of_data", a.name):
        a = convert.convert(m, a, types.PointerType(types.AUTO), node)
    if op == "+" and isinstance(b, Pointer):
        a, b = b, a
    if isinstance(a, Pointer) and isinstance(b, Pointer) and op == "-":
        return _distance(m, a, b)
    if isinstance(a, Pointer) and op in "+-" and not isinstance(b, Pointer):
        return arithmetic.advance(a, convert.to_offset(m, b), op)
    if isinstance(a, Sizes) and isinstance(b, Int) and op in "+-":
        return Sizes(a.shape, terms.binary(op, a.start, b.term), a.stop, a.stride_unit, a.buffer)
    if op in "+-" and isinstance(a, Object) and isinstance(b, Int) and b.taints and _is_plain_struct(a.type):
        return arithmetic.advance(m.array_behind(a), b, op)
    if (lanes := _lane_by_lane(m, op, a, b, node)) is not None:
        return lanes
    if isinstance(a, Object) and isinstance(a.type, RecordType) and (op not in "+-" or not isinstance(b, Int)):
        return _overloaded(m, op, a, b, node)
    if isinstance(a, (Items, Object, Reference)) and not isinstance(b, (Pointer, Items)):
        if m.launch is not None and isinstance(b, Int) and op in "+-":  # an iterator
            hazards.record(m, b.taints, Use("address", m.site(node), m.path, m.launch))
        return a
    if isinstance(a, Tensor) or isinstance(b, Tensor):
        return Unknown("", like=a if isinstance(a, Tensor) else b if isinstance(b, Tensor) else None)
    sized = any(
        isinstance(side, Int) or (isinstance(side, Unknown) and (side.is_input or side.sized)) for side in (a, b)
    )
    if not sized or any(isinstance(side, Real) and side.type is not types.AUTO for side in (a, b)):
        hazards.scale(m, b, node)
        real = _reals(op, a, b)
        if m.launch is not None and not isinstance(real.type, RealType):
            earlier = (side.grown_at for side in (a, b) if isinstance(side, Real) and side.grown_at)
            real.grown_at = m.site(node) if op in ("+", "*", "<<") else next(earlier, None)
        return real
    return _integers(m, op, convert.to_offset(m, a), convert.to_offset(m, b), node)


def _lane_by_lane(m: Machine, op: str, a: Value, b: Value, node: ir.Node) -> Value | None:
    """Vectors such as `int3` and `dim3` have no operators of their own. Projects give them the obvious ones."""
    vectors = [side for side in (a, b) if isinstance(side, Object) and not isinstance(side.type, RecordType)]
    if not vectors or not all(isinstance(side, Int) or side in vectors for side in (a, b)):
        return None
    made = Object(vectors[0].type, "")
    for axis in (axis for axis in "xyzw" if all(axis in vector.fields for vector in vectors)):
        x, y = (side.fields[axis].value if isinstance(side, Object) else side for side in (a, b))
        if isinstance(x, Int) and isinstance(y, Int):
            made.fields[axis] = Cell(_integers(m, op, x, y, node), vectors[0].fields[axis].type)
    return made if made.fields else None


def _overloaded(m: Machine, op: str, a: Object, b: Value, node: ir.Node) -> Value:
    """A member operator is called. Any other gives a struct of the same kind, whose numbers are only guessed."""
    assert isinstance(a.type, RecordType)
    owner, found = records.members_named(a.type, f"operator{op}")
    if binary := [item for item in found if isinstance(item, ir.Function) and item.lower_body and item.parameters]:
        return m.call(records.methods(owner, [*binary], (), a), [Argument(node, b)], node)
    result = Cell(convert.copied(a))
    induction.forget(m, result)
    return result.value or a


def _is_plain_struct(type_: Type) -> bool:
    return isinstance(type_, RecordType) and not any(name.startswith("operator") for name in type_.node.by_name)


def _distance(m: Machine, a: Pointer, b: Pointer) -> Int:
    if a.buffer is not b.buffer or a.ambiguous or b.ambiguous:
        return inputs.integer(m, f"{a.buffer.name} - {b.buffer.name}", INT64, "opaque")
    return Int(terms.binary("/", terms.sub(a.offset, b.offset), terms.const(a.element.byte_size())), INT64)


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


def _integers(m: Machine, op: str, a: Int, b: Int, node: ir.Node) -> Int:
    if op not in EXACT:
        return inputs.integer(m, "", UNRESOLVED, "opaque")
    type_ = promote(a.type) if op in ("<<", ">>") else common_type(a.type, b.type)
    left = node.left if op == "/" and isinstance(node, ir.Binary) else None
    return arithmetic.operate(m, op, a, b, type_, node, left if _is_sum(left) else None)


def _is_sum(node: ir.Node | None) -> bool:
    return isinstance(node, ir.Binary) and (
        node.op == "+" or (isinstance(node.left, ir.Binary) and node.left.op == "+")
    )


def _compare_others(m: Machine, op: str, a: Value, b: Value, node: ir.Node) -> Value:
    equality = op in ("==", "!=")
    if equality and isinstance(a, (Sizes, Items)) and isinstance(b, (Sizes, Items)):
        return Int(terms.apply(op, lists.same_items(m, a, b), terms.TRUE), BOOL)
    for pointer, other in ((a, b), (b, a)):
        if (
            equality
            and isinstance(other, Int)
            and other.term is terms.ZERO
            and not isinstance(pointer, (Unknown, Real))
        ):
            return Int(terms.apply(op, inputs.truth(m, pointer), terms.FALSE), BOOL)
    if isinstance(a, (Int, Unknown)) and isinstance(b, (Int, Unknown)):
        chosen = equality and all(isinstance(side, Unknown) or side.type is ENUM for side in (a, b))
        x, y = (
            Int(convert.enumerator(m, side), ENUM) if chosen and isinstance(side, Unknown) else inputs.as_int(m, side)
            for side in (a, b)
        )
        return arithmetic.compare(m, op, x, y, node)
    left, right = _ratio(a), _ratio(b)
    if left and right:
        return Int(terms.apply(op, terms.mul(left[0], right[1]), terms.mul(right[0], left[1])), BOOL)
    if isinstance(a, (Int, Real)) and isinstance(b, (Int, Real)):
        return Int(reals.compare(m, op, a, b), BOOL)
    return Int(m.flag(""), BOOL)
