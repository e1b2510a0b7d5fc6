"""Which sizes of the input some code looks at. An example says nothing of the others."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from kscan.solve.point import Point
from kscan.symbolic.observations import Observations
from kscan.symbolic.terms import Symbol, Term


def _is_a_rank(term: Term) -> bool:
    return isinstance(term, Symbol) and term.kind == "rank"


class Reads:
    """For inputs with the ranks and the flags of one point. Each attribute is a mask."""

    def __init__(self, seen: Observations, point: Point, terms: Iterable[Term]) -> None:
        self._seen, self._point, self._visited = seen, point, set[Term]()
        self._settled: dict[int, bool] = {}
        self.mask = 0
        self.singly = 0  # other than as a factor of an element count or a stride
        self.in_strides = 0
        self.factors = 0  # those that are multiplied, divided or counted up to, as no mode is
        self.add(terms)

    def add(self, terms: Iterable[Term]) -> None:
        visited, pending = self._visited, list(terms)
        while pending:
            term = pending.pop()
            if not term.mask or term in visited:
                continue
            visited.add(term)
            if term.op == "symbol":
                self.singly |= term.mask
            elif term in self._seen.strides:
                self.in_strides |= self._in_stride(term)
            else:
                pending += self._operands(term)
        self.mask |= self.singly | self.in_strides

    def _in_stride(self, term: Term) -> int:
        mask = 0 if term.args else term.mask
        for operand in (*self._operands(term), *self._extents(term)) if term.args else ():
            mask |= self._in_stride(operand) if operand.mask else 0
        return mask

    def _extents(self, term: Term) -> Sequence[Term]:
        if term.op != "extents" or term.varying:
            return ()
        start, stop = (max(self._point.value(end), 0) for end in term.args[:2])
        return term.args[2 + start : 2 + stop]

    def _is_settled(self, condition: Term) -> bool:
        """By the ranks and the flags alone."""
        if condition.mask not in self._settled:
            symbols = self._seen.symbols_in(condition.mask)
            self._settled[condition.mask] = all(symbol.kind in ("flag", "rank", "setting") for symbol in symbols)
        return not condition.varying and self._settled[condition.mask]

    def _operands(self, term: Term) -> Sequence[Term]:
        """Those that count at the point."""
        op, args, value = term.op, term.args, self._point.value
        if op == "pick" and not args[0].varying:
            return args[0], args[min(max(value(args[0]) + 1, 1), len(args) - 1)]
        if op == "extents" and not term.varying:
            dims = self._extents(term)
            self.mask |= sum({dim.mask for dim in dims if not dim.args})
            return *args[:2], *(dim for dim in dims if dim.args)
        if op == "select" and self._is_settled(args[0]):
            return [args[1 if value(args[0]) else 2]]
        if op in ("or", "and"):
            for side in args:
                if self._is_settled(side) and bool(value(side)) == (op == "or"):
                    return [side]
        if op == "<" and any(map(_is_a_rank, args)):  # `x.size(1)` takes a rank above 1, and leaves open which
            return ()
        for arg in args if op in ("*", "/", "below") else ():
            self.factors |= 0 if arg.args else arg.mask
        return args
