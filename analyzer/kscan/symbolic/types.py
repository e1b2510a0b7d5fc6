"""The types that every language has. A language adds its own as subclasses of `Type`."""

from __future__ import annotations

from msgspec import Struct


class Type:
    __slots__ = ()

    def byte_size(self) -> int:
        """What is unknown counts as half precision, the cheapest common case."""
        return 2


class RealType(Struct, Type, frozen=True):
    name: str
    bits: int
    any_dtype: bool = False  # dispatched on a tensor's dtype, and taken to be half

    def byte_size(self) -> int:
        return self.bits // 8


class PointerType(Struct, Type, frozen=True):
    element: Type

    def byte_size(self) -> int:
        return 8


class UnknownType(Struct, Type, frozen=True):
    name: str
    size: int = 2

    def byte_size(self) -> int:
        return self.size


AUTO = UnknownType("auto")
VOID = UnknownType("void", 1)
ANY_DTYPE = RealType("scalar_t", 16, any_dtype=True)
HALF, BFLOAT16 = RealType("__half", 16), RealType("__nv_bfloat16", 16)
FLOAT, DOUBLE = RealType("float", 32), RealType("double", 64)
REALS = {"half": HALF, "bfloat16": BFLOAT16, "fp8": RealType("__nv_fp8_e4m3", 8), "float": FLOAT, "double": DOUBLE}


def element_size(element: Type) -> int:
    """Of a buffer's elements. Unlike a step of a `void*`, `void` here means that the dtype is not known."""
    return (AUTO if element == VOID else element).byte_size()
