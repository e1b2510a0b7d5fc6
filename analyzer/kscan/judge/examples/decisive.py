"""Which sizes of an example matter, as found by changing each of them."""

from __future__ import annotations

from functools import reduce
from operator import or_
from typing import NamedTuple

from kscan.judge.examples import axes
from kscan.judge.examples.moves import Mover
from kscan.judge.examples.scene import Scene
from kscan.solve.point import Point, Ranges
from kscan.symbolic.terms import GROWING, Symbol, Term

_SCALES_MEMORY = 1.25  # when a size is doubled


class Decisive(NamedTuple):
    numbers: list[Symbol]  # all that were tried
    of_fault: int  # the mask of those that the faulty value changes with
    mask: int  # and of those that decide the way to it, or the memory


def at(scene: Scene, mover: Mover, point: Point, memory: int | None) -> Decisive:
    """`memory` is None if the sizes outside the fault were not chosen to make sense."""
    symbols = scene.search.repairer.symbols(scene.footprint.read, point)
    numbers = [symbol for symbol in symbols if symbol.kind in GROWING or _is_a_guessed_size(scene, symbol)]
    of_fault = sum(size.mask for size in numbers if _decides_the_fault(scene, point, size))
    mask = of_fault | _deciding_the_way(scene, point, [size for size in numbers if not size.mask & of_fault], of_fault)
    if not memory:
        return Decisive(numbers, of_fault, mask)
    access = scene.evidence.question.access
    in_offset = access.offset.mask if access and access.offset else 0
    if any(tie.size.mask & in_offset and scene.axes.get(tie.size) is axes.STRIDE for tie in mover.ties):
        mask |= in_offset & sum(size.mask for size in scene.axes)  # strides make sense only with what they step over
    for size in numbers:
        if not mover.with_equals(size.mask) & mask and _scales_memory(scene, mover, point, size, memory):
            mask |= size.mask
    return Decisive(numbers, of_fault, mask)


def _is_a_guessed_size(scene: Scene, symbol: Symbol) -> bool:
    return bool(symbol.kind == "opaque" and symbol.mask & scene.goal.term.mask and axes.named_axis(symbol, scene.names))


def _decides_the_fault(scene: Scene, point: Point, size: Symbol) -> bool:
    search, now = scene.evidence.search, point.value(size)
    if not size.mask & (search.mask & ~search.repairer.lengths | search.goal.term.mask):
        return False
    others = (now // 2, 1, now * 2) if now > 1 else (64,)
    return any(search.goal.value(point.moved(size, other)) != search.goal.value(point) for other in others)


def _holds(condition: Term, point: Point) -> bool:
    return bool(Ranges(point, {}).of(condition)[1] if condition.varying else point.value(condition))


def _deciding_the_way(scene: Scene, point: Point, spare: list[Symbol], of_fault: int) -> int:
    """Those that a branch or a guard asks for, and the scalars that a check or a launch leaves little choice of."""
    checks = [check for check in (*scene.checks, *scene.sound) if check not in scene.branches and point.value(check)]
    branches = [branch for branch in scene.branches if point.value(branch)]
    found, unknown = 0, _compared_with_unknowns(scene)
    for size in (size for size in spare if not size.mask & unknown):
        own = [check for check in checks if check.mask & ~of_fault == size.mask] if size.kind == "scalar" else []
        conditions = [condition for condition in (*branches, *own, *scene.guards) if condition.mask & size.mask]
        now = point.value(size)
        is_not_default = now != size.default and not all(_holds(c, point.moved(size, size.default)) for c in conditions)
        capped = (branch for branch in branches if branch.mask & size.mask and size.kind != "loaded")
        if is_not_default or not all(point.moved(size, 2 * now + 1).value(branch) for branch in capped):
            found |= size.mask
    return found


def _compared_with_unknowns(scene: Scene) -> int:
    """As a mode is with a library's enumerators. The number that takes its branch is not known."""
    seen = scene.footprint.seen
    masks = {part.mask for part in axes.equations(scene.checks, either_way=True)}
    kinds = ((mask, {symbol.kind for symbol in seen.symbols_in(mask)}) for mask in masks)
    return reduce(or_, (mask for mask, found in kinds if found == {"scalar", "opaque"}), 0) & ~scene.footprint.factors


def _scales_memory(scene: Scene, mover: Mover, point: Point, size: Symbol, memory: int) -> bool:
    is_a_guess = scene.axes.get(size, axes.UNKNOWN) in (axes.UNKNOWN, axes.STRIDE, axes.WINDOW)
    if is_a_guess or not size.mask & scene.footprint.measured:
        return False
    doubled = dict.fromkeys(mover.equals.get(size, [size]), 2 * point.value(size))
    larger = Point(point.assigned | doubled, point, mover.with_equals(size.mask))
    return scene.footprint.memory(larger) >= _SCALES_MEMORY * memory
