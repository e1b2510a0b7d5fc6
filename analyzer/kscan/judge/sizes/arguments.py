"""Match the shapes and numbers that a user gives with the symbols of a run."""

from __future__ import annotations

from collections.abc import Mapping

from kscan.errors import KscanError
from kscan.symbolic.observations import Observations
from kscan.symbolic.terms import Symbol
from kscan.symbolic.values import Shape

Inputs = Mapping[str, tuple[int, ...]]


class Arguments:
    def __init__(self, seen: Observations) -> None:
        self.tensors: dict[str, Shape] = {}
        self.scalars: dict[str, Symbol] = {}
        self._presence: dict[str, Symbol] = {}
        self._other_layouts: list[Symbol] = []  # flags for the layouts that the host tests for
        for symbol in seen.symbols:
            name = symbol.name
            if place := seen.shapes.get(symbol):
                if place[0] and "(" not in place[0] and not symbol.mask & seen.external:
                    self.tensors.setdefault(place[0], place[1])
            elif symbol.kind == "flag" and ".stride(" in name and name.endswith(") == 1"):
                self._other_layouts.append(symbol)
            elif symbol.kind == "flag" and name.endswith((".has_value()", ".defined()")):
                self._presence.setdefault(name.rpartition(".")[0], symbol)
            elif (symbol.kind in ("scalar", "total") and name) or (symbol.kind == "flag" and name.isidentifier()):
                self.scalars.setdefault(name, symbol)

    @property
    def names(self) -> list[str]:
        scalars = (name.partition("[")[0] if name.endswith("]") else name for name in self.scalars)
        return list(dict.fromkeys([*self.tensors, *scalars]))

    def knows(self, name: str) -> bool:
        return name in self.names or name in self.scalars

    def values(self, inputs: Inputs) -> dict[Symbol, int]:
        """An argument that this run never looks at is passed over."""
        found: dict[Symbol, int] = {}
        for name, numbers in inputs.items():
            if name in self.tensors:
                found |= _extents(name, self.tensors[name], numbers)
                found |= {flag: 0 for flag in self._other_layouts if flag.name.startswith(f"{name}.stride(")}
                found |= {self._presence[name]: 1} if name in self._presence else {}
            elif name in self.scalars:
                if len(numbers) != 1:
                    raise KscanError(f"`{name}` is a scalar, and takes one number")
                found[self.scalars[name]] = numbers[0]
            else:
                items = {f"{name}[{place}]": number for place, number in enumerate(numbers)}
                items[f"{name}.size()"] = len(numbers)
                found |= {self.scalars[item]: number for item, number in items.items() if item in self.scalars}
        for symbol, value in found.items():
            if not symbol.low <= value <= symbol.high:
                raise KscanError(f"`{symbol.name}` must be from {symbol.low} to {symbol.high}, not {value}")
        return found


def _extents(name: str, shape: Shape, numbers: tuple[int, ...]) -> dict[Symbol, int]:
    rank = shape.rank
    if not rank.low <= len(numbers) <= rank.high:
        allowed = rank.low if rank.low == rank.high else f"at most {rank.high}"
        raise KscanError(f"`{name}` takes {allowed} dimensions, not {len(numbers)}")
    pairs = [(rank, len(numbers)), *zip(shape.dims, numbers, strict=False)]
    return {term: number for term, number in pairs if isinstance(term, Symbol)}
