"""Lower names, types and declarators."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from functools import lru_cache

from tree_sitter import Node as Syntax

from kscan.cpp.frontend.macros import Expansion
from kscan.cpp.frontend.parse import FIELD
from kscan.cpp.ir import nodes as ir

NAMES = frozenset(
    {
        "identifier",
        "type_identifier",
        "field_identifier",
        "namespace_identifier",
        "primitive_type",
        "this",
        "operator_name",
        "destructor_name",
    }
)
TEMPLATED = frozenset({"template_type", "template_function", "template_method"})
RECORDS = frozenset({"struct_specifier", "class_specifier", "union_specifier"})
_NO_ARGUMENTS = (None,)


@lru_cache(2**14)
def _one_part(spelling: str) -> tuple[str]:
    """Names are most of the IR, so those that are spelled alike share their parts."""
    return (spelling,)


@dataclass(slots=True)
class Declarator:
    name: Syntax | None = None
    pointers: int = 0
    reference: bool = False
    variadic: bool = False
    dims: tuple[ir.Node, ...] = ()
    value: Syntax | None = None
    function: Syntax | None = None  # the function declarator, if it declares a function


class TypeLowering:
    def __init__(self, text: str, expansion: Expansion) -> None:
        self.text = text
        self.expansion = expansion
        self._copied = (0, 0, 0)  # the latest piece, because the next node is likely to lie in it too

    def expression(self, node: Syntax | None) -> ir.Node:
        raise NotImplementedError

    def span(self, node: Syntax) -> tuple[int, int]:
        start, stop = node.byte_range
        first, last, shift = self._copied
        if first <= start < stop <= last:
            return start + shift, stop + shift
        self._copied = self.expansion.copied_around(start)
        return self.expansion.span(start, stop)

    def spelling(self, node: Syntax | None) -> str:
        return self.text[node.start_byte : node.end_byte] if node else ""

    def word(self, node: Syntax | None) -> str:
        """A spelling that the IR keeps."""
        return sys.intern(self.text[node.start_byte : node.end_byte]) if node else ""

    def simple_name(self, node: Syntax, spelling: str = "") -> ir.Name:
        lo, hi = self.span(node)
        return ir.Name(lo, hi, _one_part(spelling or self.text[node.start_byte : node.end_byte]), _NO_ARGUMENTS)

    def name(self, node: Syntax) -> ir.Name:
        if node.type == "identifier":
            return self.simple_name(node)
        parts: list[str] = []
        arguments: list[tuple[ir.Node, ...] | None] = []
        pending: list[Syntax | None] = [node]
        while pending:
            part = pending.pop()
            if part is None:
                continue
            kind = part.type
            if kind == "qualified_identifier":
                pending += [part.child_by_field_id(FIELD["name"]), part.child_by_field_id(FIELD["scope"])]
            elif kind in ("dependent_name", "dependent_type"):
                pending += part.named_children[:1]
            elif kind in TEMPLATED:
                parts.append(self.word(part.child_by_field_id(FIELD["name"])))
                arguments.append(self.template_arguments(part.child_by_field_id(FIELD["arguments"])))
            else:
                parts.append(sys.intern("".join(self.spelling(part).split())))
                arguments.append(None)
        return ir.Name(*self.span(node), tuple(parts) or ("",), tuple(arguments) or _NO_ARGUMENTS)

    def template_arguments(self, node: Syntax | None) -> tuple[ir.Node, ...]:
        return tuple(self.as_call(child) or self.expression(child) for child in node.named_children) if node else ()

    def as_call(self, node: Syntax) -> ir.Call | None:
        """As a template's argument, `threads()` or `twice(kBase)` is parsed as the type of a function."""
        declarator = node.child_by_field_id(FIELD["declarator"]) if node.type == "type_descriptor" else None
        if declarator is None or declarator.type != "abstract_function_declarator" or declarator.named_child_count != 1:
            return None
        parts = [node, *declarator.named_children[0].named_children]
        written = [part.child_by_field_id(FIELD["type"]) for part in parts]
        names = [
            self.name(name) for name in written if name and name.type not in ("primitive_type", "sized_type_specifier")
        ]
        if len(names) < len(parts) or any(part.named_child_count > 1 for part in parts[1:]):
            return None
        return ir.Call(*self.span(node), names[0], tuple(names[1:]))

    def declarator(self, node: Syntax | None) -> Declarator:
        found = Declarator()
        while node is not None:
            kind = node.type.removeprefix("abstract_")
            if not kind.endswith("_declarator") or kind == "structured_binding_declarator":
                found.name = node
                break
            inner = node.child_by_field_id(FIELD["declarator"])
            if kind == "init_declarator":
                found.value = node.child_by_field_id(FIELD["value"])
            elif kind == "pointer_declarator":
                found.pointers += 1
                found.function = None  # a pointer to a function
                found.dims = ()  # or to an array, whose rows are then indexed as whatever they are
            elif kind == "array_declarator":
                size = node.child_by_field_id(FIELD["size"])
                found.dims = (self.expression(size) if size else ir.Opaque(*self.span(node)), *found.dims)
            elif kind == "function_declarator":
                found.function = node
            else:
                found.reference |= kind == "reference_declarator"
                found.variadic |= kind == "variadic_declarator"
                inner = next(iter(node.named_children), None)
            node = inner
        return found

    def type_name(self, owner: Syntax, declarator: Declarator) -> ir.TypeName:
        """The type that `owner`'s specifiers and one of its declarators give."""
        node = owner.child_by_field_id(FIELD["type"]) or owner
        kind = node.type
        base: ir.Node
        if kind in NAMES:
            base = self.simple_name(node)
        elif kind == "decltype" and node.named_children:
            base = self.expression(node.named_children[0])
        elif kind == "sized_type_specifier":
            base = self.simple_name(node, " ".join(word for word in self.spelling(node).split() if word != "const"))
        elif kind in RECORDS:
            named = node.child_by_field_id(FIELD["name"])
            base = self.name(named) if named else self.simple_name(node, self.anonymous(node))
        elif kind == "enum_specifier":
            base = self.simple_name(node, "int")
        elif kind == "placeholder_type_specifier" or node is owner:
            base = self.simple_name(node, "auto")
        else:
            base = self.name(node)
        before, after = self.text[owner.start_byte : node.start_byte], self.text[node.end_byte : node.end_byte + 8]
        constant = "const" in before or after.split()[:1] == ["const"]
        pointers, reference, dims = declarator.pointers, declarator.reference, declarator.dims
        lo, hi = self.span(node) if kind not in NAMES else (base.lo, base.hi)
        return ir.TypeName(lo, hi, base, pointers, reference, constant, dims, kind == "decltype")

    def anonymous(self, record: Syntax) -> str:
        return f"$record{record.start_byte}"

    def type_descriptor(self, node: Syntax) -> ir.TypeName:
        return self.type_name(node, self.declarator(node.child_by_field_id(FIELD["declarator"])))

    def parameters(self, node: Syntax | None) -> tuple[ir.Variable, ...]:
        found = []
        for child in node.named_children if node else ():
            if child.type.endswith("parameter_declaration") and self.spelling(child) != "void":
                declarator = self.declarator(child.child_by_field_id(FIELD["declarator"]))
                default = child.child_by_field_id(FIELD["default_value"])
                found.append(
                    ir.Variable(
                        *self.span(declarator.name or child),
                        self.word(declarator.name),
                        self.type_name(child, declarator),
                        self.expression(default) if default else None,
                        variadic=declarator.variadic,
                    )
                )
        return tuple(found)

    def template_parameters(self, node: Syntax | None) -> tuple[ir.TemplateParameter, ...]:
        found = []
        for child in node.named_children if node else ():
            if child.type == "template_template_parameter_declaration":
                child = child.named_children[-1]
            default = child.child_by_field_id(FIELD["default_type"]) or child.child_by_field_id(FIELD["default_value"])
            value = self.expression(default) if default else None
            if "type_parameter" in child.type:
                name, type_ = child.child_by_field_id(FIELD["name"]) or next(iter(child.named_children), None), None
                name = None if name == default else name
            else:
                declarator = self.declarator(child.child_by_field_id(FIELD["declarator"]))
                name, type_ = declarator.name, self.type_name(child, declarator)
            found.append(
                ir.TemplateParameter(*self.span(child), self.spelling(name), type_, value, "variadic" in child.type)
            )
        return tuple(found)
