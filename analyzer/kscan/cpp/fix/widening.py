"""From the hazards that the evaluator found to the edits that cure them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

from kscan.cpp.fix import spelling
from kscan.cpp.fix.facts import Facts
from kscan.cpp.fix.plan import Plan
from kscan.cpp.fix.program import Item, Unfit, name_of
from kscan.cpp.fix.settling import Settling
from kscan.cpp.fix.spans import Span, type_node
from kscan.cpp.fix.spelling import Splice, Style
from kscan.cpp.fix.static_types import is_narrow
from kscan.cpp.index.units import Unit
from kscan.cpp.ir import dump
from kscan.cpp.ir import nodes as ir
from kscan.explain.syntax import Widening
from kscan.findings import Edit
from kscan.symbolic.integers import INT64, IntType
from kscan.symbolic.observations import Hazard

_OPERATORS = ("product", "round-up", "operation")


def _start(plan: Plan, hazard: Hazard) -> None:
    program = plan.facts.program
    if hazard.kind == "narrowing":
        assert hazard.source is not None
        source = program.at(hazard.source)
        if hazard.inside_call:
            raise plan.facts.unfit(source, "is cut short inside the call")
        use = plan.facts.uses.of(source) if source in program.parent else None
        if use and use.role == "store" and is_narrow(plan.before.of(use.targets[0])):
            plan.follow(source, large=True)
        elif hazard.holders:
            plan.store_in(program.at(hazard.holders[0]), large=True)
        else:
            raise plan.facts.unfit(source, "is cut short by code that kscan cannot edit")
    elif hazard.kind in _OPERATORS:
        for part in reversed(hazard.nested()):
            _start_product(plan, program.at(part.site))
    elif hazard.holders:
        plan.widen(program.at(hazard.holders[0]), large=True)
    else:
        raise Unfit("its counter is declared where kscan cannot edit it")


def _start_product(plan: Plan, node: Item) -> None:
    if isinstance(node, ir.Assign):
        holders = [each for each in plan.before.meanings(node.target) if isinstance(each, ir.Variable)]
        plan.widen(holders[0] if holders else node.target, large=True)
    elif not isinstance(node, ir.Binary):
        raise Unfit(f"`{name_of(getattr(node, 'callee', node))}` multiplies in 32 bits whatever it is given")
    elif node.op in ("*", "<<") and plan.facts.may_be_meant_to_wrap(node):
        raise plan.facts.unfit(node, "may be meant to wrap")
    else:
        plan.compute_wide(node, large=True)


def _hand_on(plan: Plan, hazard: Hazard) -> None:
    """The evaluator also follows a value into functors, whose callers the IR does not show."""
    for site in hazard.holders:
        holder = plan.facts.program.at(site)
        owner = plan.facts.program.parent.get(holder)
        is_functors = isinstance(owner, ir.Function) and owner.name in ("", "operator()")
        if is_functors and is_narrow(plan.after.of(holder)):
            plan.widen(holder, large=True)


def _plan(facts: Facts, hazards: Sequence[Hazard], *, aliases: bool) -> Plan:
    """A declaration that one pass widens can make a cast needless, so the next pass starts from it."""
    known: dict[Item, IntType] = {}
    while True:
        plan = Plan(facts, known, aliases=aliases)
        settling = Settling(plan)
        for declaration in known:
            with plan.step():
                plan.widen(declaration, large=False)
        for hazard in sorted(hazards, key=lambda hazard: hazard.kind in _OPERATORS):
            with plan.step():
                _start(plan, hazard)
                _hand_on(plan, hazard)
            settling.drain()
        settling.finish()
        if plan.declarations == known or plan.refusal or not plan.casts:
            return plan
        known = plan.declarations


def _splices(plan: Plan, style_in: dict[Unit, Style]) -> Iterator[list[Splice]]:
    program, removed = plan.facts.program, set()
    for cast in plan.declarations:
        operand = (
            cast.operand if isinstance(cast, ir.Cast) else cast.arguments[0] if isinstance(cast, ir.Call) else None
        )
        if isinstance(operand, ir.Name | ir.Member | ir.Call) and plan.after.of(operand) is plan.after.of(cast):
            with suppress(Unfit):
                (whole,), _ = plan.facts.spans.of_operand(cast)
                (inner,), _ = plan.facts.spans.of_operand(operand)
                removed.add(Span(whole.unit, type_node(cast).lo, type_node(cast).hi))
                yield [(Span(whole.unit, whole.lo, inner.lo), ""), (Span(whole.unit, inner.hi, whole.hi), "")]
    for span, type_ in plan.retyped.items():
        if span not in removed:
            yield [(span, style_in[span.unit].name(type_))]
    for span, type_ in plan.casts.items():
        yield list(spelling.cast_splices(program, span, type_, style_in[span.unit]))
    for tied in plan.claimed:
        with suppress(Unfit):  # one edit over them all, even if it changes nothing, so that another's overlaps it
            first, last = (plan.facts.spans.of_operand(each)[0][0] for each in (tied[0], tied[-1]))
            if first.unit in style_in and first.unit is last.unit and first.hi <= last.lo:
                yield [(Span(first.unit, first.lo, first.lo), ""), (Span(first.unit, last.hi, last.hi), "")]
    for callee, type_ in plan.explicit.items():
        unit = program.unit(callee)
        yield [
            (Span(unit, callee.lo, callee.lo), ""),
            (Span(unit, callee.hi, callee.hi), f"<{style_in[unit].name(type_)}>"),
        ]


def _edits(plan: Plan) -> list[Edit]:
    """One 64-bit type serves the whole fix, since `long long` and `int64_t` make different signatures."""
    program = plan.facts.program
    units = dict.fromkeys([*(span.unit for span in (*plan.retyped, *plan.casts)), *map(program.unit, plan.explicit)])
    own = {unit: plan.facts.style(unit) for unit in units}
    wide = {style.wide for style in own.values()}
    chosen = wide.pop() if len(wide) == 1 else "int64_t"
    style_in = {unit: Style(chosen, style.casts, style.gap) for unit, style in own.items()}
    includes = (spelling.missing_include(program, unit, style) for unit, style in style_in.items())
    return [*spelling.merged(_splices(plan, style_in)), *filter(None, includes)]


def _example(facts: Facts, hazard: Hazard) -> str:
    """The first product with its cast, as advice. It need not be an edit that kscan can make."""
    site = hazard.innermost()[0].site
    unit, node = site.unit, site.node
    assert isinstance(unit, Unit) and isinstance(node, ir.Node)
    whole = node
    if isinstance(node, ir.Call):  # `__mul24`
        whole = ir.Binary(node.lo, node.hi, "*", node.arguments[0], node.arguments[1], written=False)
    operand = whole.value if isinstance(whole, ir.Assign) else facts.operands(whole)[0]
    assert isinstance(operand, ir.Node)
    text, style = unit.source.text, facts.style(unit)
    if isinstance(whole, ir.Binary) and whole.written and (operand.lo, operand.hi) != (node.lo, node.hi):
        opening, closing = style.cast(INT64, part := text[operand.lo : operand.hi])
        return " ".join(f"{text[node.lo : operand.lo]}{opening}{part}{closing}{text[operand.hi : node.hi]}".split())
    opening, closing = style.cast(INT64, part := dump.text(operand))
    return dump.text(whole).replace(part, opening + part + closing, 1)


def widen(facts: Facts, main: Hazard, others: Sequence[Hazard]) -> Widening:
    main, *others = (each.in_helper or each for each in (main, *others))
    # The hazards of one site on other paths need the same edits, but may have met other functors.
    hazards = [*{(each.site.node, each.kind, each.source, *each.holders): each for each in (main, *others)}.values()]
    plan = _plan(facts, hazards, aliases=True)
    if plan.refusal and plan.tried_alias:
        plan = _plan(facts, hazards, aliases=False)
    result = Widening()
    with plan.step():
        result.edits = {(edit.path, edit.line, edit.end_column): edit for edit in _edits(plan)}
    result.refusal = plan.refusal or ("" if result.edits else "no edit that kscan can make would change it")
    result.safe = not result.refusal
    aliases = [each for each in plan.declarations if isinstance(each, ir.Alias)]
    declared = (
        each
        for each, large in plan.entered.items()
        if large and each in plan.declarations and isinstance(each, ir.Variable)
    )
    result.variables = list(dict.fromkeys(filter(str.isidentifier, map(name_of, [*aliases, *declared]))))
    if main.kind in _OPERATORS:
        result.example = _example(facts, main)
    return result
