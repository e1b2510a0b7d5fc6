"""Take each changed expression to the code around it, which accepts it, passes the change on, or gets a cast.

A use that is not understood gets the old type back. If the value is large that would undo the fix, so it is refused.
"""

from __future__ import annotations

from kscan.cpp.fix import generics
from kscan.cpp.fix.plan import WRAPS_BACK, Plan, is_deduced
from kscan.cpp.fix.program import Item, name_of, parts
from kscan.cpp.fix.static_types import is_narrow, is_open, is_wide
from kscan.cpp.fix.uses import RING, Use
from kscan.cpp.ir import nodes as ir
from kscan.symbolic.integers import INT32, INT64, UINT32, UINT64, IntType


class Settling:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.facts = plan, plan.facts
        self.before, self.after, self.signs = plan.before, plan.after, plan.facts.signs
        self._tied: dict[Item, Use] = {}  # calls whose arguments must share a type

    def drain(self) -> None:
        while self.plan.unsettled:
            with self.plan.step():
                self._take(self.plan.unsettled.popleft())

    def finish(self) -> None:
        """Ties come last, when it is known which arguments are wide anyway."""
        self.drain()
        while self._tied:
            with self.plan.step():
                self._settle_tie(self._tied.pop(next(iter(self._tied))))
            self.drain()

    def _take(self, node: Item) -> None:
        plan, use = self.plan, self.facts.uses.of(node)
        large = plan.changed[node]
        if use.role == "pinned":
            raise self.facts.unfit(node, use.why)
        if use.role == "update":
            self._updated(node, use.by, large)
        elif use.role == "arithmetic":
            self._operand(node, use.by, large)
        elif use.role == "comparison":
            self._compared(node, use.by)
        elif use.role == "store":
            self._stored(node, use, large)
        elif use.role == "address":
            self._extent(node, use)
        elif use.role == "printed":
            plan.changed[node] = False
            plan.keep(node, "is printed")
        elif use.role != "tested" and self.signs.wraps_back(node):
            plan.keep(node, WRAPS_BACK)
        elif use.role in ("extreme", "generic"):
            self._tied[use.by] = use
        elif use.role == "unknown" or use.curly:
            plan.keep(node, use.why or "is in a list of initializers")

    def _extent(self, node: Item, use: Use) -> None:
        """Braces refuse to narrow, or to change the sign. A tensor's extents are `int64_t`, and a grid's are not."""
        if use.curly and not isinstance(self.facts.program.parent.get(use.by), ir.Call):
            self.plan.keep(node, "is in a list of initializers")
        elif use.curly and self.after.of(node) is not INT64:
            self.plan.cast(node, INT64)

    def _updated(self, node: Item, by: Item, large: bool) -> None:
        assert isinstance(by, ir.Assign)
        is_unsigned = any(map(self.signs.may_be_unsigned, (node, by.value)))
        mixes = by.op in ("*", "<<", "^") and (is_unsigned or self.facts.is_mixing(by))
        if mixes and not self.facts.is_index(node, held=True):
            raise self.facts.unfit(by, "may be meant to wrap")
        if by.op not in ("", *RING) and is_unsigned and any(map(self.signs.may_be_negative, (node, by.value))):
            raise self.facts.unfit(by, WRAPS_BACK)
        self.plan.follow(by, large)

    def _operand(self, node: Item, by: Item, large: bool) -> None:
        plan, op = self.plan, by.op if isinstance(by, ir.Binary | ir.Unary) else ","
        operands = [by.then, by.otherwise] if isinstance(by, ir.Choice) else parts(by)
        others = [other for other in operands if other is not node and op not in ("<<", ">>")]
        if is_wide(self.before.of(by)) and not is_wide(self.before.of(node)):
            return self._joins_wide(node, by)
        if op not in (",", *RING):
            return self._divided_or_masked(node, by, op, others)
        if op in ("*", "<<") and self.facts.may_be_meant_to_wrap(by):
            plan.changed[node] = large = False
            if not self.facts.uses.is_truncated(by):
                return plan.keep(node, "may be meant to wrap")
        if op == "-" and node is operands[-1]:
            large = False  # what is left after taking an offset away is mostly small
        for other in others:
            plan.make_exact(other)
        plan.follow(by, large)

    def _divided_or_masked(self, node: Item, by: Item, op: str, others: list[Item]) -> None:
        """The result is smaller, unless only its low bits change."""
        large = self.plan.changed[node]
        negative = [self.signs.may_be_negative(each) for each in (node, *others)]
        clears_high_bits = op == "&" and large and any(map(self.signs.wraps_back, others))
        differs = all(negative) if op == "&" else op == "~" or any(negative)
        if clears_high_bits or (differs and self.signs.may_be_unsigned(by)):
            self.plan.keep(node, WRAPS_BACK)
        else:
            self.plan.follow(by, large and (op == "|" or (op == "&" and negative[-1])))

    def _joins_wide(self, node: Item, by: Item) -> None:
        """The operator was in 64 bits already, and must keep its type and its value."""
        end = self.facts.uses.after_sums(by)
        is_stored = end.role == "store" and not is_deduced(end.targets[0])
        if self.signs.wraps_back(node) and not self.facts.only_addresses(by):
            self.plan.keep(node, WRAPS_BACK)
        elif self.after.of(by) is not self.before.of(by) and (end.curly or not (is_stored or end.role == "address")):
            self.plan.cast(node, INT64)

    def _compared(self, node: Item, by: Item) -> None:
        assert isinstance(by, ir.Binary)
        plan, signs = self.plan, self.signs
        other = by.right if node is by.left else by.left
        if plan.changed[node] and (counter := self.facts.counter_in(by, other)):
            plan.widen(counter, large=True)
        if is_wide(wide := self.before.of(other)):
            if signs.wraps_back(node) and (wide is INT64 or signs.may_be_negative(other)):
                plan.keep(node, WRAPS_BACK)
            elif signs.wraps_back(node) or wide is UINT64:
                return
            elif self.after.of(node) is UINT64 and signs.may_be_negative(other):
                plan.cast(node, INT64)
        elif any(map(signs.may_be_unsigned, (node, other))) and any(map(signs.may_be_negative, (node, other))):
            # An unsigned comparison also tests for values below zero.
            if signs.may_be_negative(node):
                plan.make_exact(other)
            stays_unsigned = UINT64 in (self.after.of(node), self.after.of(other))
            if not stays_unsigned and (signs.may_be_negative(node) or self.after.of(other) is not UINT32):
                if not isinstance(self.before.of(node), IntType):
                    raise self.facts.unfit(node, "has a sign that is not known")
                plan.cast(node, UINT64)

    def _stored(self, node: Item, use: Use, large: bool) -> None:
        plan, signs = self.plan, self.signs
        if isinstance(use.by, ir.Assign) and use.by.op not in ("", *RING):
            large, sides = False, (node, use.by.target)
            if any(map(signs.may_be_unsigned, sides)) and any(map(signs.may_be_negative, sides)):
                return plan.keep(node, WRAPS_BACK)
        for target in use.targets:
            old = self.before.of(target)
            if is_deduced(target) and not isinstance(use.by, ir.Assign):
                if large or not isinstance(target, ir.Function):
                    plan.store_in(target, large)
                else:
                    plan.keep(node, "is returned")
            elif is_narrow(old):
                if large and old in (INT32, UINT32):
                    plan.widen(target, large)
            elif is_open(old) and target in plan.entered:
                plan.enter(target, large)
            elif is_open(old) and large and self.facts.is_local_index(target):
                plan.widen(target, large)
            elif signs.wraps_back(node) and not self.facts.holds_an_address(target):
                plan.keep(node, WRAPS_BACK)
        if use.curly and (type_ := self.after.of(use.targets[0])) is not self.after.of(node):
            if large and isinstance(type_, IntType):
                plan.cast(node, type_)
            else:
                plan.keep(node, "is in a list of initializers")

    def _settle_tie(self, use: Use) -> None:
        """All the arguments that decide one type get the new one, or all keep the old."""
        plan, call = self.plan, use.by
        tied = generics.tied_arguments(self.before, use)
        old = [self.before.of(each) for each in tied]
        large = [bool(plan.changed.get(each)) for each in tied]
        if all(each in plan.changed for each in tied) and len(set(old)) == 1 and is_open(old[0]):
            return plan.follow(call, any(large))
        if sum(not isinstance(each, ir.Number) for each in tied) > 1:
            plan.claimed.append(tied)
        if not any(large):
            for each in tied:
                if each in plan.changed:
                    plan.keep(each, "must share a type with another argument")
            return
        if any(not isinstance(type_, IntType) and not is_open(type_) for type_ in old):
            raise self.facts.unfit(call, "takes an integer together with another type")
        if any(map(self.signs.may_be_unsigned, tied)) and any(map(self.signs.may_be_negative, tied)):
            raise self.facts.unfit(call, WRAPS_BACK)
        self._even_out(call, tied)
        if use.role == "generic":
            for variable in generics.typed_by(self.before, use):
                plan.enter(variable, large=False)
            if generics.returns_its_argument(self.before, use):
                plan.follow(call, not generics.divides(self.before, use))
        else:
            assert isinstance(call, ir.Call)
            is_capped = not all(is_large or is_wide(type_) for is_large, type_ in zip(large, old, strict=True))
            meaning = self.before.library_meaning(call)
            plan.follow(call, meaning != "ceil_div" and not (meaning in ("min", "clamp") and is_capped))

    def _even_out(self, call: Item, tied: list[Item]) -> None:
        type_ = UINT64 if any(self.after.of(each) is UINT64 for each in tied) else INT64
        uneven = [each for each in tied if self.after.of(each) is not type_ or not self.facts.is_plainly_wide(each)]
        if len(tied) < 2 or not uneven:
            return
        if isinstance(call, ir.Call) and self.facts.program.text(call.callee) == f"std::{name_of(call.callee)}":
            return self.plan.instantiate(call, type_)
        for argument in uneven:
            if isinstance(self.before.of(argument), ir.TemplateParameter):
                raise self.facts.unfit(argument, "may not always be an integer")
            self.plan.cast(argument, type_)
