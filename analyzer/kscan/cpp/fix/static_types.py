"""The type of an expression and the meaning of a name, from declarations alone."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import reduce

from kscan.cpp.fix.program import Item, Program, name_of
from kscan.cpp.index.units import is_default_size
from kscan.cpp.ir import nodes as ir
from kscan.symbolic import integers
from kscan.symbolic.integers import BOOL, INT32, INT64, UINT32, UINT64, IntType

COMPARISONS = frozenset({"<", "<=", ">", ">=", "==", "!="})
THREAD_NUMBERS = frozenset({"threadIdx", "blockIdx", "blockDim", "gridDim"})
_REALS = frozenset({"float", "double", "long double", "half", "bfloat16", "fp8"})
_VECTOR = re.compile(r"(u?(?:char|short|int|long)|float|double|half)(?:[2348]|16)")
_SIZES = frozenset({"numel", "size", "stride", "rank", "element_size"})
_WORK_ITEMS = frozenset({"global_id", "local_id", "group_id", "local_size", "group_count", "global_size"})


@dataclass(frozen=True)
class Pointer:
    """Or an array."""

    element: Static


@dataclass(frozen=True)
class Library:
    """A real number, or a class from outside the tree."""

    kind: str


REAL, DIM3 = Library("real"), Library("dim3")
# A template parameter stands for whatever it is given, and None for a type that is not known.
Static = IntType | Pointer | Library | ir.Record | ir.TemplateParameter | None


def is_narrow(type_: Static) -> bool:
    return isinstance(type_, IntType) and type_.bits <= 32


def is_wide(type_: Static) -> bool:
    return isinstance(type_, IntType) and type_.bits == 64


def is_open(type_: Static) -> bool:
    return type_ is None or isinstance(type_, ir.TemplateParameter)


def is_auto(type_: ir.TypeName | None) -> bool:
    return type_ is None or type_.of_expression or name_of(type_.base) == "auto"


def common(left: Static, right: Static) -> Static:
    if isinstance(left, IntType) and isinstance(right, IntType):
        return integers.common_type(left, right)
    if REAL in (left, right):
        return REAL
    return left if left == right or right is INT32 else right if left is INT32 else None


def _agreed(types: Iterable[Static]) -> Static:
    found = set(types)
    return found.pop() if len(found) == 1 else None


class Types:
    """`changed` holds the declarations and expressions to which an edit gives another type."""

    def __init__(self, program: Program, changed: Mapping[Item, IntType] | None = None) -> None:
        self.program = program
        self.models = program.index.models
        self.changed: Mapping[Item, IntType] = {} if changed is None else changed
        self._known: dict[Item, Static] = {}
        self._meanings: dict[Item, list[Item]] = {}

    def with_changes(self, changed: Mapping[Item, IntType]) -> Types:
        types = Types(self.program, changed)
        types._meanings = self._meanings
        return types

    def forget(self) -> None:
        self._known.clear()

    def of(self, item: Item) -> Static:
        if item in self.changed:
            return self.changed[item]
        if item not in self._known:
            self._known[item] = None  # for declarations that refer to themselves
            self._known[item] = self._work_out(item)
        return self._known[item]

    def meanings(self, item: Item) -> list[Item]:
        """The declarations in the tree that a name or a member may refer to."""
        if item not in self._meanings:
            self._meanings[item] = []
            found = self._look_up(item)
            self._meanings[item] = [each.declaration if isinstance(each, ir.Template) else each for each in found]
        return self._meanings[item]

    def _look_up(self, item: Item) -> list[Item]:
        program, name = self.program, name_of(item)
        if isinstance(item, ir.Member):
            owner = self.of(item.owner)
            return self.members(owner.element if isinstance(owner, Pointer) else owner, name)
        if not isinstance(item, ir.Name) or item.parts[0] == "std" or not name.isidentifier():
            return []
        if (local := program.bound.get(item)) and not isinstance(local, ir.Function):
            return [local]
        namespace, kind = self.models.types.get(name, ((), name))
        is_library = name in self.models.types and not (namespace and integers.from_keywords(kind))
        if is_library or name in THREAD_NUMBERS or name in _REALS or integers.from_keywords(name):
            return []
        if len(item.parts) == 1:
            is_base = isinstance(program.parent.get(item), ir.Record)
            return self.members(None if is_base else self.record_around(item), name) or program.declared(
                program.unit(item), name
            )
        owners = [each for each in self._scopes_named(item, item.parts[-2]) if not isinstance(each, ir.Function)]
        if owners:
            return [member for owner in owners for member in self.members(self.of(owner), name)]
        return [
            each
            for each in program.declared(program.unit(item), name)
            if item.parts[-2] in program.home[each].chunk.scope
        ]

    def _scopes_named(self, item: Item, name: str) -> list[Item]:
        kinds = ir.Alias | ir.TemplateParameter | ir.Record
        near = [each for each in self.program.named(item, name) if isinstance(each, kinds)]
        return [*near] or self.program.declared(self.program.unit(item), name)

    def record_around(self, item: Item) -> ir.Record | None:
        outermost = self.program.home[item].node
        if isinstance(outermost, ir.Function) and outermost.qualifier:
            owners = self.program.declared(self.program.unit(item), outermost.qualifier[-1])
            return next((owner for owner in owners if isinstance(owner, ir.Record)), None)
        return self.program.enclosing(item, ir.Record)

    def members(self, record: Static, name: str, depth: int = 0) -> list[Item]:
        if not isinstance(record, ir.Record) or depth > 8:
            return []
        own: list[Item] = [*record.by_name.get(name, ())]
        return own or [each for base in record.bases for each in self.members(self.of(base), name, depth + 1)]

    def callees(self, call: ir.Call | ir.Launch) -> list[ir.Function]:
        """The functions in the tree that take this many arguments."""
        named = self.functions(call.callee if isinstance(call, ir.Call) else call.kernel)
        return [function for function in named if takes(function, len(call.arguments), named)]

    def launched(self, call: Item) -> tuple[ir.Node, tuple[ir.Node, ...]] | None:
        """The kernel and its arguments, if a call is a launch that converts each argument as a call would."""
        if isinstance(call, ir.Launch):
            return call.kernel, call.arguments
        if not isinstance(call, ir.Call):
            return None
        if model := self.models.tables.launchers.get(name_of(call.callee)):
            is_plain = not model.packed and len(call.arguments) > model.kernel
            return (call.arguments[model.kernel], call.arguments[model.arguments :]) if is_plain else None
        match self.callees(call):
            case [wrapper] if wrapper.parameters and wrapper.parameters[-1].variadic:
                if (position := self._forwards_to(wrapper)) is not None:
                    return call.arguments[position], call.arguments[len(wrapper.parameters) - 1 :]
        return None

    def _forwards_to(self, wrapper: ir.Function) -> int | None:
        """Which parameter is the kernel, if the pack goes to launches of it and nowhere else."""
        kernels: set[Item | None] = set()
        for use in self.program.uses[wrapper.parameters[-1]]:
            spread = self.program.enclosing(use, ir.Unary)
            by = self.program.parent[spread] if spread and spread.op == "..." else None
            is_launch = isinstance(by, ir.Launch) or name_of(getattr(by, "callee", use)) in self.models.tables.launchers
            launch = self.launched(by) if by and is_launch else None
            kernels.add(self.program.bound.get(launch[0]) if launch and len(launch[1]) == 1 else None)
        return next((number for number, each in enumerate(wrapper.parameters) if kernels == {each}), None)

    def functions(self, item: Item, depth: int = 0) -> list[ir.Function]:
        """Those that an expression names, also through `auto kernel = &fill<T>`."""
        if isinstance(item, ir.Lambda):
            return [item.function]
        if isinstance(item, ir.Unary) and item.op in "&*":
            return self.functions(item.operand, depth)
        found: list[ir.Function] = []
        for meaning in self.meanings(item):
            if isinstance(meaning, ir.Function):
                found.append(meaning)
            elif isinstance(meaning, ir.Variable) and meaning.value and is_auto(meaning.type) and depth < 4:
                found += self.functions(meaning.value, depth + 1)
            elif isinstance(record := self.of(meaning), ir.Record):
                name = "operator()" if isinstance(meaning, ir.Variable) else record.name
                found += [member for member in self.members(record, name) if isinstance(member, ir.Function)]
        return found

    def library_meaning(self, call: ir.Call) -> str:
        """What the models say of a function or method that the tree does not define."""
        tables, name = self.models.tables, name_of(call.callee)
        if self.meanings(call.callee):
            return ""
        if isinstance(call.callee, ir.Member):
            return tables.members.get(name, "")
        qualified = "::".join(call.callee.parts[-2:]) if isinstance(call.callee, ir.Name) else ""
        return tables.calls.get(qualified) or tables.calls.get(name) or self.models.fallback_call(name) or ""

    def cast_type(self, item: Item) -> Item | None:
        """The type's node, in a cast of any of the three styles."""
        if isinstance(item, ir.Cast):
            return None if isinstance(item.operand, ir.Braces) else item.type
        if isinstance(item, ir.Call) and isinstance(item.callee, ir.Name) and len(item.arguments) == 1:
            meanings, type_ = self.meanings(item.callee), self.of(item.callee)
            if all(isinstance(each, ir.Alias | ir.TemplateParameter) for each in meanings):
                is_number = isinstance(type_, IntType | ir.TemplateParameter) or type_ == REAL
                return item.callee if is_number or (meanings and type_ is None) else None
        return None

    def _work_out(self, item: Item) -> Static:
        match item:
            case ir.Number():
                return item.type
            case ir.Decimal():
                return REAL
            case ir.Name() | ir.Member():
                return self._named(item)
            case ir.TypeName():
                type_ = self.of(item.base)
                return reduce(lambda inner, _: Pointer(inner), range(item.pointers + len(item.dims)), type_)
            case ir.Variable():
                deduced = name_of(item.type.base) == "auto" and item.value and not item.type.pointers
                return self.of(item.value if deduced and item.value else item.type)
            case ir.Alias() | ir.Cast():
                return self.of(item.type)
            case ir.TemplateParameter():
                return self.of(item.type) if item.type else item
            case ir.Record():
                return item
            case ir.Function():
                return None if item.result is None else self.of(item.result)
            case ir.Unary():
                return self._unary(item)
            case ir.Binary():
                return self._binary(item)
            case ir.Assign():
                return self.of(item.target)
            case ir.Choice():
                then, otherwise = self.of(item.then), self.of(item.otherwise)
                return next((t for t in (then, otherwise) if isinstance(t, Pointer)), None) or common(then, otherwise)
            case ir.Index():
                base = self.of(item.base)
                return base.element if isinstance(base, Pointer) else INT64 if base == Library("sizes") else None
            case ir.Call():
                return self._call(item)
        return None

    def _named(self, item: ir.Name | ir.Member) -> Static:
        name = name_of(item)
        if meanings := self.meanings(item):
            return _agreed(map(self.of, [each for each in meanings if not isinstance(each, ir.Function)]))
        if isinstance(item, ir.Member):
            owner = self.of(item.owner)
            vector = _VECTOR.fullmatch(owner.kind) if isinstance(owner, Library) else None
            return UINT32 if owner == DIM3 else self._spelled(vector[1]) if vector else None
        if name == "this":
            return Pointer(self.record_around(item))
        if name in self.models.tables.constants:
            literal = integers.parse_literal(self.models.tables.constants[name])
            return literal[1] if literal else None
        macro = self.program.unit(item).macro(name, item.lo)
        namespace = self.models.types.get(name, ((), ""))[0]
        if namespace and integers.from_keywords(self.models.types[name][1]) and item.parts[-2:-1] != (namespace[-1],):
            return None  # some library's `index_t`, and perhaps not this one
        return INT32 if macro and is_default_size(macro) else DIM3 if name in THREAD_NUMBERS else self._spelled(name)

    def _spelled(self, name: str) -> Static:
        kind = self.models.types[name][1] if name in self.models.types else name
        if kind in _REALS:
            return REAL
        is_class = _VECTOR.fullmatch(kind) or kind in ("dim3", "tensor", "sizes", "list", "accessor")
        return Library(kind) if is_class else integers.from_keywords(kind)

    def _unary(self, item: ir.Unary) -> Static:
        if item.op in ("sizeof", "!"):
            return BOOL if item.op == "!" else UINT64
        operand = self.of(item.operand)
        if item.op == "*":
            return operand.element if isinstance(operand, Pointer) else None
        return Pointer(operand) if item.op == "&" else common(operand, INT32)

    def _binary(self, item: ir.Binary) -> Static:
        if item.op in COMPARISONS or item.op in ("&&", "||"):
            return BOOL
        left, right = self.of(item.left), self.of(item.right)
        if item.op in (",", "<<", ">>"):
            return right if item.op == "," else common(left, INT32)
        if isinstance(left, Pointer):
            return INT64 if isinstance(right, Pointer) else left
        return right if isinstance(right, Pointer) else common(left, right)

    def _call(self, call: ir.Call) -> Static:
        if type_ := self.cast_type(call):
            return self.of(type_)
        if callees := self.callees(call):
            return _agreed(self._result(call, function) for function in callees)
        meaning = self.library_meaning(call)
        if isinstance(call.callee, ir.Member):
            if meaning in _SIZES:
                is_tensor = self.of(call.callee.owner) == Library("tensor")
                return INT64 if is_tensor else UINT64 if meaning == "size" and not call.arguments else None
            return Pointer(self.of(call.callee.arguments[0])) if meaning == "data" and call.callee.arguments else None
        if meaning in ("min", "max", "ceil_div", "abs") and isinstance(call.callee, ir.Name) and call.arguments:
            explicit = call.callee.arguments[-1]
            return self.of(explicit[0]) if explicit else reduce(common, map(self.of, call.arguments))
        if meaning in _WORK_ITEMS:
            return UINT64
        made = self.of(call.callee)
        return made if isinstance(made, Library | ir.Record) else None

    def _result(self, call: ir.Call, function: ir.Function) -> Static:
        result = self.of(function)
        if not isinstance(result, ir.TemplateParameter) or result not in function.template:
            return result
        given = explicit_argument(call, function, result)
        tied = (a for a, p in zip(call.arguments, function.parameters, strict=False) if self.of(p) is result)
        return self.of(given) if given else _agreed(map(self.of, tied))


def takes(function: ir.Function, count: int, overloads: list[ir.Function]) -> bool:
    """A prototype may hold the defaults."""
    parameters = function.parameters
    if parameters and parameters[-1].variadic:
        return count >= len(parameters) - 1
    alike = (other for other in overloads if len(other.parameters) == len(parameters))
    return min(sum(p.value is None for p in other.parameters) for other in alike) <= count <= len(parameters)


def explicit_argument(call: Item, function: ir.Function, parameter: ir.TemplateParameter) -> ir.Node | None:
    callee = call.callee if isinstance(call, ir.Call) else call.kernel if isinstance(call, ir.Launch) else None
    given = callee.arguments[-1] if isinstance(callee, ir.Name) else getattr(callee, "arguments", None)
    position = function.template.index(parameter)
    return given[position] if given and position < len(given) else None
