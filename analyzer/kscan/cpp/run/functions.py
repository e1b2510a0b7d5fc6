"""Bind a function's parameters, and run its body."""

from __future__ import annotations

from typing import Literal, get_args

from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine import convert, fresh
from kscan.cpp.machine.cpp_values import Argument, Routine, Scope
from kscan.cpp.machine.machine import Machine
from kscan.cpp.machine.task import Sizing
from kscan.cpp.run import following, statements
from kscan.symbolic import hazards, terms
from kscan.symbolic.integers import IntType
from kscan.symbolic.locations import Location
from kscan.symbolic.terms import Symbol, Term
from kscan.symbolic.types import Type
from kscan.symbolic.values import Cell, Int, Items, Object, Pack, Sizes, Tensor, Unknown, Value, shape_of


def bind(m: Machine, routine: Routine, scope: Scope, args: list[Argument]) -> tuple[Value, ...]:
    """Convert the arguments, in the caller's context, and name them in the callee's scope."""
    role: Literal["field", "parameter"] = "field" if _serves_other_callers(m, routine, scope, args) else "parameter"
    values: list[Value] = []
    for position, parameter in enumerate(routine.function.parameters):
        if parameter.variadic:
            scope.names[parameter.name] = Cell(Pack(tuple(argument.value for argument in args[position:])))
            break
        with m.within(scope):
            type_ = m.resolve_type(parameter.type)
            argument = args[position] if position < len(args) else _default(m, parameter, type_)
        if parameter.type.reference and not parameter.type.constant and argument.cell is not None:
            scope.names[parameter.name] = argument.cell
            values.append(argument.value)
            continue
        site = Location(scope.unit, parameter, scope.function, role)
        value = convert.convert(m, argument.value, type_, argument.node, site)
        shared = parameter.type.reference or (parameter.type.pointers and isinstance(argument.value, (Object, Items)))
        values.append(value if shared else convert.copied(value))
        scope.names[parameter.name] = statements.new_variable(m, parameter.name, values[-1], type_, site)
    return tuple(values)


def _default(m: Machine, parameter: ir.Variable, type_: Type) -> Argument:
    value = m.evaluate(parameter.value) if parameter.value else fresh.value(m, type_, parameter.name, "opaque")
    return Argument(parameter, value)


def _serves_other_callers(m: Machine, routine: Routine, scope: Scope, args: list[Argument]) -> bool:
    """A shared helper is not at fault for what one caller passes, so its parameters count as fixed, like fields."""
    function = routine.function
    if function.kind == "kernel":
        return False
    computes_a_number = len(args) <= 3 and isinstance(following.result_type(m, routine), IntType)
    return computes_a_number or (scope.unit is not m.scope.unit and function not in m.task.relevant)


def _are_free(m: Machine, values: tuple[Value, ...]) -> bool:
    """A wrapper that checks nothing and passes its inputs on makes the call that any other caller could."""
    met: set[Term] = set()
    for value in values:
        if isinstance(value, Tensor) and shape_of(value).numel is terms.ZERO:
            continue  # an output, yet to be resized
        if isinstance(value, (Int, Tensor)):
            term = value.term if isinstance(value, Int) else shape_of(value).rank
            if not isinstance(term, Symbol) or term in met:
                return False
            met.add(term)
        elif isinstance(value, (Object, Items, Sizes)) and not (isinstance(value, Items) and not value.cells):
            return False
    return not any(fact.condition.mask & m.seen.sizes for fact in m.path.since())


def _sizing(m: Machine, values: tuple[Value, ...]) -> Sizing:
    inside = [inner for value in values for inner in hazards.contents(value)]
    masks = [inner.term.mask for inner in inside if isinstance(inner, Int)]
    from_input = any(isinstance(v, Tensor) or (isinstance(v, Unknown) and v.is_input) for v in values)
    if from_input or not masks or any(mask & m.seen.sizes for mask in masks):
        return "input"
    return "opaque" if any(masks) else "constant"


def run(m: Machine, routine: Routine, scope: Scope, values: tuple[Value, ...]) -> Value:
    """Evaluate a body whose parameters are bound."""
    function, definition = routine.function, routine.definition or m.task.relevant.get(routine.function)
    if function.body is None:
        return Unknown("")
    if definition is not None and definition.unit.depends_on_target(definition.chunk):
        m.varies_by_target.add((definition.unit, function.lo))
    is_free = m.launch is None and function in m.task.relevant and not function.template and _are_free(m, values)
    if m.launch is None and definition is not None and definition.unit is m.task.unit:
        sizing = _sizing(m, values)
        m.task.arguments[function] = max(sizing, m.task.arguments.get(function, sizing), key=get_args(Sizing).index)
    with m.calling(routine, scope, values) as frame:
        if function.result:
            frame.result_type = m.resolve_type(function.result)
            frame.result_site = Location(scope.unit, function.result, scope.function, "result")
        if not m.quiet:
            m.task.visited.add(function)
            if m.launch is not None and m.launch.activation is None:
                m.launch.activation = frame
        statements.run_block(m, function.body)
        if not m.quiet:
            m.task.finished.add(function)
            m.task.coverage.entered.update([function] * (is_free and routine.this is None))
    return m.land(frame.returns) or Unknown("")
