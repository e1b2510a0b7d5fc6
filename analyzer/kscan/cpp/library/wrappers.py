"""Launches through functions that no model describes, recognised by their arguments."""

from __future__ import annotations

from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine.cpp_types import DIM3
from kscan.cpp.machine.cpp_values import Argument, Routine, Routines
from kscan.cpp.machine.machine import Machine
from kscan.cpp.run import launches
from kscan.symbolic import hazards, inputs, terms
from kscan.symbolic.grids import AXES
from kscan.symbolic.integers import UINT32
from kscan.symbolic.observations import Launch
from kscan.symbolic.values import Cell, Int, Items, Object, Unknown

_USUAL_BLOCK, _MOST_BLOCKS = terms.const(256), terms.const(128)


def as_kernel(argument: Argument) -> ir.Function | None:
    value = argument.value
    while isinstance(value, Routines) and value.options:
        value = value.options[0]
    return value.function if isinstance(value, Routine) and value.function.kind == "kernel" else None


def through_wrapper(m: Machine, wrapper: ir.Function, args: list[Argument], node: ir.Node, seen: list[Launch]) -> None:
    """After a call that got a kernel: where it also got the grid, the launch is the caller's."""
    if not seen:
        pairs = zip(wrapper.parameters, args, strict=False)
        fills_in_the_grid = any(_is_dim3(a) and p.type.reference and not p.type.constant for p, a in pairs)
        if not fills_in_the_grid:
            guess(m, wrapper.name, args, node)
    elif shape := [
        Argument(a.node, inner)
        for a in args
        for inner in hazards.contents(a.value)
        if _is_dim3(Argument(a.node, inner))
    ]:
        for record in seen:
            record.site, record.shape_sites = (
                m.site(node),
                (launches.extent(m, shape[0])[1], launches.extent(m, shape[-1])[1]),
            )


def _is_dim3(argument: Argument) -> bool:
    return isinstance(argument.value, Object) and argument.value.type == DIM3


def returned_grid(m: Machine, function: ir.Function, results: list[Argument]) -> None:
    """A library launches its kernel with the grid that an entry point returns, or with the shape that it fills in."""
    shape = [_as_set(part) for part in results if _is_dim3(part) and m.models.is_a("grid_makers", function.name)]
    grids = [part for part in shape if not m.models.is_a("block_shapes", getattr(part.node, "name", ""))]
    for grid in grids[:1]:
        block = next((part for part in shape if part not in grids), Argument(grid.node, Int(terms.ONE, UINT32)))
        kernel = Argument(ir.Name(grid.node.lo, grid.node.hi, (function.name,), (None,)), Unknown(""))
        launches.launch(m, grid.node, kernel, [grid, block], [], "its caller")


def _as_set(shape: Argument) -> Argument:
    """An extent of the caller's `dim3` that the function leaves alone is 1."""
    filled = shape.value
    assert isinstance(filled, Object)
    ones = {axis: Cell(Int(terms.ONE, UINT32)) for axis in AXES}
    written = {axis: cell for axis, cell in filled.fields.items() if cell.value is not filled.unset.get(axis)}
    return Argument(shape.node, Object(DIM3, "", fields=ones | written))


def _over_a_count(m: Machine, count: Argument) -> list[Argument]:
    """The shape of a launch whose kernel loops over the items."""
    items = inputs.as_int(m, count.value).term
    blocks = terms.up_to(terms.binary("min", terms.ceil_div(items, _USUAL_BLOCK), _MOST_BLOCKS), 1)
    inputs.take_as_size(m, items)
    return [Argument(count.node, Int(size, UINT32)) for size in (blocks, _USUAL_BLOCK)]


def guess(m: Machine, wrapper: str, args: list[Argument], node: ir.Node) -> None:
    """A call that gets a grid and a block, and in which no launch was seen, launches in some way of its own."""
    if m.launch is not None or len(args) < 2:
        return
    shape = list(filter(_is_dim3, args))
    for position, argument in enumerate(args):
        if kernel := as_kernel(argument):
            first = len(args) - len(kernel.parameters)
            if len(shape) < 2:
                shape = args[position + 1 : max(first, 0)][:2]
            takes_a_count = position < first <= position + 2 and len(args) > position + 1 and len(shape) < 2
            if takes_a_count and m.models.is_a("launch_words", wrapper) and isinstance(args[position + 1].value, Int):
                shape = _over_a_count(m, args[position + 1])
            if (
                len(shape) >= 2
                and position < first
                and all(isinstance(size.value, (Int, Object, Items)) for size in shape)
            ):
                launches.launch(m, node, argument, shape[:2], args[first:], wrapper or "a function")
            return
    within_wrapper = m.activation is not None and any(
        isinstance(value, Object) and value.type == DIM3 for value in m.activation.arguments
    )
    if len(shape) == 2 < len(args) and wrapper and not within_wrapper:
        callee = ir.Name(node.lo, node.hi, (wrapper,), (None,))
        launches.launch(m, node, Argument(callee, Unknown("")), shape, args, wrapper)
