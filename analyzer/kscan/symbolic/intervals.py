"""C's operators on unbounded integers, and on closed intervals of them.

Each interval function returns a range that holds every result of the matching exact function.
Division by zero gives 0, so that evaluation is total.
"""

from __future__ import annotations

import operator
from collections.abc import Callable

Interval = tuple[int, int]
_WIDEST_SHIFT = 64


def divide(a: int, b: int) -> int:
    if b == 0:
        return 0
    return a // b if (a < 0) == (b < 0) else -(-a // b)


def remainder(a: int, b: int) -> int:
    return a - divide(a, b) * b if b else 0


def shift_left(a: int, b: int) -> int:
    return a << min(max(b, 0), _WIDEST_SHIFT)


def shift_right(a: int, b: int) -> int:
    return a >> min(max(b, 0), _WIDEST_SHIFT)


def _corners(function: Callable[[int, int], int]) -> Callable[[Interval, Interval], Interval]:
    def over(a: Interval, b: Interval) -> Interval:
        values = (function(a[0], b[0]), function(a[0], b[1]), function(a[1], b[0]), function(a[1], b[1]))
        return min(values), max(values)

    return over


_any_product = _corners(operator.mul)
_nonzero_quotient = _corners(divide)


def _multiply(a: Interval, b: Interval) -> Interval:
    return (a[0] * b[0], a[1] * b[1]) if a[0] >= 0 and b[0] >= 0 else _any_product(a, b)


def _divide(a: Interval, b: Interval) -> Interval:
    if b[0] > 0 and a[0] >= 0:
        return a[0] // b[1], a[1] // b[0]
    if b[0] > 0 or b[1] < 0:
        return _nonzero_quotient(a, b)
    if b[0] == 0:
        return min(a[0], 0), max(a[1], 0)
    largest = max(-a[0], a[1])
    return -largest, largest


def _remainder(a: Interval, b: Interval) -> Interval:
    if b[0] == b[1] and b[0] and divide(a[0], b[0]) == divide(a[1], b[0]):
        return remainder(a[0], b[0]), remainder(a[1], b[0])
    largest = max(-b[0], b[1], 1) - 1
    return max(min(a[0], 0), -largest), min(max(a[1], 0), largest)


def _any_bits(a: Interval, b: Interval) -> Interval:
    size = 1 << max(end.bit_length() for end in (*a, *b))
    return (0 if a[0] >= 0 and b[0] >= 0 else -size), size - 1


def _bit_and(a: Interval, b: Interval) -> Interval:
    tops = [side[1] for side in (a, b) if side[0] >= 0]
    return (0, min(tops)) if tops else _any_bits(a, b)


def _bit_or(a: Interval, b: Interval) -> Interval:
    low, high = _any_bits(a, b)
    return (low, high) if low else (0, min(high, a[1] + b[1]))


def _less(a: Interval, b: Interval) -> Interval:
    return 1 if a[1] < b[0] else 0, 1 if a[0] < b[1] else 0


def _equal(a: Interval, b: Interval) -> Interval:
    return int(a[0] == a[1] == b[0] == b[1]), int(a[0] <= b[1] and b[0] <= a[1])


def hull(a: Interval, b: Interval) -> Interval:
    return min(a[0], b[0]), max(a[1], b[1])


# `bits` is the bit length of its first operand; `and` and `or` take truth values, 0 or 1.
EXACT: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": divide,
    "%": remainder,
    "<<": shift_left,
    ">>": shift_right,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "min": min,
    "max": max,
    "<": lambda a, b: 1 if a < b else 0,
    "==": lambda a, b: 1 if a == b else 0,
    "and": min,
    "or": max,
    "bits": lambda a, _: max(a, 0).bit_length(),
}

OVER: dict[str, Callable[[Interval, Interval], Interval]] = {
    "+": lambda a, b: (a[0] + b[0], a[1] + b[1]),
    "-": lambda a, b: (a[0] - b[1], a[1] - b[0]),
    "*": _multiply,
    "/": _divide,
    "%": _remainder,
    "<<": _corners(shift_left),
    ">>": _corners(shift_right),
    "&": _bit_and,
    "|": _bit_or,
    "^": _bit_or,
    "min": lambda a, b: (min(a[0], b[0]), min(a[1], b[1])),
    "max": lambda a, b: (max(a[0], b[0]), max(a[1], b[1])),
    "<": _less,
    "==": _equal,
    "bits": _corners(EXACT["bits"]),
}
OVER["and"], OVER["or"] = OVER["min"], OVER["max"]
