"""Convert a value to a type, as initialisation, assignment, argument passing and casts do."""

from __future__ import annotations

from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine import cpp_types, fresh
from kscan.cpp.machine.cpp_types import LibraryType, RecordType
from kscan.cpp.machine.cpp_values import Argument
from kscan.cpp.machine.machine import Machine
from kscan.symbolic import hazards, inputs, terms, types
from kscan.symbolic.grids import AXES
from kscan.symbolic.integers import BOOL, ENUM, INT32, UINT32, UNRESOLVED, IntType
from kscan.symbolic.locations import Location
from kscan.symbolic.observations import Taint
from kscan.symbolic.terms import Term
from kscan.symbolic.types import PointerType, RealType, Type, UnknownType
from kscan.symbolic.values import Buffer, Cell, Int, Items, Object, Pointer, Real, Tensor, Unknown, Value


def copied(value: Value, depth: int = 0) -> Value:
    """Structs, arrays and tensor handles are passed by value."""
    if depth > 3 or not isinstance(value, (Object, Items)):
        return value

    def cell(original: Cell) -> Cell:
        inner = original.value and copied(original.value, depth + 1)
        return Cell(inner, original.type, original.declared, 0, original.position)

    if isinstance(value, Object):
        return Object(
            value.type, value.name, value.unset_kind, {k: cell(v) for k, v in value.fields.items()}, value.unset
        )
    return Items(value.element, cell(value.length), {k: cell(v) for k, v in value.cells.items()}, value.make)


def convert(m: Machine, value: Value, type_: Type, source: ir.Node, target: Location | None = None) -> Value:
    """`source` is the expression that gave the value, and `target` the declaration or cast that takes it."""
    if type_ is types.AUTO:
        return value
    if isinstance(type_, IntType):
        return _to_integer(m, value, type_, source, target)
    if isinstance(type_, RealType):
        hazards.scale(m, value, source)
        return to_real(value, type_)
    if isinstance(type_, PointerType):
        return _to_pointer(m, value, type_)
    if isinstance(source, ir.Braces) and isinstance(value, Items) and _takes_braces(type_, source, value):
        args = [
            Argument(item, cell.value or value) for item, cell in zip(source.items, value.cells.values(), strict=True)
        ]
        return m.construct(type_, args, source, None)
    if isinstance(type_, LibraryType):
        return _to_library(m, value, type_, source, target)
    if isinstance(type_, RecordType) and isinstance(value, Unknown):
        value.as_object = value.as_object or Object(type_, value.name, "scalar" if value.is_input else "external")
        return value.as_object
    if isinstance(type_, RecordType) and _has_a_constructor_for(m, type_, value):
        return m.construct(type_, [Argument(source, value)], source, None)
    if isinstance(type_, UnknownType) and isinstance(value, Real):
        real = to_real(value, type_)
        real.grown_at = value.grown_at
        return real
    if isinstance(type_, UnknownType) and isinstance(value, Int) and value.type is not BOOL:
        if (
            (value.term.high > INT32.maximum or value.term.varying)
            and type_ != types.VOID
            and not type_.name.startswith("std::")
        ):
            m.seen.unresolved_types.add(type_.name)
        kept = Int(value.term, UNRESOLVED, value.taints)
        on_device = m.launch is not None and not m.models.is_a("wide_types", type_.name)
        may_be_narrow = on_device or type_.name in m.seen.undefined_ints
        may_be_cut = value.type.bits == 64 and value.term.high > INT32.maximum and may_be_narrow
        return hazards.operation(m, source, kept, (value,), "narrowing") if may_be_cut else kept
    return value


def to_offset(m: Machine, value: Value) -> Int:
    """For an operand that has to be an integer, though it may have been taken for a real number."""
    number = inputs.as_int(m, value)
    if isinstance(value, Real) and value.grown_at:
        return hazards.operation(m, value.grown_at.node, number, (), site=value.grown_at)
    return number


def _has_a_constructor_for(m: Machine, record: RecordType, value: Value) -> bool:
    """One that converts another struct or a tensor, as a kernel's view of its arguments often does."""
    own = cpp_types.TENSOR if isinstance(value, Tensor) else value.type if isinstance(value, Object) else record
    if own is record or (isinstance(own, RecordType) and record in own.bases):
        return False
    constructors = (item for item in record.node.by_name.get(record.node.name, ()) if isinstance(item, ir.Function))
    with m.within(record.scope):
        return any(
            item.lower_body and len(item.parameters) == 1 and m.resolve_type(item.parameters[0].type) == own
            for item in constructors
        )


def _takes_braces(type_: Type, source: ir.Braces, listed: Items) -> bool:
    """Whether a braced list that was evaluated before its type was known has yet to become one."""
    if listed.element is not types.AUTO or len(source.items) != len(listed.cells):
        return False
    is_container = isinstance(type_, LibraryType) and type_.kind in ("list", "tuple")
    return is_container or isinstance(type_, (RecordType, cpp_types.ArrayType)) or type_ in cpp_types.INT_VECTORS


