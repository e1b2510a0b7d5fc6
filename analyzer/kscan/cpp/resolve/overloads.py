"""Pick the function that a call means, and work out its template arguments."""

from __future__ import annotations

from kscan.cpp.index.units import Unit
from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine.cpp_types import LibraryType, RecordType
from kscan.cpp.machine.cpp_values import Argument, Routine, Routines, Scope
from kscan.cpp.machine.machine import Machine
from kscan.cpp.resolve import names, templates
from kscan.symbolic import types
from kscan.symbolic.integers import IntType
from kscan.symbolic.types import PointerType, RealType, Type, UnknownType
from kscan.symbolic.values import Cell, Int, Items, Object, Pointer, Real, Sizes, Tensor, Unknown, Value

_MOST_COMPARED = 12


def _takes(function: ir.Function, count: int, prototypes: list[ir.Function]) -> bool:
    parameters = function.parameters
    if parameters and parameters[-1].variadic:
        return count >= len(parameters) - 1
    if count >= len(parameters):
        return count == len(parameters)
    declarations = [function, *(other for other in prototypes if len(other.parameters) == len(parameters))]
    required = min(sum(parameter.value is None for parameter in item.parameters) for item in declarations)
    return required <= count


def _fit(type_: Type, value: Value) -> int:
    if isinstance(type_, UnknownType) or isinstance(value, Unknown):
        return 1
    if isinstance(type_, (IntType, RealType)):
        same = getattr(value, "type", None) == type_
        alike = isinstance(value, Int if isinstance(type_, IntType) else Real)
        return 3 if same else 1 if alike else -1 if isinstance(value, (Int, Real)) else -9
    if isinstance(type_, PointerType):
        return 2 if isinstance(value, Pointer) else -2 if isinstance(value, (Int, Real)) else 0
    if isinstance(type_, RecordType):
        same = isinstance(value, Object) and isinstance(value.type, RecordType) and value.type.node is type_.node
        return 3 if same else -2
    if isinstance(type_, LibraryType) and type_.kind.startswith("tensor") and type_.kind != "tensors":
        return 3 if isinstance(value, Tensor) else -9
    if isinstance(value, Object) and isinstance(value.type, RecordType):
        return -2
    return 2 if isinstance(value, (Items, Sizes, Object, Tensor)) else -2


def _score(m: Machine, routine: Routine, arguments: list[Argument]) -> int:
    function, scope = routine.function, routine.scope.inner()
    score = 0
    if function.specialization is not None:
        score = (
            5
            if templates.matches(m, function.specialization, routine.template_arguments, function.template, scope)
            else -3
        )
    elif len(routine.template_arguments) > len(function.template) and not any(p.variadic for p in function.template):
        score = -9
    scope.names.update({parameter.name: types.AUTO for parameter in function.template})
    with m.within(scope):
        for parameter, argument in zip(function.parameters, arguments, strict=False):
            score += _fit(m.resolve_type(parameter.type), argument.value)
    return score


def _elsewhere(m: Machine, name: str, like: Routine | None, kernel: bool) -> list[Routine]:
    """Definitions in other translation units."""
    found = m.task.relevant_by_name.get(name, [])
    if not found and like and like.scope.record and name == like.scope.record.node.name:
        found = [item for item in m.index.visible(m.scope.unit, name) if isinstance(item.node, ir.Function)]
    if not found and (kernel or like is not None):
        found = m.index.anywhere(m.scope.unit, name)
    if not found and like and like.scope.record:
        found = m.index.implementing(like.scope.unit, name)
    bound = like.template_arguments if like else ()
    if like and like.scope.record:
        owner = like.scope.record.node.name
        return [
            Routine(item.node, _out_of_line(item.unit, like), item, bound, like.this)
            for item in found
            if isinstance(item.node, ir.Function) and item.node.qualifier[-1:] == (owner,)
        ]
    home = {*like.scope.namespace} - {""} if like else set()
    # The definition of a prototype is in the prototype's namespace, however that was opened.
    found = [
        item
        for item in found
        if not home or home <= {*item.chunk.scope, *getattr(item.node, "qualifier", ())} or not item.chunk.scope
    ]
    return [
        Routine(item.node, names.file_scope(item), item, bound) for item in found if isinstance(item.node, ir.Function)
    ]


