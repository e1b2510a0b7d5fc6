"""C++ types, once template arguments are known."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import Struct

from kscan.cpp.ir import nodes as ir
from kscan.symbolic.integers import UNRESOLVED, IntType
from kscan.symbolic.terms import Term

if TYPE_CHECKING:
    from kscan.cpp.machine.values import Scope, Value


class RealType(Struct, frozen=True):
    name: str
    bits: int
    any_dtype: bool = False  # dispatched on a tensor's dtype, and taken to be half


class PointerType(Struct, frozen=True):
    element: Type


class ArrayType(Struct, frozen=True):
    element: Type
    length: Term | None


class RecordType(Struct, eq=False):
    node: ir.Record
    scope: Scope  # holds the template arguments
    arguments: tuple[Type | Value, ...]
    bases: tuple[RecordType, ...] = ()
    size: int = 0  # in bytes, once a pointer to it is formed


class LibraryType(Struct, frozen=True):
    """A type that a model describes."""

    kind: str
    arguments: tuple[Type | Value, ...] = ()


class UnknownType(Struct, frozen=True):
    name: str


Type = IntType | RealType | PointerType | ArrayType | RecordType | LibraryType | UnknownType

AUTO = UnknownType("auto")
VOID = UnknownType("void")
ENUM = IntType("int", 31, True)  # narrower than `int`, so that it promotes and is never taken for a size
ANY_DTYPE = RealType("scalar_t", 16, any_dtype=True)
HALF, BFLOAT16 = RealType("__half", 16), RealType("__nv_bfloat16", 16)
FLOAT, DOUBLE = RealType("float", 32), RealType("double", 64)
REALS = {"half": HALF, "bfloat16": BFLOAT16, "fp8": RealType("__nv_fp8_e4m3", 8), "float": FLOAT, "double": DOUBLE}
KEYWORDS: dict[str, Type] = {"auto": AUTO, "void": VOID, "float": FLOAT, "double": DOUBLE}
INT_VECTORS = (UnknownType("int2"), UnknownType("int3"), UnknownType("int4"))
TENSOR, DIM3 = LibraryType("tensor"), LibraryType("dim3")


def size_of(type_: Type) -> int:
    """In bytes. What is unknown counts as half precision, the cheapest common case."""
    if isinstance(type_, (IntType, RealType)):
        return (min(type_.bits, 64) + 7) // 8
    if isinstance(type_, RecordType) and type_.size:
        return type_.size
    if isinstance(type_, ArrayType):
        return size_of(type_.element) * ((type_.length.constant if type_.length else None) or 1)
    if isinstance(type_, UnknownType) and (count := type_.name[-1:]) in ("2", "4", "8"):
        return int(count) * (4 if type_.name.startswith(("float", "int", "uint")) else 2)
    return 8 if isinstance(type_, PointerType) else 1 if type_ == VOID else 2


def element_size(element: Type) -> int:
    """Of a buffer's elements. Unlike a step of a `void*`, `void` here means that the dtype is not known."""
    return size_of(AUTO if element == VOID else element)


def spell(type_: Type) -> str | None:
    """As C++ text, or None if any type will do."""
    if isinstance(type_, PointerType):
        element = spell(type_.element)
        return element and element + "*"
    if isinstance(type_, RecordType):
        arguments = [spell_argument(argument) for argument in type_.arguments]
        name = "::".join((*filter(None, type_.scope.namespace), type_.node.name))
        return None if None in arguments else f"{name}<{', '.join(map(str, arguments))}>" if arguments else name
    if isinstance(type_, IntType):
        return None if type_ is UNRESOLVED else type_.name
    if isinstance(type_, RealType):
        return None if type_.any_dtype else type_.name
    return "void" if type_ == VOID else None


def spell_argument(argument: Type | Value) -> str | None:
    if isinstance(argument, Type):
        return spell(argument)
    term = getattr(argument, "term", None)
    return str(term.low) if isinstance(term, Term) and term.op == "const" else None
