"""Views of a tensor: the same memory under another shape and other strides."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce

from kscan.python.host import sequences
from kscan.python.machine import convert
from kscan.python.machine.machine import Machine
from kscan.python.machine.values import NONE, Constant, Dims, Number, Range, Tensor
from kscan.symbolic import shapes, terms
from kscan.symbolic.terms import Term
from kscan.symbolic.values import Cell, Shape, Value

END = Number(terms.const(terms.HUGE), static=True)  # of a slice that has none


def reshaped(tensor: Tensor, shape: Shape | None) -> Tensor:
    return Tensor(tensor.name, Cell(shape), tensor.dtype, tensor.kind, None, tensor.base or tensor if shape else None)


def _strided(tensor: Tensor, shape: Shape, strides: Shape) -> Tensor:
    return Tensor(tensor.name, Cell(shape), tensor.dtype, tensor.kind, strides, tensor.base or tensor)


def _rearranged(m: Machine, tensor: Tensor, change: Callable[[Shape], Shape]) -> Tensor:
    return _strided(tensor, change(convert.shape_of(m, tensor)), change(convert.strides_of(m, tensor)))


def axis_of(m: Machine, tensor: Tensor, axis: Term) -> Term:
    return sequences.note_axis(m, convert.shape_of(m, tensor), axis)


def viewed(m: Machine, tensor: Tensor, sizes: Sequence[Value]) -> Tensor:
    wanted = sequences.as_shape(m, sizes)
    if wanted is None:
        return reshaped(tensor, None)
    if any(dim.high < 0 for dim in wanted.dims):
        shape = convert.shape_of(m, tensor)
        count_elements(shape)
        last = terms.sub(shape.rank, terms.ONE)
        if len(wanted.dims) == 2 and wanted.dims[1] is shapes.extent(shape, last):  # rows, with no division
            return reshaped(tensor, Shape(wanted.rank, (terms.extents(terms.ZERO, last, shape.dims), wanted.dims[1])))
        others = [dim for dim in wanted.dims if dim.high >= 0]
        if wanted.rank.op == "const" and (known := reduce(terms.mul, others, terms.ONE)).mask & ~shape.numel.mask:
            m.assume(terms.at_most(known, shape.numel), "implied")
        return reshaped(tensor, shapes.viewed(shape, wanted))
    if tensor.shape.value is None:
        return Tensor(tensor.name, Cell(wanted), tensor.dtype, tensor.kind)
    if wanted.numel.mask != (count := convert.shape_of(m, tensor).numel).mask:
        m.assume(terms.at_most(wanted.numel, count), "implied")
    return reshaped(tensor, wanted)


def count_elements(shape: Shape) -> None:
    if shape.dims and isinstance(first := shape.dims[0], terms.Symbol):
        first.counted = True


def flattened(m: Machine, tensor: Tensor, first: Term, last: Term) -> Tensor:
    shape = convert.shape_of(m, tensor)
    count_elements(shape)
    if first is terms.ZERO and last.constant == -1:
        return reshaped(tensor, Shape(terms.ONE, (shape.numel,)))
    start, stop = axis_of(m, tensor, first), terms.add(axis_of(m, tensor, last), terms.ONE)
    before, after = (Dims(shape, *ends) for ends in ((terms.ZERO, start), (stop, shape.rank)))
    middle = Number(terms.extents(start, stop, shape.dims), static=True)
    return reshaped(tensor, sequences.as_shape(m, [before, middle, after]))


def transposed(m: Machine, tensor: Tensor, a: Term, b: Term) -> Tensor:
    return _rearranged(m, tensor, partial(shapes.transposed, a=axis_of(m, tensor, a), b=axis_of(m, tensor, b)))


def permuted(m: Machine, tensor: Tensor, order: Shape) -> Tensor:
    rank = convert.shape_of(m, tensor, len(order.dims)).rank
    axes = [shapes.wrapped_axis(axis, rank) for axis in order.dims]
    return _rearranged(m, tensor, lambda old: Shape(order.rank, tuple(shapes.extent(old, axis) for axis in axes)))


def unsqueezed(m: Machine, tensor: Tensor, axis: Term) -> Tensor:
    if tensor.strides is None:
        return reshaped(tensor, shapes.unsqueezed(convert.shape_of(m, tensor), axis))
    return _rearranged(m, tensor, partial(shapes.unsqueezed, position=axis))


def selected(m: Machine, tensor: Tensor, axis: Term) -> Tensor:
    return _rearranged(m, tensor, partial(shapes.without_axis, axis=axis_of(m, tensor, axis), total=None))


def narrowed(m: Machine, tensor: Tensor, axis: Term, length: Term) -> Tensor:
    shape = shapes.narrowed(convert.shape_of(m, tensor), axis_of(m, tensor, axis), length)
    return _strided(tensor, shape, convert.strides_of(m, tensor))


def expanded(m: Machine, tensor: Tensor, wanted: Shape) -> Tensor:
    shape, strides = convert.shape_of(m, tensor), convert.strides_of(m, tensor)
    dims, steps = [], []
    for at, dim in enumerate(wanted.dims):
        axis = terms.sub(terms.const(at), terms.sub(wanted.rank, shape.rank))
        old = terms.select(terms.less(axis, terms.ZERO), terms.ONE, shapes.extent(shape, axis))
        dims.append(old if dim.high < 0 else dim)
        steps.append(terms.select(terms.equal(old, terms.ONE), terms.ZERO, shapes.extent(strides, axis)))
    return _strided(tensor, Shape(wanted.rank, tuple(dims)), Shape(wanted.rank, tuple(steps)))


def _slice_length(extent: Term, part: Range) -> Term:
    start, stop = (terms.add(extent, end) if end.high < 0 else end for end in (part.start.term, part.stop.term))
    stop = extent if part.stop is END else stop if part.stop.term.high < 0 else terms.binary("min", stop, extent)
    return terms.ceil_div(terms.sub(stop, start), part.step.term)


def indexed(m: Machine, tensor: Tensor, indices: Sequence[Value]) -> Tensor:
    """A slice comes as a `Range`."""
    axis = 0
    for at, index in enumerate(indices):
        if isinstance(index, Constant) and index.value is Ellipsis:
            axis = at + 1 - len(indices)
        elif index is NONE:
            tensor, axis = unsqueezed(m, tensor, terms.const(axis)), axis + 1
        elif isinstance(index, Range):
            if (index.start.term, index.stop, index.step.term) != (terms.ZERO, END, terms.ONE):
                extent = shapes.extent(convert.shape_of(m, tensor), axis_of(m, tensor, terms.const(axis)))
                tensor = narrowed(m, tensor, terms.const(axis), _slice_length(extent, index))
            axis += 1
        elif isinstance(index, Number):
            tensor, axis = selected(m, tensor, terms.const(axis)), axis + (axis < 0)
        else:  # by another tensor, which makes a copy
            return Tensor(tensor.name, Cell(None), tensor.dtype)
    return tensor
