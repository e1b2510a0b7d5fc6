"""Move a check from its launch toward the entry, so that an input is refused before anything is allocated or written.

A check rises past a statement only if it would say the same there, and if the statement cannot end the call: it stays
below early returns and below the function's own checks, which its sizes may rest on.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from kscan.cpp.fix.placing import Placing
from kscan.cpp.fix.program import Item, name_of
from kscan.cpp.fix.static_types import DIM3
from kscan.cpp.frontend.tokens import WORD
from kscan.cpp.ir import nodes as ir
from kscan.symbolic.integers import IntType

_DISPATCH = re.compile(r"\w*(?:DISPATCH|SWITCH)\w*\s*\(")


class Hoisting:
    def __init__(self, placing: Placing) -> None:
        self.placing, self.facts = placing, placing.facts
        self.program, self.types = placing.program, placing.types
        self._exits: dict[Item, bool] = {}

    def rise(self, statement: Item, used: Sequence[ir.Name]) -> tuple[list[Item], ir.Function | None]:
        """The statements that its check may go before, and their function if the first of them opens it."""
        block, found = self.program.parent[statement], [statement]
        assert isinstance(block, ir.Block) and isinstance(statement, ir.Node)
        for earlier in reversed(block.statements[: block.statements.index(statement)]):
            if self._is_parted(earlier, statement) or not self._passes(earlier, used):
                return found, None
            if self.placing.is_statement(earlier):
                found.insert(0, earlier)
        outer = self._always_running(block)
        if outer and not self._is_parted(outer, statement) and all(self._holds_before(name, outer) for name in used):
            return self.rise(outer, used)
        owner = self.program.parent.get(block)
        return found, owner if isinstance(owner, ir.Function) and not self._is_parted(block, statement) else None

    def _is_parted(self, first: Item, second: Item) -> bool:
        """By a directive, so that one may be compiled without the other."""
        return "#" in self.program.masked(self.program.unit(first))[first.lo : second.lo]

    def _always_running(self, block: ir.Block) -> Item | None:
        """The block as a statement of another, or else the dispatch macro that it is given to."""
        way: list[Item] = [block]
        while not self.placing.is_statement(way[-1]):
            if (outer := self.program.parent.get(way[-1])) is None:
                return None
            way.append(outer)
        if len(way) == 1 and isinstance(self.program.parent.get(self.program.parent[block]), ir.Case):
            return None  # the braces of `case 1: {` belong to the label
        if len(way) > 1 and not _DISPATCH.match(self.program.text(way[-1])):
            return None
        written = (each for each in way[1:] if (each.lo, each.hi) != (way[-1].lo, way[-1].hi))
        return way[-1] if all(isinstance(each, ir.Lambda | ir.Function | ir.Block) for each in written) else None

    def _holds_before(self, name: ir.Name, statement: Item) -> bool:
        """A macro from outside the tree can declare names for the code that it is given."""
        meanings, by = self.types.meanings(name), self.program.parent[name]
        if meanings:
            return set(self.program.under(statement)).isdisjoint(meanings)
        return self.types.of(name) is not None or (isinstance(by, ir.Call) and by.callee is name)

    def _passes(self, statement: Item, used: Sequence[ir.Name]) -> bool:
        if self._may_exit(statement) or not self.placing.keeps(statement, used):
            return False
        value = statement.value if isinstance(statement, ir.Variable | ir.Assign) else None
        return (value is not None and self.placing.is_pure(value)) or all(self._outlasts(n, statement) for n in used)

    def _may_exit(self, statement: Item) -> bool:
        if statement not in self._exits:
            models, text = self.types.models, self.program.text(statement)
            jumps = any(isinstance(each, ir.Jump | ir.Opaque) for each in self.program.under(statement))
            checks = any(word in models.tables.guards or models.fallback_guard(word) for word in WORD.findall(text))
            self._exits[statement] = jumps or checks
        return self._exits[statement]

    def _outlasts(self, name: ir.Name, statement: Item) -> bool:
        """Whether no call in the statement can change it."""
        declared = self.program.bound.get(name)
        if not isinstance(declared, ir.Variable):
            by = self.program.parent[name]
            variables = [each for each in self.types.meanings(name) if isinstance(each, ir.Variable)]
            is_code = isinstance(by, ir.TypeName) or (isinstance(by, ir.Call) and by.callee is name)
            return (
                all(each.type.constant or each.static for each in variables) if variables else is_code or bool(declared)
            )
        type_, uses = self.types.of(declared), self.program.uses[declared]
        if isinstance(type_, IntType):
            is_shared = declared.type.reference and not declared.type.constant
            return not is_shared and all(self.facts.uses.of(use).role != "pinned" for use in uses)
        inside = set(self.program.under(statement))
        return all(type_ == DIM3 or self._is_only_read(use) for use in uses if use in inside)

    def _is_only_read(self, use: Item) -> bool:
        """`x.size(0)`, `x.data_ptr<float>()` or `params.rows`, but not `x.resize_(…)` or `fill(params)`."""
        member = self.program.parent[use]
        if not isinstance(member, ir.Member):
            return isinstance(member, ir.Launch)
        by = self.program.parent[member]
        if isinstance(by, ir.Call) and by.callee is member:
            return not name_of(member).endswith("_") and (not by.arguments or self.placing.is_pure(by))
        return self.facts.uses.of(member).role not in ("pinned", "update")
