"""`min` and `max`: their value, the amax that they may take, and the overload that they meet under HIP."""

from __future__ import annotations

import re

from kscan.cpp.index.units import Unit
from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine import convert
from kscan.cpp.machine.cpp_values import Argument
from kscan.cpp.machine.machine import Machine
from kscan.cpp.objects import access
from kscan.cpp.resolve import templates
from kscan.project.root import GPU_SUFFIXES
from kscan.symbolic import hazards, inputs, terms, types
from kscan.symbolic.integers import INT32, common_type
from kscan.symbolic.observations import Sighting, Taint
from kscan.symbolic.values import Int, Items, Real, Tensor, Unknown, Value

_REWRITTEN_BY_HIPIFY = re.compile(r"(?<![\w:])std::(min|max)\(")
_BARE = re.compile(r"(?:::)?(min|max)\s*\(")


def note_maximum(m: Machine, values: list[Value], node: ir.Node) -> None:
    for value in values:
        if isinstance(value, Real) and value.absolute_of is not None and m.launch is not None and not m.quiet:
            m.seen.maxima.append(Sighting(value.absolute_of, m.site(node), m.path, m.activation))


def extreme(m: Machine, op: str, args: list[Argument], node: ir.Call) -> Value:
    if len(args) == 1 and isinstance(listed := args[0].value, Items):
        args = [Argument(args[0].node, access.read(m, cell)) for cell in listed.cells.values()]
    values = [argument.value for argument in args]
    explicit = templates.explicit_type(m, node)
    if not values or isinstance(values[0], Tensor):
        return Unknown("")
    reals = [value for value in values if isinstance(value, Real)]
    if op == "max":
        note_maximum(m, values, node)
    if reals and not any(isinstance(value, Int) for value in values):
        if explicit is None and len(values) == 2 and isinstance(reals[0].type, types.RealType):
            _suspect_overload(m, node, terms.ZERO, ())
        return Real(reals[0].type, made_of=(op, tuple(reals)) if len(reals) == 2 else None)
    numbers = [inputs.as_int(m, convert.convert(m, a.value, explicit, a.node) if explicit else a.value) for a in args]
    term, type_ = numbers[0].term, numbers[0].type
    for number in numbers[1:]:
        term, type_ = terms.binary(op, term, number.term), common_type(type_, number.type)
    taints = tuple(Taint(taint.hazard, False) for number in numbers for taint in number.taints)
    if explicit is None and len(node.arguments) == 2:
        wide = [number.term for number in numbers if number.type is not INT32 and number.type.bits in (32, 64)]
        largest = terms.binary("max", wide[0], wide[-1]) if wide else terms.ZERO
        if largest.high > INT32.maximum:
            _suspect_overload(m, node, largest, tuple(numbers))
    return Int(term, type_, taints)


def _suspect_overload(m: Machine, node: ir.Call, largest: terms.Term, operands: tuple[Int, ...]) -> None:
    """On the host, HIP has `min` and `max` for `int` alone."""
    on_host = m.launch is None and m.frame is not None and m.frame.routine.function.kind == "host"
    callee = node.callee
    if not on_host or not isinstance(callee, ir.Name) or callee.parts[:-1] not in ((), ("std",)):
        return
    if m.in_scanned_file and callee.parts[-1] in ("min", "max") and _meets_hips_overload(m.scope.unit, node):
        hazards.suspect(m, "minmax", m.site(node), largest, INT32, operands)


def _meets_hips_overload(unit: Unit, node: ir.Call) -> bool:
    index, text = unit.index, unit.source.text
    if any(index.defines.get(name, "0") != "0" for name in index.models.tables.names["min_max_cures"]):
        return False
    if _REWRITTEN_BY_HIPIFY.match(text, node.lo):
        return index.is_hipified(unit.path)
    compiled_as_hip = unit.path.endswith(GPU_SUFFIXES) or index.project.mentions(unit.path, b"__global__")
    return compiled_as_hip and _BARE.match(text, node.lo) is not None
