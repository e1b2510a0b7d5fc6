"""The code around a fix, as a graph: each node's parent, each local name's declaration, and each mention of a name.

The evaluator sees the paths that it takes. A fix must hold on all of them, and in code that no launch reaches.
"""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import TypeVar

from kscan.cpp.frontend.mask import mask
from kscan.cpp.frontend.outline import Chunk
from kscan.cpp.index.lookup import Index
from kscan.cpp.index.units import Definition, Unit
from kscan.cpp.ir import nodes as ir
from kscan.errors import LimitExceeded
from kscan.symbolic.locations import Location

Item = ir.Node | ir.Function
Kind = TypeVar("Kind", bound=Item)
_NAMED = (ir.Member, ir.Function, ir.Variable, ir.Alias, ir.Record, ir.TemplateParameter)
_UNSCOPED = (ir.Member, ir.Function)
_SCOPES = (ir.Function, ir.Record, ir.Each, ir.Template)
_MOST_FILES = 80
_DEFINE = re.compile(r"[ \t]*#[ \t]*define[ \t]+(\w+)")
_OTHER_DIRECTIVE = re.compile(r"[ \t]*#[ \t]*(?:include|undef|if|elif)")
_MEMBER_ACCESS = re.compile(r"(?:\.|->)\s*$")
_CAPTURED = re.compile(r"\[[\w\s,&=*]*?(?<=[\[,&])\s*$")


class Unfit(Exception):
    """An edit is not known to be harmless. The message says why, to the user."""


def name_of(item: Item) -> str:
    return item.parts[-1] if type(item) is ir.Name else item.name if isinstance(item, _NAMED) else ""


def parts(item: Item) -> Sequence[Item]:
    """Unlike `ir.children`, with template arguments, signatures and methods."""
    if type(item) is ir.Name:
        return [argument for listed in item.arguments if listed for argument in listed]
    if isinstance(item, ir.Function):
        found = (*item.template, *(item.specialization or ()), *item.parameters, item.result, item.body)
        return [part for part in found if part]
    if type(item) is ir.Lambda:
        return [item.function]
    if type(item) is ir.Record:
        return [*item.template, *(item.specialization or ()), *item.bases, *item.members]
    return ir.children(item)


