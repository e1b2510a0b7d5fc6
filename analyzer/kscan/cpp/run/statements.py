"""The meaning of each kind of statement, loops aside."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine import convert, inputs, types
from kscan.cpp.machine.machine import Landing, Machine
from kscan.cpp.machine.types import ArrayType, LibraryType, RecordType, Type
from kscan.cpp.machine.values import Buffer, Cell, Int, Items, Object, Pointer, Tensor, Unknown, Value
from kscan.cpp.objects import access, construct, lists
from kscan.cpp.resolve import names, records
from kscan.symbolic import hazards, terms
from kscan.symbolic.observations import Location, Use
from kscan.symbolic.paths import Path
from kscan.symbolic.terms import Term


@Machine.handles(ir.Block)
def run_block(m: Machine, node: ir.Block) -> None:
    outer = m.scope
    if node.scoped:
        m.scope = outer.inner()
    for statement in node.statements:
        if not m.alive:
            break
        m.step()
        m.locate(statement)
    m.scope = outer


def declare(m: Machine, name: str, value: Value, type_: Type, site: Location | None) -> None:
    if type_ is types.AUTO and isinstance(value, Int):
        type_ = value.type
        value = Int(value.term, value.type, value.taints, site) if site and not value.declared else value
    if isinstance(value, Tensor) and not value.name:
        value.name = value.buffer.name = name
    elif isinstance(value, (Unknown, Object)) and not value.name:
        value.name = name
    access.within_bounds(m, name, value)
    if m.in_build_branch:
        # The other branch of the `#if` may declare it too, and the two are joined.
        cell = m.scope.names.get(name)
        if not isinstance(cell, Cell):
            cell = m.scope.names[name] = Cell(None, type_, site, m.depth)
        m.write(cell, value)
    else:
        m.scope.names[name] = Cell(value, type_, site, m.depth)


@Machine.handles(ir.Variable)
def _variable(m: Machine, node: ir.Variable) -> None:
    type_ = names.resolve_type(m, node.type)
    site = Location(m.scope.unit, node, m.scope.function, "local")
    value: Value
    if node.value is None:
        value = _uninitialised(m, type_, node, site)
    elif isinstance(node.value, ir.Braces):
        value = construct.from_braces(m, type_, node.value, site)
    else:
        place = m.locate(node.value)
        if node.type.reference and isinstance(place, Cell):
            m.scope.names[node.name] = place
            return
        value = convert.convert(m, access.read(m, place), type_, node.value, site)
        value = value if node.type.reference or node.type.pointers else convert.copied(value)
    declare(m, node.name, value, type_, site)


def _uninitialised(m: Machine, type_: Type, node: ir.Variable, site: Location) -> Value:
    if isinstance(type_, ArrayType) and type_.length is None:  # dynamic shared memory
        return Pointer(Buffer(node.name, type_.element, local=True), type_.element)
    if isinstance(type_, RecordType) or (isinstance(type_, LibraryType) and type_.kind != "tensor"):
        return construct.construct(m, type_, [], node, site)
    return Unknown(node.name) if type_ == types.TENSOR else inputs.fresh(m, type_, node.name, "opaque")


@Machine.handles(ir.Unpack)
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
            part = lists.item(whole, terms.const(position))
        declare(m, name, fields[position] if position < len(fields) else part, types.AUTO, None)


@Machine.handles(ir.Alias)
def _alias(m: Machine, node: ir.Alias) -> None:
    m.scope.names[node.name] = names.resolve_type(m, node.type)


@Machine.handles(ir.Record)
def _record(m: Machine, node: ir.Record) -> None:
    m.scope.names[node.name] = RecordType(node, m.scope.inner(), ())


@Machine.handles(ir.If)
def _if(m: Machine, node: ir.If) -> None:
    flag = node.condition.operand if isinstance(node.condition, ir.Unary) else node.condition
    outer = m.in_build_branch
    m.in_build_branch = outer or isinstance(flag, ir.BuildFlag)

    def run(arm: ir.Node | None) -> None:
        if arm is not None:
            m.arms_run.add(arm)
            m.locate(arm)

    def arms() -> Iterator[tuple[Term, Callable[[], None]]]:
        rest: ir.Node | None = node
        while isinstance(rest, ir.If) and (rest is node or not isinstance(rest.condition, (ir.BuildFlag, ir.Unary))):
            yield inputs.truth(m, m.evaluate(rest.condition)), partial(run, rest.then)
            rest = rest.otherwise
        yield terms.TRUE, partial(run, rest)

    m.choose(arms())
    m.in_build_branch = outer
    for arm in (node.then, node.otherwise):
        if arm is not None and arm not in m.arms_run and not m.quiet:
            _note_skipped(m, node.condition, arm)


def _note_skipped(m: Machine, condition: ir.Node, arm: ir.Node) -> None:
    if m.launch is not None and m.launch.activation is not None and m.scope.unit is m.task.unit:
        m.arms_skipped[m.launch.activation.routine.function].add(arm)
    cell = names.local(m, condition.parts[0]) if isinstance(condition, ir.Name) and m.launch is None else None
    declared = cell.declared if cell and isinstance(cell.value, Int) and cell.value.term.op == "const" else None
    if declared and declared.role == "local" and isinstance(getattr(declared.node, "value", None), ir.Number):
        launched = (inner.kernel for inner in ir.walk(arm) if isinstance(inner, ir.Launch))
        m.task.switched_off.update(kernel.parts[-1] for kernel in launched if isinstance(kernel, ir.Name))


@Machine.handles(ir.Switch)
def _switch(m: Machine, node: ir.Switch) -> None:
    subject = convert.selector(m, m.evaluate(node.subject))
    labels = [convert.selector(m, m.evaluate(case.label)) if case.label else None for case in node.cases]
    matches = [terms.equal(subject, label) if label else None for label in labels]
    unmatched = terms.TRUE
    for labelled in filter(None, matches):
        unmatched = terms.both(unmatched, terms.negate(labelled))
    outer, m.breaks = m.breaks, Landing(len(m.journal))
    start, taken, arms = m.path, terms.FALSE, []
    for position, (case, match) in enumerate(zip(node.cases, matches, strict=True)):
        taken = terms.either(taken, match or unmatched)
        if case.body.statements or position + 1 == len(node.cases):
            arms += [(position, taken)] if taken is not terms.FALSE else []
            taken = terms.FALSE
    # From both ends: only the first few launches of a kernel are followed, and cases are often sorted by size.
    for position, taken in [*arms[-2:], *arms[:-2]]:
        m.path, m.alive = start if taken is terms.TRUE else Path(start, taken, "branch"), True
        for following in node.cases[position:]:
            if m.alive:
                run_block(m, following.body)
        m.jump(m.breaks)
        m.undo(m.breaks.mark)
    m.path, m.alive = start, None not in matches
    m.assume(unmatched, "branch")
    landing, m.breaks = m.breaks, outer
    m.land(landing)


@Machine.handles(ir.Jump)
def _jump(m: Machine, node: ir.Jump) -> None:
    if node.kind == "throw":
        m.alive = False
    elif node.kind != "return":
        m.jump(m.breaks if node.kind == "break" else m.continues)
    elif node.value is None:
        m.jump(m.returns)
    else:
        type_, site = m.result_type
        if isinstance(node.value, ir.Braces):
            value = construct.from_braces(m, type_, node.value, None)
        else:
            value = convert.convert(m, m.evaluate(node.value), type_, node.value, site)
        in_method = m.activation is not None and m.activation.routine.this is not None
        if isinstance(value, Int) and not isinstance(node.value, ir.Braces) and m.launch is None and in_method:
            # A size accessor that narrows is wrong for whichever caller asks it about a large tensor.
            own = [taint for taint in value.taints if taint.hazard.site.node is node.value]
            hazards.record(m, own, Use("call", m.site(node), m.path, None))
        m.jump(m.returns, convert.copied(value))
