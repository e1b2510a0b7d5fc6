"""What an expression can evaluate to, and where values are kept."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec import Struct

from kscan.symbolic import terms
from kscan.symbolic.integers import IntType
from kscan.symbolic.terms import SymbolKind, Term
from kscan.symbolic.types import AUTO, Type

if TYPE_CHECKING:
    from kscan.symbolic.locations import Location
    from kscan.symbolic.observations import Taint


class Value(Struct, eq=False):
    """A language adds values of its own, such as functions, as subclasses."""

    def joined(self, condition: Term, other: Value) -> Value | None:
        """For such a value: this one where the condition holds, else the other. None if they do not combine."""
        return None


class Int(Value):
    """`term` is the true value, as if nothing ever wrapped. `taints` are the wraps it may have been through."""

    term: Term
    type: IntType
    taints: tuple[Taint, ...] = ()
    declared: Location | None = None  # the declaration that gave it its type


class GuessedSize(Int):
    """Of an element whose type the input decides."""

    of: Type = AUTO


class Real(Value):
    type: Type = AUTO
    ratio: tuple[Term, Term] | None = None  # for sizes that pass through floating point
    origin: Real | None = None  # the same number in another type
    exact_in: Type | None = None  # it was loaded from, or rounded to, this type
    absolute_of: Real | None = None
    rounded_from: Real | None = None
    options: tuple[tuple[Term, Real], ...] = ()  # what it is on each of the paths that were joined
    made_of: tuple[str, tuple[Real | Term, ...]] | None = None  # an operator that gives its integer part from others
    integer_part: Term | None = None  # once it is asked for
    grown_at: Location | None = None  # a sum or product of unknown types, which is an integer after all if it indexes


class Shape(Value):
    rank: Term
    dims: tuple[Term, ...]  # those past the rank do not count
    total: Term | None = None  # the element count, if it is known more directly
    channels_last: Term = terms.FALSE  # the condition under which `inner_axis`, not the last, is innermost in memory
    inner_axis: Term = terms.ONE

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
    last_stored: Int | None = None  # in local memory
    dense_if: list[Term] = []  # conditions under which it spans no more memory than its elements do
    small_if: list[Term] = []  # and under which it spans fewer than 2^31 bytes
    strides: dict[Term, Term] = {}  # the estimates that stand for its strides, by the strides of a dense tensor
    # For some of its strides, the condition that the kernel covers a fair part of what they step over.
    row_widths: dict[Term, Term] = {}


class Pointer(Value):
    buffer: Buffer
    element: Type
    offset: Term = terms.ZERO  # in bytes
    taints: tuple[Taint, ...] = ()
    ambiguous: bool = False  # it may point outside the buffer, as into another one on another path


class Tensor(Value):
    name: str
    shape: Cell  # holds a Shape, which `resize_` replaces
    buffer: Buffer
    index_type: IntType | None = None  # set for an accessor
    results: dict[tuple[object, ...], Value] = {}  # of methods that no model describes, by name and arguments


class Sizes(Value):
    """A stretch of a tensor's sizes or strides, or an iterator at its start."""

    shape: Shape
    start: Term
    stop: Term
    stride_unit: int = 0  # 0 for sizes
    buffer: Buffer | None = None  # whose strides these are


class Items(Value):
    """An array, vector or tuple. The cell under None stands for the elements at unknown positions."""

    element: Type
    length: Cell
    cells: dict[int | None, Cell]
    make: Callable[[int | None], Value]  # gives an element that was never written


class Object(Value):
    """A struct, or a pointer to one. Fields come into being when they are first used."""

    type: Type
    name: str
    unset_kind: SymbolKind = "opaque"  # of the integers in fields that the code did not set: free ones, for an input
    fields: dict[str, Cell] = {}
    unset: dict[str, Value] = {}  # shared between copies

    @property
    def is_input(self) -> bool:
        return self.unset_kind != "opaque"


class Unknown(Value):
    """A value whose type is not known. It turns into whatever the code uses it as."""

    name: str
    is_input: bool = False
    derived_from: int = 0  # the mask of the sizes that went into it
    like: Tensor | None = None  # the first tensor that went into it
    type: Type = AUTO
    undeclared: bool = False  # a name from outside the tree
    is_constant: bool = False  # at compile time
    is_loaded: bool = False  # from device memory
    sized: bool = False  # it comes from an accessor that, by its name, gives a size
    indexes_with: tuple[Int, ...] = ()  # it was made from a buffer and these integers, as a view is
    taints: tuple[Taint, ...] = ()  # of the numbers that went into it, as into a helper that rounds up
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


class Reference(Value):
    cell: Cell
    within: Items | None = None  # set for an iterator


class Pack(Value):
    values: tuple[Value, ...]


class Cell(Struct, eq=False):
    value: Value | None
    type: Type = AUTO
    declared: Location | None = None
    depth: int = 0  # of the call whose local it is
    position: Term | None = None  # of an element that a loop fills: the iteration number that its value is written in
    among: Items | None = None  # set if it stands for all the elements at unknown positions
    within: Items | None = None  # set if it is only a view of such an element, at a position that the input decides


def shape_of(tensor: Tensor) -> Shape:
    assert isinstance(tensor.shape.value, Shape)
    return tensor.shape.value
