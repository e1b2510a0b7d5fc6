"""What the type names in a file stand for, template instantiations included.

An instantiation has real types but has forgotten how they were spelled, and its template has the spellings but no
types. A declaration has one place in both, which joins them.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

from clang.cindex import Cursor, CursorKind, TranslationUnit, Type, TypeKind

from kscan.cpp.clang.unit import parse, types_after
from kscan.options import Options
from kscan.project.root import find_root
from kscan.symbolic.integers import from_keywords

_FUNCTIONS = frozenset(
    {CursorKind.FUNCTION_DECL, CursorKind.FUNCTION_TEMPLATE, CursorKind.CXX_METHOD, CursorKind.CONSTRUCTOR}
)
_VARIABLES = frozenset({CursorKind.VAR_DECL, CursorKind.PARM_DECL, CursorKind.FIELD_DECL})
_ALIASES = frozenset({CursorKind.TYPEDEF_DECL, CursorKind.TYPE_ALIAS_DECL})
_CASTS = frozenset({CursorKind.CSTYLE_CAST_EXPR, CursorKind.CXX_STATIC_CAST_EXPR, CursorKind.CXX_FUNCTIONAL_CAST_EXPR})
_REFERENCES = frozenset({CursorKind.DECL_REF_EXPR, CursorKind.MEMBER_REF_EXPR, CursorKind.CALL_EXPR})
_TEMPLATE_PARAMETERS = frozenset(
    {CursorKind.TEMPLATE_TYPE_PARAMETER, CursorKind.TEMPLATE_NON_TYPE_PARAMETER, CursorKind.TEMPLATE_TEMPLATE_PARAMETER}
)
_POINTERS = frozenset({TypeKind.POINTER, TypeKind.LVALUEREFERENCE, TypeKind.RVALUEREFERENCE})
_ARRAYS = frozenset({TypeKind.CONSTANTARRAY, TypeKind.INCOMPLETEARRAY, TypeKind.DEPENDENTSIZEDARRAY})
_DECORATION = re.compile(r"\b(?:const|volatile|typename|template|__private|__global|__local|__constant)\b")
_REALS = ("float", "double")


def builtin_meanings(path: Path, names: Collection[str], options: Options, source: Path) -> dict[str, str]:
    unit = parse(source, options)
    if source != path and path.resolve() not in (Path(i.include.name).resolve() for i in unit.get_includes()):
        return builtin_meanings(path, names, options, path)  # its #include is in a branch that was not taken
    meanings = _meanings_in(unit, path)
    # `Traits::index_t` is also known once `Traits` is, even if clang dropped every body that declares with it.
    members = {
        f"{owner}::{member}": name
        for name in map(_plain, names)
        for parameter, _, member in [name.partition("::")]
        if member and not _narrowest(meanings[name])
        for owner in sorted(meanings[parameter])
    }
    for spelling, type_ in types_after(source, options, list(members)).items() if members else ():
        meanings[members[spelling]].add(_canonical(type_))
    return {name: best for name in names if (best := _narrowest(meanings[_plain(name)]))}


def _meanings_in(unit: TranslationUnit, path: Path) -> dict[str, set[str]]:
    meanings: dict[str, set[str]] = defaultdict(set)
    declared: dict[tuple[str, int, str], list[Type]] = defaultdict(list)
    for cursor in reachable(unit, path):
        kind = cursor.kind
        if kind in _CASTS:
            meanings[_plain(cursor.type.spelling)].add(_canonical(cursor.type))
        elif kind in _VARIABLES or kind in _ALIASES or kind in _FUNCTIONS:
            place = cursor.location
            declared[str(place.file), place.offset, cursor.spelling].append(_declared_type(cursor))
        for name, argument in _template_arguments(cursor):
            meanings[name].add(_canonical(argument))
    for types in declared.values():
        for name, depth in {(_plain(layers[-1].spelling), len(layers) - 1) for layers in map(_layers, types)}:
            instances = (_layers(type_.get_canonical()) for type_ in types)
            meanings[name].update(_canonical(layers[depth]) for layers in instances if depth < len(layers))
    return meanings


def reachable(unit: TranslationUnit, path: Path) -> Iterator[Cursor]:
    """Every cursor of the file and of the unit's main file, and of what they use in the same project.

    kscan reads no code outside the project, and a template library's instantiations would take minutes to walk.
    """
    path, root = path.resolve(), find_root(path.resolve().parent)
    files = {name: Path(name).resolve() for name in (unit.spelling, *(i.include.name for i in unit.get_includes()))}
    starts = {name for name, file in files.items() if file == path or name == unit.spelling}
    in_project = {name for name, file in files.items() if file.is_relative_to(root)} | starts
    pending = [top for top in unit.cursor.get_children() if str(top.location.file) in starts]
    seen = set(pending)
    while pending:
        cursor = pending.pop()
        yield cursor
        pending += cursor.get_children()
        if cursor.kind in _REFERENCES:
            for target in _behind(cursor.referenced):
                if target not in seen and str(target.location.file) in in_project:
                    seen.add(target)
                    pending.append(target)


def _behind(target: Cursor | None) -> list[Cursor]:
    """The definition that a name leads to, and the template that it came from."""
    if target is None:
        return []
    if target.kind == CursorKind.FIELD_DECL:
        found = [target, target.semantic_parent.specialized_template]
    elif target.kind in _FUNCTIONS:
        template = target.specialized_template
        found = [target.get_definition() or target, template and (template.get_definition() or template)]
    else:
        return []
    return [cursor for cursor in found if cursor is not None]


def _declared_type(cursor: Cursor) -> Type:
    if cursor.kind in _FUNCTIONS:
        return cursor.result_type
    return cursor.underlying_typedef_type if cursor.kind in _ALIASES else cursor.type


def _template_arguments(cursor: Cursor) -> Iterator[tuple[str, Type]]:
    """For a parameter that no declaration uses, only casts."""
    if cursor.kind != CursorKind.FUNCTION_DECL or (template := cursor.specialized_template) is None:
        return
    parameters = [child for child in template.get_children() if child.kind in _TEMPLATE_PARAMETERS]
    for position, parameter in enumerate(parameters[: max(cursor.get_num_template_arguments(), 0)]):
        if (argument := cursor.get_template_argument_type(position)).kind != TypeKind.INVALID:
            yield parameter.spelling, argument


def _layers(type_: Type) -> list[Type]:
    """The type, then what it points to or holds, and so on."""
    if type_.kind in _POINTERS:
        return [type_, *_layers(type_.get_pointee())]
    return [type_, *_layers(type_.get_array_element_type())] if type_.kind in _ARRAYS else [type_]


def _plain(spelling: str) -> str:
    return "".join(_DECORATION.sub("", spelling).split()).removeprefix("::")


def _canonical(type_: Type) -> str:
    return " ".join(_DECORATION.sub("", type_.get_canonical().spelling).split())


def _narrowest(spellings: set[str]) -> str | None:
    integers = [(type_.maximum, spelling) for spelling in spellings if (type_ := from_keywords(spelling))]
    return min(integers)[1] if integers else next((real for real in _REALS if real in spellings), None)
