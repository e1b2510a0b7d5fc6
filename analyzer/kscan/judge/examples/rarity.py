"""How likely anyone is to run an input."""

from __future__ import annotations

from math import log2, prod

from kscan.findings import Rarity
from kscan.judge.examples import axes
from kscan.judge.examples.axes import Axis
from kscan.judge.examples.scene import Scene
from kscan.solve.point import Point
from kscan.symbolic.terms import Symbol

EVERYDAY_MEMORY = 64 * 2**30
_EVERYDAY_TOKENS = 1 << 23  # in one call
_EVERYDAY_ITEMS = 1 << 28  # pixels or pairs
_BEYOND_EVERYDAY = 16  # times as many are odd


def of(point: Point, needed: dict[Symbol, Axis], stated: dict[Symbol, Axis]) -> Rarity:
    """Unusual if a size is past its everyday values, or those that the fault needs are together."""
    values = [(point.value(size), axis) for size, axis in stated.items()]
    growing = [axis for axis in needed.values() if axis.grows]
    counts = [point.value(size) for size, axis in needed.items() if axis.grows]
    items = prod(counts) if len(counts) > 1 else 1
    are_tokens = len(growing) == 2 and {*growing} == {axes.BATCH, axes.SEQUENCE}
    everyday = _EVERYDAY_TOKENS if are_tokens else _EVERYDAY_ITEMS
    if items > everyday * _BEYOND_EVERYDAY or any(value > axis.largest for value, axis in values):
        return "odd"
    is_past = items > everyday or any(value > axis.large for value, axis in values)
    return "unusual" if is_past else "ordinary"


def is_in_one_part(scene: Scene, needed: dict[Symbol, Axis]) -> bool:
    """One sample of a batch has to fail, or one layer's weights, and those seldom grow so large."""
    access = scene.evidence.question.access
    if access and access.kind == "address" and axes.is_a_parameter(access.name):
        return True
    batches = [size for size, axis in scene.axes.items() if axis is axes.BATCH]
    if batches:
        return axes.BATCH not in needed.values() and axes.ELEMENTS not in needed.values()
    innermost, tensors = scene.footprint.seen.innermost_first, scene.footprint.tensors.values()
    samples = (tensor.dims[1:] for tensor in tensors if len(tensor.dims) > 2 and not tensor.dims[0].mask & innermost)
    return any(needed and needed.keys() <= {*sample} for sample in samples)


def doublings(point: Point, sizes: dict[Symbol, Axis]) -> int:
    ratios = ((point.value(size) / axis.typical, axis) for size, axis in sizes.items())
    return round(sum(log2(ratio) * (1 if axis.grows else 2) for ratio, axis in ratios if ratio > 1))
