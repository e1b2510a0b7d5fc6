"""The sizes and strides of tensors, and the shapes of their views.

The search takes a tensor to be contiguous, which is the cheapest way to reach any offset, or to have
another axis innermost if the code asks for that. For a proof, its strides are unknown unless the code
has made it dense or found it so.
"""

from __future__ import annotations

from collections.abc import Callable

from kscan.symbolic import terms
from kscan.symbolic.integers import INT64, UINT64
from kscan.symbolic.state import State
from kscan.symbolic.terms import Term
from kscan.symbolic.values import Int, Shape, Sizes


def size_at(m: State, sizes: Sizes, index: Term) -> Int:
    """One of a tensor's sizes or strides."""
    found, buffer = _when_dense(sizes, index), sizes.buffer
    if not sizes.stride_unit:
        return found
    if sizes.stride_unit > 1 and sizes.shape.dims:
        m.seen.innermost_first |= sizes.shape.dims[0].mask
    if buffer is not None and terms.TRUE not in buffer.dense_if:
        if found.term not in buffer.strides:
            buffer.strides[found.term] = terms.estimate(found.term, 0)
            m.seen.exact_if[buffer.strides[found.term]] = buffer.dense_if
        found = Int(buffer.strides[found.term], found.type)
    if sizes.shape.dims and found.term.op != "const":
        m.seen.strides[found.term] = extent(sizes.shape, terms.add(sizes.start, index))
    return found


def guessed(shape: Shape) -> Shape:
    dims = tuple(terms.estimate(dim, 1) for dim in shape.dims)
    return Shape(shape.rank, dims, terms.estimate(shape.numel, 1), shape.channels_last, shape.inner_axis)


def row_major(shape: Shape) -> Shape:
    return shape if shape.channels_last is terms.FALSE else Shape(shape.rank, shape.dims, shape.total)


def _when_dense(sizes: Sizes, index: Term) -> Int:
    shape, axis = sizes.shape, terms.add(sizes.start, index)
    if not sizes.stride_unit:
        return Int(terms.pick(axis, shape.dims) if shape.dims else terms.ONE, INT64)
    if sizes.stride_unit > 1:  # in bytes, with the first axis innermost
        return Int(terms.mul(terms.extents(terms.ZERO, axis, shape.dims), terms.const(sizes.stride_unit)), UINT64)
    stride = terms.extents(terms.add(axis, terms.ONE), shape.rank, shape.dims)
    if shape.channels_last is not terms.FALSE and len(shape.dims) > 1:
        inner = shape.inner_axis
        others = terms.select(terms.less(axis, inner), stride, terms.mul(stride, extent(shape, inner)))
        stride = terms.select(shape.channels_last, terms.select(terms.equal(axis, inner), terms.ONE, others), stride)
    return Int(stride, INT64)


def same_shape(a: Shape, b: Shape) -> Term:
    condition = terms.equal(a.rank, b.rank)
    for axis, (x, y) in enumerate(zip(a.dims, b.dims, strict=False)):
        condition = terms.both(condition, terms.either(terms.at_most(a.rank, terms.const(axis)), terms.equal(x, y)))
    return condition


def wrapped_axis(axis: Term, rank: Term) -> Term:
    # A free axis is taken to count from the front: every axis can be named that way.
    return terms.add(axis, rank) if axis.high < 0 else axis


def checked_axis(m: State, shape: Shape, axis: Term) -> Term:
    if not axis.varying:
        m.assume(terms.less(terms.sub(terms.const(-1), axis) if axis.high < 0 else axis, shape.rank), "implied")
    return wrapped_axis(axis, shape.rank)


def extent(shape: Shape, axis: Term) -> Term:
    return terms.pick(axis, shape.dims) if shape.dims else terms.ONE


def _rebuilt(rank: Term, dim_at: Callable[[Term], Term], total: Term | None) -> Shape:
    count = min(rank.high, terms.MAX_RANK + 2)
    return Shape(rank, tuple(dim_at(terms.const(position)) for position in range(count)), total)


def without_axis(shape: Shape, axis: Term, total: Term | None) -> Shape:
    def dim_at(position: Term) -> Term:
        return terms.select(
            terms.less(position, axis), extent(shape, position), extent(shape, terms.add(position, terms.ONE))
        )

    return _rebuilt(terms.sub(shape.rank, terms.ONE), dim_at, total)


def mark_total(length: Term) -> None:
    """The length of a flat tensor counts all of its elements."""
    if isinstance(length, terms.Symbol) and length.kind == "scalar":
        length.kind = "total"
    elif length.op == "select":
        for option in length.args[1:]:
            mark_total(option)


def viewed(shape: Shape, new: Shape) -> Shape:
    """A negative extent takes the elements that the others leave."""
    known = terms.extents(terms.ZERO, new.rank, tuple(terms.ONE if dim.high < 0 else dim for dim in new.dims))
    dims = tuple(terms.binary("/", shape.numel, known) if dim.high < 0 else dim for dim in new.dims)
    return Shape(new.rank, dims, shape.numel)


def unsqueezed(shape: Shape, position: Term) -> Shape:
    axis = terms.add(wrapped_axis(position, shape.rank), terms.const(position.high < 0))

    def dim_at(at: Term) -> Term:
        after = terms.select(terms.equal(at, axis), terms.ONE, extent(shape, terms.sub(at, terms.ONE)))
        return terms.select(terms.less(at, axis), extent(shape, at), after)

    return _rebuilt(terms.add(shape.rank, terms.ONE), dim_at, shape.numel)


def narrowed(shape: Shape, axis: Term, length: Term) -> Shape:
    return _rebuilt(shape.rank, lambda at: terms.select(terms.equal(at, axis), length, extent(shape, at)), None)


def transposed(shape: Shape, a: Term, b: Term) -> Shape:
    def dim_at(at: Term) -> Term:
        return extent(shape, terms.select(terms.equal(at, a), b, terms.select(terms.equal(at, b), a, at)))

    return _rebuilt(shape.rank, dim_at, shape.numel)


def permuted(shape: Shape, axes: tuple[Term, ...]) -> Shape:
    rank = terms.const(len(axes))
    return Shape(rank, tuple(extent(shape, wrapped_axis(axis, rank)) for axis in axes), shape.numel)


def expanded(shape: Shape, new: Shape) -> Shape:
    """A negative extent keeps that of the axis which is as far from the end."""
    added = terms.sub(new.rank, shape.rank)
    kept = (extent(shape, terms.sub(terms.const(axis), added)) for axis in range(len(new.dims)))
    return Shape(new.rank, tuple(old if dim.high < 0 else dim for dim, old in zip(new.dims, kept, strict=True)))


def flattened(shape: Shape, first: Term, last: Term) -> Shape:
    """With the axes from `first` to `last` merged."""
    merged, removed = terms.extents(first, terms.add(last, terms.ONE), shape.dims), terms.sub(last, first)

    def dim_at(at: Term) -> Term:
        later = terms.select(terms.equal(at, first), merged, extent(shape, terms.add(at, removed)))
        return terms.select(terms.less(at, first), extent(shape, at), later)

    return _rebuilt(terms.sub(shape.rank, removed), dim_at, shape.numel)
