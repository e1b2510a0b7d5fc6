"""Make up a value of a C++ type."""

from __future__ import annotations

from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine import cpp_types
from kscan.cpp.machine.cpp_types import ArrayType, LibraryType, RecordType
from kscan.cpp.machine.machine import Machine
from kscan.symbolic import inputs, terms, types
from kscan.symbolic.integers import INT64, UINT64, UNRESOLVED, IntType
from kscan.symbolic.terms import SymbolKind, Term
from kscan.symbolic.types import PointerType, RealType, Type
from kscan.symbolic.values import Buffer, Cell, Int, Items, Object, Pointer, Real, Sizes, Unknown, Value, shape_of

_LONGEST_LIST = 1 << 26  # one length for each item of a batch


def items(m: Machine, element: Type, name: str, kind: SymbolKind, length: Term | None) -> Items:
    made: dict[int | None, Value] = {}

    is_looped_over = False

    def make(position: int | None) -> Value:
        # Once a loop has gone through a list of tensors, one stands for all, so that a check of each holds of any.
        nonlocal is_looped_over
        is_looped_over |= position is None
        differ = isinstance(element, (IntType, types.UnknownType, RecordType, ArrayType))
        key = position if differ or (position and not is_looped_over) else None
        if key not in made:
            made[key] = value(m, element, f"{name}[{'i' if position is None else position}]", kind)
        return made[key]

    if length is None and isinstance(element, RealType) and kind != "opaque":  # data, not a list of settings
        length = inputs.integer(m, f"{name}.size()", UINT64, "total" if kind == "scalar" else kind).term
    count = length or m.symbol(f"{name}.size()", "rank", 0, _LONGEST_LIST, 1)
    return Items(element, Cell(Int(count, UINT64)), {}, make)


def element_type(type_: LibraryType) -> Type:
    first = type_.arguments[0] if type_.arguments else None
    if type_.kind in ("tensors", "sizes"):
        return INT64 if type_.kind == "sizes" else cpp_types.TENSOR
    return first if isinstance(first, Type) else types.AUTO


def is_settings(record: RecordType) -> bool:
    """A pointer to a struct with many fields, or with pointers, is one host object rather than an array."""
    fields = [member for member in record.node.members if isinstance(member, ir.Variable)]
    return len(fields) > 4 or not fields or any(member.type.pointers for member in fields) or bool(record.bases)


def _are_settings(array: ArrayType) -> bool:
    return isinstance(array.element, (IntType, PointerType))


def value(m: Machine, type_: Type, name: str, kind: SymbolKind) -> Value:
    """A value of a type, whose integers are symbols of the given kind."""
    is_input = kind != "opaque"
    unset_kind: SymbolKind = kind if kind in ("opaque", "external") else "scalar"
    if isinstance(type_, IntType):
        return inputs.integer(m, name, type_, kind)
    if isinstance(type_, RealType):
        return Real(type_, exact_in=type_)
    if isinstance(type_, PointerType):
        if isinstance(type_.element, LibraryType) or (
            isinstance(type_.element, RecordType) and m.launch is None and is_settings(type_.element)
        ):
            return value(m, type_.element, name, kind)
        return Pointer(Buffer(name, type_.element), type_.element)
    if isinstance(type_, ArrayType):
        is_open = type_.length is None or (m.launch is not None and type_.length.high <= 1)  # a flexible member
        if is_input and is_open and (m.launch is not None or not _are_settings(type_)):
            return Pointer(Buffer(name, type_.element), type_.element)
        return items(m, type_.element, name, kind, type_.length)
    if isinstance(type_, RecordType):
        return Object(type_, name, unset_kind)
    if not isinstance(type_, LibraryType):
        return Unknown(name, kind == "scalar", type=type_, is_loaded=kind == "loaded")
    if type_.kind in ("list", "sizes") and is_input and name.endswith(".shape"):
        shape = shape_of(inputs.free_tensor(m, name.rpartition(".")[0] or name))
        return Sizes(shape, terms.ZERO, shape.rank)
    if type_.kind in ("list", "tensors", "sizes"):
        length = type_.arguments[1] if len(type_.arguments) > 1 else None
        return items(m, element_type(type_), name, kind, length.term if isinstance(length, Int) else None)
    if type_.kind == "accessor":
        rank = type_.arguments[1] if len(type_.arguments) > 1 else None
        made = inputs.free_tensor(m, name, rank.term.constant if isinstance(rank, Int) else None)
        index = type_.arguments[3] if len(type_.arguments) > 3 else None
        made.index_type, made.buffer.element = index if isinstance(index, IntType) else UNRESOLVED, element_type(type_)
        return made
    if type_.kind == "tensor4" or (type_.kind == "tensor" and m.launch is None):
        return inputs.free_tensor(m, name, 4, types.FLOAT) if type_.kind == "tensor4" else inputs.free_tensor(m, name)
    return Object(type_, name, unset_kind) if type_.kind == "dim3" else Unknown(name, is_input)
