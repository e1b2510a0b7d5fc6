"""Take out the casts that one fix added and another made needless. No value changes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress

from kscan.cpp.fix import static_types
from kscan.cpp.fix.facts import Facts
from kscan.cpp.fix.program import Item, Unfit
from kscan.cpp.index.units import Unit
from kscan.cpp.ir import nodes as ir
from kscan.explain.syntax import edit
from kscan.findings import Edit
from kscan.symbolic.integers import INT64

_WIDE = re.compile(r"\b(?:int64_t|long)\b")


def _operand(cast: Item) -> ir.Node:
    assert isinstance(cast, ir.Cast | ir.Call)
    return cast.operand if isinstance(cast, ir.Cast) else cast.arguments[0]


def _is_needless(facts: Facts, cast: Item, removed: set[Item]) -> bool:
    def is_wide(node: Item) -> bool:
        return static_types.is_wide(facts.types.of(node)) and facts.is_plainly_wide(node)

    operand, by = _operand(cast), facts.program.parent[cast]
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


def needless_casts(facts: Facts, unit: Unit, before: str) -> list[Edit]:
    """`before` is the file's text without any fix."""
    removed: set[Item] = set()
    edits = []
    for cast in _added_casts(facts, unit, before):
        with suppress(Unfit, ValueError):
            (whole,), copies = facts.spans.of_operand(cast)
            (inner,), _ = facts.spans.of_operand(operand := _operand(cast))
            if cast not in removed and all(_is_needless(facts, copy, removed) for copy in copies):
                removed.update(copies)
                opening, closing = ("", "") if isinstance(operand, ir.Name | ir.Member | ir.Call | ir.Index) else "()"
                edits += [edit(unit, whole.lo, inner.lo, opening), edit(unit, inner.hi, whole.hi, closing)]
    return edits
