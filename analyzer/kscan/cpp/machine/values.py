"""What an expression can evaluate to, and where values are kept."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec import Struct

from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine.types import AUTO, RecordType, Type
from kscan.symbolic import terms
from kscan.symbolic.integers import IntType
from kscan.symbolic.terms import SymbolKind, Term

if TYPE_CHECKING:
    from kscan.cpp.index.units import Definition, Unit
    from kscan.symbolic.observations import Location, Taint


class Int(Struct, eq=False):
    """`term` is the true value, as if nothing ever wrapped. `taints` are the wraps it may have been through."""

    term: Term
    type: IntType
    taints: tuple[Taint, ...] = ()
    declared: Location | None = None  # the declaration that gave it its type


class Real(Struct, eq=False):
    type: Type = AUTO
    ratio: tuple[Term, Term] | None = None  # for sizes that pass through floating point
    origin: Real | None = None  # the same number in another type
    exact_in: Type | None = None  # it was loaded from, or rounded to, this type
    absolute_of: Real | None = None
    rounded_from: Real | None = None
    options: tuple[tuple[Term, Real], ...] = ()  # what it is on each of the paths that were joined


class Shape(Struct, eq=False):
    rank: Term
    dims: tuple[Term, ...]  # those past the rank do not count
    total: Term | None = None  # the element count, if it is known more directly
    channels_last: Term = terms.FALSE  # the condition under which axis 1 is innermost in memory

    @property
    def numel(self) -> Term:
        return self.total or terms.extents(terms.ZERO, self.rank, self.dims)


class Buffer(Struct, eq=False):
    name: str
    element: Type = AUTO
    shape: Shape | None = None  # None: a raw pointer, as long as it needs to be
    local: bool = False  # shared, private or host memory
    written: bool = False
    loads: dict[Term, Value] = {}


class Pointer(Struct, eq=False):
    buffer: Buffer
    element: Type
    offset: Term = terms.ZERO  # in bytes
    taints: tuple[Taint, ...] = ()


class Tensor(Struct, eq=False):
    name: str
    shape: Cell  # holds a Shape, which `resize_` replaces
    buffer: Buffer
    index_type: IntType | None = None  # set for an accessor
    results: dict[tuple[object, ...], Value] = {}  # of methods that no model describes, by name and arguments


class Sizes(Struct, eq=False):
    """A stretch of a tensor's sizes or strides, or an iterator at its start."""

    shape: Shape
    start: Term
    stop: Term
    stride_unit: int = 0  # 0 for sizes


class Items(Struct, eq=False):
    """An array, vector or tuple. The cell under None stands for the elements at unknown positions."""

    element: Type
    length: Cell
    cells: dict[int | None, Cell]
    make: Callable[[int | None], Value]  # gives an element that was never written


class Object(Struct, eq=False):
    """A struct, or a pointer to one. Fields come into being when they are first used."""

    type: Type
    name: str
    unset_kind: SymbolKind = "opaque"  # of the integers in fields that the code did not set: free ones, for an input
    fields: dict[str, Cell] = {}
    unset: dict[str, Value] = {}  # shared between copies

    @property
    def is_input(self) -> bool:
        return self.unset_kind != "opaque"


class Unknown(Struct, eq=False):
    """A value whose type is not known. It turns into whatever the code uses it as."""

    name: str
    is_input: bool = False
    derived_from: int = 0  # the mask of the sizes that went into it
    like: Tensor | None = None  # the first tensor that went into it
    type: Type = AUTO
    undeclared: bool = False  # a name from outside the tree
    sized: bool = False  # it comes from an accessor that, by its name, gives a size
    # What the code has used it as, so that each later use meets the same value.
    as_int: Int | None = None
    as_enum: Int | None = None
    as_tensor: Tensor | None = None
    as_pointer: Value | None = None
    as_object: Object | None = None
    members: dict[str | int | None, Cell] = {}  # fields by name, and elements by position
    results: dict[str, Value] = {}  # of its methods

    @property
    def is_used(self) -> bool:
        views = self.as_int or self.as_enum or self.as_tensor or self.as_pointer or self.as_object
        return bool(views or self.members or self.results)


class Reference(Struct, eq=False):
    cell: Cell
    within: Items | None = None  # set for an iterator


class Routine(Struct, eq=False):
    """A function or lambda, with the scope that its body sees."""

    function: ir.Function
    scope: Scope
    definition: Definition | None = None  # the top-level declaration that holds it
    template_arguments: tuple[Type | Value, ...] = ()
    this: Value | None = None
    is_stub: bool = False  # called through a dispatch stub, whose first argument is the device


class Routines(Struct, eq=False):
    """Overloads, of which a call picks one; or the values of a function pointer, which are all called."""

    name: str
    options: tuple[Routine | Routines, ...]
    conditions: tuple[Term, ...] = ()  # empty for overloads


class Pack(Struct, eq=False):
    values: tuple[Value, ...]


Value = Int | Real | Shape | Pointer | Tensor | Sizes | Items | Object | Unknown | Reference | Routine | Routines | Pack


class Cell(Struct, eq=False):
    value: Value | None
    type: Type = AUTO
    declared: Location | None = None
    depth: int = 0  # of the call whose local it is
    position: Term | None = None  # of an element that a loop fills: the iteration number that its value is written in
    within: Items | None = None  # set if it is only a view of such an element, at a position that the input decides


class Memory(Struct, eq=False):
    """The place that a pointer points at."""

    pointer: Pointer
    node: ir.Node


Place = Cell | Memory | Value
Meaning = Cell | Type | Value  # of a name
Arguments = tuple[Type | Value, ...]  # of a template


class Argument(Struct, eq=False):
    node: ir.Node
    value: Value
    cell: Cell | None = None


class Scope(Struct, eq=False):
    parent: Scope | None
    unit: Unit
    namespace: tuple[str, ...]
    function: ir.Function | None = None  # the enclosing named function
    record: RecordType | None = None
    this: Value | None = None
    names: dict[str, Cell | Type] = {}

    def inner(self) -> Scope:
        return Scope(self, self.unit, self.namespace, self.function)
