"""The meaning of each kind of statement, loops aside."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from kscan.cpp.ir import dump
from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine import convert, cpp_types, fresh
from kscan.cpp.machine.cpp_types import ArrayType, LibraryType, RecordType
from kscan.cpp.machine.machine import Handlers, Machine
from kscan.cpp.objects import access, construct, lists
from kscan.cpp.resolve import names, records
from kscan.symbolic import hazards, inputs, terms, types
from kscan.symbolic.integers import IntType
from kscan.symbolic.landings import Landing
from kscan.symbolic.locations import Location
from kscan.symbolic.observations import Use
from kscan.symbolic.paths import Path
from kscan.symbolic.terms import Term
from kscan.symbolic.types import Type
from kscan.symbolic.values import Buffer, Cell, Int, Items, Object, Pointer, Tensor, Unknown, Value


def run_block(m: Machine, node: ir.Block) -> Value | None:
    if node.is_expression and node.statements:
        with m.within(m.scope.inner()):
            _run_all(m, node.statements[:-1])
            return m.evaluate(node.statements[-1]) if m.alive else None
    if node.scoped:
        with m.within(m.scope.inner()):
            _run_all(m, node.statements)
    else:
        _run_all(m, node.statements)
    return None


def _run_all(m: Machine, statements: tuple[ir.Node, ...]) -> None:
    frame = m.running
    for statement in statements:
        if frame.labels and statement in frame.labels:
            m.land(frame.labels.pop(statement))
        if not m.alive:
            if frame.labels:
                continue
            break
        frame.statement = statement
        m.step()
        m.locate(statement)


def new_variable(m: Machine, name: str, value: Value, type_: Type, site: Location | None) -> Cell:
    if type_ is types.AUTO and isinstance(value, Int):
        type_ = value.type
        value = Int(value.term, value.type, value.taints, site) if site and not value.declared else value
    if isinstance(value, Tensor) and not value.name:
        value.name = value.buffer.name = name
    elif isinstance(value, (Unknown, Object)) and not value.name:
        value.name = name
    access.within_bounds(m, name, value)
    m.name_size(name, value)
    return Cell(value, type_, site, m.depth)


def declare(m: Machine, name: str, value: Value, type_: Type, site: Location | None) -> None:
    cell = new_variable(m, name, value, type_, site)
    if not m.running.in_build_branch:
        m.scope.names[name] = cell
        return
    # The other branch of the `#if` may declare it too, and the two are joined.
    shared = m.scope.names.get(name)
    if not isinstance(shared, Cell):
        shared = m.scope.names[name] = Cell(None, cell.type, site, m.depth)
    m.write(shared, cell.value)


def _is_converted(place: Cell, type_: Type, reference: ir.Variable) -> bool:
    """A reference to a constant of another integer type gets a copy."""
    held = place.value.type if isinstance(place.value, Int) else type_
    return reference.type.constant and isinstance(type_, IntType) and held is not type_


def _variable(m: Machine, node: ir.Variable) -> None:
    type_ = m.resolve_type(node.type)
    site = Location(m.scope.unit, node, m.scope.function, "local")
    m.note_evaluated(node)
    value: Value
    if node.value is None:
        value = _uninitialised(m, type_, node, site)
    elif isinstance(node.value, ir.Braces):
        value = construct.from_braces(m, type_, node.value, site)
    else:
        place = m.locate(node.value)
        if node.type.reference and isinstance(place, Cell) and not _is_converted(place, type_, node):
            m.scope.names[node.name] = place
            return
        value = convert.convert(m, access.read(m, place), type_, node.value, site)
        value = value if node.type.reference or node.type.pointers else convert.copied(value)
    if node.static and node.type.constant and m.launch is not None:
        inputs.note_constant(m, value)
    declare(m, node.name, value, type_, site)


def _uninitialised(m: Machine, type_: Type, node: ir.Variable, site: Location) -> Value:
    if isinstance(type_, ArrayType) and type_.length is None:  # dynamic shared memory
        return Pointer(Buffer(node.name, type_.element, local=True), type_.element)
    if isinstance(type_, RecordType) or (isinstance(type_, LibraryType) and type_.kind != "tensor"):
        return construct.construct(m, type_, [], node, site)
    return Unknown(node.name) if type_ == cpp_types.TENSOR else fresh.value(m, type_, node.name, "opaque")


def _unpack(m: Machine, node: ir.Unpack) -> None:
    unpack(m, node, m.evaluate(node.value))


def unpack(m: Machine, node: ir.Unpack, whole: Value) -> None:
    fields = []
    if isinstance(whole, Object) and isinstance(whole.type, RecordType):
        members = [item for item in whole.type.node.members if isinstance(item, ir.Variable) and not item.static]
        fields = [access.read(m, records.field(m, whole, whole.type, item)) for item in members]
    for position, name in enumerate(node.names):
        part: Value = Unknown(name, like=whole.like) if isinstance(whole, Unknown) else Unknown(name)
        if isinstance(whole, Items):
            part = lists.item(m, whole, terms.const(position))
        declare(m, name, fields[position] if position < len(fields) else part, types.AUTO, None)


def _alias(m: Machine, node: ir.Alias) -> None:
    m.scope.names[node.name] = m.resolve_type(node.type)


def _record(m: Machine, node: ir.Record) -> None:
    m.scope.names[node.name] = RecordType(node, m.scope.inner(), ())


def _condition(m: Machine, node: ir.Node) -> Term:
    outer, m.in_condition = m.in_condition, True
    value = m.evaluate(node)
    m.in_condition = outer
    return inputs.truth(m, value)


def _if(m: Machine, node: ir.If) -> None:
    flag = node.condition.operand if isinstance(node.condition, ir.Unary) else node.condition
    outer = m.running.in_build_branch
    m.running.in_build_branch = outer or isinstance(flag, ir.BuildFlag)

    taken = []

    def run(arm: ir.Node | None) -> None:
        if arm is not None:
            taken.append(arm)
            m.locate(arm)

    def arms() -> Iterator[tuple[Term, Callable[[], None]]]:
        rest: ir.Node | None = node
        while isinstance(rest, ir.If) and (rest is node or not isinstance(rest.condition, (ir.BuildFlag, ir.Unary))):
            m.running.statement = rest.condition
            yield _condition(m, rest.condition), partial(run, rest.then)
            rest = rest.otherwise
        yield terms.TRUE, partial(run, rest)

    m.choose(arms())
    m.running.in_build_branch = outer
    for arm in (node.then, node.otherwise):
        if arm is not None and arm not in taken and m.launch is None and not m.quiet:
            _note_switched_off(m, node.condition, arm)


def _note_switched_off(m: Machine, condition: ir.Node, arm: ir.Node) -> None:
    cell = names.local(m, condition.parts[0]) if isinstance(condition, ir.Name) else None
    declared = cell.declared if cell and isinstance(cell.value, Int) and cell.value.term.op == "const" else None
    written = getattr(declared.node, "value", None) if declared and declared.role == "local" else condition
    if isinstance(written, ir.Number):
        launched = (inner.kernel for inner in ir.walk(arm) if isinstance(inner, ir.Launch))
        m.task.switched_off.update(kernel.parts[-1] for kernel in launched if isinstance(kernel, ir.Name))


def _switch(m: Machine, node: ir.Switch) -> None:
    subject = convert.selector(m, m.evaluate(node.subject))
    labels = [convert.selector(m, m.evaluate(case.label)) if case.label else None for case in node.cases]
    matches = [terms.equal(subject, label) if label else None for label in labels]
    unmatched = terms.TRUE
    for labelled in filter(None, matches):
        unmatched = terms.both(unmatched, terms.negate(labelled))
    outer, m.running.breaks = m.running.breaks, Landing(len(m.journal))
    start, taken, arms = m.path, terms.FALSE, []
    for position, (case, match) in enumerate(zip(node.cases, matches, strict=True)):
        taken = terms.either(taken, match or unmatched)
        if case.body.statements or position + 1 == len(node.cases):
            arms += [(position, taken)] if taken is not terms.FALSE else []
            taken = terms.FALSE
    # From both ends, in case the budget runs out: cases are often sorted by size.
    for position, taken in [*arms[-2:], *arms[:-2]]:
        m.path, m.alive = (
            start if taken is terms.TRUE else Path(start, taken, "branch", None, m.site(node.subject)),
            True,
        )
        for following in node.cases[position:]:
            if m.alive:
                run_block(m, following.body)
        m.jump(m.running.breaks)
        m.undo(m.running.breaks.mark)
    m.path, m.alive = start, None not in matches
    m.assume(unmatched, "branch")
    landing, m.running.breaks = m.running.breaks, outer
    m.land(landing)


def _goto(m: Machine, node: ir.Jump) -> None:
    """Only forwards and out of every block, as to the clean-up of a C function."""
    frame = m.running
    body = frame.routine.function.body
    for statement in body.statements if body else ():
        if isinstance(statement, ir.Block) and statement.label == node.label and statement.lo >= node.hi:
            m.jump(frame.labels.setdefault(statement, Landing(frame.returns.mark)))


def _jump(m: Machine, node: ir.Jump) -> None:
    if node.kind == "throw":
        m.alive = False
    elif node.kind == "goto":
        _goto(m, node)
    elif node.kind != "return":
        m.jump(m.running.breaks if node.kind == "break" else m.running.continues)
    elif node.value is None:
        m.jump(m.running.returns)
    else:
        type_, site = m.running.result_type, m.running.result_site
        if isinstance(node.value, ir.Braces):
            value = construct.from_braces(m, type_, node.value, None)
        else:
            value = convert.convert(m, m.evaluate(node.value), type_, node.value, site)
        in_method = m.running.routine.this is not None
        if isinstance(value, Int) and not isinstance(node.value, ir.Braces) and m.launch is None and in_method:
            # A size accessor that narrows is wrong for whichever caller asks it about a large tensor.
            own = [taint for taint in value.taints if taint.hazard.site.node is node.value and not taint.hazard.minor]
            hazards.record(m, own, Use("call", m.site(node), m.path, None))
        if m.launch is None and not isinstance(value, Int) and _is_an_error(m, node.value):
            # Its caller most likely gives up, though how it tests the status is seldom understood.
            m.path = Path(m.path, terms.FALSE, "check", None, m.site(node), certain=False)
        m.jump(m.running.returns, convert.copied(value))


def _is_an_error(m: Machine, result: ir.Node) -> bool:
    declared = m.running.routine.function.result
    if not isinstance(result, ir.Call) or not declared or not m.models.is_a("status_types", dump.text(declared.base)):
        return False
    return any(isinstance(node, ir.Name) and m.models.is_a("error_codes", node.parts[-1]) for node in ir.walk(result))


HANDLERS: Handlers = {
    ir.Block: run_block,
    ir.Variable: _variable,
    ir.Unpack: _unpack,
    ir.Alias: _alias,
    ir.Record: _record,
    ir.If: _if,
    ir.Switch: _switch,
    ir.Jump: _jump,
}
