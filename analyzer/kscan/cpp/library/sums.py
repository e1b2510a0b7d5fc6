"""Scans and reductions of device data. Thrust adds in the type of the initial value, or else in that of the input."""

from __future__ import annotations

from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine import convert
from kscan.cpp.machine.cpp_values import Argument
from kscan.cpp.machine.machine import Machine
from kscan.cpp.resolve import names, templates
from kscan.symbolic import hazards, inputs
from kscan.symbolic.integers import INT64, IntType
from kscan.symbolic.types import UnknownType
from kscan.symbolic.values import Int, Pointer


def note(m: Machine, name: str, args: list[Argument], node: ir.Node, in_device_library: bool) -> None:
    """Such a call is a site. It is a suspect if it adds in 32 bits what the code around it keeps in 64."""
    if m.launch is not None or len(args) < 3:
        return
    seeds = [a.value.type for a in args[2:] if isinstance(a.value, Int) and a.value.term.op == "const"]
    is_seeded = in_device_library and m.models.is_a("seeded_sums", name) and any(seed.bits != 64 for seed in seeds)
    if not (is_seeded or m.models.is_a("device_sums", name)):
        return
    elements = [_element(m, argument) for argument in args]
    first = next(filter(None, elements[:2]), None)
    adds_in = seeds[-1] if seeds else first if m.models.is_a("plain_sums", name) else None
    is_thrusts = in_device_library and name.islower() and "by_key" not in name
    if is_thrusts and adds_in and adds_in.bits == 32 and any(type_ and type_.bits == 64 for type_ in elements):
        total = convert.convert(m, inputs.integer(m, "the sum", INT64, "total"), adds_in, node)
        for taint in getattr(total, "taints", ()):
            taint.hazard.inside_call = True
        hazards.escape(m, total, "stored", node, name)
    else:
        hazards.hand_over_unseen(m, node, name)


def _element(m: Machine, iterator: Argument) -> IntType | None:
    """Of a pointer, or of the container or smart pointer that an expression such as `x.begin() + 1` starts from."""
    value, node = iterator.value, iterator.node
    if isinstance(value, Pointer):
        return value.element if isinstance(value.element, IntType) else None
    while isinstance(node, (ir.Binary, ir.Call, ir.Member)):
        node = node.left if isinstance(node, ir.Binary) else node.callee if isinstance(node, ir.Call) else node.owner
    cell = names.local(m, node.parts[0]) if isinstance(node, ir.Name) else None
    variable = cell.declared.node if cell and cell.declared and isinstance(cell.type, UnknownType) else None
    if not isinstance(variable, ir.Variable) or not isinstance(declared := variable.type.base, ir.Name):
        return None
    found = next(iter(templates.template_arguments(m, declared.arguments[-1])), None)
    return found if isinstance(found, IntType) else None
