"""Turn a witness into the example that a report shows.

It gives the sizes that the code reads, and a shape only where those make one. Of any other buffer it gives the length.
"""

from __future__ import annotations

from collections import Counter
from functools import reduce
from math import prod
from operator import or_

from msgspec.structs import replace

from kscan.findings import Witness
from kscan.judge.evidence import Evidence, Example
from kscan.judge.examples import axes, thresholds
from kscan.judge.examples.axes import Names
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
    example = _example(evidence) if evidence.confidence != "low" else None
    if example is None or evidence.confidence == "low":  # as the example may have shown it to be
        return evidence.witness, None
    _, shown, failing_earlier = example
    after = next((line for place in failing_earlier if (line := place.file_and_line) != site.file_and_line), "")
    return replace(shown, after=after), evidence.witness


def _example(evidence: Evidence) -> Example:
    if evidence.example is None:
        growth = Growth(evidence)
        point, rarity, memory, doublings = growth.run()
        if growth.is_refused:
            evidence.lower("low", "only tensors that disagree in shape get past a check for 32 bits")
        footprint, question = growth.footprint, evidence.question
        named = Counter(tensor.name for tensor in footprint.tensors.values())
        known = growth.known(point)
        plain = (t for t in footprint.tensors.values() if named[t.name] == 1 and _is_known(t, known))
        shapes = {tensor.name: shape for tensor in plain if (shape := _shape(footprint, tensor, point))}
        values = _values(evidence, growth, point, shapes, known)
        threshold = thresholds.at(evidence.search, point)
        witness = Witness(
            values=values,
            bytes=min(memory or evidence.witness.bytes, INT64.maximum),
            shapes=shapes,
            reaches=min(evidence.value(question.term, point), INT64.maximum),
            limit=question.limit,
            threshold=threshold.failing(growth.names) if threshold else "",
            rarity=rarity,
            doublings=doublings,
            lengths=_lengths(footprint, point, shapes, values, memory),
        )
        failing = [place for condition, place in growth.earlier.items() if not point.value(condition)]
        evidence.example = Example(point, witness, failing)
    return evidence.example


def _is_known(tensor: Tensor, known: int) -> bool:
    return all(dim.mask & known or dim in tensor.unread for dim in tensor.dims)


def _shape(footprint: Footprint, tensor: Tensor, point: Point) -> tuple[int, ...]:
    """Empty unless it is known. The kernel's reach gives one extent that nothing reads."""
    sizes = [1 if dim in tensor.unread else point.value(dim) for dim in tensor.dims]
    length, has = footprint.length(tensor.shape.numel, point), prod(sizes)
    if not tensor.has_its_rank:
        holds_the_offsets = tensor.shape.numel in footprint.by_count and 2 < length <= has * 1.01
        return tuple(sizes) if tensor.measured == tensor.dims and holds_the_offsets else ()
    if tensor.is_flat or length <= 2 or len(tensor.unread) > 1 or (tensor.unread and length <= has):
        return ()
    return tuple(-(-length // has) if dim in tensor.unread else point.value(dim) for dim in tensor.dims)


def _name(symbol: Symbol, names: Names, external: int) -> str:
    """The argument's own, or the variable's if it comes from somewhere less plain."""
    is_plain = symbol.kind == "loaded" or not (
        symbol.mask & external or symbol.kind == "opaque" or "[i]" in symbol.name
    )
    return symbol.name if is_plain or symbol not in names else names[symbol][0]


def _of_tensor(growth: Growth, tensor: Tensor, point: Point, shape: tuple[int, ...], known: int) -> dict[str, int]:
    footprint, name = growth.footprint, tensor.name
    if shape:
        return {f"{name}.size({axis})": size for axis, size in enumerate(shape)}
    if tensor.is_flat:
        count = point.value(tensor.shape.numel)
        is_needed = tensor.shape.numel.mask & footprint.at_work & known & growth.in_the_fault
        return {f"{name}.numel()": count} if count > 1 and is_needed else {}
    dims = (dim for dim in tensor.dims if dim.mask & known & footprint.at_work and dim not in tensor.unread)
    return {_name(dim, growth.names, footprint.seen.external): point.value(dim) for dim in dims}


def _compared_with_unknowns(evidence: Evidence) -> int:
    """As a mode is with a library's enumerators. The number that takes its branch is not known."""
    parts = (part for condition in evidence.search.uniform for part in axes.equations(condition, either_way=True))
    kinds = ((part.mask, {symbol.kind for symbol in evidence.question.seen.symbols_in(part.mask)}) for part in parts)
    return reduce(or_, (mask for mask, found in kinds if found == {"scalar", "opaque"}), 0)


def _values(
    evidence: Evidence, growth: Growth, point: Point, shapes: dict[str, tuple[int, ...]], known: int
) -> dict[str, int]:
    """Those of the fault come first."""
    footprint, seen, of_fault = growth.footprint, evidence.question.seen, evidence.question.term.mask
    tensors = {tensor.dims[0]: tensor for tensor in footprint.tensors.values()}
    modes = _compared_with_unknowns(evidence) & ~footprint.factors & ~of_fault
    found: dict[bool, dict[str, int]] = {True: {}, False: {}}
    for symbol in seen.symbols_in(footprint.read & ~modes | sum(first.mask for first in tensors)):
        if tensor := tensors.get(symbol):
            values = _of_tensor(growth, tensor, point, shapes.get(tensor.name, ()), known)
            found[bool(tensor.shape.numel.mask & of_fault)] |= values
        elif symbol.kind != "extent" and (name := _name(symbol, growth.names, seen.external)):
            is_a_size = growth.axes.get(symbol, axes.WINDOW) is not axes.WINDOW and symbol.mask & footprint.at_work
            is_set = symbol.kind in GROWING and point.value(symbol) != symbol.default
            is_guessed = symbol.kind == "opaque" and symbol.mask & of_fault and axes.named_axis(symbol, growth.names)
            if is_a_size or is_set or is_guessed:
                found[bool(symbol.mask & of_fault)].setdefault(name, min(point.value(symbol), INT64.maximum))
    return found[True] | found[False] | found[True] | evidence.layout_at(point)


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
