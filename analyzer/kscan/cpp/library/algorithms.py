"""Library loops that call a device lambda with each number of a range, as Thrust's do with counting iterators."""

from __future__ import annotations

from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine.cpp_values import Argument, Routine
from kscan.cpp.machine.machine import Machine
from kscan.cpp.run import launches
from kscan.symbolic import inputs, terms
from kscan.symbolic.integers import UNRESOLVED, IntType
from kscan.symbolic.values import Int


def count_through(m: Machine, name: str, args: list[Argument], node: ir.Node) -> Routine | None:
    """Returns the lambda, if it was run. A counting iterator is evaluated as the number that it stands at."""
    routine = next((argument.value for argument in args if isinstance(argument.value, Routine)), None)
    if m.launch is not None or m.quiet or routine is None or not (m.is_whole or routine.scope.unit is m.task.unit):
        return None
    if routine.function.kind == "host" or len(routine.function.parameters) != 1:
        return None
    number = None
    if m.models.is_a("range_loops", name):
        number = _in_range(m, name, args)
    elif m.models.is_a("numbering_loops", name):
        number = _from_zero(m, routine, args)
    if number is None:
        return None
    launches.run_in_library_kernel(m, routine, [Argument(node, number)])
    return routine


def _in_range(m: Machine, name: str, args: list[Argument]) -> Int | None:
    start = next((position for position in (0, 1) if len(args) > 2 and isinstance(args[position].value, Int)), None)
    if start is None:
        return None
    first, second = (inputs.as_int(m, argument.value) for argument in args[start : start + 2])
    count = second.term if m.models.is_a("by_length", name) else terms.sub(second.term, first.term)
    inputs.take_as_size(m, count)
    return Int(terms.add(first.term, terms.below(count)), first.type)


def _from_zero(m: Machine, routine: Routine, args: list[Argument]) -> Int:
    """Up to the one number that it is given. Otherwise the range is some count of elements."""
    numbers = [argument.value for argument in args if isinstance(argument.value, Int)]
    counts = [number for number in numbers if number.term.mask]
    if len(counts) == 1:
        inputs.take_as_size(m, counts[0].term)
        return Int(terms.below(terms.estimate(counts[0].term, 0, counts[0].type.maximum)), counts[0].type)
    with m.within(routine.scope):
        declared = m.resolve_type(routine.function.parameters[0].type)
    type_ = declared if isinstance(declared, IntType) else numbers[0].type if numbers else UNRESOLVED
    return Int(terms.below(inputs.integer(m, "count", type_, "external").term), type_)
