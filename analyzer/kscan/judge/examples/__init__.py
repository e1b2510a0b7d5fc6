"""Turn a witness into the example that a report shows.

It gives the sizes that the code reads, and a shape only where those make one. Of any other buffer it gives the length.
"""

from __future__ import annotations

import os
from math import prod

from msgspec.structs import replace

from kscan.findings import Witness
from kscan.judge.evidence import Evidence, Example
from kscan.judge.examples import axes, thresholds
from kscan.judge.examples.footprint import Footprint, Tensor
from kscan.judge.examples.growth import Growth
from kscan.solve.point import Point
from kscan.symbolic.integers import INT64
from kscan.symbolic.locations import Location
from kscan.symbolic.terms import GROWING, Symbol

_SMALL_BUFFER = 1 << 24  # elements
_MOST_LENGTHS = 4


def point_of(evidence: Evidence) -> Point:
    return evidence.point if evidence.confidence == "low" else _example(evidence).point


def witnesses(evidence: Evidence, site: Location) -> tuple[Witness, Witness | None]:
    """The one to show for a fault at `site`, and the smallest one if that is another."""
    if evidence.confidence == "low":
        return evidence.witness, None
    _, shown, failing_earlier = _example(evidence)
    after = next((line for line in map(_line, failing_earlier) if line != _line(site)), "")
    return replace(shown, after=after), evidence.witness


def _example(evidence: Evidence) -> Example:
    if evidence.example is None:
        growth = Growth(evidence)
        point, rarity, memory = growth.run()
        footprint, question = growth.footprint, evidence.question
        shapes = {t.name: shape for t in footprint.tensors.values() if (shape := _shape(footprint, t, point))}
        values = _values(evidence, growth, point, shapes)
        threshold = thresholds.at(evidence.search, point)
        witness = Witness(
            values=values,
            bytes=min(memory or evidence.witness.bytes, INT64.maximum),
            shapes=shapes,
            reaches=min(evidence.value(question.term, point), INT64.maximum),
            limit=question.limit,
            threshold=threshold.failing(growth.names) if threshold else "",
            rarity=rarity,
            lengths=_lengths(footprint, point, shapes, values, memory),
        )
        failing = [place for condition, place in growth.earlier.items() if not point.value(condition)]
        evidence.example = Example(point, witness, failing)
    return evidence.example


def _line(place: Location) -> str:
    return f"{os.path.basename(place.unit.path)}:{place.unit.source.position(place.node.lo)[0]}"


def _shape(footprint: Footprint, tensor: Tensor, point: Point) -> tuple[int, ...]:
    """Empty unless it is known. The kernel's reach gives one extent that nothing reads."""
    sizes = [1 if dim in tensor.unread else point.value(dim) for dim in tensor.dims]
    length, has = footprint.length(tensor.shape.numel, point), prod(sizes)
    if tensor.is_flat or length <= 2 or (not tensor.has_its_rank and (tensor.unread or length > has * 1.01)):
        return ()
    if tensor.unread:
        if len(tensor.unread) > 1 or length <= has:
            return ()
        sizes[tensor.dims.index(tensor.unread[0])] = -(-length // has)
    return tuple(sizes)


def _values(evidence: Evidence, growth: Growth, point: Point, shapes: dict[str, tuple[int, ...]]) -> dict[str, int]:
    footprint, seen, found = growth.footprint, evidence.question.seen, dict[str, int]()
    tensors = {dim: tensor for tensor in footprint.tensors.values() for dim in tensor.dims}

    def is_apart_from_the_fault(symbol: Symbol) -> bool:
        return not (tensors[symbol].shape.numel if symbol in tensors else symbol).mask & evidence.question.term.mask

    for symbol in sorted(seen.symbols_in(footprint.read), key=is_apart_from_the_fault):
        value, tensor = point.value(symbol), tensors.get(symbol)
        if tensor and tensor.name in shapes:
            found |= {f"{tensor.name}.size({axis})": size for axis, size in enumerate(shapes[tensor.name])}
        elif tensor and tensor.is_flat:
            found[f"{tensor.name}.numel()"] = point.value(tensor.shape.numel)
        elif symbol.kind in GROWING and symbol.name and (tensor or symbol.kind != "extent"):
            is_a_size = growth.axes.get(symbol, axes.WINDOW) is not axes.WINDOW and symbol.mask & footprint.at_work
            if is_a_size or (value != symbol.default and (not tensor or symbol.mask & footprint.at_work)):
                found[f"{tensor.name}.size({tensor.dims.index(symbol)})" if tensor else symbol.name] = value
    return {name: min(value, INT64.maximum) for name, value in found.items()} | evidence.layout_at(point)


def _lengths(
    footprint: Footprint, point: Point, shapes: dict[str, tuple[int, ...]], values: dict[str, int], memory: int
) -> dict[str, int]:
    """Of the largest buffers that the caller passes."""
    found: dict[str, int] = {}
    for buffer, length in footprint.lengths(point).items():
        name = footprint.input_behind(buffer)
        if name and name not in shapes and f"{name}.numel()" not in values and _SMALL_BUFFER <= length <= memory:
            found[name] = max(length, found.get(name, 0))
    return dict(sorted(found.items(), key=lambda item: -item[1])[:_MOST_LENGTHS])
