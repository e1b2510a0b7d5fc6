"""Make up values: free ones for an entry point's arguments, opaque ones for what is not understood."""

from __future__ import annotations

from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine import types
from kscan.cpp.machine.machine import Machine
from kscan.cpp.machine.merge import shape_of
from kscan.cpp.machine.types import ArrayType, LibraryType, PointerType, RealType, RecordType, Type
from kscan.cpp.machine.values import (
    Buffer,
    Cell,
    Int,
    Items,
    Object,
    Pointer,
    Real,
    Reference,
    Shape,
    Sizes,
    Tensor,
    Unknown,
    Value,
)
from kscan.symbolic import terms
from kscan.symbolic.integers import BOOL, INT64, UINT64, UNRESOLVED, IntType
from kscan.symbolic.terms import HUGE, MAX_RANK, SymbolKind, Term

# What is not understood mostly turns out to be a block size or a small count.
OPAQUE_DEFAULT = 64
# With no launch to go by, a fault must not rest on one huge argument.
LARGEST_UNSEEN = 1 << 20
_LONGEST_LIST = 1 << 26  # one length for each item of a batch
_USUAL_BLOCK = 128
_LARGEST_OPAQUE = 1 << 16


def integer(m: Machine, name: str, type_: IntType, kind: SymbolKind, derived_from: int = 0) -> Int:
    if type_ is BOOL:
        symbol = m.flag(name)
    elif type_ is types.ENUM:
        symbol = m.symbol(name, "flag", 0, 63, 0)
    elif kind in ("opaque", "setting"):
        default = OPAQUE_DEFAULT if kind == "opaque" else m.models.limits(name).least or 4
        symbol = m.symbol(name, kind, 0, min(type_.maximum, _LARGEST_OPAQUE), default)
    else:
        limits = m.models.limits(name)
        stated, usual = limits.stated, limits.usual
        is_block = m.models.is_a("block_sizes", name.rpartition(".")[2])
        default = min(_USUAL_BLOCK, stated or HUGE) if is_block else limits.least or 1
        counts_all = m.models.is_a("totals", name.rpartition(".")[2].removesuffix("()").strip("_"))
        kind = "total" if kind == "scalar" and counts_all else kind
        symbol = m.symbol(name, kind, max(type_.minimum, -1), min(type_.maximum, stated or HUGE), default)
        symbol.usual = min(symbol.high, usual or HUGE)
        m.seen.counts |= symbol.mask if kind == "external" and counts_all else 0
        if m.launch is not None and m.launch.site is None and kind != "total":
            symbol.usual = min(symbol.usual, LARGEST_UNSEEN)
    symbol.derived_from = derived_from
    return Int(symbol, type_)


def tensor(name: str, shape: Shape, element: Type = types.AUTO) -> Tensor:
    return Tensor(name, Cell(shape), Buffer(name, element, shape))


def free_tensor(m: Machine, name: str, rank: int | None = None, element: Type = types.AUTO) -> Tensor:
    dims = tuple(m.symbol(f"{name}.size({axis})", "extent", 1, HUGE, 1) for axis in range(rank or MAX_RANK))
    shape = Shape(terms.const(rank) if rank else m.symbol(f"{name}.dim()", "rank", 1, MAX_RANK, 2), dims)
    m.seen.shapes.update({dim: (name, shape, axis) for axis, dim in enumerate(dims)})
    return tensor(name, shape, element)


def items(m: Machine, element: Type, name: str, kind: SymbolKind, length: Term | None) -> Items:
    made: dict[int | None, Value] = {}

    def make(position: int | None) -> Value:
        # The tensors of one list are alike for our purposes, so a check of each is a check of all.
        key = position if isinstance(element, (IntType, types.UnknownType)) else None
        if key not in made:
            made[key] = fresh(m, element, f"{name}[{'i' if key is None else key}]", kind)
        return made[key]

    count = length or m.symbol(f"{name}.size()", "rank", 0, _LONGEST_LIST, 1)
    return Items(element, Cell(Int(count, UINT64)), {}, make)


def element_type(type_: LibraryType) -> Type:
    first = type_.arguments[0] if type_.arguments else None
    if type_.kind in ("tensors", "sizes"):
        return INT64 if type_.kind == "sizes" else types.TENSOR
    return first if isinstance(first, Type) else types.AUTO


def is_settings(record: RecordType) -> bool:
    """A pointer to a struct with many fields, or with pointers, is one host object rather than an array."""
    fields = [member for member in record.node.members if isinstance(member, ir.Variable)]
    return len(fields) > 4 or not fields or any(member.type.pointers for member in fields) or bool(record.bases)


