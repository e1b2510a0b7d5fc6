"""The meaning of each kind of expression, calls aside."""

from __future__ import annotations

from fractions import Fraction

from kscan.cpp.ir import dump
from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine import convert
from kscan.cpp.machine.cpp_types import LibraryType
from kscan.cpp.machine.cpp_values import Place, Routine
from kscan.cpp.machine.machine import Handlers, Machine
from kscan.cpp.objects import access, construct, operators
from kscan.cpp.resolve import names, templates, undeclared
from kscan.symbolic import arithmetic, inputs, terms, types
from kscan.symbolic.integers import BOOL, INT32, UINT32, UNRESOLVED, IntType, common_type, promote
from kscan.symbolic.types import Type
from kscan.symbolic.values import Cell, Int, Pack, Real, Unknown, Value


def _opaque(m: Machine, node: ir.Node) -> None:
    return None


def _number(m: Machine, node: ir.Number) -> Value:
    return Int(
        terms.const(node.value), node.windows_type if node.windows_type and m.scope.unit.long_bits == 32 else node.type
    )


def _decimal(m: Machine, node: ir.Decimal) -> Value:
    if not 1e-3 < node.value < 1e19:
        return Real(types.FLOAT, exact_in=types.FLOAT)
    fraction = Fraction(node.value).limit_denominator(1000)
    return Real(types.FLOAT, (terms.const(fraction.numerator), terms.const(fraction.denominator)))


def _name(m: Machine, node: ir.Name) -> Place:
    found = m.lookup(node)
    if isinstance(found, Cell) and node.parts[-1] not in m.task.graph.aliases:
        return found
    found = names.stub(m, node.parts[-1]) or found
    if isinstance(found, LibraryType) and found.kind == "is_same":
        found = templates.template_argument(m, node)
    return undeclared.value(m, node) if found is None or isinstance(found, Type) else found


def _build_flag(m: Machine, node: ir.BuildFlag) -> Value:
    name = node.text.removeprefix("defined(").removesuffix(")")
    if name.isidentifier() and name != node.text and m.scope.unit.is_decided_by_target(name):
        m.varies_by_target.add((m.scope.unit, node.lo))
        if m.scope.unit.macro(name, node.lo) is None:
            return Int(terms.FALSE, BOOL)
    switch = node.text.removeprefix("!").strip()
    macro = m.scope.unit.macro(switch, node.lo) if switch.isidentifier() else None
    if macro and macro.usual and not macro.default and macro.body in (("0",), ("1",)) and m.index.sets_once(switch):
        return Int(terms.const((macro.body == ("1",)) == (switch == node.text)), BOOL)
    return Int(m.build_flag(node.text), BOOL)


def _unary(m: Machine, node: ir.Unary) -> Place:
    if node.op == "sizeof":
        was_quiet, m.quiet = m.quiet, True
        measured = templates.template_argument(m, node.operand)
        m.quiet = was_quiet
        return inputs.size_of(measured if isinstance(measured, Type) else names.type_of(measured))
    if node.op == "..." and not isinstance(node.operand, ir.Name) and (pack := _expanded(m, node.operand)):
        return pack
    place = m.locate(node.operand)
    if node.op == "*":
        return access.dereference(m, place, node)
    if node.op == "&":
        return access.address(m, place)
    value = access.read(m, place)
    if node.op == "!":
        return Int(terms.negate(inputs.truth(m, value)), BOOL)
    if node.op in ("+", "..."):
        return value
    if not isinstance(value, Int):
        return Real(value.type) if isinstance(value, Real) else Unknown("")
    term, type_ = terms.sub(terms.const(-(node.op == "~")), value.term), promote(value.type)
    return Int(
        terms.const(type_.wrap(term.low)) if term.op == "const" else term, type_, arithmetic.uncovered(value.taints)
    )


def _expanded(m: Machine, pattern: ir.Node) -> Pack | None:
    """`f(args)...` is `f` of each argument."""
    mentioned = (node for node in ir.walk(pattern) if isinstance(node, ir.Name) and len(node.parts) == 1)
    cells = (names.local(m, name.parts[0]) for name in mentioned)
    cell = next((cell for cell in cells if cell and isinstance(cell.value, Pack)), None)
    if cell is None or not isinstance(whole := cell.value, Pack):
        return None
    results = []
    for cell.value in whole.values:
        results.append(m.evaluate(pattern))
    cell.value = whole
    return Pack(tuple(results))


