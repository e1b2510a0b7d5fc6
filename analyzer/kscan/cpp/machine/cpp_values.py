"""The values that only C++ has: functions, with the scopes that they see."""

from __future__ import annotations

from msgspec import Struct

from kscan.cpp.index.units import Definition, Unit
from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine.cpp_types import RecordType
from kscan.symbolic.terms import Term
from kscan.symbolic.types import Type
from kscan.symbolic.values import Cell, Pointer, Value

_MOST_TARGETS = 8  # of one function pointer


class Callee(Value):
    def joined(self, condition: Term, other: Value) -> Value | None:
        if not isinstance(self, (Routine, Routines)) or not isinstance(other, (Routine, Routines)):
            return None
        rest, count = other, 0
        while isinstance(rest, Routines) and rest.conditions:
            rest, count = rest.options[1], count + 1
        return Routines("", (self, other), (condition,)) if count < _MOST_TARGETS else other


class Routine(Callee):
    """A function or lambda, with the scope that its body sees."""

    function: ir.Function
    scope: Scope
    definition: Definition | None = None  # the top-level declaration that holds it
    template_arguments: tuple[Type | Value, ...] = ()
    this: Value | None = None
    is_stub: bool = False  # called through a dispatch stub, whose first argument is the device


class Routines(Callee):
    """Overloads, of which a call picks one; or the values of a function pointer, which are all called."""

    name: str
    options: tuple[Routine | Routines, ...]
    conditions: tuple[Term, ...] = ()  # empty for overloads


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