def fresh(m: Machine, type_: Type, name: str, kind: SymbolKind) -> Value:
    """A value of a type, whose integers are symbols of the given kind."""
    is_input = kind != "opaque"
    unset_kind: SymbolKind = kind if kind in ("opaque", "external") else "scalar"
    if isinstance(type_, IntType):
        return integer(m, name, type_, kind)
    if isinstance(type_, RealType):
        return Real(type_, exact_in=type_)
    if isinstance(type_, PointerType):
        if isinstance(type_.element, LibraryType) or (
            isinstance(type_.element, RecordType) and m.launch is None and is_settings(type_.element)
        ):
            return fresh(m, type_.element, name, kind)
        return Pointer(Buffer(name, type_.element), type_.element)
    if isinstance(type_, ArrayType):
        return items(m, type_.element, name, kind, type_.length)
    if isinstance(type_, RecordType):
        return Object(type_, name, unset_kind)
    if not isinstance(type_, LibraryType):
        return Unknown(name, kind == "scalar", type=type_)
    if type_.kind in ("list", "sizes") and is_input and name.endswith(".shape"):
        shape = shape_of(free_tensor(m, name.rpartition(".")[0] or name))
        return Sizes(shape, terms.ZERO, shape.rank)
    if type_.kind in ("list", "tensors", "sizes"):
        length = type_.arguments[1] if len(type_.arguments) > 1 else None
        return items(m, element_type(type_), name, kind, length.term if isinstance(length, Int) else None)
    if type_.kind == "accessor":
        rank = type_.arguments[1] if len(type_.arguments) > 1 else None
        made = free_tensor(m, name, rank.term.constant if isinstance(rank, Int) else None)
        made.index_type, made.buffer.element = UNRESOLVED, element_type(type_)
        return made
    if type_.kind == "tensor4" or (type_.kind == "tensor" and m.launch is None):
        return free_tensor(m, name, 4, types.FLOAT) if type_.kind == "tensor4" else free_tensor(m, name)
    return Object(type_, name, unset_kind) if type_.kind == "dim3" else Unknown(name, is_input)


def as_int(m: Machine, value: Value, type_: IntType = UNRESOLVED) -> Int:
    """The value as an integer. `type_` is a hint, for a value of unknown type."""
    if isinstance(value, Int):
        return value
    if isinstance(value, Unknown):
        if value.as_int is None:
            kind: SymbolKind = "scalar" if value.is_input else "external" if value.sized else "opaque"
            value.as_int = integer(m, value.name, UNRESOLVED, kind, value.derived_from)
            if isinstance(value.type, types.UnknownType) and value.type not in (types.AUTO, types.VOID):
                m.seen.unresolved_types.add(value.type.name)
        return value.as_int
    if isinstance(value, Real) and value.ratio:
        return Int(terms.binary("/", *value.ratio), UNRESOLVED)
    return integer(m, "", type_, "opaque")


def as_tensor(m: Machine, value: Value, name: str = "") -> Tensor:
    if isinstance(value, Tensor):
        return value
    if not isinstance(value, Unknown):
        return free_tensor(m, name)
    if value.as_tensor is None:
        # Most functions of a tensor give one no larger, so the checks on that one carry over.
        name = name or value.name
        value.as_tensor = tensor(name, shape_of(value.like)) if value.like else free_tensor(m, name)
        m.seen.external_extents |= 0 if value.like or value.is_input else size_mask(value.as_tensor)
    return value.as_tensor


def truth(m: Machine, value: Value) -> Term:
    if isinstance(value, Int):
        return terms.truth(value.term)
    if isinstance(value, Pointer):
        return m.flag(value.buffer.name, value.buffer)
    if isinstance(value, Unknown):
        # An optional argument brings checks of its own, so the simplest input leaves it out.
        flag = m.flag(value.name, value, default=not m.models.is_a("presence_tests", value.name))
        flag.derived_from = value.derived_from
        return flag
    return terms.TRUE if isinstance(value, Reference) else m.flag("", value)


def size_mask(value: Value) -> int:
    """The symbols that a function could learn about from this argument."""
    if isinstance(value, Int):
        return value.term.mask
    if isinstance(value, Tensor):
        return shape_of(value).numel.mask
    if isinstance(value, Sizes):
        return value.shape.numel.mask
    return value.derived_from if isinstance(value, Unknown) else 0
