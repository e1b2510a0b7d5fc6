"""Tensors of a project's own class, which are known only by the names of their sizes, such as `x.shape[1]`."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from math import prod
from typing import NamedTuple

from kscan.solve.point import Point
from kscan.symbolic.terms import GROWING, Symbol

_EXTENT = re.compile(
    r"(?i)(.+?)(?:\.(?:get_?)?shape\(\))?\._?(?:get_?)?(?:shape|size|dim|extent|at)s?_?(?:\(\))?[\[(](\d)[])]"
)
_COUNT = re.compile(r"(?i)(.+)\._?(?:get_?)?(?:size|numel|num_?elements|elem_cnt|volume)_?(?:\(\))?")


class Owner(NamedTuple):
    extents: dict[int, Symbol]  # by axis
    counts: list[Symbol]  # of all its elements

    def length(self, point: Point) -> int:
        return max([prod(map(point.value, self.extents.values())), *map(point.value, self.counts)])


@lru_cache(maxsize=4096)
def _place(name: str) -> tuple[str, int | None] | None:
    if extent := _EXTENT.fullmatch(name):
        return extent[1], int(extent[2])
    return (count[1], None) if (count := _COUNT.fullmatch(name)) else None


def among(symbols: Iterable[Symbol]) -> dict[str, Owner]:
    found: defaultdict[str, Owner] = defaultdict(lambda: Owner({}, []))
    for symbol in symbols:
        if symbol.kind in GROWING and symbol.kind not in ("extent", "loaded") and (place := _place(symbol.name)):
            name, axis = place
            if axis is None:
                found[name].counts.append(symbol)
            else:
                found[name].extents.setdefault(axis, symbol)
    return dict(found)
