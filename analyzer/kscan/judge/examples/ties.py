"""Sizes that follow from others. Few hosts check that their tensors agree, but a kernel's offsets show it.

If `vec[b * vec_height + h]` has `h` up to `16 * height`, then `vec_height` is that much. A tensor with an axis that
nothing reads ties no size to its length, since it can be as long as it needs to be.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from kscan.judge.examples.axes import STRIDE, Axis, symbol_behind
from kscan.judge.examples.footprint import Footprint
from kscan.solve.point import Point
from kscan.symbolic import terms
from kscan.symbolic.terms import GROWING, Symbol, Term
from kscan.symbolic.values import Shape


class Tie(NamedTuple):
    """The least value of one size, given the others."""

    size: Symbol
    reach: Term
    strides: tuple[Symbol, ...]  # with these at zero, the reach is what `size` has to hold; none for an outermost size
    inner: tuple[Term, ...]  # the extents that it is multiplied by
    is_exact: bool = False  # else the size may well be larger, as a table is than an index into it

    def least(self, point: Point) -> int:
        unit = prod(map(point.value, self.inner))
        if not self.strides and self.size.mask & self.reach.mask:  # whatever it bounds itself fits
            point = point.moved(self.size, 1)
        for stride in self.strides:
            point = point.moved(stride, 0)
        return -(-point.value(self.reach) // max(unit, 1))


def _rises_with(term: Term, size: Symbol, point: Point) -> bool:
    return bool(size.mask & term.mask) and point.moved(size, 2 * point.value(size) + 1).value(term) > point.value(term)


def _of_shape(footprint: Footprint, shape: Shape, reach: Term, point: Point) -> Iterator[Tie]:
    """Each row holds the offsets within it, and the whole holds them all."""
    dims, tensor = shape.dims[: point.value(shape.rank)], footprint.tensors.get(shape.numel)
    if shape.channels_last is not terms.FALSE or any(dim.varying for dim in dims):
        return
    for axis in reversed(range(len(dims))):
        size = symbol_behind(dims[axis], point)
        if size and not size.mask & footprint.read:
            return
        if size is None or size.kind not in GROWING:
            continue
        if not axis:
            yield Tie(size, reach, (), dims[1:])
        elif not (tensor and tensor.is_flat) and _rises_with(reach, size, point):
            yield Tie(size, reach, (size,), dims[axis + 1 :])


def _of_strides(footprint: Footprint, axes: dict[Symbol, Axis]) -> Iterator[Tie]:
    """For raw pointers, the arguments that are named as strides. The later ones are taken to be inner."""
    strides = [size for size, axis in axes.items() if axis is STRIDE and size.kind == "scalar"]
    strides.sort(key=lambda stride: ("batch" not in stride.name, stride.mask))
    for reach in footprint.reaches.values() if strides else ():
        own = [stride for stride in strides if stride.mask & reach.mask]
        yield from (Tie(own[count - 1], reach, tuple(own[:count]), ()) for count in range(len(own), 0, -1))


def at(footprint: Footprint, axes: dict[Symbol, Axis], point: Point) -> list[Tie]:
    """As they show at an input of typical sizes."""
    shapes = {b.shape.numel: b.shape for b in footprint.reaches if b.shape and b.shape.numel in footprint.by_count}
    shapes |= {count: tensor.shape for count, tensor in footprint.tensors.items() if count in shapes}
    of_shapes = (_of_shape(footprint, shape, footprint.by_count[count], point) for count, shape in shapes.items())
    symbols = footprint.seen.symbols_in(footprint.at_work)
    data = {s: 3 * point.value(s) + 1 for s in symbols if s.kind in ("loaded", "opaque")}
    sizes = {s: 4 * point.value(s) for s in symbols if s.kind in GROWING and s not in data and point.value(s) > 1}
    other_data, larger = Point(point.assigned | data, point, sum(s.mask for s in data)), Point(point.assigned | sizes)
    found: list[Tie] = []
    for tie in (*(tie for each in of_shapes for tie in each), *_of_strides(footprint, axes)):
        least = tie.least(point)
        if data and tie.least(other_data) != least:
            found.append(tie)
        elif tie.least(larger) > max(least, 1):
            found.append(tie._replace(is_exact=least > 1 and not any(_competes(other, tie) for other in found)))
        elif least > 1 and tie.strides and not tie.size.mask & footprint.in_grids:  # a row of fixed length
            found.append(tie._replace(is_exact=not any(_competes(other, tie) for other in found)))
    return found


def _competes(earlier: Tie, tie: Tie) -> bool:
    """It sets the same size, or each sets its size from the other's."""
    mutual = tie.size.mask & earlier.reach.mask and earlier.size.mask & tie.reach.mask
    return earlier.is_exact and (earlier.size is tie.size or (bool(mutual) and earlier.reach is not tie.reach))
