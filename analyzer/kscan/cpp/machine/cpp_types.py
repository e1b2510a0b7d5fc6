"""The types that only C++ has, once template arguments are known."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import Struct

from kscan.cpp.ir import nodes as ir
from kscan.models import Models
from kscan.symbolic import types
from kscan.symbolic.integers import INT32, UINT32, UNRESOLVED, IntType
from kscan.symbolic.terms import Term
from kscan.symbolic.types import PointerType, RealType, Type, UnknownType
from kscan.symbolic.values import Value

if TYPE_CHECKING:
    from kscan.cpp.machine.cpp_values import Scope


class ArrayType(Struct, Type, frozen=True):
    element: Type
    length: Term | None

    def byte_size(self) -> int:
        return self.element.byte_size() * ((self.length.constant if self.length else None) or 1)


class RecordType(Struct, Type, eq=False):
    node: ir.Record
    scope: Scope  # holds the template arguments
    arguments: tuple[Type | Value, ...]
    bases: tuple[RecordType, ...] = ()
    size: int = 0  # in bytes, once a pointer to it is formed

    def byte_size(self) -> int:
        return self.size or types.AUTO.byte_size()


class LibraryType(Struct, Type, frozen=True):
    """A type that a model describes."""

    kind: str
    arguments: tuple[Type | Value, ...] = ()


def unknown(name: str) -> UnknownType:
    """A type from outside the tree. One named like `float4` is a vector."""
    if (lanes := name[-1:]) in ("2", "4", "8"):
        return UnknownType(name, int(lanes) * (4 if name.startswith(("float", "int", "uint")) else 2))
    return types.VOID if name == "void" else UnknownType(name)


def holds_device_memory(models: Models, type_: Type) -> bool:
    """For a container from outside the tree, by its name."""
    name = type_.name.partition("<")[0].rpartition("::")[2] if isinstance(type_, UnknownType) else ""
    return models.is_a("device_containers", name)


KEYWORDS: dict[str, Type] = {"auto": types.AUTO, "void": types.VOID, "float": types.FLOAT, "double": types.DOUBLE}
INT_VECTORS: dict[Type, IntType] = {
    unknown(f"{name}{lanes}"): lane for name, lane in (("int", INT32), ("uint", UINT32)) for lanes in (2, 3, 4)
}
TENSOR, DIM3 = LibraryType("tensor"), LibraryType("dim3")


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
    return "void" if type_ == types.VOID else None


def spell_argument(argument: Type | Value) -> str | None:
    if isinstance(argument, Type):
        return spell(argument)
    term = getattr(argument, "term", None)
    return str(term.low) if isinstance(term, Term) and term.op == "const" else None
