"""Lower expressions, and mend the ones that a parser without types gets wrong."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache

from tree_sitter import Node as Syntax

from kscan.cpp.frontend.lower_types import NAMES, TEMPLATED, Declarator, TypeLowering
from kscan.cpp.frontend.macros import SHARE, SHARED, Expansion
from kscan.cpp.frontend.parse import FIELD, KINDS, LAUNCH, parsable, syntax_tree
from kscan.cpp.ir import nodes as ir
from kscan.symbolic.integers import BOOL, INT32, parse_literal

_CASTS = frozenset({"static_cast", "reinterpret_cast", "const_cast", "dynamic_cast"})
_SPELLED_OUT = {"and": "&&", "or": "||", "not": "!", "not_eq": "!=", "xor": "^", "bitand": "&", "bitor": "|"}
_DECIMAL = re.compile(r"\d*\.?\d*(?:[eE][+-]?\d+)?")
_LOOKS_LIKE_TYPE = re.compile(r"\w+_t|\w*[Tt]ype|[A-Z]\w*T|T|u?(?:int|long|char|short)\d*")
_literal = lru_cache(1024)(parse_literal)


def _is_named(node: ir.Node, name: str) -> bool:
    return isinstance(node, ir.Name) and node.parts == (name,)


def _named_cast(lo: int, hi: int, callee: ir.Node, arguments: tuple[ir.Node, ...]) -> ir.Cast | None:
    if isinstance(callee, ir.Name) and callee.parts[-1] in _CASTS and len(arguments) == 1:
        match callee.arguments[-1]:
            case (ir.TypeName() as type_,):
                return ir.Cast(lo, hi, type_, arguments[0])
    return None


class ExpressionLowering(TypeLowering):
    def __init__(self, expansion: Expansion, opencl: bool) -> None:
        self.dialect_text = expansion.text()  # with the qualifiers and operators that the parser does not see
        super().__init__(parsable(self.dialect_text, opencl), expansion)
        self.loose: set[ir.Node] = set()  # operators that were parsed as casts, and are in no parentheses
        self.lambdas: dict[int, ir.Node] = {}

    def function_literal(self, node: Syntax) -> ir.Node:
        raise NotImplementedError

    def statement_expression(self, node: Syntax) -> ir.Node:
        raise NotImplementedError

    def expression(self, node: Syntax | None) -> ir.Node:
        if node is None:
            return ir.Opaque(0, 0)
        lower = _LOWER_BY_NUMBER.get(node.kind_id)
        return lower(self, node) if lower else ir.Opaque(*self.span(node))

    def field(self, node: Syntax, name: str) -> ir.Node:
        return self.expression(node.child_by_field_id(FIELD[name]))

    def items(self, node: Syntax | None) -> tuple[ir.Node, ...]:
        return tuple([self.expression(child) for child in node.named_children if not child.is_error]) if node else ()

    def number(self, node: Syntax) -> ir.Node:
        lo, hi = self.span(node)
        text = self.spelling(node)
        digits = text.lstrip("+-")
        if literal := _literal(digits):
            (value, type_), on_windows = literal, _literal(digits, 32) or literal
            other = None if on_windows[1] is type_ else on_windows[1]
            return ir.Number(lo, hi, -value if text[0] == "-" else value, type_, other)
        match = _DECIMAL.match(digits)
        return ir.Decimal(lo, hi, float(match[0]) if match and match[0].strip(".")[:1].isdigit() else 0.0)

    def binary(self, node: Syntax) -> ir.Node:
        operator = node.child_by_field_id(FIELD["operator"])
        left, right = self.field(node, "left"), self.field(node, "right")
        lo, hi = self.span(node)
        if operator is None:
            return ir.Binary(lo, hi, ",", left, right)
        written = self.expansion.written(operator.start_byte)
        if not written:
            use = self.span(operator)
            lo, hi = min(lo, use[0]), max(hi, use[1])
        op = KINDS[operator.kind_id]
        if op == "<=":
            op = self.dialect_text[operator.start_byte] + "="
        found = ir.Binary(lo, hi, _SPELLED_OUT.get(op, op), left, right, written)
        return self.associate(found) if right in self.loose else found

    def unary(self, node: Syntax) -> ir.Node:
        op = node.children[0].type
        return ir.Unary(*self.span(node), _SPELLED_OUT.get(op, op), self.field(node, "argument"))

    def update(self, node: Syntax) -> ir.Node:
        lo, hi = self.span(node)
        op = self.spelling(node.child_by_field_id(FIELD["operator"]))
        postfix = node.children[0].is_named
        return ir.Assign(lo, hi, op[:1], self.field(node, "argument"), ir.Number(hi, hi, 1, INT32), postfix)

    def assignment(self, node: Syntax) -> ir.Node:
        op = self.spelling(node.child_by_field_id(FIELD["operator"]))[:-1]
        target, value = self.field(node, "left"), self.field(node, "right")
        if not op and isinstance(value, ir.Binary) and value.op == "+" and isinstance(target, ir.Name):
            for same, other in ((value.left, value.right), (value.right, value.left)):
                if _is_named(same, target.parts[0]):
                    return ir.Assign(*self.span(node), "+", target, other)
        return ir.Assign(*self.span(node), op, target, value)

    def cast(self, node: Syntax) -> ir.Node:
        lo, hi = self.span(node)
        descriptor = node.child_by_field_id(FIELD["type"])
        operand = self.field(node, "value")
        if descriptor is None:
            return operand
        type_ = self.type_descriptor(descriptor)
        # `(rows) * (cols)` and `(f(x)) - 1`, as macros write them, are no casts of `*(cols)` or `-1`.
        declarator = descriptor.child_by_field_id(FIELD["declarator"])
        if isinstance(operand, ir.Unary) and operand.op in "*&-+" and not type_.pointers and not type_.reference:
            base = (
                ir.TypeName(type_.lo, type_.hi, type_.base, of_expression=True) if type_.of_expression else type_.base
            )
            named = descriptor.named_children[0].type in ("type_identifier", "qualified_identifier")
            if declarator or (named and isinstance(base, ir.Name) and not _LOOKS_LIKE_TYPE.fullmatch(base.parts[-1])):
                written = self.expansion.written(node.children[-1].start_byte)
                left = self.declarator_as_expression(base, declarator)
                mended = self.associate(ir.Binary(lo, hi, operand.op, left, operand.operand, written))
                self.loose.add(mended)
                return mended
        return ir.Cast(lo, hi, type_, operand)

    def associate(self, node: ir.Binary) -> ir.Binary:
        """A false cast binds too tightly: `(a) * (b) + (c)` arrives as `a * (b + c)`."""
        right = node.right
        if (
            node.op in ("*", "/", "%", "-")
            and right in self.loose
            and isinstance(right, ir.Binary)
            and right.op in "+-"
        ):
            first = ir.Binary(
                node.lo, right.left.hi if node.written else node.hi, node.op, node.left, right.left, node.written
            )
            return ir.Binary(node.lo, node.hi, right.op, first, right.right, right.written)
        return node

    def constructor_argument(self, parameter: Syntax) -> ir.Node:
        """`dim3 grid(a * b)` parses as a function that takes a pointer `b`."""
        type_ = parameter.child_by_field_id(FIELD["type"])
        return self.declarator_as_expression(self.expression(type_), parameter.child_by_field_id(FIELD["declarator"]))

    def declarator_as_expression(self, left: ir.Node, node: Syntax | None) -> ir.Node:
        if node is None:
            return left
        lo, hi = left.lo, self.span(node)[1]
        kind, inner = node.type.removeprefix("abstract_"), node.child_by_field_id(FIELD["declarator"])
        if kind == "pointer_declarator":
            innermost = self.declarator(inner).name
            if innermost is None or inner is None:
                return ir.Opaque(lo, hi)
            return ir.Binary(lo, hi, "*", left, self.declarator_as_expression(self.name(innermost), inner))
        if kind == "array_declarator":
            return ir.Index(lo, hi, self.declarator_as_expression(left, inner), self.field(node, "size"))
        if kind == "function_declarator":
            listed = node.child_by_field_id(FIELD["parameters"])
            arguments = tuple(map(self.constructor_argument, listed.named_children)) if listed else ()
            callee = self.declarator_as_expression(left, inner)
            return _named_cast(lo, hi, callee, arguments) or ir.Call(lo, hi, callee, arguments)
        return left

    def call(self, node: Syntax) -> ir.Node:
        lo, hi = self.span(node)
        callee = self.field(node, "function")
        listed = node.child_by_field_id(FIELD["arguments"])
        if listed and isinstance(callee, ir.Name) and callee.parts in ((SHARE,), (SHARED,)):
            return self.shared_lambda(listed.named_children, lo, hi)
        arguments = self.items(listed)
        if isinstance(callee, ir.Call) and callee.arguments and _is_named(callee.arguments[0], LAUNCH):
            return ir.Launch(lo, hi, callee.callee, callee.arguments[1:], arguments)
        if isinstance(callee, ir.Name) and len(arguments) == 1 and len(callee.arguments[-1] or ()) == 1:
            inner = (callee.arguments[-1] or ())[0]
            if isinstance(inner, ir.Binary) and inner.op in ("&&", "||") and len(callee.parts[-1]) < 4:
                # `i<n && j>(m)` is two comparisons.
                first = ir.Name(callee.lo, callee.lo + len(callee.parts[-1]), callee.parts, (None,) * len(callee.parts))
                left = ir.Binary(lo, inner.left.hi, "<", first, inner.left)
                return ir.Binary(lo, hi, inner.op, left, ir.Binary(inner.right.lo, hi, ">", inner.right, arguments[0]))
        return _named_cast(lo, hi, callee, arguments) or ir.Call(lo, hi, callee, arguments)

    def shared_lambda(self, arguments: list[Syntax], lo: int, hi: int) -> ir.Node:
        label = self.spelling(arguments[0]) if arguments else ""
        number = int(label) if label.isdigit() else -1
        if number not in self.lambdas:
            self.lambdas[number] = ir.Opaque(lo, hi)
            start = self.text.find(f"{SHARE}({number},") + len(SHARE)
            root = syntax_tree(self.text)
            listed = root.descendant_for_byte_range(start, start + 2) if start >= len(SHARE) else None
            self.lambdas[number] = self.expression(
                listed.named_children[-1] if listed and listed.named_children else None
            )
        return self.lambdas[number]

    def member(self, node: Syntax) -> ir.Node:
        field = node.child_by_field_id(FIELD["field"])
        owner = self.field(node, "argument")
        if field is None or field.type == "field_identifier":
            return ir.Member(*self.span(node), owner, self.word(field))
        name = self.name(field)
        return ir.Member(*self.span(node), owner, name.parts[-1], name.arguments[-1])

    def subscript(self, node: Syntax) -> ir.Node:
        lo, hi = self.span(node)
        indices = self.items(node.child_by_field_id(FIELD["indices"]))
        return ir.Index(lo, hi, self.field(node, "argument"), indices[-1] if indices else ir.Opaque(lo, hi))

    def braces(self, node: Syntax) -> ir.Node:
        items, designators = [], []
        for child in node.named_children:
            if child.type == "initializer_pair":
                designators.append(self.spelling(child.child_by_field_id(FIELD["designator"])).lstrip(". "))
                items.append(self.field(child, "value"))
            else:
                items.append(self.expression(child))
        named = tuple(designators) if len(designators) == len(items) else ()
        return ir.Braces(*self.span(node), tuple(items), named, node.type == "argument_list")

    def literal_object(self, node: Syntax) -> ir.Node:
        descriptor = node.child_by_field_id(FIELD["type"])
        described = descriptor is not None and descriptor.type == "type_descriptor"
        type_ = self.type_descriptor(descriptor) if descriptor and described else self.type_name(node, Declarator())
        return ir.Cast(*self.span(node), type_, self.field(node, "value"))

    def size_of(self, node: Syntax) -> ir.Node:
        operand = node.child_by_field_id(FIELD["type"]) or node.child_by_field_id(FIELD["value"])
        return ir.Unary(*self.span(node), "sizeof", self.expression(operand))

    def choice(self, node: Syntax) -> ir.Node:
        parts = (self.field(node, name) for name in ("condition", "consequence", "alternative"))
        return ir.Choice(*self.span(node), *parts)

    def inner(self, node: Syntax) -> ir.Node:
        found = self.expression(node.named_child(0) if node.named_child_count else None)
        self.loose.discard(found)
        return found


_LOWER: dict[str, Callable[[ExpressionLowering, Syntax], ir.Node]] = {
    **dict.fromkeys(NAMES, ExpressionLowering.simple_name),
    **dict.fromkeys((*TEMPLATED, "qualified_identifier", "dependent_type"), ExpressionLowering.name),
    "sized_type_specifier": lambda self, node: self.simple_name(node, " ".join(self.spelling(node).split())),
    "number_literal": ExpressionLowering.number,
    "true": lambda self, node: ir.Number(*self.span(node), 1, BOOL),
    "false": lambda self, node: ir.Number(*self.span(node), 0, BOOL),
    "null": lambda self, node: ir.Number(*self.span(node), 0, INT32),
    "binary_expression": ExpressionLowering.binary,
    "comma_expression": ExpressionLowering.binary,
    "unary_expression": ExpressionLowering.unary,
    "pointer_expression": ExpressionLowering.unary,
    "update_expression": ExpressionLowering.update,
    "assignment_expression": ExpressionLowering.assignment,
    "cast_expression": ExpressionLowering.cast,
    "call_expression": ExpressionLowering.call,
    "field_expression": ExpressionLowering.member,
    "subscript_expression": ExpressionLowering.subscript,
    "initializer_list": ExpressionLowering.braces,
    "argument_list": ExpressionLowering.braces,
    "compound_literal_expression": ExpressionLowering.literal_object,
    "sizeof_expression": ExpressionLowering.size_of,
    "conditional_expression": ExpressionLowering.choice,
    "parenthesized_expression": ExpressionLowering.inner,
    "decltype": lambda self, node: ir.TypeName(*self.span(node), self.inner(node), of_expression=True),
    "type_descriptor": ExpressionLowering.type_descriptor,
    "compound_statement": lambda self, node: self.statement_expression(node),
    "lambda_expression": lambda self, node: self.function_literal(node),
    "parameter_pack_expansion": lambda self, node: ir.Unary(*self.span(node), "...", self.field(node, "pattern")),
}
_LOWER_BY_NUMBER = {number: _LOWER[kind] for number, kind in KINDS.items() if kind in _LOWER}