class Program:
    def __init__(self, index: Index) -> None:
        self.index = index
        self.reads = index.reads
        self.parent: dict[Item, Item] = {}
        self.home: dict[Item, Definition] = {}
        self.bound: dict[Item, Item] = {}  # the names whose declaration is in their own chunk
        self.uses: defaultdict[Item, list[ir.Name]] = defaultdict(list)
        self.rivals: defaultdict[Item, list[Item]] = defaultdict(list)  # declared again in another branch of an `#if`
        self._items: dict[Chunk, list[Item]] = {}
        self._named: dict[Chunk, defaultdict[str, list[Item]]] = {}
        self._masked: dict[Unit, str] = {}
        self._mentions: dict[tuple[Unit, str], list[Item]] = {}
        self._seeing: dict[str, dict[str, int]] = {}
        self._in_order: dict[Chunk, list[Item]] = {}

    def start_report(self) -> None:
        """The graph is kept, but each report must ask the index its own questions."""
        self.reads = self.index.reads
        self._mentions.clear()

    def read(self, unit: Unit, chunk: Chunk) -> list[Item]:
        if chunk not in self._items:
            self._items[chunk], self._named[chunk] = [], defaultdict(list)
            for definition in unit.readable_definitions(chunk):
                self._visit(definition.node, definition, {}, {})
        return self._items[chunk]

    def _visit(self, item: Item, home: Definition, visible: dict[str, Item], own: dict[str, Item]) -> None:
        """`own` holds the declarations of the innermost scope."""
        self.home[item] = home
        self._items[home.chunk].append(item)
        if type(item) is ir.Name:
            for name in item.parts:
                self._named[home.chunk][name].append(item)
            if len(item.parts) == 1 and (declared := visible.get(item.parts[0])):
                self.bound[item] = declared
                self.uses[declared].append(item)
        elif isinstance(item, _NAMED):
            self._named[home.chunk][item.name].append(item)
            if not isinstance(item, _UNSCOPED):
                if earlier := own.get(item.name):
                    self.rivals[item].append(earlier)
                    self.rivals[earlier].append(item)
                visible[item.name] = own[item.name] = item
        elif type(item) is ir.Unpack:
            visible.update(dict.fromkeys(item.names, item))
        if isinstance(item, _SCOPES) or (type(item) is ir.Block and item.scoped):
            visible, own = {**visible}, {}
            if type(item) is ir.Record:
                visible.update({name: members[0] for name, members in item.by_name.items() if name != item.name})
        for part in parts(item):
            if part not in self.home:  # else it is a lambda that a dispatch macro repeats
                self.parent[part] = item
                self._visit(part, home, visible, own)

    def at(self, site: Location) -> Item:
        """The node that the evaluator means."""
        unit, node = site.unit, site.node
        assert isinstance(unit, Unit) and isinstance(node, Item)
        if chunk := self._chunk_at(unit, node.lo):
            self.read(unit, chunk)
        if node not in self.home:
            raise Unfit("its code comes from a macro that kscan cannot edit")
        return node

    def _chunk_at(self, unit: Unit, offset: int) -> Chunk | None:
        number = bisect_right(unit.chunks, offset, key=lambda chunk: chunk.start) - 1
        return unit.chunks[number] if number >= 0 and offset < unit.chunks[number].stop else None

    def unit(self, item: Item) -> Unit:
        return self.home[item].unit

    def beside(self, item: Item) -> list[Item]:
        """Everything in the same top-level declaration."""
        return self._items[self.home[item].chunk]

    def within(self, item: Item) -> list[Item]:
        """Everything whose text lies in this item's."""
        chunk, start = self.home[item].chunk, attrgetter("lo")
        if chunk not in self._in_order:
            self._in_order[chunk] = sorted(self._items[chunk], key=start)
        listed = self._in_order[chunk]
        near = listed[bisect_left(listed, item.lo, key=start) : bisect_left(listed, item.hi, key=start)]
        return [each for each in near if each.lo < each.hi <= item.hi]

    def named(self, near: Item, name: str) -> list[Item]:
        """What declares or uses a name, in the same top-level declaration."""
        return self._named[self.home[near].chunk][name]

    def under(self, item: Item) -> list[Item]:
        found = [item]
        for each in found:
            found += (part for part in parts(each) if self.parent.get(part) is each)
        return found

    def enclosing(self, item: Item, kind: type[Kind]) -> Kind | None:
        outer = self.parent.get(item)
        while outer is not None and not isinstance(outer, kind):
            outer = self.parent.get(outer)
        return outer

    def text(self, item: Item) -> str:
        return self.masked(self.unit(item))[item.lo : item.hi]

    def place(self, unit: Unit, offset: int) -> str:
        """For a message. It has no line number, which would go stale in the cache."""
        chunk = self._chunk_at(unit, offset)
        file = self.index.project.relative(unit.path)
        return f"`{chunk.names[-1]}`" if chunk and chunk.kind == "function" and chunk.names else file

    def masked(self, unit: Unit) -> str:
        """Without comments and strings, but with every directive and every branch."""
        if unit not in self._masked:
            try:
                self._masked[unit] = mask(unit.source.text)
            except LimitExceeded as error:
                raise Unfit(f"{self.index.project.relative(unit.path)} cannot be read: {error}") from error
        return self._masked[unit]

    def declared(self, unit: Unit, name: str) -> list[Item]:
        """The top-level declarations that a name may mean. A header can lean on what its includer saw."""
        found = self.index.visible(unit, name) or self.index.anywhere(unit, name)
        for definition in found:
            self.read(definition.unit, definition.chunk)
        return [definition.node for definition in found]

    def files_with(self, name: str, home: Unit, *, linked: bool = False) -> list[Unit]:
        """Those that mention a name and are compiled together with its home, or else linked with it."""
        project = self.index.project
        if home.path not in self._seeing:
            self._seeing[home.path] = project.reach(project.with_includers([home.path]))
        paths = [path for path in self.index.mentioning(name, home.path) if linked or path in self._seeing[home.path]]
        if len(paths) > _MOST_FILES:
            raise Unfit(f"more than {_MOST_FILES} files use `{name}`")
        self.reads.files.update(paths)
        self.reads.traced.add(name)
        self.reads.looked_up.add(name)
        return [self.index.unit(path) for path in paths]

    def _occurrences(self, unit: Unit, name: str, lo: int = 0, hi: int | None = None) -> Iterator[tuple[int, str]]:
        """Each offset of a word, with the name of the macro whose definition it is in."""
        text = self.masked(unit)
        for match in re.compile(rf"{re.escape(name)}(?<!\w{re.escape(name)})\b").finditer(text, lo, hi or len(text)):
            line = text.rfind("\n", 0, match.start()) + 1
            if not _OTHER_DIRECTIVE.match(text, line):
                define = _DEFINE.match(text, line)
                yield match.start(), define[1] if define else ""

    def chunks_using(self, name: str, units: Iterable[Unit], seen: frozenset[str] = frozenset()) -> list[Definition]:
        """With those that use it through a macro."""
        found: list[Definition] = []
        for unit in units:
            for offset, macro in self._occurrences(unit, name):
                if macro and macro != name and macro not in seen:
                    seen |= {macro}
                    found += self.chunks_using(macro, self.files_with(macro, unit), seen | {name})
                elif not macro:
                    chunk = self._chunk_at(unit, offset)
                    if chunk is None or not unit.code.startswith(name, offset):
                        raise self._unread(unit, name, offset)
                    self.read(unit, chunk)
                    found += unit.readable_definitions(chunk)[:1]
        return list(dict.fromkeys(found))

    def mentions(self, name: str, units: Iterable[Unit]) -> list[Item]:
        """Every node that declares or uses a name. Raises Unfit if the text has one that the IR lacks."""
        found: list[Item] = []
        for unit in units:
            if (unit, name) not in self._mentions:
                homes = self.chunks_using(name, [unit])
                self._require_read(unit, name, 0, None, members=True)
                self._mentions[unit, name] = [item for home in homes for item in self.named(home.node, name)]
            found += self._mentions[unit, name]
        return list(dict.fromkeys(found))

    def local_uses(self, declaration: Item) -> list[ir.Name]:
        """Raises Unfit if one is in a branch for another target, or in anything else that the IR lacks."""
        name, unit = name_of(declaration), self.unit(declaration)
        scope = self.enclosing(declaration, ir.Function) or self.home[declaration].node
        if name.isidentifier():
            self._require_read(unit, name, min(declaration.hi, scope.hi), scope.hi, members=False)
        return self.uses[declaration]

    def _require_read(self, unit: Unit, name: str, lo: int, hi: int | None, *, members: bool) -> None:
        text = self.masked(unit)
        for offset, macro in self._occurrences(unit, name, lo, hi):
            before = text[max(offset - 200, 0) : offset]
            if (macro and macro in unit.preprocessed.macros) or (not members and _MEMBER_ACCESS.search(before[-20:])):
                continue
            chunk = self._chunk_at(unit, offset)
            if chunk:
                self.read(unit, chunk)
                if any(_spells(item, offset) for item in self._named[chunk][name]) or _qualifies(unit, name, offset):
                    continue
                if _CAPTURED.search(before) and self._in_lambda_head(chunk, offset):
                    continue
            raise self._unread(unit, name, offset)

    def _in_lambda_head(self, chunk: Chunk, offset: int) -> bool:
        lambdas = (item.function for item in self._items[chunk] if isinstance(item, ir.Lambda))
        return any(function.body and function.lo <= offset < function.body.lo for function in lambdas)

    def _unread(self, unit: Unit, name: str, offset: int) -> Unfit:
        return Unfit(f"`{name}` is used in {self.place(unit, offset)} where kscan cannot read it, as in an `#if`")


def _spells(item: Item, offset: int) -> bool:
    return item.lo <= offset < (item.body.lo if isinstance(item, ir.Function) and item.body else item.hi)


def _qualifies(unit: Unit, name: str, offset: int) -> bool:
    """`Tile::load` in the head of a definition, and `new Tile`, which is no use of its layout."""
    return unit.code.startswith(f"{name}::", offset) or unit.code.endswith("new ", 0, offset)
