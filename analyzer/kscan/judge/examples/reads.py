"""Which sizes of the input some code looks at. An example says nothing of the others."""

from __future__ import annotations

from collections.abc import Iterable

from kscan.solve.point import Point
from kscan.symbolic.observations import Observations
from kscan.symbolic.terms import Symbol, Term


class Reads:
    """For inputs with the ranks and the flags of one point."""

    def __init__(self, seen: Observations, point: Point, terms: Iterable[Term] = ()) -> None:
        self._seen, self._point, self._visited = seen, point, set[Term]()
        self.mask = 0
        self.singly = 0  # other than as a factor of an element count or a stride
        self.factors = 0  # those that are multiplied, divided or counted up to, as no mode is
        self.add(terms)

    def add(self, terms: Iterable[Term]) -> None:
        value, visited, pending = self._point.value, self._visited, list(terms)
        while pending:
            term = pending.pop()
            if not term.mask or term in visited:
                continue
            visited.add(term)
            op, args = term.op, term.args
            if op == "symbol":
                self.singly |= term.mask
            elif op == "pick" and not args[0].varying:
                pending += args[0], args[min(max(value(args[0]) + 1, 1), len(args) - 1)]
            elif op == "extents" and not term.varying:
                dims = args[2 + max(value(args[0]), 0) : 2 + max(value(args[1]), 0)]
                self.mask |= sum({dim.mask for dim in dims if isinstance(dim, Symbol)})
                pending += *args[:2], *(dim for dim in dims if dim.args)
            elif op == "select" and not args[0].varying and not args[0].mask & self._seen.sizes:
                pending.append(args[1 if value(args[0]) else 2])
            elif op != "<" or not self._only_needs_an_axis(term):
                pending += args
                for arg in args if op in ("*", "/", "below") else ():
                    self.factors |= 0 if arg.args else arg.mask
        self.mask |= self.singly

    @staticmethod
    def _only_needs_an_axis(comparison: Term) -> bool:
        """`x.size(1)` takes a rank above 1, and leaves open which."""
        return any(isinstance(side, Symbol) and side.kind == "rank" for side in comparison.args)
