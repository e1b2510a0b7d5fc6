"""Make up values: free ones for an entry point's arguments, opaque ones for what is not understood."""

from __future__ import annotations

from kscan.symbolic import reals, shapes, terms, types
from kscan.symbolic.integers import BOOL, ENUM, UINT64, UNRESOLVED, IntType
from kscan.symbolic.state import State
from kscan.symbolic.terms import HUGE, MAX_RANK, Symbol, SymbolKind, Term
from kscan.symbolic.types import Type
from kscan.symbolic.values import (
    Buffer,
    Cell,
    GuessedSize,
    Int,
    Pointer,
    Real,
    Reference,
    Shape,
    Sizes,
    Tensor,
    Unknown,
    Value,
    shape_of,
)

# With no launch to go by, a fault must not rest on one huge argument.
LARGEST_UNSEEN = 1 << 20
_USUAL_BLOCK = 128
_DEEPEST_SIZE = 10
_LARGEST_SETTING = 1 << 16


def integer(m: State, name: str, type_: IntType, kind: SymbolKind, derived_from: int = 0) -> Int:
    if type_ is BOOL:
        symbol = m.flag(name)
    elif type_ is ENUM:
        symbol = m.symbol(name, "flag", 0, 63, 0)
    elif kind == "opaque":
        symbol = m.unknown_number(name, max(type_.minimum, -1), min(type_.maximum, HUGE))
    elif kind == "setting":
        symbol = m.symbol(name, kind, 0, min(type_.maximum, HUGE), m.models.limits(name).least or 4)
        symbol.usual = min(symbol.high, _LARGEST_SETTING)
    else:
        limits = m.models.limits(name)
        stated, usual = limits.stated, limits.usual
        is_block = m.models.is_a("block_sizes", name.rpartition(".")[2])
        default = min(_USUAL_BLOCK, stated or HUGE) if is_block else limits.least or 1
        counts_all = m.models.is_a("totals", name.rpartition(".")[2].removesuffix("()").strip("_"))
        is_external, kind = kind == "external", "total" if kind in ("scalar", "external") and counts_all else kind
        symbol = m.symbol(name, kind, max(type_.minimum, -1), min(type_.maximum, stated or HUGE), default)
        symbol.usual = min(symbol.high, usual or HUGE)
        m.seen.external |= symbol.mask if is_external else 0
        if m.launch is not None and m.launch.site is None and kind != "total":
            symbol.usual = min(symbol.usual, LARGEST_UNSEEN)
    symbol.derived_from = derived_from
    m.seen.constants |= symbol.mask if kind == "setting" else 0
    return Int(symbol, type_)


def size_of(type_: Type) -> Int:
    is_open = isinstance(type_, types.UnknownType) or (isinstance(type_, types.RealType) and type_.any_dtype)
    size = terms.const(type_.byte_size())
    return GuessedSize(size, UINT64, of=type_) if is_open else Int(size, UINT64)


def note_extents(shape: Shape) -> None:
    for dim in shape.dims:
        dim.is_extent = dim.op != "const"


def tensor(name: str, shape: Shape, element: Type = types.AUTO, dense: bool = False) -> Tensor:
    note_extents(shape)
    return Tensor(name, Cell(shape), Buffer(name, element, shape, dense_if=[terms.TRUE] if dense else []))


def free_tensor(m: State, name: str, rank: int | None = None, element: Type = types.AUTO) -> Tensor:
    dims = tuple(m.symbol(f"{name}.size({axis})", "extent", 1, HUGE, 1) for axis in range(rank or MAX_RANK))
    shape = Shape(terms.const(rank) if rank else m.symbol(f"{name}.dim()", "rank", 1, MAX_RANK, 2), dims)
    m.seen.shapes.update({dim: (name, shape, axis) for axis, dim in enumerate(dims)})
    return tensor(name, shape, element)


