"""Which calls are worth following. The rest cost time, and seldom hold a size or a check."""

from __future__ import annotations

import re

from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine import cpp_types
from kscan.cpp.machine.cpp_types import RecordType
from kscan.cpp.machine.cpp_values import Argument, Routine, Routines
from kscan.cpp.machine.machine import Machine
from kscan.symbolic import budgets, hazards, inputs, types
from kscan.symbolic.types import RealType, Type
from kscan.symbolic.values import Int, Items, Object, Pack, Pointer, Real, Unknown, Value

_SHORT = 500
_CHECKS = re.compile(r"(?i)check|assert|throw|enforce|error|valid|expect|abort")


def result_type(m: Machine, routine: Routine) -> Type:
    if routine.function.result is None or routine.function.template:
        return types.AUTO
    with m.within(routine.scope):
        return m.resolve_type(routine.function.result)


def _addresses(m: Machine, function: ir.Function) -> bool:
    if function not in m.task.addresses_memory:
        found = ir.walk(function.body) if function.body else []
        m.task.addresses_memory[function] = any(
            isinstance(node, (ir.Index, ir.Launch)) or (isinstance(node, ir.Unary) and node.op == "*") for node in found
        )
    return m.task.addresses_memory[function]


def holds_code_of_file(m: Machine, value: Type | Value) -> bool:
    """Whether a lambda, functor or function from the scanned file goes along, and could index memory."""
    if isinstance(value, Routines):
        return any(holds_code_of_file(m, option) for option in value.options)
    if isinstance(value, Routine):
        return value.function in m.task.relevant or (value.scope.unit is m.task.unit and _addresses(m, value.function))
    if isinstance(value, Pack):
        return any(holds_code_of_file(m, inner) for inner in value.values)
    record = value.type if isinstance(value, Object) else value
    if not isinstance(record, RecordType) or record.scope.unit is not m.task.unit:
        return False
    return any(isinstance(member, ir.Function) and _addresses(m, member) for member in record.node.members)


def reaches_file(m: Machine, routine: Routine, args: list[Argument]) -> bool:
    return (
        routine.scope.unit is m.task.unit
        or m.is_whole
        or routine.function in m.task.relevant
        or any(holds_code_of_file(m, value) for value in (*routine.template_arguments, *(a.value for a in args)))
    )


def hands_over_a_new_kernel(m: Machine, args: list[Argument]) -> bool:
    """A shared launcher is worth another visit for each kernel that it is given and that leads to the scanned file."""
    named = (argument.value.name for argument in args if isinstance(argument.value, Routines))
    kernels = (item for name in named for item in m.task.relevant_by_name.get(name, ()))
    return any(
        isinstance(k.node, ir.Function) and k.node.kind == "kernel" and k.node not in m.task.launched for k in kernels
    )


def worth_following(m: Machine, routine: Routine, args: list[Argument]) -> bool:
    """For a helper in another file: it may compute a size or make a check."""
    function = routine.function
    if not function.name:
        return True
    longest = budgets.HOST_HELPER_CHARACTERS if m.launch is None else budgets.DEVICE_HELPER_CHARACTERS
    is_arithmetic = function.hi - function.lo < _SHORT and args and all(isinstance(a.value, Int) for a in args)
    if m.foreign_depth >= budgets.FOREIGN_CALL_DEPTH + 2 * bool(is_arithmetic) or function.hi - function.lo > longest:
        return False
    checks = m.launch is None and routine.scope.unit.tests_for_32_bits(function.lo, function.hi)
    if checks and any(inputs.size_mask(a.value) for a in args):
        return True
    if routine.scope.unit.launches_in(function.lo, function.hi):
        return False
    if any(isinstance(argument.value, Routine) for argument in args):
        return False
    if m.launch is not None:
        if any(isinstance(a.value, Int) and hazards.suspects(a.value.taints) for a in args) and any(
            isinstance(a.value, Pointer) for a in args
        ):
            return True  # to see whether the suspect becomes an address
        sized = routine.this is not None or not args or any(isinstance(a.value, (Int, Object)) for a in args)
        result = result_type(m, routine)
        if len(args) in (1, 2) and all(isinstance(a.value, Real) for a in args):
            return function.hi - function.lo < _SHORT  # it may round or clamp
        if isinstance(result, RealType):  # a coordinate, if a size goes into it
            return any(isinstance(a.value, Int) and a.value.term.mask & m.seen.sizes for a in args)
        return sized and (result != types.VOID or routine.this is not None)
    if args and all(isinstance(argument.value, (Real, Unknown)) for argument in args):
        return False
    if function.hi - function.lo < _SHORT or routine.this is not None:
        return True
    result = result_type(m, routine)
    if result == types.VOID:
        text = routine.scope.unit.code[function.lo : function.hi]
        writes = any(p.type.pointers or (p.type.reference and not p.type.constant) for p in function.parameters)
        return writes or _CHECKS.search(text) is not None
    sized = any(inputs.size_mask(argument.value) or isinstance(argument.value, (Object, Items)) for argument in args)
    return sized and (result != cpp_types.TENSOR or function.hi - function.lo < 3 * _SHORT)
