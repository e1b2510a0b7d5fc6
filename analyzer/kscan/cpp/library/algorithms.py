"""Library loops that call a device lambda with each number of a range, as Thrust's do with counting iterators."""

from __future__ import annotations

from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine.cpp_values import Argument, Routine
from kscan.cpp.machine.machine import Machine
from kscan.cpp.run import launches
from kscan.symbolic import inputs, terms
from kscan.symbolic.values import Int


def count_through(m: Machine, name: str, args: list[Argument], node: ir.Node) -> Routine | None:
    """Returns the lambda, if it was run. A counting iterator is evaluated as the number that it stands at."""
    if m.launch is not None or m.quiet or len(args) < 3 or not m.models.is_a("range_loops", name):
        return None
    routine = next((argument.value for argument in args if isinstance(argument.value, Routine)), None)
    start = next((position for position in (0, 1) if isinstance(args[position].value, Int)), None)
    if start is None or routine is None or not (m.is_whole or routine.scope.unit is m.task.unit):
        return None
    if routine.function.kind == "host" or len(routine.function.parameters) != 1:
        return None
    first, second = (inputs.as_int(m, argument.value) for argument in args[start : start + 2])
    count = second.term if m.models.is_a("by_length", name) else terms.sub(second.term, first.term)
    number = Int(terms.add(first.term, terms.below(count)), first.type)
    launches.run_in_library_kernel(m, routine, [Argument(node, number)])
    return routine
