"""Calls into GPU libraries, which work through as many elements as their integer arguments say."""

from __future__ import annotations

from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine import convert
from kscan.cpp.machine.cpp_values import Argument
from kscan.cpp.machine.machine import Machine
from kscan.cpp.objects import access
from kscan.models import CountedCall
from kscan.symbolic import hazards
from kscan.symbolic.integers import INT32
from kscan.symbolic.values import Int, Items, Value


def call(m: Machine, node: ir.Call, name: str, model: CountedCall) -> Value:
    args = []
    for position, argument in enumerate(access.arguments(m, node.arguments)):
        if isinstance(argument.value, Int) and model.takes_int(position):
            argument = Argument(argument.node, convert.convert(m, argument.value, INT32, argument.node))
        if isinstance(argument.value, (Int, Items)):
            hazards.escape(m, argument.value, "argument", argument.node, name)
        args.append(argument)
    return m.call_unfollowed(name, args, node)
