"""The machine with all its parts plugged in."""

from __future__ import annotations

from kscan.cpp.evaluate import calls
from kscan.cpp.ir import nodes as ir
from kscan.cpp.library import unfollowed
from kscan.cpp.machine.cpp_values import Argument, Meaning, Place
from kscan.cpp.machine.machine import Machine
from kscan.cpp.objects import access, construct
from kscan.cpp.resolve import names
from kscan.cpp.run import expressions, launches, loops, statements
from kscan.symbolic import budgets
from kscan.symbolic.locations import Location
from kscan.symbolic.state import OutOfSteps
from kscan.symbolic.types import Type
from kscan.symbolic.values import Cell, Int, Value

_HANDLERS = expressions.HANDLERS | statements.HANDLERS | loops.HANDLERS | launches.HANDLERS | calls.HANDLERS


class Evaluator(Machine):
    def lookup(self, name: ir.Name, want_type: bool = False) -> Meaning | None:
        return names.lookup(self, name, want_type)

    def resolve_type(self, node: ir.TypeName) -> Type:
        return names.resolve_type(self, node)

    def call(self, callee: Value, args: list[Argument], node: ir.Node) -> Value:
        return calls.call(self, callee, args, node)

    def construct(self, type_: Type, arguments: list[Argument], node: ir.Node, target: Location | None) -> Value:
        return construct.construct(self, type_, arguments, node, target)

    def call_unfollowed(self, name: str, args: list[Argument], node: ir.Node) -> Value:
        return unfollowed.call(self, name, args, node)

    def locate(self, node: ir.Node) -> Place | None:
        if self.nesting >= budgets.NESTING:
            raise OutOfSteps
        self.nesting += 1
        place = _HANDLERS[type(node)](self, node)
        self.nesting -= 1
        return place

    def evaluate(self, node: ir.Node) -> Value:
        place = self.locate(node)
        if type(place) is Cell and place.value is not None:
            return place.value
        return place if type(place) is Int else access.read(self, place)
