"""Lower statements and declarations."""

from __future__ import annotations

import re
from collections.abc import Mapping, Set
from functools import partial
from typing import Literal

from tree_sitter import Node as Syntax

from kscan.cpp.frontend.conditions import normalize
from kscan.cpp.frontend.directives import ELIF, ELSE, ENDIF, IF, Preprocessed
from kscan.cpp.frontend.lower_expressions import ExpressionLowering
from kscan.cpp.frontend.lower_types import NAMES, RECORDS, Declarator
from kscan.cpp.frontend.macros import Expansion, FindMacro, expand
from kscan.cpp.frontend.outline import Chunk
from kscan.cpp.frontend.parse import FIELD, syntax_tree
from kscan.cpp.ir import nodes as ir
from kscan.symbolic.integers import INT32

_DIRECTIVES = {IF: "\n#if {}\n", ELIF: "\n#elif {}\n", ELSE: "\n#else\n", ENDIF: "\n#endif\n"}
_OPENCL_KERNEL = re.compile(r"\b(?:__)?kernel\s")
_NORETURN = re.compile(r"\b_*[nN]oreturn|NO_?RETURN\b")
_ONLY_ON_DEVICE = re.compile(r"Idx\b(?:(?<=\bthreadIdx)|(?<=\bblockIdx))|atomicAdd *\(")
# Those that are left after expansion come from outside the tree.
_QUALIFYING_MACRO = re.compile(
    r"[A-Z]_(?:(?:HOST_?)?DEVICE(?:_INLINE)?\b(?!\s*\()|HD\b|LAMBDA\b|(?P<kernel>GLOBAL|KERNEL)\s+void\b)"
)
_DEVICE_MEMORY = re.compile(r"\b__(?:constant|device|managed)__\b")
_JUMPS: dict[str, Literal["return", "break", "continue", "throw"]] = {
    "return_statement": "return",
    "break_statement": "break",
    "continue_statement": "continue",
    "throw_statement": "throw",
}
_CONTAINERS = frozenset({"translation_unit", "declaration_list", "field_declaration_list", "ERROR"})
_DECLARATIONS = frozenset({"declaration", "field_declaration", "type_definition", "alias_declaration"})
Parameters = tuple[ir.TemplateParameter, ...]


def _is_anonymous(specifier: Syntax) -> bool:
    """The members of a struct or union that has no name and declares no variable belong to the one around it."""
    return specifier.type in RECORDS and specifier.child_by_field_id(FIELD["name"]) is None


