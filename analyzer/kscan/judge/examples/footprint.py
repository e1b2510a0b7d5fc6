"""What a call needs of its input: the sizes that it reads, and how long each buffer must be."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple

from kscan.judge.evidence import Question
from kscan.judge.examples import owners, reaches
from kscan.judge.examples.reads import Reads
from kscan.solve.point import Point, Ranges, bounds_from
from kscan.symbolic import terms, types
from kscan.symbolic.observations import Launch
from kscan.symbolic.paths import Path
from kscan.symbolic.terms import Symbol, Term
from kscan.symbolic.values import Buffer, Shape

_MOST_LAUNCHES = 6


class Tensor(NamedTuple):
    """Of the input."""

    name: str
    shape: Shape
    dims: tuple[Symbol, ...]  # within its rank
    unread: tuple[Symbol, ...]
    measured: tuple[Symbol, ...]  # those that are read one by one
    has_its_rank: bool  # else it may have more axes than the code reads
    is_strided: bool  # the code reads its strides

    @property
    def is_flat(self) -> bool:
        """Only its element count is read."""
        return self.has_its_rank and not (self.unread or self.measured or self.is_strided)


def _is_taken(path: Path, point: Point, known: dict[Path | None, bool]) -> bool:
    pending = []
    fact: Path | None = path
    while fact is not None and fact not in known:
        pending.append(fact)
        fact = fact.parent
    taken = known[fact]
    for fact in reversed(pending):
        taken = known[fact] = taken and (
            fact.kind != "branch" or fact.condition.varying or bool(point.value(fact.condition))
        )
    return taken


def _launches(question: Question, point: Point) -> list[Launch]:
    """A few of those that the input runs, in their order, with the question's own among them."""
    own, known = question.launch, dict[Path | None, bool]({None: True})
    if own is not None and own.site is None:
        return [own]
    found, sites = list[Launch](), {own.site.node if own and own.site else None}
    for launch in question.seen.launches:
        node = launch.site.node if launch.site else None
        is_new = node is not None and node not in sites and len(found) < _MOST_LAUNCHES
        if launch is own or (is_new and _is_taken(launch.path, point, known)):
            found.append(launch)
            sites.add(node)
    return found


def _count(buffer: Buffer) -> Term | None:
    count = buffer.shape.numel if buffer.shape else None
    return None if count is None or count.varying else count


