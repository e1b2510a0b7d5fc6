"""Calls: finding the callee, binding arguments and running bodies."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from kscan.cpp.ir import nodes as ir
from kscan.cpp.library import groups, library, refusals, unfollowed, wrappers
from kscan.cpp.machine import convert, inputs, types
from kscan.cpp.machine.machine import Landing, Machine
from kscan.cpp.machine.types import RecordType, Type
from kscan.cpp.machine.values import (
    Argument,
    Cell,
    Int,
    Items,
    Object,
    Pack,
    Place,
    Pointer,
    Reference,
    Routine,
    Routines,
    Scope,
    Sizes,
    Tensor,
    Unknown,
    Value,
)
from kscan.cpp.objects import access, construct, lists, tensors
from kscan.cpp.resolve import names, overloads, records
from kscan.cpp.run import following, statements
from kscan.symbolic import hazards
from kscan.symbolic.integers import UINT64, IntType
from kscan.symbolic.observations import Activation, Location
from kscan.symbolic.terms import Term

_DEEPEST = 28
# Steps that one function may take, with the same integer types, before further calls are passed over.
_STEPS_FOR_REPEATS = 200  # from one call site
_STEPS_FOR_OUR_FUNCTION = 3_000
_STEPS_FOR_OTHER_FUNCTION = 600
_CHEAP = 40  # a call of fewer steps counts for nothing
_TRIVIAL = 8  # the same for another file's lambda, which a table may call for hundreds of kernels


def arguments(m: Machine, nodes: Sequence[ir.Node]) -> list[Argument]:
    found = []
    for node in nodes:
        place = m.locate(node)
        value = access.read(m, place)
        if isinstance(value, Pack):
            found += [Argument(node, inner) for inner in value.values]
        else:
            found.append(Argument(node, value, place if isinstance(place, Cell) else None))
    return found


@Machine.handles(ir.Call)
def _call(m: Machine, node: ir.Call) -> Place | None:
    m.step()
    callee = node.callee
    if isinstance(callee, ir.Member):
        return _method(m, callee, node)
    if isinstance(callee, ir.TypeName):
        return construct.construct(m, names.resolve_type(m, callee), arguments(m, node.arguments), node, None)
    if not isinstance(callee, ir.Name):
        return call(m, m.evaluate(callee), arguments(m, node.arguments), node)
    name = callee.parts[-1]
    if handler := library.modelled(m, callee):
        return handler(m, node)
    found = names.stub(m, name) or names.lookup(m, callee)
    args = arguments(m, node.arguments)
    if isinstance(found, Type):
        cast = ir.Cast(node.lo, node.hi, ir.TypeName(callee.lo, callee.hi, callee), node)
        return construct.construct(m, found, args, node, m.site(cast))
    if found is None:
        if meaning := m.models.fallback_call(name):
            return library.apply(m, meaning, args, node)
        if refusals.unseen_check(m, name, args, node):
            return None
        if callee.parts[0] in ("std", "at", "cub", "thrust") and len(callee.parts) == 2:
            return unfollowed.call(m, name, args, node)
        found = Routines(name, ())
    return call(m, access.read(m, found), args, node)


def _method(m: Machine, callee: ir.Member, node: ir.Call) -> Place | None:
    name = callee.name
    owner = m.evaluate(callee.owner)
    if isinstance(owner, Reference):
        owner = access.read(m, owner.cell)
    args = arguments(m, node.arguments)
    if m.launch is not None and m.launch.builtins and (position := groups.method(m.launch, owner, name)):
        return position
    if isinstance(owner, Unknown) and m.launch is None and tensors.implies_tensor(m, owner, name, args):
        owner = inputs.as_tensor(m, owner)
    if isinstance(owner, Tensor):
        return tensors.member(m, owner, name, args, node)
    if isinstance(owner, (Items, Sizes)):
        return lists.method(m, owner, name, args)
    if isinstance(owner, (Object, Pointer)) and isinstance(
        found := access.read(m, access.member(m, owner, callee)), (Routine, Routines, Object)
    ):
        result = call(m, found, args, node)
        if (
            m.tables.members.get(name) == "numel"
            and isinstance(owner, Object)
            and not inputs.size_mask(result) & m.seen.sizes
        ):
            # However a tensor class counts its elements, the input decides the count.
            type_ = result.type if isinstance(result, Int) else UINT64
            return owner.unset.setdefault(f"{name}()", inputs.integer(m, f"{owner.name}.{name}()", type_, "total"))
        return result
    if name in ("value", "value_or", "get") and not isinstance(owner, Object):
        return owner
    return unfollowed.method(m, owner, name, args, node)


def call(m: Machine, callee: Value, args: list[Argument], node: ir.Node) -> Value:
    if isinstance(callee, Object) and isinstance(callee.type, RecordType):
        owner, operators = records.members_named(callee.type, "operator()")
        callee = records.methods(owner, operators, (), callee) if operators else callee
    if isinstance(callee, Routine):
        return _follow_or_not(m, callee, args[callee.is_stub :], node)
    if not isinstance(callee, Routines):
        return unfollowed.call(m, "", args, node, callee)
    if callee.conditions:
        return each_option(m, list(callee.options), lambda option: call(m, option, args, node), callee.conditions[0])
    chosen = overloads.choose(m, callee, args)
    options = [option for option in chosen or callee.options if isinstance(option, Routine)]
    if options and all(refusals.never_returns(m, option) for option in options):
        m.alive = False
        return Unknown("")
    if not chosen:
        return unfollowed.declared_only(m, callee, args, node)
    relevant = [routine for routine in chosen if routine.function in m.task.relevant]
    return each_option(m, relevant[:4] or chosen[:1], lambda routine: call(m, routine, args, node))


def locate(m: Machine, callee: Routines, args: list[Argument], node: ir.Node) -> Place:
    """A call that may be assigned to, as `T& operator[](int i) { return items[i]; }` can."""
    routine = callee.options[0]
    body = routine.function.body if isinstance(routine, Routine) else None
    last = body.statements[0] if body and len(body.statements) == 1 else None
    if not isinstance(routine, Routine) or not isinstance(last, ir.Jump) or not isinstance(last.value, ir.Index):
        return call(m, callee, args, node)
    parameters, index = routine.function.parameters, last.value.index
    if len(parameters) != 1 or not isinstance(index, ir.Name) or index.parts != (parameters[0].name,):
        return call(m, callee, args, node)
    outer, m.scope = m.scope, routine.scope
    items = m.locate(last.value.base) if isinstance(last.value.base, ir.Name) else None
    m.scope = outer
    if isinstance(items, Cell) and isinstance(items.value, Items):
        return access.element(m, items, args[0].value, node)
    return call(m, callee, args, node)


def each_option(
    m: Machine,
    options: Sequence[Routine | Routines],
    run: Callable[[Routine | Routines], Value | None],
    first: Term | None = None,
) -> Value:
    if len(options) == 1:
        return run(options[0]) or Unknown("")
    return m.fork(first or m.flag(""), lambda: run(options[0]), lambda: each_option(m, options[1:], run))


def _follow_or_not(m: Machine, routine: Routine, args: list[Argument], node: ir.Node) -> Value:
    function = routine.function
    ours = following.reaches_file(m, routine, args)
    caller = m.activation
    while caller is not None and caller.routine.function is not function:
        caller = caller.caller
    if caller is not None and ours:
        return Unknown("")
    if not ours and m.launch is None and routine.scope.unit.launches_in(function):
        for argument in args:  # a launcher: no check of its own can mend what has already wrapped
            hazards.escape(m, argument.value, "argument", argument.node, function.name)
    if caller is not None or m.depth >= _DEEPEST or not (ours or following.worth_following(m, routine, args)):
        return unfollowed.typed(m, routine, unfollowed.call(m, function.name, args, node), node)
    if (
        m.launch is not None
        and function.name
        and routine.scope.unit.preprocessed.text.find("asm", function.lo, function.hi) >= 0
    ):
        for argument in args:  # the accesses are in assembly
            if isinstance(argument.value, Pointer):
                hazards.access(m, argument.value, argument.node)
    scope = overloads.deduce(m, routine, args)
    key = (node, function, following.integer_signature(m, scope))
    budget = _STEPS_FOR_OUR_FUNCTION if scope.unit is m.task.unit else _STEPS_FOR_OTHER_FUNCTION
    repeated = (m.repeats[key] > _STEPS_FOR_REPEATS and m.repeats["calls", key] > 1) or m.repeats[key[1:]] > budget
    if repeated and not following.hands_over_a_new_kernel(m, args):
        return Unknown("")
    steps, foreign = m.steps, not ours and bool(function.name)
    launched = len(m.seen.launches)
    m.foreign_depth += foreign
    result = run(m, routine, scope, bind(m, routine, scope, args))
    m.foreign_depth -= foreign
    if function.name and m.alive and any(map(wrappers.as_kernel, args)):
        wrappers.through_wrapper(m, function.name, args, node, m.seen.launches[launched:])
    m.repeats[key] += m.steps - steps
    cheap = _TRIVIAL if not function.name and scope.unit is not m.task.unit else _CHEAP
    m.repeats[key[1:]] += (m.steps - steps) * (m.steps - steps > cheap)
    m.repeats["calls", key] += 1
    return result


def bind(m: Machine, routine: Routine, scope: Scope, args: list[Argument]) -> tuple[Value, ...]:
    """Convert the arguments, in the caller's context, and name them in the callee's scope."""
    function, caller = routine.function, m.scope
    # A helper that many callers share is not at fault for what one of them passes.
    shared = function.kind != "kernel" and scope.unit is not caller.unit and function not in m.task.relevant
    computes = function.kind != "kernel" and len(args) <= 3 and isinstance(following.result_type(m, routine), IntType)
    values: list[Value] = []
    for position, parameter in enumerate(function.parameters):
        if parameter.variadic:
            scope.names[parameter.name] = Cell(Pack(tuple(argument.value for argument in args[position:])))
            break
        m.scope = scope
        type_ = names.resolve_type(m, parameter.type)
        if position < len(args):
            argument = args[position]
        else:
            default = parameter.value and m.evaluate(parameter.value)
            argument = Argument(parameter, default or inputs.fresh(m, type_, parameter.name, "opaque"))
        m.scope = caller
        by_reference = parameter.type.reference or (
            parameter.type.pointers and isinstance(argument.value, (Object, Items))
        )
        if parameter.type.reference and not parameter.type.constant and argument.cell is not None:
            scope.names[parameter.name] = argument.cell
            values.append(argument.value)
            continue
        site = Location(scope.unit, parameter, scope.function, "field" if shared or computes else "parameter")
        value = convert.convert(m, argument.value, type_, argument.node, site)
        values.append(value if by_reference else convert.copied(value))
        m.scope, outer, m.in_build_branch = scope, m.in_build_branch, False
        statements.declare(m, parameter.name, values[-1], type_, site)
        m.scope, m.in_build_branch = caller, outer
    return tuple(values)


def run(m: Machine, routine: Routine, scope: Scope, values: tuple[Value, ...]) -> Value:
    """Evaluate a body whose parameters are bound."""
    function, definition = routine.function, routine.definition or m.task.relevant.get(routine.function)
    if function.body is None:
        return Unknown("")
    saved = m.scope, m.activation, m.returns, m.result_type, m.in_build_branch, m.breaks, m.continues
    m.depth += 1
    m.scope, m.activation = scope, Activation(m.activation, routine, scope, values, m.launch, m.depth)
    m.returns, m.breaks, m.continues, m.in_build_branch = Landing(len(m.journal)), Landing(0), Landing(0), False
    result = function.result
    m.result_type = (
        (names.resolve_type(m, result), Location(scope.unit, result, scope.function, "result"))
        if result
        else (types.AUTO, None)
    )
    if definition is not None and definition.unit.depends_on_target(definition.chunk):
        m.varies_by_target.add((definition.unit, function.lo))
    if not m.quiet:
        m.task.visited.add(function)
        if m.launch is not None and m.launch.activation is None:
            m.launch.activation = m.activation
    statements.run_block(m, function.body)
    if not m.quiet:
        m.task.finished.add(function)
    m.depth -= 1
    value = m.land(m.returns)
    m.scope, m.activation, m.returns, m.result_type, m.in_build_branch, m.breaks, m.continues = saved
    return value or Unknown("")
