"""Find the statement that a check goes before: it always leads to the fault, and the check's names hold there."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from kscan.cpp.fix.facts import Facts
from kscan.cpp.fix.program import Item, Unfit, name_of
from kscan.cpp.frontend.directives import BLANK
from kscan.cpp.ir import nodes as ir
from kscan.symbolic.integers import IntType

_PURE = frozenset({"numel", "size", "sizes", "stride", "strides", "rank", "element_size", "min", "max", "ceil_div"})
_REFUSAL = re.compile(r"(?:else)?[\s{]*(?:throw\b|(?:AT_ERROR|\w*ABORT)\s*\(|[A-Z_]*(?:CHECK|ASSERT)\s*\(\s*false\b)")
_IS_CONSTEXPR = re.compile(r"[^({]*\bconstexpr\b")
_OPENED = re.compile(r"(?:(?:\b\w+\s*)?\(\s*)+\Z")
_LONGEST_OPENING = 200
_LONGEST_GETTER = 600  # characters


class Placing:
    def __init__(self, facts: Facts) -> None:
        self.facts, self.program, self.types = facts, facts.program, facts.types
        self._getters: dict[ir.Function, bool] = {}

    def is_pure(self, node: Item) -> bool:
        """Whether it can be worked out a second time, to the same result."""
        return not any(
            isinstance(each, ir.Assign | ir.Lambda | ir.Opaque | ir.Launch)
            or (isinstance(each, ir.Call) and not self._only_reads(each))
            for each in self.program.under(node)
        )

    def _only_reads(self, call: ir.Call) -> bool:
        if self.types.cast_type(call) or self.types.library_meaning(call) in _PURE or name_of(call.callee) == "dim3":
            return True
        name, callees = name_of(call.callee), self.types.callees(call)
        if not any(function.body for function in callees):
            # What is declared to take only numbers and pointers to constants, and gives a number, is a getter.
            takes_constants = all(p.type.constant or not p.type.pointers for f in callees for p in f.parameters)
            is_getter = (
                bool(callees and call.arguments) and takes_constants and isinstance(self.types.of(call), IntType)
            )
            return is_getter or self.types.models.gives_a_size(name)
        return all(self._is_getter(function) for function in callees if function.body)

    def _is_getter(self, function: ir.Function) -> bool:
        if function in self._getters or function.hi - function.lo > _LONGEST_GETTER:
            return self._getters.get(function, False)
        self._getters[function] = False
        self._getters[function] = function.body is not None and self.is_pure(function.body)
        return self._getters[function]

    def anchor(self, node: Item, used: Sequence[ir.Name], alike: Collection[Item] = ()) -> Item:
        """`alike` are the other nodes that need the same check. Raises Unfit."""
        program, targets = self.program, {node, *alike}
        function = program.enclosing(node, ir.Function)
        while function is not None:
            if function.kind != "host" or _IS_CONSTEXPR.match(program.text(function)):
                raise Unfit("it is in device code or a constant expression, where no check can refuse it")
            function = program.enclosing(function, ir.Function)
        found, item = None, node
        while (outer := program.parent.get(item)) is not None:
            if (
                self.is_statement(item)
                and self.keeps(item, used)
                and (found is None or self._gathers(item, found, targets))
            ):
                found = item
            is_unseen = (outer.lo, outer.hi) == (item.lo, item.hi) and not isinstance(item, ir.Lambda)
            if not (is_unseen or self._leads_to(outer, targets) or self._is_else_if(outer)):
                break
            item = outer
        if found is None or not self._leads_to(found, targets):
            raise Unfit("there is no statement that a check could go before, and refuse only what fails")
        return found

    def _is_else_if(self, item: Item) -> bool:
        return isinstance(item, ir.Block) and len(item.statements) == 1

    def _gathers(self, item: Item, found: Item, targets: Collection[Item]) -> bool:
        """Going further up is worth it where one check then serves more launches."""
        return sum(item.lo <= t.lo < item.hi for t in targets) > sum(found.lo <= t.lo < found.hi for t in targets)

    def is_statement(self, item: Item) -> bool:
        block = self.program.parent.get(item)
        if not isinstance(block, ir.Block):
            return False
        owner = self.program.parent.get(block)
        is_build_branch = isinstance(owner, ir.If) and any(
            isinstance(n, ir.BuildFlag) for n in ir.walk(owner.condition)
        )
        is_written = self.program.text(block).startswith("{") or isinstance(owner, ir.Case) or is_build_branch
        earlier = block.statements[: block.statements.index(item)]
        if not (is_written and block.lo < item.lo and all(other.hi <= item.lo for other in earlier)):
            return False
        gap = self.program.unit(item).code[earlier[-1].hi if earlier else block.lo : self.start_of(item)]
        return "(" not in gap.rpartition(")")[2].rpartition(";")[2]  # else it is a later argument of a macro

    def keeps(self, statement: Item, used: Sequence[ir.Name]) -> bool:
        """Whether a statement neither declares nor changes any of these names."""
        inside = self.program.under(statement)
        words = {name_of(name) for name in used}
        declared = (each for each in inside if isinstance(each, ir.Variable | ir.Alias | ir.TemplateParameter))
        assigned = (part for each in inside if isinstance(each, ir.Assign) for part in self.program.under(each.target))
        # A dispatch macro from outside the tree declares names for its lambda.
        is_undeclared = (not self.types.meanings(name) and name_of(name).endswith("_t") for name in used)
        if any(isinstance(each, ir.Lambda) for each in inside) and any(is_undeclared):
            return False
        return not any(name_of(each) in words for each in (*declared, *assigned))

    def _leads_to(self, item: Item, targets: Collection[Item]) -> bool:
        """Whether running it always reaches one of the targets. A dispatch macro is taken to run what it holds."""

        def leads(inner: Item | None) -> bool:
            return inner is not None and self._leads_to(inner, targets)

        if item in targets:
            return True
        inner = [each for each in self.program.under(item) if each in targets]
        if not inner or all((each.lo, each.hi) == (item.lo, item.hi) for each in inner):
            return bool(inner)
        match item:
            case ir.Block():
                first = next((number for number, each in enumerate(item.statements) if leads(each)), None)
                before = (part for each in item.statements[: first or 0] for part in self.program.under(each))
                return first is not None and not any(isinstance(part, ir.Jump) for part in before)
            case ir.If():
                branches = (item.then, item.otherwise)
                return leads(item.condition) or all(leads(each) or self._only_refuses(each) for each in branches)
            case ir.Choice() | ir.Loop():
                return leads(item.condition)
            case ir.Binary() if item.op in ("&&", "||"):
                return leads(item.left)
            case ir.Switch() | ir.Each() | ir.Function():
                return False
        return any(map(leads, ir.children(item))) and not isinstance(item, ir.Lambda)

    def _only_refuses(self, branch: Item | None) -> bool:
        return branch is not None and _REFUSAL.match(self.program.text(branch)) is not None

    def start_of(self, statement: Item) -> int:
        """A declaration's span is only its name's, and a macro that stands for its argument is outside the span."""
        code = self.program.unit(statement).code
        lo = statement.type.lo if isinstance(statement, ir.Variable) else statement.lo
        if isinstance(statement, ir.Variable):
            start = len(code[:lo].rstrip("abcdefghijklmnopqrstuvwxyz_(" + BLANK))
        else:
            opened = _OPENED.search(code, max(lo - _LONGEST_OPENING, 0), lo)
            start = opened.start() if opened else lo
        return lo - len(code[start:lo].lstrip(BLANK))

    def is_in_macro_argument(self, statement: Item) -> bool:
        """Where a directive is undefined behaviour, which GCC and clang allow and MSVC does not."""
        function = self.program.home[statement].node
        code = self.program.unit(statement).code[function.lo : statement.lo]
        return code.count("(") > code.count(")")
