"""Memory layouts other than row-major. One that the host tests for is an input like any other."""

from __future__ import annotations

from functools import lru_cache

from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine import convert
from kscan.cpp.machine.cpp_values import Argument
from kscan.cpp.machine.machine import Machine
from kscan.models import Models
from kscan.symbolic import shapes, terms
from kscan.symbolic.terms import Term
from kscan.symbolic.values import Shape, Tensor, shape_of

_CHANNELS = 1


def _method_of_variable(node: ir.Node) -> tuple[str, str] | None:
    member = node.callee if isinstance(node, ir.Call) else None
    if isinstance(member, ir.Member) and isinstance(member.owner, ir.Name):
        return member.owner.parts[-1], member.name
    return None


def _literal(node: ir.Node) -> int | None:
    return node.value if isinstance(node, ir.Number) else None


@lru_cache(64)
def _tested_axes(function: ir.Function, models: Models) -> dict[str, int]:
    """For each tensor variable, the first axis of which the function asks whether it is innermost."""
    found: dict[str, int] = {}
    for node in ir.walk(function.body) if function.body else ():
        call, axis = node, None
        if isinstance(node, ir.Binary) and node.op in ("==", "!=") and 1 in (_literal(node.left), _literal(node.right)):
            call = node.right if isinstance(node.left, ir.Number) else node.left
        method = _method_of_variable(call)
        if method and isinstance(call, ir.Call) and len(call.arguments) == 1:
            meaning = models.tables.members.get(method[1])
            axis = _CHANNELS if meaning == "is_dense" else None
            axis = _literal(call.arguments[0]) if meaning == "stride" and call is not node else axis
        if method and axis is not None and axis != -1:
            found[method[0]] = min(axis, found.get(method[0], axis))
    return found


def open_if_tested(m: Machine, tensor: Tensor, node: ir.Node) -> None:
    """Before any method runs, since a stride may be read ahead of the test."""
    shape, function, method = shape_of(tensor), m.scope.function, _method_of_variable(node)
    if m.launch or not method or not function or shape.channels_last is not terms.FALSE:
        return
    axis = _tested_axes(function, m.models).get(method[0])
    if axis is not None and terms.TRUE not in tensor.buffer.dense_if:
        flag = m.flag(f"{tensor.name}.stride({axis}) == 1", default=0)
        inner = shapes.wrapped_axis(terms.const(axis), shape.rank)
        # Not through the journal: the input has one layout on every path.
        tensor.shape.value = Shape(shape.rank, shape.dims, shape.total, flag, inner)


def is_channels_last(m: Machine, memory_format: Argument) -> Term:
    last, chosen = terms.FALSE, convert.selector(m, memory_format.value)
    for spelling in m.tables.names["channels_last_formats"]:
        parts = tuple(spelling.split("::"))
        name = ir.Name(memory_format.node.lo, memory_format.node.hi, parts, (None,) * len(parts))
        last = terms.either(last, terms.equal(chosen, convert.selector(m, m.evaluate(name))))
    return last


def in_format(m: Machine, shape: Shape, memory_format: Argument) -> Shape:
    last = terms.both(is_channels_last(m, memory_format), terms.less(terms.const(3), shape.rank))
    return Shape(shape.rank, shape.dims, shape.total, last)


def is_dense(m: Machine, tensor: Tensor, memory_format: Argument | None) -> Term:
    """`is_contiguous`, in row-major order unless a format is given."""
    shape = shape_of(tensor)
    dense = m.flag(f"{tensor.name}.is_contiguous()", (tensor.buffer, "is_dense", memory_format is not None))
    if memory_format is not None and (shape.channels_last is terms.FALSE or shape.inner_axis is not terms.ONE):
        return dense  # its strides are not those that the model gives it
    wanted = is_channels_last(m, memory_format) if memory_format else terms.FALSE
    holds = terms.both(dense, terms.select(wanted, shape.channels_last, terms.negate(shape.channels_last)))
    tensor.buffer.dense_if.append(holds)
    return holds
