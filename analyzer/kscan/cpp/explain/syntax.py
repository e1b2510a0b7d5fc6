"""C++'s answers to what a report asks of a language."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from kscan.cpp.explain import edits
from kscan.cpp.explain.macro_lines import in_definition
from kscan.cpp.index.lookup import Index
from kscan.cpp.index.units import Unit
from kscan.cpp.ir import dump
from kscan.cpp.ir import nodes as ir
from kscan.explain.syntax import Widening
from kscan.findings import Edit
from kscan.judge.launches import Excess
from kscan.judge.survey import Survey
from kscan.judge.wraps import Wrap
from kscan.symbolic.locations import Location
from kscan.symbolic.observations import Hazard

if TYPE_CHECKING:  # most hooks plan no fix, and start faster without it
    from kscan.cpp.fix.facts import Facts

_MOST_NODES_KEPT = 300_000
_CHEVRONS = re.compile(r">\s*>\s*>")


class CppSyntax:
    def __init__(self) -> None:
        self._facts: dict[str, Facts] = {}  # for each target, of the report that is being made

    def spell(self, site: Location) -> str:
        unit, node = edits.opened(site)
        if isinstance(node, ir.Variable):
            return node.name
        return edits.written(unit, node) if edits.is_written(unit, node) else dump.text(node)

    def is_forwarded(self, site: Location) -> bool:
        return isinstance(site.node, ir.Unary) and site.node.op == "..."

    def launch_head(self, site: Location) -> Location:
        node = site.node
        if not isinstance(node, ir.Launch) or not node.shape or not node.lo < node.shape[-1].hi < node.hi:
            return site
        end = _CHEVRONS.search(site.unit.source.text, node.shape[-1].hi, node.hi)
        return Location(site.unit, ir.Opaque(node.lo, end.end() if end else node.hi), site.function)

    def definition_of(self, site: Location) -> Location | None:
        return None if edits.is_written(*edits.opened(site)) else in_definition(site)

    def wide_type(self, site: Location) -> str:
        return self._facts_at(site).style(edits.opened(site)[0]).wide

    def widen(self, main: Hazard, others: Iterable[Hazard]) -> Widening:
        from kscan.cpp.fix import widening

        return widening.widen(self._facts_at(main.site), main, [*others])

    def guards(self, subjects: Sequence[Wrap | Excess], survey: Survey) -> list[tuple[Edit, ...] | str]:
        from kscan.cpp.fix import guards

        sites = (each.hazard.site if isinstance(each, Wrap) else each.launch.shape_sites[0] for each in subjects)
        return guards.guards([*zip(map(self._facts_at, sites), subjects, strict=True)], survey)

    def needless_casts(self, unit: Unit, before: str) -> list[Edit]:
        from kscan.cpp.fix import tidying

        return tidying.needless_casts(self._facts_of(unit.index), unit, before)

    def _facts_at(self, site: Location) -> Facts:
        return self._facts_of(edits.opened(site)[0].index)

    def _facts_of(self, index: Index) -> Facts:
        from kscan.cpp.fix.facts import Facts
        from kscan.cpp.fix.program import Program

        facts = self._facts.get(index.platform)
        if facts is None or facts.program.index is not index or facts.program.reads is not index.reads:
            reusable = facts and facts.program.index is index and len(facts.program.home) < _MOST_NODES_KEPT
            facts = self._facts[index.platform] = Facts(facts.program if facts and reusable else Program(index))
        return facts