def _out_of_line(unit: Unit, declaration: Routine) -> Scope:
    return Scope(declaration.scope, unit, declaration.scope.namespace)


def choose(m: Machine, callee: Routines, arguments: list[Argument], kernel: bool = False) -> list[Routine]:
    """The best overloads that have a body. There are several where `#if` or unknown types leave it open."""
    options = [option for option in callee.options if isinstance(option, Routine)]
    prototypes = [option.function for option in options if option.function.lower_body is None]

    def viable(routines: list[Routine]) -> list[Routine]:
        return [
            routine
            for routine in routines
            if routine.function.lower_body
            and (routine.function.kind == "kernel") == kernel
            and _takes(routine.function, len(arguments), prototypes)
        ]

    found = viable(options) or viable(_elsewhere(m, callee.name, options[0] if options else None, kernel))
    if len(found) > 1:
        here = m.scope.unit
        found = (
            [r for r in found if r.scope.unit is here] or [r for r in found if r.function in m.task.relevant] or found
        )
    if len(found) <= 1:
        return found
    scores = [_score(m, routine, arguments) for routine in found[:_MOST_COMPARED]]
    return [routine for routine, score in zip(found, scores, strict=False) if score == max(scores)]


def declaration(callee: Routines, count: int) -> Routine | None:
    """The first that takes so many arguments, for a function whose body was not found."""
    options = [option for option in callee.options if isinstance(option, Routine)]
    return next((option for option in options if _takes(option.function, count, [])), options[0] if options else None)


def _own_parameters(routine: Routine) -> tuple[ir.TemplateParameter, ...]:
    """A method that is defined outside its class template repeats the class's parameters first."""
    outer, template = routine.scope.parent, routine.function.template
    if not routine.function.qualifier or outer is None or outer.record is None:
        return template
    repeated = [parameter.name for parameter in outer.record.node.template]
    return (
        template[len(repeated) :]
        if [parameter.name for parameter in template[: len(repeated)]] == repeated
        else template
    )


def deduce(m: Machine, routine: Routine, arguments: list[Argument]) -> Scope:
    """The scope of one call, with the template parameters bound."""
    function = routine.function
    scope = routine.scope.inner()
    if function.name:
        scope.function = function
    if not function.template:
        return scope
    explicit = routine.template_arguments if function.specialization is None else ()
    template = _own_parameters(routine)
    free = {parameter.name for parameter in template[len(explicit) :]}
    deducible = set()
    for parameter, argument in zip(function.parameters, arguments, strict=False):
        base = parameter.type.base
        if not isinstance(base, ir.Name):
            continue
        actual = names.type_of(argument.value)
        if isinstance(argument.value, Items) and not parameter.type.pointers:
            actual = types.AUTO
        for _ in range(parameter.type.pointers):
            actual = actual.element if isinstance(actual, PointerType) else actual
        if len(base.parts) == 1 and base.parts[0] in free and base.arguments[0] is None:
            deducible.add(base.parts[0])
            if actual is not types.AUTO and not isinstance(scope.names.get(base.parts[0]), (RealType, RecordType)):
                earlier = scope.names.get(base.parts[0])
                if not isinstance(earlier, IntType) or (isinstance(actual, IntType) and actual.bits > earlier.bits):
                    scope.names[base.parts[0]] = actual
        elif isinstance(actual, RecordType):
            for node, bound in zip(base.arguments[-1] or (), actual.arguments, strict=False):
                inner = node.base if isinstance(node, ir.TypeName) else node
                if isinstance(inner, ir.Name) and inner.parts[0] in free:
                    scope.names[inner.parts[0]] = bound if isinstance(bound, Type) else Cell(bound)
    for name in deducible - scope.names.keys():
        scope.names[name] = types.AUTO
    templates.bind_template(m, template, explicit, scope)
    return scope