def _binary(m: Machine, node: ir.Binary) -> Value:
    left = m.evaluate(node.left)
    if node.op == ",":
        return m.evaluate(node.right)
    if node.op == ">>" and m.launch is None and isinstance(left, Unknown) and _reads_a_stream(m, node):
        return _read_from_stream(m, left, node.right)
    if node.op not in ("&&", "||"):
        m.note_evaluated(node)
        return operators.operate(m, node.op, left, m.evaluate(node.right), node)
    first = inputs.truth(m, left)
    goes_on = first if node.op == "&&" else terms.negate(first)
    if goes_on is terms.FALSE:
        return Int(first, BOOL)
    path = m.path
    m.assume(goes_on, "branch")
    second = inputs.truth(m, m.evaluate(node.right))
    m.path, m.alive = path, True
    return Int(terms.apply(node.op, first, second), BOOL)


def _reads_a_stream(m: Machine, node: ir.Binary) -> bool:
    """A shift whose result is dropped is none."""
    chain = m.frame.statement if m.frame else None
    while isinstance(chain, ir.Binary) and chain.op == ">>" and chain is not node:
        chain = chain.left
    return chain is node


def _read_from_stream(m: Machine, stream: Value, target: ir.Node) -> Value:
    cell = m.locate(target)
    if isinstance(cell, Cell) and isinstance(cell.type, IntType):
        m.write(cell, inputs.integer(m, dump.text(target), cell.type, "external"))
    return stream


def _assign(m: Machine, node: ir.Assign) -> Value:
    if type(node.target) is ir.Member and construct.base_initializer(m, node.target, node.value):
        return Unknown("")
    place = m.locate(node.target)
    if isinstance(node.value, ir.Braces) and isinstance(place, Cell) and not node.op:
        value = construct.from_braces(m, place.type, node.value, place.declared)
    else:
        value = m.evaluate(node.value)
    if not node.op:
        return access.store(m, place, value, node.target, node.value)
    m.note_evaluated(node)
    old = access.read(m, place)
    if isinstance(place, Cell) and place in m.carried and node.op == "+":
        value = m.carried[place](value, node)
    new = access.store(m, place, operators.operate(m, node.op, old, value, node), node.target, node)
    return old if node.postfix else new


def _choice(m: Machine, node: ir.Choice) -> Value:
    condition = inputs.truth(m, m.evaluate(node.condition))
    left_out = [node.then, node.otherwise]

    def arm(taken: ir.Node, other: ir.Node) -> Value:
        left_out.remove(taken)
        value = m.evaluate(taken)
        is_a_number = isinstance(value, Unknown) and value.is_loaded and isinstance(other, ir.Number)
        return inputs.as_int(m, value, INT32) if is_a_number else value

    chosen = m.fork(condition, lambda: arm(node.then, node.otherwise), lambda: arm(node.otherwise, node.then))
    # An arm that is not taken still has its say in the type.
    if left_out and m.alive and isinstance(chosen, Int) and chosen.type in (INT32, UINT32):
        other = m.peek(left_out[0])
        if isinstance(other, Int) and other.type.bits >= 32 and other.type is not UNRESOLVED:
            return convert.convert(m, chosen, common_type(chosen.type, other.type), node)
    return chosen


def _cast(m: Machine, node: ir.Cast) -> Place | None:
    type_ = m.resolve_type(node.type)
    if isinstance(node.operand, ir.Braces):
        return construct.from_braces(m, type_, node.operand, m.site(node))
    place = m.locate(node.operand)
    if node.type.reference:
        return place
    return convert.convert(m, access.read(m, place), type_, node.operand, m.site(node))


def _member(m: Machine, node: ir.Member) -> Place:
    return access.member(m, m.evaluate(node.owner), node)


def _index(m: Machine, node: ir.Index) -> Place:
    return access.element(m, m.locate(node.base), m.evaluate(node.index), node)


def _braces(m: Machine, node: ir.Braces) -> Value:
    return convert.list_of(m, [m.evaluate(item) for item in node.items])


def _lambda(m: Machine, node: ir.Lambda) -> Value:
    return Routine(node.function, m.scope)


HANDLERS: Handlers = {
    ir.Opaque: _opaque,
    ir.TypeName: _opaque,
    ir.Template: _opaque,
    ir.Instantiation: _opaque,
    ir.Number: _number,
    ir.Decimal: _decimal,
    ir.Name: _name,
    ir.BuildFlag: _build_flag,
    ir.Unary: _unary,
    ir.Binary: _binary,
    ir.Assign: _assign,
    ir.Choice: _choice,
    ir.Cast: _cast,
    ir.Member: _member,
    ir.Index: _index,
    ir.Braces: _braces,
    ir.Lambda: _lambda,
}
