"""What the code around an integer expression does with it. Whatever is not listed here is not understood."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from kscan.cpp.fix.program import Item, name_of
from kscan.cpp.fix.static_types import (
    COMPARISONS,
    DIM3,
    REAL,
    Library,
    Pointer,
    Types,
    explicit_argument,
    is_auto,
    is_narrow,
    takes,
)
from kscan.cpp.ir import dump
from kscan.cpp.ir import nodes as ir
from kscan.symbolic.integers import BOOL, IntType

Role = Literal[
    "arithmetic",  # an operand of `by`, whose type follows its operands'
    "extreme",  # an argument of `min` or its like, which wants one type for all
    "generic",  # an argument that decides the template parameter among `targets`
    "comparison",
    "address",  # an offset, a length or a launch's extent
    "store",  # it initialises, is assigned to, or is converted to each of `targets`
    "update",  # the target of the assignment `by`
    "converted",  # to a real number or to text: any integer type will do
    "tested",  # for zero, or dropped
    "printed",  # through a format string
    "pinned",  # its type itself matters
    "unknown",
]
RING = frozenset({"+", "-", "*", "<<"})  # the low bits of the result depend on the low bits of the operands alone
_PRINTS = re.compile(r"(?i).*printf.*")
_TAKES_SIZES = frozenset(
    {"new", "new_1d", "view", "expand", "resize", "narrow", "select", "device_memory", "host_memory"}
)
_MAY_TAKE_REFERENCES = frozenset({"", "swap", "tuple", "same"})
_SAME_TYPE = frozenset({"min", "max", "abs", "ceil_div", "round_up", "round_down", "clamp"})


@dataclass
class Use:
    role: Role
    by: Item
    targets: Sequence[Item] = ()
    why: str = ""  # completes "`n` ..."
    curly: bool = False  # in braces, which refuse to narrow


class Uses:
    def __init__(self, types: Types) -> None:
        self.types = types
        self.program = types.program
        self._known: dict[Item, Use] = {}

    def of(self, node: Item) -> Use:
        if node not in self._known:
            use = self._known[node] = self._classify(node, self.program.parent[node])
            if use.role == "unknown" and self._may_be_written_by(node, use):
                use.role = "pinned"
        return self._known[node]

    def _may_be_written_by(self, node: Item, use: Use) -> bool:
        """A callee that is not known may take a variable by reference, and a cast would not bind to that."""
        if isinstance(node, ir.Assign):
            node = node.target
        declared = [each for each in self.types.meanings(node) if isinstance(each, ir.Variable)]
        if not isinstance(node, ir.Name | ir.Member) or (declared and all(each.type.constant for each in declared)):
            return False
        if isinstance(use.by, ir.Call):
            return self.types.library_meaning(use.by) in _MAY_TAKE_REFERENCES
        return isinstance(use.by, ir.Braces) and not use.curly

    def _classify(self, node: Item, by: Item) -> Use:
        match by:
            case ir.Binary():
                return self._operand(node, by)
            case ir.Unary() if by.op in "+-~!":
                return Use("tested" if by.op == "!" else "arithmetic", by)
            case ir.Unary() if by.op == "&":
                return Use("pinned", by, why="has its address taken")
            case ir.Unary() if by.op == "*":
                return Use("address", by)
            case ir.Unary() | ir.TypeName() | ir.Name():
                return Use("pinned", by, why="decides another type or a size")
            case ir.Choice():
                return Use("tested" if node is by.condition else "arithmetic", by)
            case ir.Assign():
                return Use("update", by) if node is by.target else self._assigned(by)
            case ir.Index():
                if node is by.index and isinstance(self.types.of(by.base), ir.Record):
                    return self._passed(node, by, (node,), self._methods(by.base, "operator[]"), "`operator[]`")
                return Use("address", by)
            case ir.Member() if node is by.owner:
                return Use("address", by)
            case ir.Cast() if by.type.reference:
                return Use("pinned", by, why="is cast to a reference")
            case ir.Cast() | ir.Variable():
                return self._into(by, [by])
            case ir.Call() | ir.Launch():
                return self._argument(node, by)
            case ir.Braces():
                return self._item(node, by)
            case ir.Jump() if by.kind == "return" and (function := self.program.enclosing(by, ir.Function)):
                return self._into(by, [function])
            case ir.Block() if by.is_expression and node is by.statements[-1]:
                return Use("pinned", by, why="is the value of a statement expression")
            case ir.If() | ir.Loop() | ir.Block() | ir.Switch() | ir.Each():
                return Use("converted" if isinstance(by, ir.Switch) else "tested", by)
        return Use("unknown", by, why="is used in a way that kscan does not follow")

    def _methods(self, owner: Item, name: str) -> list[ir.Function]:
        return [each for each in self.types.members(self.types.of(owner), name) if isinstance(each, ir.Function)]

    def _operand(self, node: Item, by: ir.Binary) -> Use:
        other = self.types.of(by.right if node is by.left else by.left)
        if by.op in ("&&", "||") or (by.op in ("<<", ">>") and node is by.right) or (by.op == "," and node is by.left):
            return Use("tested", by)
        if isinstance(other, Pointer) or other == REAL:
            return Use("converted" if other == REAL else "address", by)
        if isinstance(other, ir.Record | Library):
            return Use("unknown", by, why=f"goes to an overloaded `{by.op}`")
        return Use("comparison" if by.op in COMPARISONS else "arithmetic", by)

    def _assigned(self, by: ir.Assign) -> Use:
        type_ = self.types.of(by.target)
        if isinstance(type_, Pointer):
            return Use("address", by)
        if by.op in ("<<", ">>"):
            return Use("converted", by)
        holders = [each for each in self.types.meanings(by.target) if isinstance(each, ir.Variable)]
        use = self._into(by, holders or [by.target], binds=False)
        is_initializer = isinstance(by.target, ir.Member) and by.target.owner.lo == by.target.owner.hi
        use.curly = is_initializer and self.program.text(by).endswith("}")
        return use

    def _into(self, by: Item, targets: Sequence[Item], *, binds: bool = True) -> Use:
        for target in targets if binds else ():
            written = target.result if isinstance(target, ir.Function) else getattr(target, "type", None)
            if isinstance(written, ir.TypeName) and written.reference and (target is by or not written.constant):
                return Use("pinned", by, why="is bound to a reference")
        type_ = self.types.of(targets[0])
        if isinstance(type_, Pointer) or type_ == DIM3:
            return Use("address", by)
        if type_ in (REAL, BOOL):
            return Use("converted" if type_ == REAL else "tested", by)
        if isinstance(type_, ir.Record | Library):
            return Use("unknown", by, why="is converted to a class")
        return Use("store", by, targets)

    def _argument(self, node: Item, by: ir.Call | ir.Launch) -> Use:
        if isinstance(by, ir.Launch) and node in by.shape:
            return Use("address", by)
        if self.types.cast_type(by):
            return self._into(by, [by])
        name = name_of(by.callee if isinstance(by, ir.Call) else by.kernel)
        tables = self.types.models.tables
        if isinstance(by, ir.Call) and (launch := self.types.launched(by)):
            if node in launch[1]:
                return self._passed(node, by, launch[1], self.types.functions(launch[0]), f"`{name}`")
            if name in tables.launchers:
                return Use("address", by)
        if (callees := self.types.callees(by)) or isinstance(by, ir.Launch):
            return self._passed(node, by, by.arguments, callees, f"`{name}`")
        meaning = self.types.library_meaning(by)
        if _PRINTS.fullmatch(name) or (self.types.models.is_a("checks", name) and node is not by.arguments[0]):
            return Use("converted" if name.startswith(("TORCH_", "AT_")) else "printed", by)
        if meaning in _SAME_TYPE:
            given = (by.callee.arguments[-1] or ()) if isinstance(by.callee, ir.Name) else ()
            return self._into(by, given[:1]) if given else Use("extreme", by)
        if meaning in _TAKES_SIZES or self.types.of(by) == DIM3:
            return Use("address", by)
        if meaning in ("atomic", "atomic_max", "load") and node is by.arguments[0]:
            return Use("address", by)  # a pointer whose type is not known
        if name in tables.guards or name == "to_string":
            return Use("converted", by)
        if meaning == "assembly":
            return Use("unknown", by, why="is an operand of `asm`")
        return Use("unknown", by, why=f"goes to `{name or dump.text(by.callee)}`, which is not in the tree")

    def _passed(self, node: Item, by: Item, given: Sequence[Item], callees: list[ir.Function], name: str) -> Use:
        position = given.index(node) if node in given else -1
        parameters = [f.parameters[position] for f in callees if 0 <= position < len(f.parameters)]
        is_spread = any(isinstance(other, ir.Unary) and other.op == "..." for other in given[:position])
        if not parameters or len(parameters) < len(callees) or is_spread or any(p.variadic for p in parameters):
            return Use("unknown", by, why=f"goes to {name}, whose parameters are not known")
        if len({(dump.text(p.type.base), p.type.pointers, p.type.reference) for p in parameters}) > 1:
            return Use("unknown", by, why=f"helps to choose among the overloads of {name}")
        use = self._into(by, parameters)
        types = [self.types.of(parameter) for parameter in parameters]
        own = [
            t for t, f in zip(types, callees, strict=True) if isinstance(t, ir.TemplateParameter) and t in f.template
        ]
        if use.role != "store" or not own:
            return use
        explicit = explicit_argument(by, next(f for f in callees if own[0] in f.template), own[0])
        if explicit:
            return self._into(by, [explicit])
        if not isinstance(by, ir.Call | ir.Launch) or given is not by.arguments:
            return Use("unknown", by, why=f"decides a template argument of {name}")
        return Use("generic", by, own)

    def _item(self, node: Item, by: ir.Braces) -> Use:
        curly, owner = not self.program.text(by).startswith("("), self.program.parent[by]
        type_ = self.types.of(owner) if isinstance(owner, ir.Variable | ir.Cast) else None
        use = Use("unknown", by, why="is in a list of initializers")
        if isinstance(type_, IntType) or type_ == DIM3:
            use = self._into(by, [owner])
        elif isinstance(type_, ir.Record):
            made = [each for each in type_.by_name.get(type_.name, ()) if isinstance(each, ir.Function)]
            if made:
                viable = [function for function in made if takes(function, len(by.items), made)]
                use = self._passed(node, by, by.items, viable, f"`{type_.name}`")
            elif field := field_for(type_, by, node):
                use = self._into(by, [field])
        elif isinstance(owner, ir.Call) and (
            self.types.library_meaning(owner) in _TAKES_SIZES or self.types.of(owner) == Library("sizes")
        ):
            use = Use("address", by)
        use.curly = curly
        return use

    def onward(self, node: Item, seen: set[Item] | None = None) -> Iterator[Use]:
        """Where a value ends up through sums, products and local variables."""
        seen = set() if seen is None else seen
        use = self.of(node)
        if isinstance(use.by, ir.Assign) and use.by.op not in ("", *RING):
            yield Use("arithmetic", use.by)  # as `a = a % b` would
        if use.role == "arithmetic" and getattr(use.by, "op", "+") in RING:
            yield from self.onward(use.by, seen)
        elif use.role in ("store", "generic"):
            for target in use.targets:
                if target is use.by and not isinstance(target, ir.Variable):
                    yield from self.onward(target, seen)
                elif not isinstance(target, ir.Variable) or isinstance(self.program.parent.get(target), ir.Record):
                    yield use
                elif target not in seen:
                    yield from self.from_variable(target, seen)
        elif use.role != "update":
            yield use

    def from_variable(self, variable: ir.Variable, seen: set[Item]) -> Iterator[Use]:
        seen.add(variable)
        for name in self.program.uses[variable]:
            yield from self.onward(name, seen)

    def after_sums(self, node: Item) -> Use:
        """The use of the whole run of sums and products that it is part of."""
        while (use := self.of(node)).role == "arithmetic" and getattr(use.by, "op", "") in RING:
            node = use.by
        return use

    def is_truncated(self, node: Item) -> bool:
        """Whether that goes into a 32-bit place, so that its high bits are dropped."""
        use = self.after_sums(node)
        if use.role != "store" or use.curly or getattr(use.by, "op", "") in ("/", "%"):
            return False
        target = use.targets[0]
        return is_narrow(self.types.of(target)) and not (isinstance(target, ir.Variable) and is_auto(target.type))


def field_for(record: ir.Record, braces: ir.Braces, item: Item) -> ir.Variable | None:
    """The field of an aggregate that an item initialises."""
    fields = [member for member in record.members if isinstance(member, ir.Variable) and not member.static]
    position = next(number for number, each in enumerate(braces.items) if each is item)
    if braces.designators:
        return next((field for field in fields if field.name == braces.designators[position]), None)
    flat = not record.bases and not any(field.type.dims for field in fields[: position + 1])
    return fields[position] if flat and position < len(fields) else None
