"""What an expression can evaluate to, and where values are kept."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from kscan.arith import terms
from kscan.arith.integers import IntType
from kscan.arith.terms import Term
from kscan.evaluate.types import AUTO, RecordType, Type
from kscan.ir import nodes as ir

if TYPE_CHECKING:
    from kscan.evaluate.observations import Site, Taint
    from kscan.project.units import Definition, Unit


@dataclass(eq=False, slots=True)
class Int:
    """`term` is the true value, as if nothing ever wrapped. `taints` are the wraps it may have been through."""

    term: Term
    type: IntType
    taints: tuple[Taint, ...] = ()
    declared: Site | None = None  # the declaration that gave it its type


@dataclass(eq=False, slots=True)
class Real:
    type: Type = AUTO
    ratio: tuple[Term, Term] | None = None  # for sizes that pass through floating point
    origin: Real | None = None  # the same number in another type
    exact_in: Type | None = None  # it was loaded from, or rounded to, this type
    absolute_of: Real | None = None
    rounded_from: Real | None = None
    options: tuple[tuple[Term, Real], ...] = ()  # what it is on each of the paths that were joined


@dataclass(eq=False, slots=True)
class Shape:
    rank: Term
    dims: tuple[Term, ...]  # those past the rank do not count
    total: Term | None = None  # the element count, if it is known more directly

    @property
    def numel(self) -> Term:
        return self.total or terms.extents(terms.ZERO, self.rank, self.dims)


@dataclass(eq=False, slots=True)
class Buffer:
    name: str
    element: Type = AUTO
    shape: Shape | None = None  # None: a raw pointer, as long as it needs to be
    local: bool = False  # shared, private or host memory
    written: bool = False
    loads: dict[Term, Value] = field(default_factory=dict)


@dataclass(eq=False, slots=True)
class Pointer:
    buffer: Buffer
    element: Type
    offset: Term = terms.ZERO  # in bytes
    taints: tuple[Taint, ...] = ()


@dataclass(eq=False, slots=True)
class Tensor:
    name: str
    shape: Cell  # holds a Shape, which `resize_` replaces
    buffer: Buffer
    index_type: IntType | None = None  # set for an accessor
    extras: dict[str | tuple[object, ...], Value] = field(default_factory=dict)


@dataclass(eq=False, slots=True)
class Sizes:
    """A stretch of a tensor's sizes or strides, or an iterator at its start."""

    shape: Shape
    start: Term
    stop: Term
    stride_unit: int = 0  # 0 for sizes


@dataclass(eq=False, slots=True)
class Items:
    """An array, vector or tuple. The cell under None stands for the elements at unknown positions."""

    element: Type
    length: Cell
    cells: dict[int | None, Cell]
    make: Callable[[int | None], Value]  # gives an element that was never written


@dataclass(eq=False, slots=True)
class Object:
    """A struct, or a pointer to one. Fields come into being when they are first used."""

    type: Type
    name: str
    given: bool  # an input, so that its unset fields are free
    fields: dict[str, Cell] = field(default_factory=dict)
    unset: dict[str, Value] = field(default_factory=dict)  # shared between copies
    stranger: bool = False  # it came out of a call that was not followed


@dataclass(eq=False, slots=True)
class Unknown:
    name: str
    given: bool = False
    about: int = 0  # the mask of the sizes that went into it
    like: Tensor | None = None  # the first tensor that went into it
    type: Type = AUTO
    undeclared: bool = False  # a name from outside the tree
    parts: dict[object, Value | Cell] = field(default_factory=dict)


@dataclass(eq=False, slots=True)
class Reference:
    cell: Cell
    within: Items | None = None  # set for an iterator


@dataclass(eq=False, slots=True)
class Routine:
    """A function or lambda, with the scope that its body sees."""

    function: ir.Function
    scope: Scope
    definition: Definition | None = None  # the top-level declaration that holds it
    template_arguments: tuple[Type | Value, ...] = ()
    this: Value | None = None


@dataclass(eq=False, slots=True)
class Routines:
    """Overloads, of which a call picks one; or the values of a function pointer, which are all called."""

    name: str
    options: tuple[Routine | Routines, ...]
    conditions: tuple[Term, ...] = ()  # empty for overloads


@dataclass(eq=False, slots=True)
class Pack:
    values: tuple[Value, ...]


Value = Int | Real | Shape | Pointer | Tensor | Sizes | Items | Object | Unknown | Reference | Routine | Routines | Pack


@dataclass(eq=False, slots=True)
class Cell:
    value: Value | None
    type: Type = AUTO
    declared: Site | None = None
    depth: int = 0  # of the call whose local it is


@dataclass(eq=False, slots=True)
class Memory:
    """The place that a pointer points at."""

    pointer: Pointer
    node: ir.Node


Place = Cell | Memory | Value
Meaning = Cell | Type | Value  # of a name
Arguments = tuple[Type | Value, ...]  # of a template


@dataclass(eq=False, slots=True)
class Argument:
    node: ir.Node
    value: Value
    cell: Cell | None = None


@dataclass(eq=False, slots=True)
class Scope:
    parent: Scope | None
    unit: Unit
    namespace: tuple[str, ...]
    function: ir.Function | None = None  # the enclosing named function
    record: RecordType | None = None
    this: Value | None = None
    names: dict[str, Cell | Type] = field(default_factory=dict)

    def inner(self) -> Scope:
        return Scope(self, self.unit, self.namespace, self.function)