class Footprint:
    """For inputs with the ranks and the flags of one point."""

    def __init__(self, question: Question, conditions: Sequence[Term], point: Point) -> None:
        self.seen, own, access = question.seen, question.launch, question.access
        self.launches = _launches(question, point)
        self._inputs: dict[Term, str] = {}
        self.reaches: dict[Buffer, Term] = {}
        found = [reaches.of_launch(launch) for launch in self.launches]
        if own and access and access.kind == "address" and access not in own.accesses:
            found.append(reaches.of_accesses(own, [access]))
        for buffer, reach in (item for each in found for item in each.items()):
            self.reaches[buffer] = reaches.larger(self.reaches.get(buffer, reach), reach)
        buffers = dict.fromkeys([*(buffer for launch in self.launches for buffer in launch.buffers), *self.reaches])
        self._counts = {buffer: _count(buffer) for buffer in buffers}
        self.by_count: dict[Term, Term] = {}  # a view or a copy of a tensor speaks for the tensor
        for buffer, reach in self.reaches.items():
            if count := self._counts[buffer]:
                self.by_count[count] = reaches.larger(self.by_count.get(count, reach), reach)
        self._access = access if access and access.kind == "address" and access.offset and access.buffer else None
        self._bounds = bounds_from(condition for condition in conditions if condition.varying) if self._access else {}
        sizes = (size for launch in self.launches if launch.site for size in (*launch.grid, *launch.block))
        reads = Reads(self.seen, point, sizes)
        self.in_grids = reads.mask
        made = [count for count in self.by_count if not self._input_with(count)]
        reads.add([question.term, *(c for c in conditions if c.varying), *self.reaches.values(), *made])
        self.at_work, self.factors = reads.mask, reads.factors  # the sizes that the fault or the kernels depend on
        self.measured = reads.singly  # those of them that are read one by one
        reads.add(conditions)
        self.read = reads.mask
        self.tensors = self._tensors(point, reads)
        self.owners = owners.among(self.seen.symbols_in(self.at_work))

    def _tensors(self, point: Point, reads: Reads) -> dict[Term, Tensor]:
        """By their element counts."""
        found: dict[Term, Tensor] = {}
        places = filter(None, map(self.seen.shapes.get, self.seen.symbols_in(reads.mask)))
        for name, shape, axis in places:
            if axis >= point.value(shape.rank) or shape.numel in found:
                continue
            has_its_rank = not shape.rank.mask or bool(shape.rank.mask & reads.singly)
            # A check such as `x.size(2) == 3` may be all that shows the tensor to have that axis.
            checked = (
                after for after, dim in enumerate(shape.dims, 1) if dim.mask & reads.singly and point.value(dim) > 1
            )
            rank = max([point.value(shape.rank), *(() if has_its_rank else checked)])
            dims = tuple([dim for dim in shape.dims[:rank] if isinstance(dim, Symbol)])
            measured = tuple([dim for dim in dims if dim.mask & reads.singly])
            unread = tuple([dim for dim in dims if not dim.mask & reads.mask])
            is_strided = bool(shape.numel.mask & reads.in_strides)
            found[shape.numel] = Tensor(name or "tensor", shape, dims, unread, measured, has_its_rank, is_strided)
        return found

    def is_free(self, count: Term) -> bool:
        """Whether a buffer of this many elements could be longer with no change to what the code reads."""
        tensor = self.tensors.get(count)
        return bool(tensor.unread) or not tensor.has_its_rank if tensor else bool(self._input_with(count))

    def input_behind(self, buffer: Buffer) -> str:
        """The name of the argument that a buffer is, or is as long as. Empty for another that the host makes."""
        return self._input_with(buffer.shape.numel) if buffer.shape else "" if "(" in buffer.name else buffer.name

    def _input_with(self, count: Term) -> str:
        if count not in self._inputs:
            places = filter(None, map(self.seen.shapes.get, self.seen.symbols_in(count.mask)))
            self._inputs[count] = next((name or "tensor" for name, shape, _ in places if shape.numel is count), "")
        return self._inputs[count]

    def reach(self, count: Term, point: Point) -> int:
        """The elements of a tensor that the kernels index."""
        return point.value(self.by_count.get(count, terms.ZERO))

    def length(self, count: Term, point: Point) -> int:
        """The elements that a tensor needs at least."""
        tensor = self.tensors.get(count)
        has = prod(point.value(dim) for dim in tensor.dims if dim not in tensor.unread) if tensor else 0
        return max(self.reach(count, point), has) if self.is_free(count) else point.value(count)

    def lengths(self, point: Point) -> dict[Buffer, int]:
        found = {
            buffer: self.length(count, point) if count else point.value(self.reaches.get(buffer, terms.ZERO))
            for buffer, count in self._counts.items()
        }
        return found | {buffer: max(found.get(buffer, 0), end) for buffer, end in self._at_the_fault(point)}

    def _at_the_fault(self, point: Point) -> Iterator[tuple[Buffer, int]]:
        """A reach can come out too small, but the faulty offset is in its buffer, and in those indexed like it."""
        access = self._access
        if access is None or access.buffer is None or access.offset is None:
            return
        end = Ranges(point, self._bounds).of(access.offset)[1] // max(access.element_size, 1) + 1
        reach = self.reaches.get(access.buffer)
        for buffer in {access.buffer: None} | {other: None for other, its in self.reaches.items() if its is reach}:
            if (count := _count(buffer)) is None or self.is_free(count):
                yield buffer, end

    def memory(self, point: Point) -> int:
        """In bytes, with the tensors that no kernel gets at half precision."""
        passed = {*self._counts.values()}
        others = sum(self.length(count, point) for count in self.tensors if count not in passed)
        sizes = (max(length, 0) * types.element_size(b.element) for b, length in self.lengths(point).items())
        owned = sum(owner.length(point) for owner in self.owners.values())  # it is not known which buffers they are
        return max(sum(sizes), owned * types.AUTO.byte_size()) + others * types.AUTO.byte_size()