class _Lowering(ExpressionLowering):
    def __init__(self, expansion: Expansion, markers: Mapping[int, str], opencl: bool) -> None:
        super().__init__(expansion, opencl)
        self.markers = markers
        self.opencl = opencl

    def block(self, node: Syntax, nodes: list[Syntax], scoped: bool = True) -> ir.Block:
        return ir.Block(*self.span(node), tuple([self.statement(child) for child in nodes]), scoped)

    def statement(self, node: Syntax | None) -> ir.Node:
        if node is None:
            return ir.Opaque(0, 0)
        kind = node.type
        if kind == "expression_statement":
            return self.inner(node)
        if kind in _DECLARATIONS or kind in RECORDS or kind == "enum_specifier":
            found = [item for item in self.declarations(node, (), local=True) if isinstance(item, ir.Node)]
            return found[0] if len(found) == 1 else ir.Block(*self.span(node), tuple(found), False)
        if kind == "function_definition" and (call := self.assigned_call(node)):
            return call
        if kind in ("compound_statement", "function_definition", "try_statement"):
            # A function inside a function is a loop macro that the tree does not define.
            body = node.child_by_field_id(FIELD["body"]) or node
            return self.block(body, body.named_children)
        if kind in _JUMPS:
            return ir.Jump(*self.span(node), _JUMPS[kind], self.inner(node) if node.named_child_count else None)
        if kind == "goto_statement":
            return ir.Jump(*self.span(node), "goto", label=self.word(node.child_by_field_name("label")))
        if kind == "labeled_statement":
            label, *rest = node.named_children
            return ir.Block(*self.span(node), self.block(node, rest).statements, False, self.word(label))
        if kind in ("if_statement", "while_statement", "switch_statement"):
            return self.conditional(node)
        if kind in ("for_statement", "do_statement"):
            return self.loop(node)
        if kind == "for_range_loop":
            variable = self.variable(node, self.declarator(node.child_by_field_id(FIELD["declarator"])), None)
            body_ = self.statement(node.child_by_field_id(FIELD["body"]))
            return ir.Each(*self.span(node), variable, self.field(node, "right"), body_)
        if kind in ("preproc_if", "preproc_elif"):
            return self.build_branch(node)
        if kind in (
            "else_clause",
            "preproc_else",
            "init_statement",
            "attributed_statement",
            "ERROR",
        ):
            return self.block(node, node.named_children, scoped=False)
        return self.expression(node)

    def assigned_call(self, node: Syntax) -> ir.Node | None:
        """`view(row, col) = 0;` reads as a pure virtual function."""
        declarator = self.declarator(node.child_by_field_id(FIELD["declarator"]))
        listed = declarator.function and declarator.function.child_by_field_id(FIELD["parameters"])
        if node.child_by_field_id(FIELD["body"]) or not listed or not declarator.name:
            return None
        arguments = tuple(map(self.constructor_argument, listed.named_children))
        return ir.Call(*self.span(node), self.name(declarator.name), arguments)

    def build_branch(self, node: Syntax) -> ir.Node:
        condition, alternative = (
            node.child_by_field_id(FIELD["condition"]),
            node.child_by_field_id(FIELD["alternative"]),
        )
        offset = self.spelling(condition)
        text, sense = normalize(self.markers.get(int(offset), "") if offset.isdigit() else offset)
        lo, hi = self.span(node)
        flag: ir.Node = ir.BuildFlag(lo, lo, text)
        then = self.block(node, [c for c in node.named_children if c not in (condition, alternative)], scoped=False)
        otherwise = self.statement(alternative) if alternative else None
        return ir.If(lo, hi, flag if sense else ir.Unary(lo, lo, "!", flag), then, otherwise)

    def conditional(self, node: Syntax) -> ir.Node:
        """From the last `else if` to the first: macros make chains of a thousand."""
        chain, rest = [node], None
        while alternative := chain[-1].child_by_field_id(FIELD["alternative"]):
            inner = alternative.named_children[:1]
            if not inner or inner[0].type != "if_statement":
                rest = self.statement(alternative)
                break
            chain.append(inner[0])
        for link in reversed(chain):
            rest = self.headed(link, rest)
        assert rest is not None
        return rest

    def headed(self, node: Syntax, otherwise: ir.Node | None) -> ir.Node:
        lo, hi = self.span(node)
        clause = node.child_by_field_id(FIELD["condition"]) or node
        setup = [self.statement(first)] if (first := clause.child_by_field_id(FIELD["initializer"])) else []
        condition = self.statement(clause.child_by_field_id(FIELD["value"]))
        if isinstance(condition, ir.Variable):
            setup.append(condition)
            condition = ir.Name(condition.lo, condition.hi, (condition.name,), (None,))
        body = node.child_by_field_id(FIELD["body"])
        lowered: ir.Node
        if node.type == "while_statement":
            lowered = ir.Loop(lo, hi, condition, None, self.statement(body))
        elif node.type == "switch_statement":
            lowered = ir.Switch(lo, hi, condition, tuple(self.cases(body)) if body else ())
        else:
            lowered = ir.If(lo, hi, condition, self.statement(node.child_by_field_id(FIELD["consequence"])), otherwise)
        return ir.Block(lo, hi, (*setup, lowered)) if setup else lowered

    def cases(self, node: Syntax) -> list[ir.Case]:
        found = []
        for child in node.named_children:
            if child.type == "case_statement":
                label = child.child_by_field_id(FIELD["value"])
                body = self.block(child, [item for item in child.named_children if item != label])
                found.append(ir.Case(*self.span(child), self.expression(label) if label else None, body))
            elif child.type.startswith("preproc_") or child.type == "compound_statement":
                found += self.cases(child)
        return found

    def loop(self, node: Syntax) -> ir.Node:
        lo, hi = self.span(node)
        condition, step, setup = (
            self.statement(part) if (part := node.child_by_field_id(FIELD[name])) else None
            for name in ("condition", "update", "initializer")
        )
        body = self.statement(node.child_by_field_id(FIELD["body"]))
        if node.type == "do_statement":
            if isinstance(condition, ir.Number) and not condition.value:
                return ir.Switch(lo, hi, condition, (ir.Case(lo, hi, None, ir.Block(lo, hi, (body,))),))
            return ir.Loop(lo, hi, condition, None, body, runs_once=True)
        loop = ir.Loop(lo, hi, condition, step, body)
        return ir.Block(lo, hi, (setup, loop)) if setup else loop

    def variable(self, owner: Syntax, declarator: Declarator, value: ir.Node | None) -> ir.Variable | ir.Unpack:
        name = declarator.name
        lo, hi = self.span(name or owner)
        if name is not None and name.type == "structured_binding_declarator":
            return ir.Unpack(lo, hi, tuple(map(self.spelling, name.named_children)), value or ir.Opaque(lo, hi))
        specifiers = self.text[owner.start_byte : name.start_byte if name else owner.start_byte]
        static = "static" in specifiers or "constexpr" in specifiers
        return ir.Variable(lo, hi, self.word(name), self.type_name(owner, declarator), value, static)

    def declarations(self, node: Syntax, template: Parameters, local: bool = False) -> list[ir.Declaration | ir.Unpack]:
        kind = node.type
        if kind in _CONTAINERS or kind.startswith("preproc_"):
            return [item for child in node.named_children for item in self.declarations(child, ())]
        if kind in ("namespace_definition", "linkage_specification"):
            body = node.child_by_field_id(FIELD["body"])
            return self.declarations(body, ()) if body else []
        if kind == "template_declaration":
            template += self.template_parameters(node.child_by_field_id(FIELD["parameters"]))
            return [item for child in node.named_children[1:] for item in self.declarations(child, template)]
        if kind in RECORDS:
            return self.record(node, template)
        if kind == "enum_specifier":
            return self.enumeration(node)
        if kind == "alias_declaration" and (aliased := node.child_by_field_id(FIELD["type"])):
            name = self.spelling(node.child_by_field_id(FIELD["name"]))
            alias = ir.Alias(*self.span(node), name, self.type_descriptor(aliased))
            defined = aliased.child_by_field_id(FIELD["type"])  # as in `using Lanes = union { ... }`
            found = self.record(defined, ()) if defined and defined.type in RECORDS else []
            return [*found, ir.Template(alias.lo, alias.hi, template, alias) if template else alias]
        if kind in _DECLARATIONS or kind in ("function_definition", "template_instantiation"):
            return self.declarators(node, template, local)
        return []

    def declarators(self, node: Syntax, template: Parameters, local: bool) -> list[ir.Declaration | ir.Unpack]:
        specifier = node.child_by_field_id(FIELD["type"])
        named = node.child_by_field_id(FIELD["declarator"])
        # In `typedef struct { ... } Name`, the struct takes the typedef's name.
        renames = node.type == "type_definition" and named is not None and named.type == "type_identifier"
        if renames and specifier and specifier.type in RECORDS and (records := self.record(specifier, template, named)):
            return records
        found = self.declarations(specifier, template) if specifier and specifier.type not in NAMES else []
        if node.type == "field_declaration" and named is None and specifier and _is_anonymous(specifier):
            return [member for record in found if isinstance(record, ir.Record) for member in record.members]
        variables: list[ir.Variable] = []
        for number, child in enumerate(node.children):
            role = node.field_name_for_child(number)
            if role in ("default_value", "value") and variables:
                variables[-1].value = self.expression(child)
            if role != "declarator":
                continue
            declarator = self.declarator(child)
            if declarator.name is None:
                continue
            if node.type == "type_definition":
                found.append(
                    ir.Alias(*self.span(node), self.spelling(declarator.name), self.type_name(node, declarator))
                )
            elif declarator.function and not local:
                found.append(self.function(node, declarator, template))
            else:
                value = self.expression(declarator.value) if declarator.value else None
                if declarator.function and (listed := declarator.function.child_by_field_id(FIELD["parameters"])):
                    items = tuple(map(self.constructor_argument, listed.named_children))
                    value = ir.Braces(*self.span(listed), items, parenthesized=True)
                variable = self.variable(node, declarator, value)
                if isinstance(variable, ir.Variable):
                    variable.on_device = not local and self.is_in_device_memory(node)
                    variables.append(variable)
                    found.append(ir.Template(variable.lo, variable.hi, template, variable) if template else variable)
                else:
                    found.append(variable)
        for shared in variables if len(variables) > 1 else ():
            shared.alone = not any(other.type.pointers or other.type.dims for other in variables if other is not shared)
        return found

    def is_in_device_memory(self, declaration: Syntax) -> bool:
        start = self.text.rfind(";", 0, declaration.start_byte) + 1
        return declaration.type == "declaration" and bool(
            _DEVICE_MEMORY.search(self.dialect_text, start, declaration.end_byte)
        )

    def record(
        self, node: Syntax, template: Parameters, alias: Syntax | None = None
    ) -> list[ir.Declaration | ir.Unpack]:
        body, named = node.child_by_field_id(FIELD["body"]), node.child_by_field_id(FIELD["name"])
        if alias is not None:
            body, named = None if named and self.spelling(named) != self.spelling(alias) else body, alias
        if body is None:
            return []
        name = self.name(named) if named else self.simple_name(node, self.anonymous(node))
        clauses = [child for child in node.named_children if child.type == "base_class_clause"]
        bases = tuple(base for clause in clauses for base in self.items(clause) if isinstance(base, ir.Name))
        members = tuple(item for item in self.declarations(body, ()) if not isinstance(item, ir.Unpack))
        by_name: dict[str, list[ir.Declaration]] = {}
        for member in members:
            by_name.setdefault(ir.declared_name(member), []).append(member)
        return [ir.Record(*self.span(node), name.parts[-1], template, name.arguments[-1], bases, members, by_name)]

    def enumeration(self, node: Syntax) -> list[ir.Declaration | ir.Unpack]:
        body, named = node.child_by_field_id(FIELD["body"]), node.child_by_field_id(FIELD["name"])
        lo, hi = self.span(node)
        base = node.child_by_field_id(FIELD["base"])
        integer = ir.TypeName(lo, hi, self.expression(base) if base else ir.Name(lo, hi, ("int",), (None,)))
        found: list[ir.Declaration | ir.Unpack] = []
        if named and body:
            found.append(
                ir.Alias(lo, hi, self.spelling(named), ir.TypeName(lo, hi, ir.Name(lo, hi, ("$enum",), (None,))))
            )
        start: ir.Node = ir.Number(lo, hi, 0, INT32)
        count = 0
        for child in body.named_children if body else ():
            if given := child.child_by_field_id(FIELD["value"]):
                start, count = self.expression(given), 0
            value = ir.Binary(lo, hi, "+", start, ir.Number(lo, hi, count, INT32))
            name = self.spelling(child.child_by_field_id(FIELD["name"]))
            found.append(ir.Variable(*self.span(child), name, integer, value, static=True))
            count += 1
        return found

    def function_kind(self, start: int, stop: int) -> Literal["host", "kernel", "device", "both"]:
        head = self.dialect_text[start:stop]
        if "__global__" in head or "__kernel" in head or (self.opencl and _OPENCL_KERNEL.search(head)):
            return "kernel"
        if "__device__" in head or self.opencl:
            return "both" if "__host__" in head else "device"
        qualifier = _QUALIFYING_MACRO.search(head) if "_" in head else None
        return "host" if qualifier is None else "kernel" if qualifier["kernel"] else "both"

    def function(self, node: Syntax, declarator: Declarator, template: Parameters) -> ir.Declaration:
        assert declarator.name is not None and declarator.function is not None
        name = self.name(declarator.name)
        parameters = self.parameters(declarator.function.child_by_field_id(FIELD["parameters"]))
        if node.type == "template_instantiation":
            return ir.Instantiation(*self.span(node), name, parameters)
        body = node.child_by_field_id(FIELD["body"])
        start = max(self.text.rfind(end, 0, node.start_byte) for end in ";{}") + 1
        result = self.result(declarator.function) or self.type_name(node, declarator)
        kind = self.function_kind(start, declarator.name.start_byte)
        if (
            kind == "host"
            and _ONLY_ON_DEVICE.search(whole := self.spelling(node))
            and "[=" not in whole
            and "[&" not in whole
        ):
            kind = "device"  # its qualifier is hidden in a macro from outside the tree
        first = start + len(head := self.dialect_text[start : node.start_byte]) - len(head.lstrip())
        return ir.Function(
            *self.expansion.span(first, node.end_byte),
            name.parts[-1],
            name.parts[:-1],
            kind,
            template,
            name.arguments[-1],
            parameters,
            result,
            "static" in self.text[start : declarator.name.start_byte],
            _NORETURN.search(self.dialect_text, start, body.start_byte if body else node.end_byte) is not None,
            node.has_error,
            partial(self.function_body, node.start_byte, node.end_byte) if body else None,
        )

    def function_body(self, start: int, stop: int) -> ir.Block:
        """Takes offsets, because a syntax node would keep its whole tree alive."""
        node = syntax_tree(self.text).descendant_for_byte_range(start, stop)
        while node is not None and node.type != "function_definition":
            node = node.parent
        body = node.child_by_field_id(FIELD["body"]) if node else None
        assert node is not None and body is not None
        initializers = [child for child in node.named_children if child.type == "field_initializer_list"]
        setup = [self.initializer(child) for listed in initializers for child in listed.named_children]
        return ir.Block(*self.span(body), (*setup, self.statement(body)), False) if setup else self.body(body)

    def body(self, node: Syntax) -> ir.Block:
        return self.block(node, node.named_children, scoped=False)

    def result(self, declarator: Syntax) -> ir.TypeName | None:
        trailing = [child for child in declarator.named_children if child.type == "trailing_return_type"]
        return self.type_descriptor(trailing[0].named_children[0]) if trailing else None

    def initializer(self, node: Syntax) -> ir.Node:
        lo, hi = self.span(node)
        parts = node.named_children
        if len(parts) < 2:
            return ir.Opaque(lo, hi)
        value = self.expression(parts[-1])
        if isinstance(value, ir.Braces) and len(value.items) == 1:
            value = value.items[0]
        this = ir.Name(lo, lo, ("this",), (None,))
        return ir.Assign(lo, hi, "", ir.Member(*self.span(parts[0]), this, self.name(parts[0]).parts[-1]), value)

    def statement_expression(self, node: Syntax) -> ir.Node:
        statements = [*self.body(node).statements]
        if statements and node.named_children[-1].type == "declaration":  # as `a * b;` reads
            statements[-1] = self.constructor_argument(node.named_children[-1])
        return ir.Block(*self.span(node), tuple(statements), is_expression=True)

    def function_literal(self, node: Syntax) -> ir.Node:
        declarator, body = node.child_by_field_id(FIELD["declarator"]), node.child_by_field_id(FIELD["body"])
        lo, hi = self.span(node)
        if body is None:
            return ir.Opaque(lo, hi)
        block = self.body(body)
        function = ir.Function(
            lo,
            hi,
            "",
            (),
            self.function_kind(node.start_byte, body.start_byte),
            self.template_parameters(node.child_by_field_id(FIELD["template_parameters"])),
            None,
            self.parameters(declarator.child_by_field_id(FIELD["parameters"])) if declarator else (),
            self.result(declarator) if declarator else None,
            False,
            False,
            False,
            lambda: block,
        )
        return ir.Lambda(lo, hi, function)


def lower(
    file: Preprocessed, chunk: Chunk, macro_names: Set[str], find: FindMacro, opencl: bool
) -> list[ir.Declaration]:
    """Expand, parse and lower one top-level chunk."""
    text = file.text
    paired = text.count(IF, chunk.start, chunk.stop) == text.count(ENDIF, chunk.start, chunk.stop)
    expansion = expand(
        text,
        chunk.start,
        chunk.stop,
        macro_names,
        find,
        lambda marker, offset: _DIRECTIVES[marker].format(offset) if paired else " ",
    )
    if chunk.kind == "invocation" and not "".join(expansion.pieces[-3:]).rstrip().endswith("}"):
        expansion.append(";", chunk.stop, chunk.stop, False)
    lowering = _Lowering(expansion, file.markers, opencl)
    return [item for item in lowering.declarations(syntax_tree(lowering.text), ()) if not isinstance(item, ir.Unpack)]
