"""A question about a term, and the witness that answers it."""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import NamedTuple

from kscan.findings import CONFIDENCE_RANK, Confidence, Witness
from kscan.solve import shrinking
from kscan.solve.point import Point, Ranges, bounds_from
from kscan.solve.search import Search
from kscan.symbolic import types
from kscan.symbolic.integers import INT64
from kscan.symbolic.locations import Location
from kscan.symbolic.observations import Hazard, Launch, Observations, Use
from kscan.symbolic.paths import Path, common_ancestor
from kscan.symbolic.terms import GROWING, Term
from kscan.symbolic.values import Buffer

_SMALL_BUFFER = 1 << 20  # elements


@dataclass
class Question:
    """Can `term` pass `limit` for an input that takes these paths?"""

    seen: Observations
    term: Term
    limit: int
    origin: Path  # where the value is computed
    arrival: Path  # where it does harm
    launch: Launch | None
    causes: Sequence[Hazard] = ()  # earlier values that lead here, and that must not have wrapped
    spans: Sequence[tuple[Term, int]] = ()
    conditions: Sequence[Term] = ()
    access: Use | None = None
    marginal: bool = False
    is_foreseen: bool = False  # the code provides for one extent past the limit, so that is no extreme
    bounded_index: bool = False  # the term holds a loaded index, which the conditions keep inside its tensor

    def facts(self) -> list[Path]:
        # Only a wrap that comes first can hide this one.
        later = self.arrival.since(common_ancestor(self.origin, self.arrival))
        earlier = [fact for fact in self.origin.since() if fact.hazard is None or fact.hazard in self.causes]
        return earlier + [fact for fact in later if fact.kind != "fits"]


class Example(NamedTuple):
    point: Point
    witness: Witness
    failing_earlier: list[Location]


@dataclass
class Evidence:
    question: Question
    search: Search
    found: Point
    confidence: Confidence = "high"
    doubt: str = ""
    hidden_by: list[Hazard] = field(default_factory=list)  # these wrap first, on any input that triggers it
    example: Example | None = None  # once `examples` has chosen it

    @property
    def rank(self) -> int:
        return CONFIDENCE_RANK[self.confidence]

    def lower(self, confidence: Confidence, doubt: str) -> None:
        if CONFIDENCE_RANK[confidence] < self.rank:
            self.confidence, self.doubt = confidence, doubt

    def lower_by_one(self, doubt: str) -> None:
        self.lower("medium" if self.confidence == "high" else "low", doubt)

    @property
    def at_the_edge(self) -> bool:
        return self.search.went_to_the_edge

    @cached_property
    def point(self) -> Point:
        return self.found if self.at_the_edge else shrinking.polish(self.search, self.found)

    def value(self, term: Term, point: Point | None = None) -> int:
        return Ranges(point or self.point, self.search.goal.bounds).of(term)[1]

    @cached_property
    def _buffer_bytes(self) -> dict[Buffer, int]:
        return buffer_bytes(self.question.launch, self.point)

    @cached_property
    def touched(self) -> int:
        """The bytes that the kernel's accesses span. No check may tie a buffer's size to that."""
        overshoot = max(self.value(self.question.term) // (2 * self.question.limit), 1)
        return sum(self._buffer_bytes.values()) // overshoot

    @staticmethod
    def layout_at(point: Point) -> dict[str, int]:
        """The strides that the fault needs to be 1."""
        flags = (flag for flag in point.assigned if flag.kind == "flag" and flag.name.endswith(" == 1"))
        return {flag.name.removesuffix(" == 1"): 1 for flag in flags if point.value(flag)}

    def _also_needed(self, point: Point, described: Container[str]) -> dict[str, int]:
        """The layout that the fault needs, and the tensors that must be large too although no check says so."""
        found = self.layout_at(point)
        for buffer, size in self._buffer_bytes.items():
            count = size // types.element_size(buffer.element)
            unstated = buffer.shape and buffer.name and buffer.name not in described and count > _SMALL_BUFFER
            if unstated and size > _tensor_bytes(buffer, point) and size <= self.search.goal.most_memory:
                found[f"{buffer.name}.numel()"] = count
        return found

    @cached_property
    def witness(self) -> Witness:
        """The smallest one, by which confidence is judged."""
        seen, launch, point, touched = self.question.seen, self.question.launch, self.point, self.touched
        grown = [symbol for symbol in point.differences(self.search.start) if point.value(symbol) > 2]
        values: dict[str, int] = {}
        shapes: dict[str, tuple[int, ...]] = {}
        for symbol in sorted(grown, key=lambda symbol: (not symbol.mask & self.question.term.mask, symbol.mask)):
            if symbol in seen.shapes:
                name, shape, axis = seen.shapes[symbol]
                if axis < point.value(shape.rank):
                    sizes = shapes.setdefault(
                        name or "tensor", tuple(map(point.value, shape.dims[: point.value(shape.rank)]))
                    )
                    values.update({f"{name or 'tensor'}.size({axis})": size for axis, size in enumerate(sizes)})
            elif symbol.kind in GROWING and symbol.name:
                values[symbol.name] = point.value(symbol)
        values |= self._also_needed(point, shapes)
        goal = self.search.goal
        of_tensors = launch is not None and any(buffer.shape for buffer in launch.buffers)
        trusted = touched <= goal.most_memory or not of_tensors
        memory = max(goal.memory(point), touched * trusted)
        if launch and not memory:
            memory = prod(self.value(size, point) for size in (*launch.grid, *launch.block))  # a byte for each thread
        return Witness(
            values=values,
            bytes=min(max(memory, 0), INT64.maximum),
            shapes=shapes,
            reaches=min(self.value(self.question.term, point), INT64.maximum),
            limit=self.question.limit,
        )


def _tensor_bytes(buffer: Buffer, point: Point) -> int:
    assert buffer.shape is not None
    size = types.element_size(buffer.element)
    return max(Ranges(point, {}).of(buffer.shape.numel)[1], 0) * size


def _reach(use: Use, point: Point) -> int:
    """The bytes that a buffer needs for one access."""
    if use.offset is None or use.buffer is None:
        return 0
    if use.bounds is None:
        use.bounds = bounds_from(part for fact in use.path.since() for part in fact.parts if part.varying)
    return max(Ranges(point, use.bounds).of(use.offset)[1], 0) + use.buffer.element.byte_size()


def buffer_bytes(launch: Launch | None, point: Point) -> dict[Buffer, int]:
    if launch is None:
        return {}
    sizes = {buffer: _tensor_bytes(buffer, point) for buffer in launch.buffers if buffer.shape}
    for use in launch.accesses:
        if use.buffer is not None:
            sizes[use.buffer] = max(sizes.get(use.buffer, 0), _reach(use, point))
    return sizes
