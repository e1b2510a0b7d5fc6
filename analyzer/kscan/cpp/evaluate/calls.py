"""Calls: finding the callee, binding arguments and running bodies."""

from __future__ import annotations

from msgspec.structs import replace

from kscan.cpp.index import seeds
from kscan.cpp.ir import nodes as ir
from kscan.cpp.library import groups, meanings, refusals, unfollowed, wrappers
from kscan.cpp.machine.cpp_types import RecordType
from kscan.cpp.machine.cpp_values import Argument, Place, Routine, Routines, Scope
from kscan.cpp.machine.machine import Handlers, Machine
from kscan.cpp.objects import access, construct, lists, tensors
from kscan.cpp.resolve import names, overloads, records
from kscan.cpp.run import effort, following, functions, summaries
from kscan.symbolic import budgets, hazards, inputs
from kscan.symbolic.integers import UINT64
from kscan.symbolic.observations import Taint
from kscan.symbolic.types import Type
from kscan.symbolic.values import Int, Items, Object, Pointer, Reference, Sizes, Tensor, Unknown, Value


def _call(m: Machine, node: ir.Call) -> Place | None:
    m.step()
    callee = node.callee
    if isinstance(callee, ir.Member):
        return _method(m, callee, node)
    if isinstance(callee, ir.TypeName):
        return construct.construct(m, m.resolve_type(callee), access.arguments(m, node.arguments), node, None)
    if not isinstance(callee, ir.Name):
        return call(m, m.evaluate(callee), access.arguments(m, node.arguments), node)
    name = callee.parts[-1]
    if handler := meanings.modelled(m, callee):
        return handler(m, node)
    found = names.stub(m, name) or m.lookup(callee)
    args = access.arguments(m, node.arguments)
    if isinstance(found, Type):
        cast = ir.Cast(node.lo, node.hi, ir.TypeName(callee.lo, callee.hi, callee), node)
        return construct.construct(m, found, args, node, m.site(cast))
    if found is None:
        if meaning := m.models.fallback_call(name):
            return meanings.apply(m, meaning, args, node)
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
    args = access.arguments(m, node.arguments)
    if m.launch is not None and m.launch.builtins and (position := groups.method(m, m.launch, owner, name)):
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
        return m.one_of(list(callee.options), lambda option: call(m, option, args, node), callee.conditions[0])
    chosen = overloads.choose(m, callee, args)
    options = [option for option in chosen or callee.options if isinstance(option, Routine)]
    if options and all(refusals.never_returns(m, option) for option in options):
        m.alive = False
        return Unknown("")
    if not chosen:
        return unfollowed.declared_only(m, callee, args, node)
    relevant = [routine for routine in chosen if routine.function in m.task.relevant]
    return m.one_of(relevant[:4] or chosen[:1], lambda routine: call(m, routine, args, node))


def _follow_or_not(m: Machine, routine: Routine, args: list[Argument], node: ir.Node) -> Value:
    """Evaluate the body if it leads to the scanned file, or may compute a size or make a check."""
    function = routine.function
    reaches_file, recursive = following.reaches_file(m, routine, args), function in m.callers()
    m.effects += not function.name or routine.scope.unit is m.scanned or function in m.task.relevant
    if reaches_file:
        effort.note_call(m, function)
    if reaches_file and (recursive or m.depth >= budgets.CALL_DEPTH):
        effort.miss(m, routine)
        if recursive:
            return Unknown("")
    if not reaches_file and m.launch is None and routine.scope.unit.launches_in(function.lo, function.hi):
        for argument in args:  # a launcher: no check of its own can mend what has already wrapped
            hazards.escape(m, argument.value, "argument", argument.node, function.name)
    if recursive or m.depth >= budgets.CALL_DEPTH or not (reaches_file or following.worth_following(m, routine, args)):
        unfollowed.skip(m, routine, args)
        return unfollowed.typed(m, routine, args, unfollowed.call(m, function.name, args, node), node)
    scope = overloads.deduce(m, routine, args)
    result = summaries.call(m, routine, scope, args, lambda: _follow(m, routine, scope, args, node, reaches_file))
    is_ours = m.in_scanned_file and not (m.quiet or m.is_whole)
    if is_ours and isinstance(result, Int | Pointer) and result.taints:
        return replace(result, taints=tuple(_reported_here(m, taint, args, node) for taint in result.taints))
    return result


def _reported_here(m: Machine, taint: Taint, args: list[Argument], node: ir.Node) -> Taint:
    """A plain header's `int size()` is no site there, since nothing in it speaks of a GPU. Its call is the site."""
    inner = taint.hazard
    if inner.minor or inner.kind not in ("narrowing", "product") or inner.site.unit is m.scanned:
        return taint
    came_in = any(other.hazard is inner for argument in args for other in getattr(argument.value, "taints", ()))
    if came_in or seeds.is_analysed(inner.site):
        return taint
    hazard = hazards.suspect(m, inner.kind, m.site(node), inner.term, inner.type, inner.operands)
    hazard.source, hazard.holders, hazard.limit = inner.source and hazard.site, inner.holders[:1], inner.limit
    hazard.in_helper = inner
    return Taint(hazard, taint.covered, taint.unit)


def _follow(
    m: Machine, routine: Routine, scope: Scope, args: list[Argument], node: ir.Node, reaches_file: bool
) -> Value:
    function, allowance = routine.function, effort.Allowance(m, routine, scope, args)
    if not allowance.for_call(node, reaches_file) and not following.hands_over_a_new_kernel(m, args):
        if reaches_file and not allowance.repeats:
            effort.miss(m, routine)
        m.effects += reaches_file
        unfollowed.skip(m, routine, args)
        return unfollowed.opaque_result(m, routine, scope)
    launched, foreign = len(m.seen.launches), not reaches_file and bool(function.name)
    m.foreign_depth += foreign
    result = functions.run(m, routine, scope, functions.bind(m, routine, scope, args))
    m.foreign_depth -= foreign
    allowance.charge()
    if function.name and m.alive and any(map(wrappers.as_kernel, args)):
        wrappers.through_wrapper(m, function, args, node, m.seen.launches[launched:])
    return result


HANDLERS: Handlers = {ir.Call: _call}
