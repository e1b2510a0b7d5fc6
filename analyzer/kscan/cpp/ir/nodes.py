"""Expressions, statements and declarations.

`lo` and `hi` are character offsets in the file as the user wrote it. Whatever comes from the body
of a macro has the span of the macro's use. Types are kept as written: they depend on template
arguments, so the evaluator resolves them once for each instantiation.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, final

from msgspec import Struct

from kscan.symbolic.integers import IntType


class Node(Struct, eq=False, gc=False):
    lo: int
    hi: int


@final
class Opaque(Node):
    """Code that has no bearing on sizes, or that could not be parsed."""


@final
class Number(Node):
    value: int
    type: IntType
    windows_type: IntType | None = None  # if it is another where `long` has 32 bits


@final
class Decimal(Node):
    value: float


@final
class Name(Node):
    """A possibly qualified name, of a value or a type, with template arguments for each part."""

    parts: tuple[str, ...]
    arguments: tuple[tuple[Node, ...] | None, ...]


@final
class TypeName(Node):
    """The span covers the base alone, which is what a fix replaces."""

    base: Node  # a Name, or the operand of `decltype`
    pointers: int = 0
    reference: bool = False
    constant: bool = False
    dims: tuple[Node, ...] = ()
    of_expression: bool = False


@final
class Unary(Node):
    op: str  # also "sizeof", and "..." for a pack expansion
    operand: Node


@final
class Binary(Node):
    op: str
    left: Node
    right: Node
    written: bool = True  # False if the operator comes from a macro's body


@final
class Assign(Node):
    op: str  # "" for plain assignment, else the binary operator; `++` is "+"
    target: Node
    value: Node
    postfix: bool = False


@final
class Choice(Node):
    condition: Node
    then: Node
    otherwise: Node


@final
class Cast(Node):
    type: TypeName
    operand: Node


@final
class Member(Node):
    owner: Node
    name: str
    arguments: tuple[Node, ...] | None = None


@final
class Index(Node):
    base: Node
    index: Node


@final
class Call(Node):
    callee: Node
    arguments: tuple[Node, ...]


@final
class Launch(Node):
    kernel: Node
    shape: tuple[Node, ...]  # grid, block, shared bytes, stream
    arguments: tuple[Node, ...]


@final
class Braces(Node):
    items: tuple[Node, ...]
    designators: tuple[str, ...] = ()
    parenthesized: bool = False  # the arguments of a constructor


@final
class Lambda(Node):
    function: Function


@final
class Variable(Node):
    """A local, global, parameter or field. The span is its name's."""

    name: str
    type: TypeName
    value: Node | None = None
    static: bool = False
    variadic: bool = False
    on_device: bool = False  # a global in `__constant__` or `__device__` memory, which the host sets
    alone: bool = True  # False if the type's text also declares a pointer or an array


@final
class Unpack(Node):
    names: tuple[str, ...]
    value: Node


@final
class Alias(Node):
    name: str
    type: TypeName


@final
class Block(Node):
    statements: tuple[Node, ...]
    scoped: bool = True
    label: str = ""
    is_expression: bool = False  # GNU's `({ ... })`, whose value is that of its last statement


@final
class If(Node):
    condition: Node
    then: Node
    otherwise: Node | None


@final
class BuildFlag(Node):
    """The condition of an `#if` that depends on the build."""

    text: str


@final
class Loop(Node):
    condition: Node | None
    step: Node | None
    body: Node
    runs_once: bool = False  # before its condition is tested


@final
class Each(Node):
    variable: Variable | Unpack
    source: Node
    body: Node


@final
class Case(Node):
    label: Node | None
    body: Block


@final
class Switch(Node):
    subject: Node
    cases: tuple[Case, ...]


@final
class Jump(Node):
    kind: Literal["return", "break", "continue", "throw", "goto"]
    value: Node | None = None
    label: str = ""


@final
class TemplateParameter(Node):
    name: str
    type: TypeName | None  # None for a type parameter
    default: Node | None
    variadic: bool = False


@final
class Template(Node):
    """A variable or alias template."""

    parameters: tuple[TemplateParameter, ...]
    declaration: Variable | Alias


@final
class Instantiation(Node):
    name: Name
    parameters: tuple[Variable, ...]


@final
class Record(Node):
    name: str
    template: tuple[TemplateParameter, ...]
    specialization: tuple[Node, ...] | None
    bases: tuple[Node, ...]
    members: tuple[Declaration, ...]
    by_name: dict[str, list[Declaration]]


@final
@dataclass(eq=False)
class Function:
    lo: int
    hi: int
    name: str
    qualifier: tuple[str, ...]  # of an out-of-line definition
    kind: Literal["host", "kernel", "device", "both"]
    template: tuple[TemplateParameter, ...]
    specialization: tuple[Node, ...] | None
    parameters: tuple[Variable, ...]
    result: TypeName | None
    static: bool
    noreturn: bool
    garbled: bool  # holds a syntax error
    lower_body: Callable[[], Block] | None

    @cached_property
    def body(self) -> Block | None:
        if self.lower_body is None:
            return None
        block = self.lower_body()
        self.lower_body = lambda: block  # lets go of the expanded text
        return block


Declaration = Function | Record | Variable | Alias | Template | Instantiation


def declared_name(declaration: Declaration) -> str:
    if isinstance(declaration, Template):
        return declaration.declaration.name
    return declaration.name.parts[-1] if isinstance(declaration, Instantiation) else declaration.name


# The template arguments of a name and the methods of a record are no children.
_CHILDREN: dict[type, Callable[[Any], Sequence[Node | None]]] = {
    TypeName: lambda node: (node.base, *node.dims),
    Unary: lambda node: (node.operand,),
    Binary: lambda node: (node.left, node.right),
    Assign: lambda node: (node.target, node.value),
    Choice: lambda node: (node.condition, node.then, node.otherwise),
    Cast: lambda node: (node.type, node.operand),
    Member: lambda node: (node.owner, *(node.arguments or ())),
    Index: lambda node: (node.base, node.index),
    Call: lambda node: (node.callee, *node.arguments),
    Launch: lambda node: (node.kernel, *node.shape, *node.arguments),
    Braces: lambda node: node.items,
    Lambda: lambda node: (node.function.body,),
    Variable: lambda node: (node.type, node.value),
    Unpack: lambda node: (node.value,),
    Alias: lambda node: (node.type,),
    Block: lambda node: node.statements,
    If: lambda node: (node.condition, node.then, node.otherwise),
    Loop: lambda node: (node.condition, node.step, node.body),
    Each: lambda node: (node.variable, node.source, node.body),
    Case: lambda node: (node.label, node.body),
    Switch: lambda node: (node.subject, *node.cases),
    Jump: lambda node: (node.value,),
    TemplateParameter: lambda node: (node.type, node.default),
    Template: lambda node: (*node.parameters, node.declaration),
    Instantiation: lambda node: (node.name, *node.parameters),
    Record: lambda node: (
        *node.template,
        *(node.specialization or ()),
        *node.bases,
        *(member for member in node.members if isinstance(member, Node)),
    ),
}


def children(node: Node) -> list[Node]:
    listed = _CHILDREN.get(type(node))
    return list(filter(None, listed(node))) if listed else []


def walk(root: Node) -> list[Node]:
    """Every node under `root`, each once although a lambda can be shared."""
    nodes, seen = [root], set()
    for node in nodes:
        if listed := _CHILDREN.get(type(node)):
            if type(node) is Lambda:
                if node in seen:
                    continue
                seen.add(node)
            nodes += filter(None, listed(node))
    return nodes
