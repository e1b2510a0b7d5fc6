"""Run one entry point: make up its arguments, and note how far they can be believed."""

from __future__ import annotations

import re

from kscan.cpp.index.callers import functions_of, is_private, is_test
from kscan.cpp.index.units import Definition
from kscan.cpp.ir import dump
from kscan.cpp.ir import nodes as ir
from kscan.cpp.library import wrappers
from kscan.cpp.machine import cpp_types, fresh
from kscan.cpp.machine.cpp_values import Argument, Routine, Scope
from kscan.cpp.machine.machine import Machine
from kscan.cpp.resolve import names, overloads, records, templates
from kscan.cpp.run import functions, launches
from kscan.project.root import UNIT_SUFFIXES
from kscan.symbolic import grids, hazards, terms
from kscan.symbolic.integers import INT32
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
        record = next((item.node for item in found if isinstance(item.node, ir.Record)), None)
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


def _leave(m: Machine, function: ir.Function, results: list[Value], arguments: tuple[Value, ...]) -> None:
    """What an entry point returns, or leaves in its caller's structs, goes on to code that we do not see."""
    by_reference = (
        value for p, value in zip(function.parameters, arguments, strict=False) if p.type.pointers or p.type.reference
    )
    for value in dict.fromkeys((*results, *by_reference)):
        if isinstance(value, Object) and function.result is not None:
            hazards.escape(m, value, "stored", function.result, value.name)
    if function.result is not None:
        wrappers.returned_grid(m, function, Argument(function.result, results[0]))
    if function.result is not None and m.models.is_a("buffer_sizes", function.name):
        hazards.escape(m, results[0], "call", function.result, "its caller")


def _is_file_local(definition: Definition) -> bool:
    """Other files cannot use a template that is defined beside its launches, unless it is instantiated for them."""
    unit = definition.unit
    if is_private(definition):
        return True
    name = ir.declared_name(definition.node)
    template = isinstance(definition.node, (ir.Function, ir.Record)) and definition.node.template
    if not template or not unit.path.endswith(UNIT_SUFFIXES) or "<<<" not in unit.code:
        return False
    return not any(chunk.kind in ("declaration", "invocation") and name in unit.words(chunk) for chunk in unit.chunks)


def _is_never_named(m: Machine, definition: Definition, method: ir.Function) -> bool:
    if not method.name.isidentifier() or definition.unit.code.count(method.name) > 1:
        return False
    return all(path == definition.unit.path for path in m.index.mentioning(method.name, definition.unit.path))


def _only_tests_call(definition: Definition, function: ir.Function) -> bool:
    unit = definition.unit
    return is_test(unit) and any(
        chunk is not definition.chunk and function.name in unit.words(chunk) for chunk in unit.chunks
    )


def _why_unlikely(m: Machine, definition: Definition, function: ir.Function, instantiation: ir.Name | None) -> str:
    graph = m.task.graph
    if (
        function.kind == "host"
        and function.template
        and function.static
        and not (graph.callers.get(definition) or instantiation)
    ):
        return f"nothing instantiates `{function.name}`"
    if any(m.models.is_a("image_types", dump.text(parameter.type.base)) for parameter in function.parameters):
        return "its sizes are tied to an image, which the device keeps small"
    tester = graph.below_tests_of_32_bits.get(definition)
    return f"`{ir.declared_name(tester.node)}` leads here and tests for 32 bits" if tester else ""


def run_entry(m: Machine, definition: Definition, function: ir.Function, instantiation: ir.Name | None) -> None:
    task = m.task
    for condition, holds in definition.unit.build_flags(function.lo):
        m.assume(terms.equal(m.build_flag(condition), terms.const(holds)), "branch")
    routine = _routine(m, definition, function)
    known = _prologue(m, definition, function)
    scope = routine.scope.inner()
    scope.function = function
    explicit = templates.template_arguments(m, instantiation.arguments[-1]) if instantiation else ()
    if not task.graph.callers.get(definition):
        _open_index_types(m, function.template[len(explicit) :], scope)
    templates.bind_template(m, function.template, explicit, scope)
    callers = task.graph.callers.get(definition)
    only_examples = task.sizes.get(function) == "constant" or definition in task.graph.ways_in
    if (callers or definition in task.graph.cut_off) and not only_examples:
        m.seen.doubt = m.seen.doubt or f"the calls of `{function.name}` could not be followed"
    elif function.template and function.kind == "host" and instantiation is None:
        m.seen.doubt = m.seen.doubt or f"nothing in the tree instantiates `{function.name}`"
    m.seen.unlikely = _why_unlikely(m, definition, function, instantiation)
    if function.kind == "host":
        values = functions.bind(m, routine, scope, _inputs(m, routine, scope, known))
        result = functions.run(m, routine, scope, values)
        if m.alive and function.result is not None:
            with m.within(scope):
                _leave(m, function, [result, routine.this or result], values)
        return
    launch = m.launch = grids.unseen_launch(m, function.name if function.kind == "kernel" else "")
    launch.called = bool(callers)
    launch.dead = not callers and (_is_file_local(definition) or _only_tests_call(definition, function))
    launch.dead |= function.name in task.switched_off
    launch.dead |= definition.node is not function and _is_never_named(m, definition, function)
    values = functions.bind(m, routine, scope, _inputs(m, routine, scope, known))
    launches.on_device(m, launch, routine, scope, values)
