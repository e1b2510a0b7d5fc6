"""Where a node is written, and which other nodes an edit there would also change."""

from __future__ import annotations

import re
from dataclasses import dataclass

from kscan.cpp.fix.program import Item, Program, Unfit, name_of
from kscan.cpp.fix.static_types import THREAD_NUMBERS
from kscan.cpp.frontend.macros import Macro
from kscan.cpp.frontend.tokens import TOKEN, WORD
from kscan.cpp.index.units import Unit
from kscan.cpp.ir import dump
from kscan.cpp.ir import nodes as ir


@dataclass(frozen=True)
class Span:
    unit: Unit
    lo: int
    hi: int


def type_node(declaration: Item) -> ir.Node:
    """The node that spells the type of a declaration, a result or a cast."""
    if isinstance(declaration, ir.Call):
        return declaration.callee
    if isinstance(declaration, ir.Function):
        assert declaration.result is not None
        return declaration.result
    assert isinstance(declaration, ir.Variable | ir.Alias | ir.Cast)
    return declaration.type


def _type_text(declaration: Item) -> str:
    node = type_node(declaration)
    return dump.text(node.base if isinstance(node, ir.TypeName) else node)


def _is_thread_number(node: Item) -> bool:
    return isinstance(node, ir.Member) and name_of(node.owner) in THREAD_NUMBERS


def _declares(item: Item) -> bool:
    return isinstance(item, ir.Variable | ir.Alias | ir.Cast) or (isinstance(item, ir.Function) and bool(item.result))


class Spans:
    def __init__(self, program: Program) -> None:
        self.program = program
        self._in_macro: dict[tuple[Span, ...], list[Item]] = {}
        self._copies: dict[tuple[object, ...], list[Item]] = {}

    def of_operand(self, node: Item) -> tuple[list[Span], list[Item]]:
        """The text to put a cast on, and every node that comes from it. Raises Unfit."""
        assert isinstance(node, ir.Node)
        program, spelled = self.program, dump.text(node)
        key = (program.home[node].chunk, node.lo, node.hi, spelled)
        if key not in self._copies:
            self._copies[key] = self._whole_copies(node, spelled)
        if copies := self._copies[key]:
            return [Span(program.unit(node), node.lo, node.hi)], copies
        if _is_thread_number(node):
            return self._in_definition(node)
        raise Unfit(f"`{spelled}` comes from the body of a macro")

    def _whole_copies(self, node: ir.Node, spelled: str) -> list[Item]:
        """A macro can repeat its argument. None if the node's text holds anything else too."""
        text, within = self.program.text(node), self.program.within(node)
        same_span = (each for each in within if (each.lo, each.hi) == (node.lo, node.hi))
        copies: list[Item] = [each for each in same_span if isinstance(each, ir.Node) and dump.text(each) == spelled]
        inside = {part for copy in copies for part in self.program.under(copy)}
        is_whole = text.count("(") == text.count(")") and "#" not in text and inside.issuperset(within)
        return copies if is_whole else []

    def of_type(self, declaration: Item) -> tuple[list[Span], list[Item]]:
        """The text of a declaration's type, and every declaration that shares it. Raises Unfit."""
        program, node = self.program, type_node(declaration)
        if not self._is_spelled_out(declaration):
            return self._in_definition(declaration)
        owners = dict.fromkeys(program.parent.get(each) for each in program.within(node))
        sharing = [each for each in owners if each and (_declares(each) or each is declaration)]
        sharing = [each for each in sharing if (type_node(each).lo, type_node(each).hi) == (node.lo, node.hi)]
        return [Span(program.unit(declaration), node.lo, node.hi)], sharing

    def _is_spelled_out(self, declaration: Item) -> bool:
        written = [word for word in TOKEN.findall(self.program.text(type_node(declaration))) if word != "typename"]
        return "".join(written).lstrip(":") == "".join(_type_text(declaration).split())

    def _in_definition(self, item: Item) -> tuple[list[Span], list[Item]]:
        """An edit to a macro changes each of its uses."""
        program, located = self.program, self._locate(item)
        if located is None:
            what = f"`{name_of(item)}`" if name_of(item) else "a cast"
            raise Unfit(f"{what} comes from a macro that kscan cannot edit")
        macro, spans = located
        if len(spans[0].unit.preprocessed.macros[macro.name]) > 1:
            raise Unfit(f"`{macro.name}` has several definitions")
        if spans not in self._in_macro:
            homes = program.chunks_using(macro.name, program.files_with(macro.name, spans[0].unit))
            alike = (each for home in homes for each in program.beside(home.node) if type(each) is type(item))
            self._in_macro[spans] = [each for each in alike if self._locate(each) == located]
        return [*spans], self._in_macro[spans]

    def _locate(self, item: Item) -> tuple[Macro, tuple[Span, ...]] | None:
        first = WORD.match(self.program.unit(item).code, (item.type if isinstance(item, ir.Variable) else item).lo)
        if not first or first[0] not in self.program.index.macro_names:
            return None
        is_typed = isinstance(item, ir.Variable) and not self._is_spelled_out(item)
        by = self.program.parent.get(item)
        is_factor = isinstance(by, ir.Binary) and by.op == "*" and not by.written and item is by.left
        if not is_typed and not (is_factor and _is_thread_number(item)):
            return None
        for unit, macro in self._macros_at(self.program.unit(item), type_node(item).lo if is_typed else item.lo):
            if is_typed:
                names = "|".join(map(re.escape, (name_of(item), *(macro.parameters or ()))))
                pattern = rf"(?<!unsigned )\b({re.escape(_type_text(item))})\s+(?:{names})\b"
            else:
                assert isinstance(item, ir.Member)
                pattern = rf"\b({re.escape(dump.text(item))})(?=\s*\*)"
            text = self.program.masked(unit)
            end = text.find("\n", macro.offset)
            matches = re.compile(pattern).finditer(text, macro.offset, end if end >= 0 else len(text))
            if spans := tuple(Span(unit, *match.span(1)) for match in matches):
                return macro, spans
        return None

    def _macros_at(self, unit: Unit, offset: int) -> list[tuple[Unit, Macro]]:
        """The tree's own macros behind the use at an offset, outermost first, each with its file."""
        index, first = self.program.index, WORD.match(unit.code, offset)
        names, found = [first[0]] if first else [], []
        for name in names:
            if macro := unit.macro(name, offset):
                homes = map(index.unit, index.project.macro_files.get(name, ()))
                found += [(h, macro) for h in homes if any(m is macro for m in h.preprocessed.macros.get(name, ()))]
                names += [word for word in dict.fromkeys(macro.body) if word in index.macro_names and word not in names]
        return found
