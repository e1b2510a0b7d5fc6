"""How likely anyone is to run an input."""

from __future__ import annotations

from math import log2, prod

from kscan.findings import RARITIES, Rarity
from kscan.judge.examples import axes
from kscan.judge.examples.axes import Axis
from kscan.judge.examples.decisive import Decisive
from kscan.judge.examples.moves import Mover
from kscan.judge.examples.scene import Scene
from kscan.solve.point import Point
from kscan.symbolic.terms import Symbol

EVERYDAY_MEMORY = 64 * 2**30
_EVERYDAY_TOKENS = 1 << 23  # in one call
_EVERYDAY_ITEMS = 1 << 28  # pixels or pairs
_BEYOND_EVERYDAY = 16  # times as many are odd


def _by_sizes(point: Point, needed: dict[Symbol, Axis], stated: dict[Symbol, Axis]) -> Rarity:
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


def _is_in_one_part(scene: Scene, needed: dict[Symbol, Axis]) -> bool:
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


def _doublings(point: Point, sizes: dict[Symbol, Axis]) -> int:
    ratios = ((point.value(size) / axis.typical, axis) for size, axis in sizes.items())
    return round(sum(log2(ratio) * (1 if axis.grows else 2) for ratio, axis in ratios if ratio > 1))


class Rater:
    """Gives an example its rarity and its doublings."""

    def __init__(self, scene: Scene, mover: Mover) -> None:
        self._scene, self._mover = scene, mover

    def of_grown(self, point: Point, decisive: Decisive, at_best: Rarity) -> tuple[Rarity, int]:
        needed = self._leading(decisive.of_fault)
        found = [at_best, _by_sizes(point, needed, self._leading(decisive.mask))]
        if self._scene.evidence.at_the_edge or self._is_in_a_window(point, needed):
            found.append("odd")
        elif _is_in_one_part(self._scene, needed):
            found.append("unusual")
        return max(found, key=RARITIES.index), _doublings(point, needed)

    def of_found(self, point: Point, decisive: Decisive) -> tuple[Rarity, int]:
        """For the search's own witness, which is never an everyday one."""
        needed, evidence = self._leading(decisive.of_fault), self._scene.evidence
        is_narrow = not needed or any(point.value(size) < axis.least for size, axis in needed.items())
        is_odd = (
            is_narrow or evidence.at_the_edge or evidence.question.marginal or _by_sizes(point, needed, needed) == "odd"
        )
        return "odd" if is_odd else "unusual", _doublings(point, needed)

    def _is_in_a_window(self, point: Point, needed: dict[Symbol, Axis]) -> bool:
        """A little more is refused or fails elsewhere first, as where a count is rounded up."""
        if not self._scene.evidence.question.marginal or not needed:
            return False
        largest = max(needed, key=point.value)
        more = point.value(largest) * 17 // 16 + 1
        if largest.usual < min(more, largest.high):  # only a convention stops it
            return False
        moved = self._mover.set(point, largest, more)
        return moved is None or moved.value(largest) < more

    def _leading(self, mask: int) -> dict[Symbol, Axis]:
        """One of each set of equal sizes, and in place of a stride, the sizes that it steps over."""
        mover, all_, found = self._mover, self._scene.axes, dict[Symbol, Axis]()
        for tie in reversed(mover.ties):
            if tie.is_exact and tie.size.mask & mask and all_.get(tie.size) is axes.STRIDE:
                mask = (mask | tie.reach.mask) & ~tie.size.mask
        mask = mover.with_equals(mask)
        for size, axis in all_.items():
            if size.mask & mask and found.keys().isdisjoint(mover.equals.get(size, ())):
                found[size] = axis
        return found
