"""The types that models describe, and their members."""

from __future__ import annotations

from kscan.cpp.machine import cpp_types
from kscan.cpp.machine.cpp_types import LibraryType
from kscan.cpp.machine.cpp_values import Arguments
from kscan.cpp.machine.machine import Machine
from kscan.symbolic import integers, terms, types
from kscan.symbolic.integers import BOOL, ENUM, INT32, INT64, UINT64, UNRESOLVED, IntType
from kscan.symbolic.types import RealType, Type, UnknownType
from kscan.symbolic.values import Int, Value


def builtin_type(m: Machine, word: str) -> Type | None:
    found = cpp_types.KEYWORDS.get(word) or integers.from_keywords(word) or types.REALS.get(word)
    if found is None and word in m.tables.types and m.tables.types[word] != word:
        return integers.from_keywords(m.tables.types[word])
    return found


def modelled_type(m: Machine, qualifier: tuple[str, ...], word: str, arguments: Arguments) -> Type | None:
    if word not in m.models.types:
        return None
    home, kind = m.models.types[word]
    if home and not (qualifier and (qualifier[-1] in home or qualifier[0] in home)):
        if not m.models.is_a("library_namespaces", home[0]) and home[0] not in m.scope.namespace:
            return None
        if home[0] == "std" and not arguments and kind in ("list", "growing_list", "tuple", "sum", "product"):
            return None  # not a template, so a class of the same name
        # The project may have a type of its own by this name.
        if any(
            not m.models.is_a("library_namespaces", (*scope, "")[0])
            for scope in m.index.record_scopes(m.scope.unit, word)
        ):
            return None
    kind = m.tables.types.get(kind, kind)
    first, second, third = (*arguments, None, None, None)[:3]
    chosen: Type | Value | None = {"first": first, "second": second or types.VOID}.get(kind)
    if kind == "conditional":
        condition = first.term.constant if isinstance(first, Int) else None
        chosen = cpp_types.unknown(word) if condition is None else second if condition else third
    elif kind in ("signed", "unsigned") and isinstance(first, IntType) and 8 <= first.bits <= 64 and first is not ENUM:
        chosen = integers.sized(first.bits, kind == "signed")
    elif kind == "common" and isinstance(first, IntType) and isinstance(second, IntType):
        chosen = first if first is second else integers.common_type(first, second)
    elif kind in ("sum_type", "math_type"):
        chosen = first if isinstance(first, IntType) or first == types.DOUBLE else types.FLOAT
        chosen = INT64 if kind == "sum_type" and isinstance(first, IntType) and first is not BOOL else chosen
    elif kind == "accessor32":
        return LibraryType("accessor", (first or types.AUTO, second or types.AUTO, types.AUTO, INT32))
    elif kind == "growing_list":  # its second argument is a capacity or an allocator, not a length
        return LibraryType("list", arguments[:1])
    if kind in ("first", "second", "conditional", "signed", "unsigned", "common", "sum_type", "math_type"):
        return chosen if isinstance(chosen, Type) else cpp_types.unknown(word)
    return ENUM if kind == "enum" else builtin_type(m, kind) or LibraryType(kind, arguments)


def library_member(m: Machine, owner: LibraryType, word: str) -> Type | Value | None:
    first, second = (*owner.arguments, None, None)[:2]
    if owner.kind == "limits" and word == "max" and (first is UNRESOLVED or isinstance(first, UnknownType)):
        return Int(terms.estimate(terms.const(INT32.maximum), 0), UNRESOLVED)  # the least that an index type holds
    if owner.kind == "limits" and word in ("max", "min", "lowest") and isinstance(first, IntType):
        return Int(terms.const(first.maximum if word == "max" else first.minimum), first)
    if owner.kind == "limits" and word == "digits" and isinstance(first, RealType):
        return Int(terms.const({64: 53, 32: 24}.get(first.bits, 11)), INT32)
    if owner.kind == "limits" and word == "digits" and isinstance(first, IntType) and first.bits <= 64:
        return Int(terms.const(first.maximum.bit_length()), INT32)
    if owner.kind == "is_same":
        known = all(isinstance(t, (IntType, RealType)) and cpp_types.spell(t) for t in (first, second))
        return Int(terms.const(first == second) if known else m.flag("", owner), BOOL)
    if owner.kind == "constant":
        return owner.arguments[-1] if owner.arguments else None
    if owner.kind == "list" and word in ("size_type", "value_type"):
        return UINT64 if word == "size_type" else first
    return owner if word == "type" else None