def as_int(m: State, value: Value, type_: IntType = UNRESOLVED) -> Int:
    """The value as an integer. `type_` is a hint, for a value of unknown type."""
    if isinstance(value, Int):
        return value
    if isinstance(value, Unknown):
        if value.as_int is None:
            kind: SymbolKind = "scalar" if value.is_input else "external" if value.sized else "opaque"
            kind = "loaded" if value.is_loaded and m.launch is not None and type_ is not UNRESOLVED else kind
            value.as_int = integer(m, value.name, UNRESOLVED, kind, value.derived_from)
            m.seen.constants |= value.as_int.term.mask if value.is_constant and kind == "opaque" else 0
            if value.is_constant and isinstance(value.type, IntType):  # a guess, so its range stays open
                value.as_int = Int(value.as_int.term, value.type)
                m.seen.guessed_ints |= value.as_int.term.mask
            if kind == "opaque" and value.name and not value.undeclared:
                may_be_size(m, value.as_int)
            if isinstance(value.type, types.UnknownType) and value.type not in (types.AUTO, types.VOID):
                m.seen.unresolved_types.add(value.type.name)
        return Int(value.as_int.term, value.as_int.type, value.taints) if value.taints else value.as_int
    if isinstance(value, Real) and value.ratio:
        return Int(terms.binary("/", *value.ratio), UNRESOLVED)
    if isinstance(value, Real) and (whole := reals.integer_part(m, value)).op != "const":
        return Int(terms.binary("min", whole, terms.const(min(type_.maximum, HUGE))), type_)  # it saturates
    return integer(m, "", type_, "opaque")


def may_be_size(m: State, result: Int) -> Int:
    """For a number that the host gets from code that was not read, and not out of other sizes."""
    symbol = result.term
    if isinstance(symbol, Symbol) and symbol.kind == "opaque" and not symbol.derived_from and m.launch is None:
        name = symbol.name.rpartition(".")[2].partition("(")[0]
        m.seen.results |= (
            0 if m.models.is_a("small_counts", name) or m.models.is_a("block_sizes", name) else symbol.mask
        )
    return result


def take_as_size(m: State, count: Term) -> None:
    """Whatever it is called, a number that alone sizes a grid or a buffer is a size."""
    if not count.mask & m.seen.results & ~m.seen.constants:
        return
    is_shallow = count.height < _DEEPEST_SIZE
    if count.op == "select":
        for option in count.args[1:] if is_shallow else ():
            take_as_size(m, option)
    elif count.mask & m.seen.sizes & ~m.seen.constants:
        for choice in (part for part in terms.parts(count) if part.op == "select"):
            if any(option.mask & m.seen.sizes for option in choice.args[1:]):  # what can replace a size is one
                take_as_size(m, next((option for option in choice.args[1:] if not option.args), terms.ZERO))
    elif isinstance(count, Symbol):
        count.kind, count.default = "external", 1
        count.usual = min(count.high, m.models.limits(count.name).usual or HUGE)
        m.seen.external |= count.mask
        m.seen.sizes |= count.mask
    elif count.op in ("/", "-", ">>", "<<", "estimate"):
        take_as_size(m, count.args[0])
    elif count.op in ("+", "min", "max") and is_shallow:
        take_as_size(m, next(arg for arg in count.args if arg.mask & m.seen.results))
    elif count.op == "*" and is_shallow:
        for factor in count.args:
            take_as_size(m, factor)


def may_equal(m: State, result: Term, size: Term) -> None:
    """What code that was not read returns, and the host expects to be a certain size, can be as large as that."""
    is_a_result = isinstance(result, Symbol) and (result.mask & m.seen.results or result.name.endswith(")"))
    if isinstance(result, Symbol) and is_a_result and result.kind == "opaque" and size.mask & m.seen.sizes:
        result.usual = result.usual if result.mask & m.seen.constants else result.high


def note_constant(m: State, value: Value) -> None:
    """The language demands that the value be known when the code is compiled."""
    if isinstance(value, Unknown):
        value.is_constant = True
        value = value.as_int or value
    if isinstance(value, Int) and value.term.mask:
        m.seen.constants |= sum(s.mask for s in m.seen.symbols_in(value.term.mask) if s.kind == "opaque")


def as_tensor(m: State, value: Value, name: str = "") -> Tensor:
    if isinstance(value, Tensor):
        return value
    if not isinstance(value, Unknown):
        return free_tensor(m, name)
    if value.as_tensor is None:
        # Most functions of a tensor give one no larger, so for the search the checks on that one carry over.
        name = name or value.name
        value.as_tensor = tensor(name, shapes.guessed(shape_of(value.like))) if value.like else free_tensor(m, name)
        m.seen.external |= 0 if value.like or value.is_input else size_mask(value.as_tensor)
    return value.as_tensor


def truth(m: State, value: Value) -> Term:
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
