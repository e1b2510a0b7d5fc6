"""Sums and products of a list, or of the stretch between two of its iterators."""

from __future__ import annotations

from functools import reduce

from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine import convert
from kscan.cpp.machine.cpp_types import LibraryType
from kscan.cpp.machine.cpp_values import Argument, Routine
from kscan.cpp.machine.machine import Machine
from kscan.cpp.objects import lists
from kscan.symbolic import inputs, terms
from kscan.symbolic.integers import INT32, INT64, IntType
from kscan.symbolic.types import Type
from kscan.symbolic.values import Int, Real, Unknown, Value


def fold(m: Machine, meaning: str, args: list[Argument]) -> Value:
    """In 64 bits."""
    sizes = lists.between(m, args[0], args[1] if args[1:] else None)
    if sizes is None or sizes.stride_unit:
        return Unknown("")
    dims = sizes.shape.dims
    if meaning == "product":
        return Int(terms.extents(sizes.start, sizes.stop, dims), INT64)
    axes = map(terms.const, range(len(dims)))
    inside = [terms.both(terms.at_most(sizes.start, axis), terms.less(axis, sizes.stop)) for axis in axes]
    total = reduce(terms.add, map(terms.select, inside, dims, [terms.ZERO] * len(dims)), terms.ZERO)
    return Int(total if sizes.stop.high <= len(dims) else terms.estimate(total), INT64)


def accumulate(m: Machine, args: list[Argument], node: ir.Call) -> Value:
    """`std::accumulate` adds unless it is told otherwise, and keeps its result in the type of the initial value."""
    initial = args[2].value if args[2:] else Int(terms.ZERO, INT64)
    meaning, step_type = _operation(m, args[3]) if args[3:] else ("sum", None)
    folded = fold(m, meaning, args[:2]) if meaning else None
    if not isinstance(initial, Int) or not isinstance(folded, Int):
        return Real(initial.type) if isinstance(initial, Real) else Unknown("")
    whole = Int(terms.binary("*" if meaning == "product" else "+", initial.term, folded.term), INT64)
    narrow_step = isinstance(step_type, IntType) and step_type.bits <= 32
    result = inputs.as_int(m, convert.convert(m, whole, step_type if step_type and narrow_step else initial.type, node))
    for taint in result.taints:
        taint.hazard.inside_call = True
    return Int(result.term, initial.type, result.taints)


def _operation(m: Machine, argument: Argument) -> tuple[str | None, Type | None]:
    """What a function object does, and in which type."""
    if isinstance(argument.value, Routine):
        a, b = (inputs.integer(m, "", INT32, "opaque") for _ in range(2))
        was_quiet, m.quiet = m.quiet, True
        result = inputs.as_int(m, m.call(argument.value, [Argument(argument.node, n) for n in (a, b)], argument.node))
        m.quiet = was_quiet
        meaning = {terms.mul(a.term, b.term): "product", terms.add(a.term, b.term): "sum"}.get(result.term)
        # Parameters of type `auto` have taken that of the trial values.
        declared = argument.value.function.parameters[:1]
        return meaning, m.resolve_type(declared[0].type) if declared else None
    node = argument.node
    name = node.callee if isinstance(node, ir.Call) else node.type.base if isinstance(node, ir.Cast) else None
    found = m.lookup(name, want_type=True) if isinstance(name, ir.Name) else None
    if not isinstance(found, LibraryType) or found.kind not in ("product", "sum"):
        return None, None
    return found.kind, next((type_ for type_ in found.arguments if isinstance(type_, Type)), None)
