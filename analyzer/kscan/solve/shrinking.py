"""Make a witness smaller: until it only just fails, or until it no longer does."""

from __future__ import annotations

from kscan.solve.point import Point
from kscan.solve.search import Search


def polish(search: Search, point: Point) -> Point:
    """The least memory: all sizes but one are powers of two, and that one is just large enough."""
    point = search.trim(point, search.sizes(point), lambda _: 1)
    large = sorted((s for s in search.sizes(point) if point.value(s) > 2), key=point.value, reverse=True)
    for symbol in large:
        for factor in (256, 16, 4, 2):
            point = (
                point.value(symbol) >= 2 * factor and search.keeps(point, symbol, point.value(symbol) // factor)
            ) or point
    for symbol in sorted(large, key=lambda symbol: (-point.value(symbol), symbol.mask))[:1]:
        half = point.value(symbol) // 2
        if nearest := search.keeps(point, symbol, half + 1):
            return nearest
        for shift in range(1, 7):
            point = search.keeps(point, symbol, point.value(symbol) - (half >> shift)) or point
    return point


def control(search: Search, point: Point) -> Point:
    """A much smaller input that takes the same path."""
    for symbol in sorted(search.sizes(point), key=point.value, reverse=True):
        for factor in (64, 8, 2):
            smaller = max(point.value(symbol) // factor, 1)
            moved = search.move(point, symbol, smaller, search.goal.conditions)
            if moved and search.goal.value(moved) <= search.goal.limit:
                return moved
    return search.start
