"""The declarations that a fix widens and the casts that it makes, with the expressions whose type they change.

A *large* expression carries the value that did not fit. One that is merely changed may be cast back to its old type;
a large one may not. A variable keeps its sign, so that an unsigned -1 stays larger than every bound.
"""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from kscan.cpp.fix.facts import Facts
from kscan.cpp.fix.program import Item, Unfit, name_of, parts
from kscan.cpp.fix.spans import Span
from kscan.cpp.fix.static_types import REAL, is_auto, is_narrow, is_open, is_wide
from kscan.cpp.fix.uses import RING
from kscan.cpp.ir import nodes as ir
from kscan.symbolic.integers import INT64, UINT32, UINT64, IntType

_INDEX_ALIAS = re.compile(r"(?i)(?!.*\d).*(?:index|idx|offset|stride).*")
WRAPS_BACK = "may rely on wrapping below zero"


def is_deduced(target: Item) -> bool:
    if isinstance(target, ir.Function):
        return is_auto(target.result)
    return isinstance(target, ir.Variable) and name_of(target.type.base) == "auto"


class Plan:
    def __init__(self, facts: Facts, known: dict[Item, IntType], *, aliases: bool) -> None:
        """`known` are sure to be widened. With `aliases`, a typedef is widened in place of what it declares."""
        self.facts = facts
        self.declarations: dict[Item, IntType] = {}
        self.retyped: dict[Span, IntType] = {}
        self.casts: dict[Span, IntType] = {}
        self.explicit: dict[Item, IntType] = {}  # the names that get a template argument
        self.changed: dict[Item, bool] = {}  # expressions, and whether each is large
        self.entered: dict[Item, bool] = {}  # likewise declarations, with those whose type is deduced
        self.unsettled: deque[Item] = deque()  # changed expressions whose use is yet to be looked at
        self.claimed: list[list[Item]] = []  # arguments that share a type, which no other fix may change at once
        self.refusal = ""
        self.tried_alias = False
        self._aliases = aliases
        self._types = dict(known)
        self._exact: set[Item] = set()
        self.before, self.after = facts.types, facts.types.with_changes(self._types)

    @contextmanager
    def step(self) -> Iterator[None]:
        """A refused plan goes on, since a repro can still use the rest of its edits."""
        try:
            yield
        except Unfit as error:
            self.refusal = self.refusal or str(error)

    def follow(self, node: Item, large: bool) -> None:
        if node not in self.changed or large > self.changed[node]:
            self.changed[node] = large
            self.unsettled.append(node)

    def is_wide(self, node: Item) -> bool:
        """Also where another operand's type is not known."""
        if is_wide(self.after.of(node)):
            return True
        if node in self._types or not isinstance(node, ir.Binary) or node.op not in "+-*/%":
            return False
        return self.is_wide(node.left) or self.is_wide(node.right)

    def compute_wide(self, node: Item, large: bool) -> None:
        """Have an operator work in 64 bits, by a typedef or by one cast as early in its chain as can be."""
        operands = self.facts.operands(node)
        if not self.is_wide(node):
            declared = (meaning for operand in operands for meaning in self.before.meanings(operand))
            if alias := next(filter(None, map(self._alias_of, declared)), None):
                self.widen(alias, large=False)
        refusals = []
        for operand in () if self.is_wide(node) else operands:
            try:
                self._cast_operand(operand, node)
                break
            except Unfit as error:
                refusals.append(error)
        if len(refusals) == len(operands):
            raise refusals[0]
        self.follow(node, large)

    def _cast_operand(self, operand: Item, whole: Item) -> None:
        type_ = self.before.of(operand)
        if not isinstance(type_, IntType) and (type_ == REAL or not self.facts.is_index(whole)):
            raise self.facts.unfit(operand, "may not always be an integer")
        self.make_exact(operand)
        if not self.is_wide(operand):
            self.cast(operand, INT64)
        self.follow(operand, large=False)

    def cast(self, node: Item, type_: IntType) -> None:
        spans, copies = self.facts.spans.of_operand(node)
        if any(self.facts.uses.of(copy).role in ("update", "pinned") for copy in copies):
            raise self.facts.unfit(node, "is more than a value to the macro that it goes to")
        if any(self.casts.get(span, type_) is not type_ for span in spans):
            raise self.facts.unfit(node, "would need two types at once")
        self.casts.update(dict.fromkeys(spans, type_))
        self._give_type(copies, type_)
        for copy in copies if is_wide(type_) else ():
            if copy is not node:
                self.follow(copy, large=False)

    def instantiate(self, call: ir.Call, type_: IntType) -> None:
        """Write the template argument that was deduced."""
        self.facts.spans.of_operand(call.callee)
        self.explicit[call.callee] = type_
        self._give_type([call], type_)

    def _give_type(self, items: list[Item], type_: IntType) -> None:
        self._types.update(dict.fromkeys(items, type_))
        self.after.forget()

    def keep(self, node: Item, why: str) -> None:
        """Give an expression its old type back, or else its operands."""
        old, inner = self.before.of(node), [part for part in parts(node) if part in self.changed]
        if self.changed.get(node) or not (isinstance(old, IntType) or inner):
            raise self.facts.unfit(node, why)
        if isinstance(old, IntType):
            self.cast(node, old)
        else:
            for part in inner:
                self.keep(part, why)

    def _alias_of(self, declaration: Item) -> ir.Alias | None:
        if self._aliases and isinstance(declaration, ir.Variable) and is_narrow(self.before.of(declaration)):
            match self.before.meanings(declaration.type.base):
                case [ir.Alias() as alias] if _INDEX_ALIAS.fullmatch(alias.name):
                    self.tried_alias = True
                    return alias
        return None

    def widen(self, declaration: Item, large: bool) -> None:
        """Change the type of a variable, a parameter, a field, a result, a cast or an alias."""
        if alias := self._alias_of(declaration):
            self.widen(alias, large=False)
        if declaration not in self.entered:
            self._retype(declaration)
        self.enter(declaration, large)

    def _retype(self, declaration: Item) -> None:
        old = self.before.of(declaration)
        is_cast = self.before.cast_type(declaration) is not None
        if not is_cast and not isinstance(declaration, ir.Variable | ir.Function | ir.Alias):
            raise self.facts.unfit(declaration, "takes it in 32 bits, and is no variable")
        if isinstance(declaration, ir.Variable) and (declaration.type.dims or not declaration.alone):
            raise self.facts.unfit(declaration, "shares its type with a pointer or an array")
        if is_open(old) and not self.facts.is_local_index(declaration):
            raise self.facts.unfit(declaration, "has a type that is a template parameter, or is not in the tree")
        spans, sharing = self.facts.spans.of_type(declaration)
        type_ = UINT64 if old is UINT32 else INT64
        self.retyped.update(dict.fromkeys(spans, type_))
        self.declarations.update(dict.fromkeys(sharing, type_))
        self._give_type(sharing, type_)
        for each in sharing:
            with self.step():
                self.enter(each, large=False)

    def enter(self, declaration: Item, large: bool) -> None:
        """Its type changes, by an edit or by deduction."""
        if declaration in self.entered and large <= self.entered[declaration]:
            return
        self.entered[declaration] = large
        for name in self.facts.program.uses[declaration] if isinstance(declaration, ir.Variable) else ():
            self.follow(name, large)
        reach = self.facts.reaches.of(declaration)
        for companion in reach.companions:
            with self.step():
                (self.enter if isinstance(declaration, ir.Alias) else self.store_in)(companion, large)
        for read in reach.reads:
            self.follow(read, large)
        for source in reach.sources:
            with self.step():
                self.make_exact(source)
            # A reader takes a 32-bit product in a 64-bit variable for a fix that missed its mark.
            for product in self.facts.products(source) if large and declaration in self.declarations else ():
                if is_narrow(self.after.of(product)) and not self.facts.may_be_meant_to_wrap(product):
                    with suppress(Unfit):
                        self.compute_wide(product, large=False)

    def store_in(self, target: Item, large: bool) -> None:
        if not is_deduced(target):
            self.widen(target, large)
        elif isinstance(target, ir.Variable) and len(self.facts.spans.of_type(target)[1]) > 1:
            raise self.facts.unfit(target, "shares its `auto` with another variable")
        else:
            self.enter(target, large)

    def make_exact(self, node: Item) -> None:
        """It meets a 64-bit value, and so must not be an unsigned that has wrapped below zero."""
        if node not in self._exact:
            self._exact.add(node)
            try:
                self._undo_wraps(node)
            except Unfit:
                self._exact.remove(node)  # the caller may try another operand, which meets this one again
                raise

    def _undo_wraps(self, node: Item) -> None:
        signs = self.facts.signs
        if is_wide(self.before.of(node)) and signs.holds_a_wrap(node):
            raise self.facts.unfit(node, WRAPS_BACK)
        if not signs.may_be_unsigned(node) or not signs.of(node):
            return
        if isinstance(node, ir.Choice):
            self.make_exact(node.then)
            self.make_exact(node.otherwise)
            if not self.is_wide(node):
                self.compute_wide(node.then, large=False)
        elif isinstance(node, ir.Binary) and node.op in RING:
            self.compute_wide(node, large=False)
        elif not self.is_wide(node) and signs.wraps_back(node):
            self._widen_holder(node)

    def _widen_holder(self, node: Item) -> None:
        holders = [each for each in self.before.meanings(node) if isinstance(each, ir.Variable)]
        if self.before.cast_type(node):
            self.widen(node, large=False)
        elif not holders:
            raise self.facts.unfit(node, WRAPS_BACK)
        elif is_deduced(holders[0]) and holders[0].value:
            self.make_exact(holders[0].value)
        else:
            self.widen(holders[0], large=False)
