"""Run one entry point: make up its arguments, and note how far they can be believed."""

from __future__ import annotations

import re

from kscan.cpp.evaluate import reach
from kscan.cpp.index.callers import functions_of
from kscan.cpp.index.units import Definition
from kscan.cpp.ir import dump
from kscan.cpp.ir import nodes as ir
from kscan.cpp.library import wrappers
from kscan.cpp.machine import cpp_types, fresh
from kscan.cpp.machine.cpp_values import Argument, Routine, Scope
from kscan.cpp.machine.machine import Machine
from kscan.cpp.resolve import names, overloads, records, templates
from kscan.cpp.run import functions, launches
from kscan.symbolic import grids, hazards, terms
from kscan.symbolic.integers import INT32
from kscan.symbolic.locations import Location
from kscan.symbolic.types import PointerType, RealType
from kscan.symbolic.values import Cell, Object, Tensor, Unknown, Value


def _open_index_types(m: Machine, parameters: tuple[ir.TemplateParameter, ...], scope: Scope) -> None:
    for parameter in parameters:
        if parameter.type is None and parameter.default is None and m.models.is_a("index_types", parameter.name):
            scope.names[parameter.name] = m.task.known_types.get(parameter.name, INT32)
            if parameter.name not in m.task.known_types:
                m.seen.unresolved_types.add(parameter.name)
                m.seen.doubt = f"no caller says what `{parameter.name}` is, so it is taken to be `int`"


def _routine(m: Machine, definition: Definition, function: ir.Function) -> Routine:
    scope = m.scope
    record: ir.Declaration | None = definition.node
    if function.qualifier:
        found = names.definitions(m, (), function.qualifier[-1], want_type=True)
        structs = [item.node for item in found if isinstance(item.node, ir.Record)]
        # Of a template and its specializations, the one that declares it.
        record = max(structs, key=lambda struct: function.name in struct.by_name, default=None)
    this = None
    while isinstance(record, ir.Record):
        scope = scope.inner()
        _open_index_types(m, record.template, scope)
        templates.bind_template(m, record.template, (), scope)
        scope.record = cpp_types.RecordType(record, scope, ())
        records.link_bases(m, scope.record)
        this = scope.this = Object(scope.record, "", "scalar")
        inner = (member for member in record.members if isinstance(member, ir.Record))
        record = next((member for member in inner if function in functions_of(member)), None)
    if this is None and function.qualifier and function.qualifier[-1][:1].isupper():
        scope.names["this"] = Cell(Unknown("this", is_input=True))  # its class is declared outside the tree
    return Routine(function, scope, definition, (), this)


def _inputs(m: Machine, routine: Routine, scope: Scope, known: dict[str, Value]) -> list[Argument]:
    args = []
    outputs = [m.outputs[slot] for slot in sorted(m.outputs)]
    for parameter in routine.function.parameters:
        with m.within(scope):
            type_ = m.resolve_type(parameter.type)
        if isinstance(type_, cpp_types.ArrayType) and (m.launch is not None or isinstance(type_.element, RealType)):
            type_ = type_ if parameter.type.reference else PointerType(type_.element)  # its length means nothing
        value = known.get(parameter.name) or known.get(parameter.name.rstrip("_")) or known.get(parameter.name + "_")
        if value is None and type_ == cpp_types.TENSOR and outputs and isinstance(output := outputs.pop(0), Tensor):
            output.name = output.buffer.name = parameter.name
            value = output
        args.append(Argument(parameter, value or fresh.value(m, type_, parameter.name, "scalar")))
    return args


def _prologue(m: Machine, definition: Definition, function: ir.Function) -> dict[str, Value]:
    """Run the function that a framework calls first, and return its variables."""
    model = m.tables.prologues.get(definition.chunk.names[0]) if definition.chunk.names else None
    if model is None:
        return {}
    shared = m.index.operators.get(function.name) or re.sub(model.strip, "", function.name)
    for path in m.index.mentioning(shared, definition.unit.path):
        for chunk in m.index.chunks_named(path, shared):
            if chunk.kind != "function" or not chunk.names[0].isupper():
                continue
            for found in m.index.unit(path).readable_definitions(chunk):
                if isinstance(found.node, ir.Function) and found.node.name == model.prefix + shared:
                    return _run_prologue(m, found, found.node, function)
    m.seen.doubt = "the function that checks its arguments was not found"
    return {}