def _to_integer(m: Machine, value: Value, type_: IntType, source: ir.Node, target: Location | None) -> Int:
    if type_ is BOOL:
        return Int(inputs.truth(m, value), BOOL)
    if type_ is ENUM and isinstance(value, Unknown):
        return Int(enumerator(m, value), type_)
    number = inputs.as_int(m, value, type_)
    term, taints = number.term, number.taints
    if term.op == "const":
        return Int(terms.const(type_.wrap(term.low)), type_, taints, target)
    if type_.bits in (8, 16) and term.high > type_.maximum and not term.varying:
        term = terms.up_to(term)  # a check on the low bits says nothing of the whole
    if type_.bits == 64 and target is not None and target.role in ("local", "field"):
        hazards.meet_64_bits(number)
    if type_.bits != 32:
        return Int(term, type_, taints if type_.bits > 32 else (), target)
    if number.type is INT32 and type_ is UINT32:
        taints = tuple(_back_to_unsigned(m, taint, term) for taint in taints)
    lost_sign = number.type is UINT32 and type_ is INT32
    if term.high > type_.maximum and (number.type.bits == 64 or lost_sign or _is_an_open_product(m, number)):
        taints = _narrow(m, number, type_, source, target)
    elif number.type.bits > 32 and (term.mask & ~m.seen.constants or term.varying):
        taints = _minor_narrowing(m, number, type_, source, target)
    if target is not None and not m.quiet:
        for taint in taints:
            if taint.covered and target not in taint.hazard.holders:
                taint.hazard.holders.append(target)
    return Int(term, type_, taints, target or number.declared)


def _is_an_open_product(m: Machine, number: Int) -> bool:
    """Of two sizes, in a type that is not known. Either the product wraps or its conversion does."""
    made = (taint.hazard for taint in number.taints if taint.covered and taint.hazard.term is number.term)
    is_computed = number.type is UNRESOLVED and any(hazard.kind == "operation" for hazard in made)
    addends = number.term.args if number.term.op == "+" else (number.term,)
    sizes = m.seen.sizes & ~m.seen.constants
    return is_computed and any(part.op == "*" and all(side.mask & sizes for side in part.args) for part in addends)


def _back_to_unsigned(m: Machine, taint: Taint, term: Term) -> Taint:
    """From 64 bits through `int` to `unsigned`, nothing is lost below 2^32."""
    first = taint.hazard
    if first.kind != "narrowing" or first.term is not term or first.minor or first.limit != INT32.maximum or m.quiet:
        return taint
    again = hazards.suspect(m, "narrowing", first.site, term, UINT32, first.operands)
    again.source, again.holders, again.path = first.source, first.holders, first.path
    return Taint(again, taint.covered, taint.unit)


def _narrow(m: Machine, number: Int, type_: IntType, source: ir.Node, target: Location | None) -> tuple[Taint, ...]:
    if number.type is UINT32:
        # `int i = blockIdx.x * blockDim.x + threadIdx.x` is one fault, which starts at 2^31.
        for taint in number.taints:
            site = taint.hazard.site
            if taint.covered and site.unit is m.scope.unit and source.lo <= site.node.lo and site.node.hi <= source.hi:
                taint.hazard.limit = INT32.maximum
        if hazards.suspects(number.taints) or not isinstance(source, (ir.Name, ir.Member, ir.Call)):
            return (
                number.taints if isinstance(source, ir.Binary) else _minor_narrowing(m, number, type_, source, target)
            )
    hazard = hazards.suspect(m, "narrowing", _narrowed_at(m, source, target), number.term, type_, (number,))
    hazard.source = m.site(source)
    taints = hazards.carried_on(hazard, number.taints)
    if hazard.site.role != "parameter":
        return taints
    # The finding is at the parameter, and each argument is a site of its own.
    return hazards.operation(m, source, Int(number.term, type_, taints), (number,), "narrowing").taints


def _minor_narrowing(
    m: Machine, number: Int, type_: IntType, source: ir.Node, target: Location | None
) -> tuple[Taint, ...]:
    """One that cannot lose anything, or from a type that is not known to be wider."""
    narrowed = Int(number.term, type_, number.taints)
    cast = target if target and isinstance(target.node, ir.Cast) else None
    return hazards.operation(m, source, narrowed, (number,), "narrowing", cast).taints


def _narrowed_at(m: Machine, source: ir.Node, target: Location | None) -> Location:
    at_target = target is not None and (target.role == "parameter" or isinstance(target.node, ir.Cast))
    return target if target and at_target else m.site(source)


def enumerator(m: Machine, value: Unknown) -> terms.Term:
    """A name from outside the tree is some constant, and anything else is some choice among them."""
    if value.undeclared:
        numbers = m.memo.enumerators
        return terms.const(numbers.setdefault(value.name.rpartition("::")[2].removeprefix("k"), len(numbers) % 64))
    value.as_enum = value.as_enum or inputs.integer(m, value.name, ENUM, "flag")
    return value.as_enum.term


