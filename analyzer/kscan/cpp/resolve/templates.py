"""Template arguments and parameters."""

from __future__ import annotations

from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine import convert, cpp_types
from kscan.cpp.machine.cpp_types import LibraryType
from kscan.cpp.machine.cpp_values import Arguments, Scope
from kscan.cpp.machine.machine import Machine
from kscan.cpp.resolve import library_types, undeclared
from kscan.symbolic import inputs
from kscan.symbolic.integers import ENUM, IntType
from kscan.symbolic.locations import Location
from kscan.symbolic.types import Type, UnknownType
from kscan.symbolic.values import Cell, Int, Unknown, Value


def template_argument(m: Machine, node: ir.Node) -> Type | Value:
    """The parser cannot tell a type from a constant, so the name decides."""
    if isinstance(node, ir.TypeName) and (node.pointers or node.dims or node.of_expression):
        return m.resolve_type(node)
    name = node.base if isinstance(node, ir.TypeName) else node
    if not isinstance(name, ir.Name):
        return m.evaluate(name)
    found = m.lookup(name)
    if isinstance(found, LibraryType) and found.kind == "is_same":
        return library_types.library_member(m, found, "value") or Unknown("")
    if isinstance(found, Cell):
        return found.value or Unknown("")
    if found is None and isinstance(node, ir.TypeName) and not (name.parts[-1].isupper() and len(name.parts[-1]) > 3):
        return m.resolve_type(node)
    return found or undeclared.value(m, name)


def template_arguments(m: Machine, nodes: tuple[ir.Node, ...] | None) -> Arguments:
    if not nodes:
        return ()
    m.step()  # template metaprograms are code too
    return tuple([template_argument(m, node) for node in nodes])


def explicit_type(m: Machine, node: ir.Node, position: int = 0) -> Type | None:
    callee = node.callee if isinstance(node, ir.Call) else node
    listed = (
        callee.arguments[-1]
        if isinstance(callee, ir.Name)
        else callee.arguments
        if isinstance(callee, ir.Member)
        else None
    )
    found = template_argument(m, listed[position]) if listed and position < len(listed) else None
    return found if isinstance(found, Type) else None


def bind_template(m: Machine, parameters: tuple[ir.TemplateParameter, ...], arguments: Arguments, scope: Scope) -> None:
    """Bind the parameters that `scope` lacks: to the arguments, to their defaults, or to something open."""
    for position, parameter in enumerate(parameters):
        if parameter.name in scope.names and position >= len(arguments):
            continue
        argument = arguments[position] if position < len(arguments) else None
        if argument is None and parameter.default is not None:
            with m.within(scope):
                argument = template_argument(m, parameter.default)
        if parameter.type is not None:
            scope.names[parameter.name] = _constant(m, parameter, parameter.type, argument, scope)
        elif isinstance(argument, Type):
            scope.names[parameter.name] = argument
        else:
            scope.names[parameter.name] = cpp_types.unknown(
                argument.name if isinstance(argument, Unknown) else parameter.name
            )


def _constant(
    m: Machine, parameter: ir.TemplateParameter, written: ir.TypeName, argument: Type | Value | None, scope: Scope
) -> Cell:
    with m.within(scope):
        type_ = m.resolve_type(written)
    if isinstance(argument, UnknownType):
        argument = Unknown(argument.name, undeclared="::" in argument.name)
    if not isinstance(argument, Value):
        argument = inputs.integer(m, parameter.name, type_ if isinstance(type_, IntType) else ENUM, "setting")
    inputs.note_constant(m, argument)
    declaration = ir.Variable(parameter.lo, parameter.hi, parameter.name, written)
    target = Location(scope.unit, declaration, scope.function, "parameter")
    return Cell(convert.convert(m, argument, type_, parameter, target), type_, target)


def identity(argument: Type | Value) -> object:
    """Equal for arguments that make the same instantiation."""
    return argument.term if isinstance(argument, Int) else argument


def matches(
    m: Machine,
    pattern: tuple[ir.Node, ...],
    arguments: Arguments,
    template: tuple[ir.TemplateParameter, ...],
    scope: Scope,
) -> bool:
    """Whether a specialisation is for these arguments. Binds its own parameters in `scope`."""
    free = {parameter.name for parameter in template}
    with m.within(scope):
        for node, argument in zip(pattern, arguments, strict=False):
            name = node.base if isinstance(node, ir.TypeName) and not node.pointers else node
            if isinstance(name, ir.Name) and name.parts[0] in free and len(name.parts) == 1:
                scope.names[name.parts[0]] = argument if isinstance(argument, Type) else Cell(argument)
            elif identity(template_argument(m, node)) != identity(argument):
                return False
    return bool(arguments)