def _run_prologue(m: Machine, definition: Definition, prologue: ir.Function, main: ir.Function) -> dict[str, Value]:
    m.index.reads.files.add(definition.unit.path)
    routine = Routine(prologue, names.file_scope(definition), definition)
    scope = overloads.deduce(m, routine, [])
    values = functions.bind(m, routine, scope, _inputs(m, routine, scope, {}))
    functions.run(m, routine, scope, values)
    m.alive = True
    known = {name: cell.value for name, cell in scope.names.items() if isinstance(cell, Cell) and cell.value}
    for theirs, ours, value in zip(prologue.parameters, main.parameters, values, strict=False):
        if dump.text(theirs.type) == dump.text(ours.type):
            known[ours.name] = value
    return known


def _is_output(parameter: ir.Variable) -> bool:
    return bool(parameter.type.pointers or parameter.type.reference) and not parameter.type.constant


def _leave(m: Machine, function: ir.Function, results: list[Value], arguments: tuple[Value, ...]) -> None:
    """What an entry point returns, or leaves in its caller's structs, goes on to code that we do not see."""
    by_reference = (
        value for p, value in zip(function.parameters, arguments, strict=False) if p.type.pointers or p.type.reference
    )
    for value in dict.fromkeys((*results, *by_reference)):
        if isinstance(value, Object) and function.result is not None:
            hazards.escape(m, value, "stored", function.result, value.name)
    if function.result is not None:
        filled = (Argument(p, value) for p, value in zip(function.parameters, arguments, strict=False) if _is_output(p))
        wrappers.returned_grid(m, function, [Argument(function.result, results[0]), *filled])
    if function.result is not None and m.models.is_a("buffer_sizes", function.name):
        hazards.escape(m, results[0], "call", function.result, "its caller")


def run_entry(m: Machine, definition: Definition, function: ir.Function, instantiation: ir.Name | None) -> None:
    task = m.task
    for condition, holds in definition.unit.build_flags(function.lo):
        m.assume(terms.equal(m.build_flag(condition), terms.const(holds)), "branch")
    routine = _routine(m, definition, function)
    known = _prologue(m, definition, function)
    scope = routine.scope.inner()
    scope.function = function
    explicit = templates.template_arguments(m, instantiation.arguments[-1]) if instantiation else ()
    if function.kind == "host" or not task.graph.callers.get(definition):
        _open_index_types(m, function.template[len(explicit) :], scope)
    templates.bind_template(m, function.template, explicit, scope)
    callers = task.graph.callers.get(definition)
    m.seen.unlikely = reach.why_unlikely(m, definition, function, instantiation)
    if function.kind == "host":
        name = max(definition.unit.code.find(function.name, function.lo, function.hi), function.lo)
        m.seen.site = Location(definition.unit, ir.Opaque(name, name + len(function.name)), function)
        uncalled = not (callers or m.seen.unlikely or reach.is_file_local(definition))
        m.seen.is_way_in = uncalled or definition in task.graph.ways_in
        values = functions.bind(m, routine, scope, _inputs(m, routine, scope, known))
        result = functions.run(m, routine, scope, values)
        if m.alive and function.result is not None:
            with m.within(scope):
                _leave(m, function, [result, routine.this or result], values)
        return
    launch = m.launch = grids.unseen_launch(m, function.name if function.kind == "kernel" else "")
    launch.called = bool(callers)
    unused = reach.is_file_local(definition) and not reach.is_compiled_at_run_time(definition.unit)
    launch.dead = not callers and (unused or reach.only_tests_call(definition, function))
    launch.dead |= function.name in task.switched_off
    launch.dead |= definition.node is not function and reach.is_never_named(m, definition, function)
    values = functions.bind(m, routine, scope, _inputs(m, routine, scope, known))
    launches.on_device(m, launch, routine, scope, values)
