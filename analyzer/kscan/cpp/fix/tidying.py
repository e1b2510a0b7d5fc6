"""Take out the casts that one fix added and another made needless, or that one wider variable can replace."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from contextlib import suppress

from kscan.cpp.fix import static_types
from kscan.cpp.fix.facts import Facts
from kscan.cpp.fix.plan import Plan
from kscan.cpp.fix.program import Item, Unfit
from kscan.cpp.fix.settling import Settling
from kscan.cpp.fix.spans import Span, type_node
from kscan.cpp.index.units import Unit
from kscan.cpp.ir import nodes as ir
from kscan.explain.syntax import edit
from kscan.findings import Edit
from kscan.symbolic.integers import INT32, INT64

_WIDE = re.compile(r"\b(?:int64_t|long)\b")


def _operand(cast: Item) -> ir.Node:
    assert isinstance(cast, ir.Cast | ir.Call)
    return cast.operand if isinstance(cast, ir.Cast) else cast.arguments[0]


def _is_needless(facts: Facts, cast: Item, removed: Set[Item], widened: Set[Item]) -> bool:
    def is_wide(node: Item) -> bool:
        return node in widened or (static_types.is_wide(facts.types.of(node)) and facts.is_plainly_wide(node))

    operand, by = _operand(cast), facts.program.parent[cast]
    if operand in widened:
        return True
    if is_wide(operand):
        return facts.types.of(operand) is INT64 or facts.only_addresses(cast)  # to which the sign makes no difference
    if not isinstance(by, ir.Binary) or by.op not in "+-*/%" or not static_types.is_narrow(facts.types.of(operand)):
        return False
    other = by.right if cast is by.left else by.left
    return is_wide(_operand(other) if other in removed else other)


def _added_casts(facts: Facts, unit: Unit, before: str) -> Iterator[Item]:
    text, old_lines = unit.source.text, set(before.splitlines())
    for chunk in unit.chunks:
        code = text[chunk.start : chunk.stop]
        for item in facts.program.read(unit, chunk) if _WIDE.search(code) and code not in before else ():
            if not isinstance(item, ir.Cast | ir.Call) or not _WIDE.search(written := text[item.lo : item.hi]):
                continue
            is_new = unit.source.line(unit.source.position(item.lo)[0]) not in old_lines
            is_cast = is_new and facts.types.cast_type(item) and facts.types.of(item) is INT64
            if is_cast and "\n" not in written and text.count(written) > before.count(written):
                yield item


def _type_to_widen(facts: Facts, variable: ir.Variable, casts: Sequence[Item]) -> Span:
    """Raises Unfit if that needs another edit, or would slow the code with a division or many more operators."""
    plan = Plan(facts, {}, aliases=False)
    plan.widen(variable, large=False)
    Settling(plan).finish()
    roles = [facts.uses.of(use).role for use in facts.program.uses[variable]]
    divides = any(getattr(facts.program.parent[each], "op", "") in ("/", "%") for each in plan.changed)
    sources = facts.reaches.of(variable).sources
    cuts_short = any(facts.types.cast_type(s) or not static_types.is_narrow(facts.types.of(s)) for s in sources)
    needs_more = plan.refusal or plan.casts or plan.explicit or plan.claimed or [*plan.entered] != [variable]
    if needs_more or divides or cuts_short or roles.count("arithmetic") > len(casts):
        raise Unfit("its casts are the smaller change")
    (span,) = plan.retyped
    return span


def _wider_variables(facts: Facts, unit: Unit, casts: Sequence[Item]) -> Iterator[tuple[ir.Variable, Edit]]:
    """The local `int`s that are cast again and again."""
    program, by_variable = facts.program, defaultdict(list)
    for cast in casts:
        by_variable[program.bound.get(_operand(cast))].append(cast)
    for variable, own in by_variable.items():
        if not isinstance(variable, ir.Variable) or not isinstance(program.parent.get(variable), ir.Block):
            continue
        if len({cast.lo for cast in own}) > 1 and facts.types.of(variable) is INT32 and not variable.static:
            with suppress(Unfit, ValueError):
                span = _type_to_widen(facts, variable, own)
                if span == Span(unit, variable.type.lo, variable.type.hi) and program.text(variable.type) == "int":
                    yield variable, edit(unit, span.lo, span.hi, program.text(type_node(own[0])))


def needless_casts(facts: Facts, unit: Unit, before: str) -> list[Edit]:
    """`before` is the file's text without any fix."""
    removed: set[Item] = set()
    casts = [*_added_casts(facts, unit, before)]
    retyped = {} if unit.index.project.options.fix_with == "guard" else dict(_wider_variables(facts, unit, casts))
    widened: set[Item] = {use for variable in retyped for use in facts.program.uses[variable]}
    edits = [*retyped.values()]
    for cast in casts:
        with suppress(Unfit, ValueError):
            (whole,), copies = facts.spans.of_operand(cast)
            (inner,), _ = facts.spans.of_operand(operand := _operand(cast))
            if cast not in removed and all(_is_needless(facts, copy, removed, widened) for copy in copies):
                removed.update(copies)
                opening, closing = ("", "") if isinstance(operand, ir.Name | ir.Member | ir.Call | ir.Index) else "()"
                edits += [edit(unit, whole.lo, inner.lo, opening), edit(unit, inner.hi, whole.hi, closing)]
    return edits
