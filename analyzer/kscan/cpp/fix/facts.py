"""What a plan may ask about the code as it stands. The answers are shared by all the fixes of one report."""

from __future__ import annotations

from functools import cache

from kscan.cpp.fix.program import Item, Program, Unfit, name_of
from kscan.cpp.fix.reach import Reaches
from kscan.cpp.fix.signs import Signs
from kscan.cpp.fix.spans import Spans
from kscan.cpp.fix.spelling import style_of
from kscan.cpp.fix.static_types import THREAD_NUMBERS, Types, is_narrow, is_wide
from kscan.cpp.fix.uses import RING, Use, Uses
from kscan.cpp.ir import dump
from kscan.cpp.ir import nodes as ir

_LONGEST_QUOTE = 50
_LARGEST_FACTOR = 1 << 24  # no tile is larger
_LARGEST_ODD_FACTOR = 1 << 14
_WIDEST_SHIFT = 15
_WITHIN_A_BLOCK = ("threadIdx", "blockDim")


class Facts:
    def __init__(self, program: Program) -> None:
        self.program = program
        program.start_report()
        self.types = Types(self.program)
        self.uses = Uses(self.types)
        self.reaches = Reaches(self.types)
        self.signs = Signs(self.reaches)
        self.spans = Spans(self.program)
        self.style = cache(style_of)

    def unfit(self, item: Item, why: str) -> Unfit:
        text = item.name if isinstance(item, ir.Variable | ir.Function | ir.Alias) else dump.text(item)
        return Unfit(f"`{text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - 3] + '...'}` {why}")

    def operands(self, node: Item) -> list[Item]:
        """Those whose cast widens an operator, best first: the earlier in the chain, the more operators it widens."""
        if not isinstance(node, ir.Binary) or node.op not in RING:
            return [node]
        sides = [node.left] if node.op == "<<" else [node.left, node.right]
        if node.op != "*":
            sides.sort(key=lambda side: not (isinstance(side, ir.Binary) and side.op == "*"))
        found = [operand for side in sides for operand in self.operands(side)]
        return sorted(found, key=lambda each: (isinstance(each, ir.Number), not isinstance(each, ir.Name | ir.Member)))

    def products(self, node: Item) -> list[Item]:
        """The outermost ones in a run of sums."""
        if isinstance(node, ir.Binary) and node.op in "+-":
            return self.products(node.left) + self.products(node.right)
        is_product = isinstance(node, ir.Binary) and node.op == "*" and not self._is_small(node)
        return [node] if is_product and sum(not self._is_constant(each) for each in self.operands(node)) > 1 else []

    def _is_small(self, node: Item, seen: frozenset[Item] = frozenset()) -> bool:
        """Whether a reader sees that it is made of constants, numbers within a block, and counters up to those."""
        if isinstance(node, ir.Binary):
            return self._is_small(node.left, seen) and (node.op in ("/", ">>") or self._is_small(node.right, seen))
        if self._is_constant(node) or (isinstance(node, ir.Member) and name_of(node.owner) in _WITHIN_A_BLOCK):
            return True
        variable = self.program.bound.get(node)
        if not isinstance(variable, ir.Variable) or variable.value is None or variable in seen:
            return False
        if not isinstance(self.program.parent[variable], ir.Block):
            return False
        uses = [(use, self.uses.of(use)) for use in self.program.uses[variable]]
        bounds = [
            how.by.right
            for use, how in uses
            if isinstance(how.by, ir.Binary) and use is how.by.left and self.counter_in(how.by, use)
        ]
        changes = sum(how.role in ("update", "pinned") for _, how in uses)
        return changes == len(bounds) and all(self._is_small(n, seen | {variable}) for n in (variable.value, *bounds))

    def is_index(self, node: Item, *, held: bool = False) -> bool:
        """Whether it is sure to be an integer that must not wrap. `held` asks this of the variable that it names."""
        variables = [each for each in self.types.meanings(node) if isinstance(each, ir.Variable)] if held else []
        ends = [*(self.uses.from_variable(variables[0], set()) if variables else self.uses.onward(node))]
        # An offset is divided to count vectors, where a hash is reduced with `%` or `>>`.
        quotients = (use.by for use in ends if isinstance(use.by, ir.Binary) and use.by.op == "/")
        if any(use.role == "address" for quotient in quotients for use in self.uses.onward(quotient)):
            return True
        is_typed = not any(isinstance(self.types.of(each), ir.TemplateParameter) for each in self.operands(node))
        return any(use.role == "address" or (is_typed and self._is_a_limit(use)) for use in ends)

    def _is_a_limit(self, use: Use) -> bool:
        """It bounds a loop, a branch or a check, or is handed on as a size."""
        by = self.program.parent.get(use.by)
        while isinstance(by, ir.Binary | ir.Unary) and by.op in ("&&", "||", "!"):
            by = self.program.parent.get(by)
        if use.role == "comparison":
            is_check = isinstance(by, ir.Call) and name_of(by.callee) in self.types.models.tables.guards
            return is_check or isinstance(by, ir.If | ir.Loop)
        return use.role == "extreme" or (use.role == "store" and isinstance(use.targets[0], ir.Variable | ir.Function))

    def counter_in(self, test: ir.Binary, side: Item) -> ir.Variable | None:
        """The 32-bit variable that a loop steps up to its bound, and that would wrap before it reached a large one."""
        loop, variable = self.program.parent[test], self.program.bound.get(side)
        if not isinstance(loop, ir.Loop) or not isinstance(variable, ir.Variable) or loop.step is None:
            return None
        steps = (each for each in self.program.under(loop.step) if isinstance(each, ir.Assign) and each.op == "+")
        is_stepped = any(self.program.bound.get(step.target) is variable for step in steps)
        is_below = test.op in (("<", "<=") if side is test.left else (">", ">="))
        return variable if is_stepped and is_below and is_narrow(self.types.of(variable)) else None

    def is_local_index(self, declaration: Item) -> bool:
        """A variable of any type that is used as an offset is an integer."""
        if not isinstance(declaration, ir.Variable) or not isinstance(self.program.parent.get(declaration), ir.Block):
            return False
        return any(use.role == "address" for use in self.uses.from_variable(declaration, set()))

    def is_mixing(self, product: Item) -> bool:
        """A hash or a random number multiplies by a constant that is no size."""
        assert isinstance(product, ir.Binary | ir.Assign)
        values = [self._constant(side) for side in ir.children(product)]
        if product.op == "<<":
            return values[1] > _WIDEST_SHIFT
        return any(value > _LARGEST_FACTOR or (value > _LARGEST_ODD_FACTOR and value % 2) for value in values)

    def _constant(self, node: Item) -> int:
        for meaning in self.types.meanings(node):
            node = meaning.value if isinstance(meaning, ir.Variable) and meaning.value else node
        return abs(node.value) if isinstance(node, ir.Number) else 0

    def may_be_meant_to_wrap(self, product: Item) -> bool:
        """Wrapping is defined for unsigned numbers, and is a fault only where the result is an index."""
        if not isinstance(product, ir.Binary):
            return False
        if self.is_mixing(product):
            return not any(use.role == "address" for use in self.uses.onward(product))
        return self.signs.may_be_unsigned(product) and not self.is_index(product) and not self._numbers_threads(product)

    def _numbers_threads(self, product: ir.Binary) -> bool:
        """`blockIdx.x * blockDim.x`, or a block's number times a constant."""
        factors = [side for side in self.operands(product) if not self._is_constant(side)]
        return all(isinstance(side, ir.Member) and name_of(side.owner) in THREAD_NUMBERS for side in factors)

    def _is_constant(self, node: Item) -> bool:
        meanings = self.types.meanings(node)
        fixed = (
            isinstance(m, ir.TemplateParameter) or getattr(m, "static", False) or self._constant(node) for m in meanings
        )
        return isinstance(node, ir.Number) or any(fixed)

    def only_addresses(self, node: Item) -> bool:
        return all(use.role == "address" for use in self.uses.onward(node))

    def holds_an_address(self, target: Item) -> bool:
        """A 64-bit place whose readers do not mind that a value below zero is no longer near 2^32."""
        if not isinstance(target, ir.Variable):
            return self.types.cast_type(target) is not None and self.only_addresses(target)
        is_local = self.program.enclosing(target, ir.Function) is not None
        return is_local and all(use.role == "address" for use in self.uses.from_variable(target, set()))

    def is_plainly_wide(self, node: Item) -> bool:
        """Whether what is wide in it has the type that a cast would give: `long long` is not `int64_t` everywhere."""
        if isinstance(node, ir.Binary):
            return self.is_plainly_wide(node.left) and self.is_plainly_wide(node.right)
        if not is_wide(self.types.of(node)) or self.program.unit(node).path.endswith(".cl"):
            return True
        declared = [each.type for each in self.types.meanings(node) if isinstance(each, ir.Variable)]
        written = self.types.cast_type(node) or next(iter(declared), None)
        spelled = name_of(written.base if isinstance(written, ir.TypeName) else written) if written else ""
        return spelled in ("int64_t", "uint64_t") and "int64_t" in self.style(self.program.unit(node)).wide
