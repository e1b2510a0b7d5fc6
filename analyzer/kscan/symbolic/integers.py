"""C's integer types and conversions. `long` has 64 bits, unless the code is built on Windows."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from kscan.symbolic.types import Type


@dataclass(frozen=True, eq=False)
class IntType(Type):
    name: str
    bits: int
    signed: bool
    minimum: int = field(init=False, repr=False)
    maximum: int = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "minimum", -(2 ** (self.bits - 1)) if self.signed else 0)
        object.__setattr__(self, "maximum", self.minimum + 2**self.bits - 1)

    def byte_size(self) -> int:
        return (min(self.bits, 64) + 7) // 8

    def wrap(self, value: int) -> int:
        """The value after conversion to this type."""
        if self.bits == 1:
            return int(value != 0)
        return (value - self.minimum) % (1 << self.bits) + self.minimum


BOOL = IntType("bool", 1, False)
INT8 = IntType("int8_t", 8, True)
UINT8 = IntType("uint8_t", 8, False)
INT16 = IntType("int16_t", 16, True)
UINT16 = IntType("uint16_t", 16, False)
INT32 = IntType("int", 32, True)
UINT32 = IntType("unsigned int", 32, False)
INT64 = IntType("int64_t", 64, True)
UINT64 = IntType("uint64_t", 64, False)
ENUM = IntType("int", 31, True)  # narrower than `int`, so that it promotes and is never taken for a size
# A type that could not be resolved. It counts as wide, so that nothing is reported on a guess.
UNRESOLVED = IntType("auto", 65, True)

_BY_SHAPE = {(t.bits, t.signed): t for t in (INT8, UINT8, INT16, UINT16, INT32, UINT32, INT64, UINT64)}
_KEYWORDS = frozenset({"signed", "unsigned", "char", "short", "int", "long"})
_LITERAL = re.compile(r"(0[xX][0-9a-fA-F]+|0[bB][01]+|[0-9]{1,30})([uUlLzZ]*)")


def sized(bits: int, signed: bool) -> IntType:
    return _BY_SHAPE[bits, signed]


def from_keywords(spelling: str, long_bits: int = 64) -> IntType | None:
    """The type of a spelling such as `unsigned long int`."""
    words = spelling.split()
    if words == ["bool"]:
        return BOOL
    if not words or not _KEYWORDS.issuperset(words):
        return None
    bits = 8 if "char" in words else 16 if "short" in words else (32, long_bits, 64)[min(words.count("long"), 2)]
    return sized(bits, "unsigned" not in words)


def promote(type_: IntType) -> IntType:
    return INT32 if type_.bits < 32 else type_


def common_type(left: IntType, right: IntType) -> IntType:
    """The usual arithmetic conversions."""
    left, right = promote(left), promote(right)
    if left.bits + right.bits == UNRESOLVED.bits + 64:  # no integer is wider
        return right if left is UNRESOLVED else left
    if left.bits != right.bits:
        return left if left.bits > right.bits else right
    return right if left.signed else left


def parse_literal(text: str, long_bits: int = 64) -> tuple[int, IntType] | None:
    """The value and type of an integer literal, or None for anything else."""
    match = _LITERAL.fullmatch(text.replace("'", ""))
    if match is None:
        return None
    digits, suffix = match[1], match[2].lower()
    decimal = digits == "0" or digits[0] != "0"
    try:
        value = int(digits, 0 if decimal or not digits.isdigit() else 8)
    except ValueError:
        return None
    for type_ in (INT32, UINT32, INT64):
        if type_.bits == 32 and suffix.strip("u") not in ("", "l" if long_bits == 32 else ""):
            continue
        if ("u" in suffix and type_.signed) or (decimal and "u" not in suffix and not type_.signed):
            continue
        if value <= type_.maximum:
            return value, type_
    return UINT64.wrap(value), UINT64
