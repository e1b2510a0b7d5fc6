"""The machine with all its parts plugged in."""

from __future__ import annotations

from kscan.cpp.evaluate import calls
from kscan.cpp.ir import nodes as ir
from kscan.cpp.library import unfollowed
from kscan.cpp.machine.cpp_values import Place
from kscan.cpp.machine.machine import Machine
from kscan.cpp.objects import access, construct
from kscan.cpp.resolve import names
from kscan.cpp.run import expressions, launches, loops, statements
from kscan.symbolic.values import Cell, Int, Value

_HANDLERS = expressions.HANDLERS | statements.HANDLERS | loops.HANDLERS | launches.HANDLERS | calls.HANDLERS


class Evaluator(Machine):
    lookup = names.lookup
    resolve_type = names.resolve_type
    call = calls.call
    construct = construct.construct
    call_unfollowed = unfollowed.call

    def locate(self, node: ir.Node) -> Place | None:
        return _HANDLERS[type(node)](self, node)

    def evaluate(self, node: ir.Node) -> Value:
        place = _HANDLERS[type(node)](self, node)
        if type(place) is Cell and place.value is not None:
            return place.value
        return place if type(place) is Int else access.read(self, place)
