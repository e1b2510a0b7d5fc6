"""Whether the true value of an expression can be negative.

Unsigned arithmetic holds -1 as 2^32 - 1, and wraps back from there. Code that is right relies on that, and 64-bit
arithmetic that starts halfway through does not wrap back.
"""

from __future__ import annotations

from contextlib import suppress
from enum import IntEnum

from kscan.cpp.fix.program import Item, Unfit, name_of
from kscan.cpp.fix.reach import Reaches
from kscan.cpp.fix.static_types import COMPARISONS, is_open, is_wide
from kscan.cpp.ir import nodes as ir
from kscan.symbolic.integers import INT32, UINT32, UINT64, IntType, parse_literal


class Negative(IntEnum):
    NEVER = 0
    UNLIKELY = 1  # it has a signed input, as a factor or on its own: most are sizes and strides
    POSSIBLE = 2  # it adds a signed input, or loads one
    SHOWN = 3  # the code subtracts or negates


class Signs:
    def __init__(self, reaches: Reaches) -> None:
        self.reaches = reaches
        self.types = reaches.types
        self.program = reaches.program
        self._known: dict[Item, Negative] = {}
        self._on_the_way: dict[Item, Negative] = {}

    def of(self, item: Item) -> Negative:
        """Variables feed each other, so what is learnt on the way may be short of what a later turn would add."""
        if item in self._known or item in self._on_the_way:
            return self._known[item] if item in self._known else self._on_the_way[item]
        is_first = not self._on_the_way
        self._on_the_way[item] = Negative.NEVER
        try:
            found = self._on_the_way[item] = self._work_out(item)
        finally:
            if is_first:
                self._on_the_way.clear()
        if is_first or found == Negative.SHOWN:
            self._known[item] = found
        return found

    def may_be_negative(self, item: Item) -> bool:
        return self.of(item) >= Negative.POSSIBLE

    def may_be_unsigned(self, item: Item) -> bool:
        """In 32 bits. Where its type is not known, an unsigned operand makes it so."""
        type_ = self.types.of(item)
        if is_open(type_) and isinstance(item, ir.Binary):
            return self.may_be_unsigned(item.left) or self.may_be_unsigned(item.right)
        return type_ is UINT32

    def wraps_back(self, item: Item) -> bool:
        """Whether it may hold a number below zero as one near 2^32."""
        return self.may_be_unsigned(item) and self.may_be_negative(item)

    def holds_a_wrap(self, item: Item, seen: frozenset[Item] = frozenset()) -> bool:
        """Whether a 64-bit value may have taken in such a number, which narrowing it would set right."""
        if not is_wide(self.types.of(item)):
            return self.wraps_back(item)
        if self._shifts_a_sign_down(item):
            return True
        if isinstance(item, ir.Binary):
            keeps_high_bits = item.op in ("+", "-", "*", "<<", "|", "^")
            return keeps_high_bits and (self.holds_a_wrap(item.left, seen) or self.holds_a_wrap(item.right, seen))
        if isinstance(item, ir.Choice):
            return self.holds_a_wrap(item.then, seen) or self.holds_a_wrap(item.otherwise, seen)
        variables = [each for each in self.types.meanings(item) if isinstance(each, ir.Variable) and each not in seen]
        users = (self.program.parent[use] for each in variables for use in self.program.uses[each])
        if any(isinstance(by, ir.Assign) and self._shifts_a_sign_down(by) for by in users):
            return True
        sources = (source for each in variables for source in self.reaches.assigned(each, [*self.program.uses[each]]))
        return any(self.holds_a_wrap(source, seen.union(variables)) for source in sources)

    def _shifts_a_sign_down(self, item: Item) -> bool:
        """Half of a `size_t` below zero is near 2^63, and is below zero again once it is cut to 32 bits."""
        if not isinstance(item, ir.Binary | ir.Assign) or item.op not in ("/", ">>"):
            return False
        dividend = item.left if isinstance(item, ir.Binary) else item.target
        return self.types.of(item) is UINT64 and self.may_be_negative(dividend)

    def _work_out(self, item: Item) -> Negative:
        match item:
            case ir.Number():
                return self._constant(item.value, item.type)
            case ir.Unary() if item.op in "-~":
                return Negative.SHOWN
            case ir.Unary() if item.op in ("!", "sizeof"):
                return Negative.NEVER
            case ir.Binary():
                return self._binary(item)
            case ir.Assign():
                return self.of(item.target)
            case ir.Choice():
                return max(self.of(item.then), self.of(item.otherwise))
            case ir.Cast():
                return self.of(item.operand)
            case ir.Call():
                return self._call(item)
            case ir.Variable():
                return self._variable(item)
            case ir.Name() | ir.Member():
                if literal := parse_literal(self.types.models.tables.constants.get(name_of(item), "")):
                    return self._constant(*literal)
                unseen = Negative.NEVER if name_of(item).isupper() and isinstance(item, ir.Name) else Negative.UNLIKELY
                return max(map(self.of, self.types.meanings(item)), default=self._input(item, unseen))
            case ir.TemplateParameter():
                return Negative.NEVER
        return self._input(item, Negative.POSSIBLE)

    def _constant(self, value: int, type_: IntType) -> Negative:
        return Negative.SHOWN if value < 0 or (type_ is UINT32 and value > INT32.maximum) else Negative.NEVER

    def _input(self, item: Item, if_signed: Negative) -> Negative:
        type_ = self.types.of(item)
        return Negative.NEVER if isinstance(type_, IntType) and not type_.signed else if_signed

    def _binary(self, item: ir.Binary) -> Negative:
        if item.op in COMPARISONS or item.op in ("&&", "||"):
            return Negative.NEVER
        left, right = self.of(item.left), self.of(item.right)
        if item.op == "-":
            return self._difference(item)
        if item.op == "+":
            if isinstance(item.left, ir.Number) or isinstance(item.right, ir.Number):
                return max(left, right)
            return max(self._summand(item.left), self._summand(item.right))
        if item.op == "*":
            return max(self._factor(item.left), self._factor(item.right))
        if item.op in ("/", "%", ">>"):
            return Negative.NEVER if self.types.of(item) is UINT32 else left
        return min(left, right) if item.op == "&" else left if item.op == "<<" else max(left, right)

    def _difference(self, item: ir.Binary) -> Negative:
        """`n + step - 1` rounds up, and a difference of constants is what its author meant it to be."""
        rounds_up = isinstance(item.left, ir.Binary) and item.left.op == "+" and getattr(item.right, "value", 0) == 1
        by = self.program.parent[item]
        if rounds_up and isinstance(by, ir.Binary) and by.op in ("/", "%"):
            step = " ".join(self.program.text(by.right).split())
            if any(" ".join(self.program.text(side).split()) == step for side in ir.children(item.left)):
                return max(map(self.of, ir.children(item.left)))
        if isinstance(item.left, ir.Number) and isinstance(item.right, ir.Number):
            return self._constant(item.left.value - item.right.value, INT32)
        return Negative.SHOWN

    def _summand(self, item: Item) -> Negative:
        found = self.of(item)
        return Negative.POSSIBLE if found == Negative.UNLIKELY and self._is_input(item) else found

    def _factor(self, item: Item) -> Negative:
        """An input that also bounds or divides something is a size. One that only multiplies may step backward."""
        found = self.of(item)
        if found != Negative.UNLIKELY or not self._is_input(item) or self.may_be_unsigned(item):
            return found
        users = (self.program.parent.get(each) for each in self.program.named(item, name_of(item)))
        is_size = any(isinstance(by, ir.Binary) and by.op in ("<", "<=", ">", ">=", "/", "%") for by in users)
        return found if is_size else Negative.POSSIBLE

    def _is_input(self, item: Item) -> bool:
        """As it came in, rather than a product of such."""
        meanings = self.types.meanings(item)
        if meanings and isinstance(variable := meanings[0], ir.Variable) and variable.value:
            return variable.value is not item and self._is_input(variable.value)
        return isinstance(item, ir.Name | ir.Member)

    def _call(self, call: ir.Call) -> Negative:
        meaning, signs = self.types.library_meaning(call), [self.of(argument) for argument in call.arguments]
        if meaning in ("numel", "size", "stride", "rank", "element_size", "abs"):
            return Negative.NEVER
        if signs and (meaning in ("min", "max", "ceil_div") or self.types.cast_type(call)):
            return min(signs) if meaning == "max" else max(signs)
        bodies = [function for function in self.types.callees(call) if function.body]
        if bodies:
            jumps = (each for function in bodies for each in self.program.under(function) if isinstance(each, ir.Jump))
            return max((self.of(jump.value) for jump in jumps if jump.value), default=Negative.NEVER)
        return self._input(call, Negative.UNLIKELY)

    def _variable(self, variable: ir.Variable) -> Negative:
        program, owner = self.program, self.program.parent.get(variable)
        reads: list[Item] = [*program.uses[variable]]
        sources = [*self.reaches.assigned(variable, reads)]
        found = (
            Negative.NEVER
            if sources and not isinstance(owner, ir.Function)
            else self._input(variable, Negative.UNLIKELY)
        )
        if isinstance(owner, ir.Function):
            with suppress(Unfit):
                if given := self.reaches.arguments(variable):
                    sources, found = sources + given, Negative.NEVER
        updates = (by for read in reads if isinstance(by := program.parent[read], ir.Assign) and by.target is read)
        if any(update.op == "-" for update in updates):
            return Negative.SHOWN
        found = max([found, *map(self.of, sources)])
        return Negative.NEVER if found != Negative.SHOWN and self._is_a_size(variable) else found

    def _is_a_size(self, variable: ir.Variable) -> bool:
        """A constant, or an unsigned parameter that its kernel divides, whatever signed numbers it is made from."""
        if getattr(self.program.parent.get(variable), "kind", "") != "kernel":
            return variable.static and variable.type.constant
        users = (self.program.parent[use] for use in self.program.uses[variable])
        is_divided = any(isinstance(by, ir.Binary) and by.op in ("/", "%") for by in users)
        return is_divided and self.types.of(variable) is UINT32