def selector(m: Machine, value: Value) -> terms.Term:
    """The number that a `switch` compares."""
    return enumerator(m, value) if isinstance(value, Unknown) else inputs.as_int(m, value).term


def _may_round(source: Type, target: Type) -> bool:
    if source == target or source is types.AUTO:
        return False
    if isinstance(target, RealType):
        return target.bits < (source.bits if isinstance(source, RealType) else 32)
    return not isinstance(source, RealType) or source.bits >= 32


def to_real(value: Value, type_: Type) -> Real:
    if isinstance(value, Int):
        return Real(type_, (value.term, terms.ONE), exact_in=type_)
    if not isinstance(value, Real):
        return Real(type_, exact_in=value.type if isinstance(value, Unknown) else type_)
    if value.type == type_:
        return value
    if value.exact_in != type_ and _may_round(value.type, type_):
        return Real(type_, value.ratio, exact_in=type_, rounded_from=value)
    origin = value.origin or value
    return Real(type_, value.ratio, origin, value.exact_in, value.absolute_of, value.rounded_from, value.options)


def _to_pointer(m: Machine, value: Value, type_: PointerType) -> Value:
    element = type_.element
    if isinstance(value, Pointer):
        if (
            m.launch is None
            and value.element == types.VOID
            and isinstance(element, RecordType)
            and fresh.is_settings(element)
        ):
            return m.memo.handles.setdefault((value.buffer, element), Object(element, value.buffer.name, "scalar"))
        if element is types.AUTO or element == value.element:
            return value
        # A tensor that is read in vectors of 16 bytes still holds scalars.
        widest = 8 if value.buffer.shape else terms.HUGE
        if value.buffer.element in (types.AUTO, types.VOID) and 1 < element.byte_size() <= widest:
            value.buffer.element = element
        return Pointer(value.buffer, element, value.offset, value.taints, value.ambiguous)
    if isinstance(value, Unknown):
        if value.is_input and m.launch is None and isinstance(element, IntType) and value.name.endswith("params"):
            return value  # an array of scalar arguments
        if element is types.AUTO and m.launch is None:
            return value  # `auto*` may as well point to a tensor
        known = value.as_pointer
        if known is None:
            if isinstance(element, UnknownType) and element is not types.VOID and m.launch is None and value.is_used:
                return value
            known = value.as_pointer = fresh.value(m, type_, value.name, "scalar" if value.is_input else "external")
        return known if isinstance(known, Unknown) else _to_pointer(m, known, type_)
    if isinstance(value, Int) and value.term.op != "const":
        return Pointer(Buffer(""), element, value.term, tuple(Taint(t.hazard, t.covered, 1) for t in value.taints))
    return value


def make_dim3(m: Machine, values: list[Value], site: Location) -> Object:
    # Whether an extent fits a launch is the launch rules' business, so this is no narrowing.
    numbers = [inputs.as_int(m, value) for value in values[:3]] + [Int(terms.ONE, UINT32)] * (3 - len(values))
    fields = {
        axis: Cell(Int(n.term, UINT32, n.taints, site), types.AUTO) for axis, n in zip(AXES, numbers, strict=True)
    }
    return Object(cpp_types.DIM3, "", fields=fields)


def make_vector(m: Machine, args: list[Argument], type_: IntType = INT32) -> Object:
    parts = (Cell(convert(m, argument.value, type_, argument.node), type_) for argument in args)
    return Object(types.AUTO, "", fields=dict(zip("xyzw", parts, strict=False)))


def _to_library(m: Machine, value: Value, type_: LibraryType, source: ir.Node, target: Location | None) -> Value:
    if type_.kind == "dim3" and not isinstance(value, Object):
        listed: list[Value] = (
            [cell.value for cell in value.cells.values() if cell.value] if isinstance(value, Items) else [value]
        )
        made = make_dim3(m, listed, m.site(source))
        for cell, size in zip(made.fields.values(), listed, strict=False):
            cell.declared = size.declared if isinstance(size, Int) else None
        return made
    name = target.node.name if target and isinstance(target.node, ir.Variable) else ""
    if type_.kind == "tensor" and isinstance(value, Items) and 0 in value.cells:
        return value.cells[0].value or value  # a tensor with its name and position, for error messages
    if type_.kind == "tensor" and isinstance(value, Unknown) and m.launch is None:
        return inputs.as_tensor(m, value, name)
    if isinstance(value, Tensor) and not value.name:
        value.name = value.buffer.name = name
    if type_.kind == "sizes" and isinstance(value, Int):
        return list_of(m, [value])
    if type_.kind in ("list", "sizes", "tensors", "accessor") and isinstance(value, Unknown):
        return fresh.value(m, type_, name, "scalar" if value.is_input else "opaque")
    return value


def list_of(m: Machine, values: list[Value], element: Type = types.AUTO) -> Items:
    made = fresh.items(m, element, "", "opaque", terms.const(len(values)))
    made.cells = {position: Cell(value, element) for position, value in enumerate(values)}
    return made
