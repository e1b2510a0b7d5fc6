"""Everything that a change to one declaration's type touches, or the reason that this cannot be known."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from kscan.cpp.fix.program import Item, Unfit, name_of
from kscan.cpp.fix.static_types import Pointer, Types, is_auto, is_open
from kscan.cpp.fix.uses import field_for
from kscan.cpp.frontend.tokens import WORD, after_closing
from kscan.cpp.index.callers import is_private
from kscan.cpp.index.units import Unit
from kscan.cpp.ir import nodes as ir

_C_BLOCK = re.compile(r'\bextern\s*""\s*\{')
_EXPORTED = re.compile(r'\bextern\s*""|\bvisibility\b|\bdllexport\b|\b\w*(?:_API|EXPORT|EXTERN_C)\w*\b')
_VIRTUAL = re.compile(r"\b(?:virtual|override|final)\b")
_FIXED_LAYOUT = re.compile(r"\b(?:union|packed|alignas|__align__|aligned)\b|\w\s*:\s*\d+\s*[;,]")
_INSPECTS_KERNEL = re.compile(r"(?:cuda|hip)(?:Func[GS]et|Occupancy)\w+")
_SPECIALIZES = re.compile(r"template\s*<\s*>")
_PUBLIC_HEADER = re.compile(r"(?:^|/)include/")


@dataclass
class Reach:
    reads: list[Item] = field(default_factory=list)  # the expressions that have the declaration's type
    sources: list[Item] = field(default_factory=list)  # those that give it its value
    companions: list[Item] = field(default_factory=list)  # declarations that must change with it


def _shape(function: ir.Function | ir.Instantiation) -> list[tuple[str, int]]:
    return [(name_of(parameter.type.base), parameter.type.pointers) for parameter in function.parameters]


class Reaches:
    def __init__(self, types: Types) -> None:
        self.types = types
        self.program = types.program
        self._known: dict[Item, Reach | Unfit] = {}
        self._families: dict[ir.Function, tuple[list[ir.Function | ir.Instantiation], list[_Called]]] = {}

    def of(self, declaration: Item) -> Reach:
        """Of a variable, a parameter, a field, a function's result, a cast or an alias. Raises Unfit."""
        if declaration not in self._known:
            try:
                self._known[declaration] = self._work_out(declaration)
            except Unfit as error:
                self._known[declaration] = Unfit(*error.args)  # a traceback would keep the whole evaluation alive
        found = self._known[declaration]
        if isinstance(found, Unfit):
            raise Unfit(*found.args)
        return found

    def _work_out(self, declaration: Item) -> Reach:
        owner = self.program.parent.get(declaration)
        if isinstance(declaration, ir.Alias):
            return Reach(companions=[*self._declared_with(declaration)])
        if isinstance(declaration, ir.Function):
            return self._result(declaration)
        if isinstance(declaration, ir.Cast | ir.Call):
            return Reach(
                [declaration], [declaration.operand if isinstance(declaration, ir.Cast) else declaration.arguments[0]]
            )
        assert isinstance(declaration, ir.Variable)
        if declaration.type.pointers or declaration.type.dims or declaration.type.reference > declaration.type.constant:
            raise Unfit(f"`{declaration.name}` is a pointer, a reference or an array, whose layout would change")
        if isinstance(owner, ir.Instantiation):
            return Reach()
        if isinstance(owner, ir.Record):
            reach = self._field(declaration, owner)
        elif self.program.enclosing(declaration, ir.Function) is None:
            raise Unfit(f"`{declaration.name}` is a global variable, which others may copy to or link with")
        else:
            reach = Reach([*self.program.local_uses(declaration)], companions=[*self.program.rivals[declaration]])
        if isinstance(owner, ir.Function):
            self._add_callers(reach, owner, owner.parameters.index(declaration))
        reach.sources += self.assigned(declaration, reach.reads)
        return reach

    def assigned(self, variable: ir.Variable, reads: list[Item]) -> Iterator[Item]:
        if variable.value:
            yield from variable.value.items if isinstance(variable.value, ir.Braces) else [variable.value]
        for read in reads:
            if isinstance(by := self.program.parent[read], ir.Assign) and by.target is read:
                yield by.value

    def _add_callers(self, reach: Reach, function: ir.Function, position: int) -> None:
        family, calls = self._family(function)
        reach.companions += [other.parameters[position] for other in family]
        reach.sources += [given[position] for _, given in calls if position < len(given)]

    def arguments(self, parameter: ir.Variable) -> list[Item]:
        """What the calls in the parameter's own file pass, whatever else may call it."""
        function = self.program.parent[parameter]
        assert isinstance(function, ir.Function)
        position = function.parameters.index(parameter)
        names = self.program.mentions(function.name, [self.program.unit(function)]) if function.name else []
        calls = (call for name in names if isinstance(name, ir.Name) for call in self._calls(name, function))
        return [given[position] for _, given in calls if position < len(given)]

    def calls_of(self, function: ir.Function) -> list[_Called]:
        """Raises Unfit unless they are all known."""
        return self._family(function)[1]

    def _result(self, function: ir.Function) -> Reach:
        if function.name.startswith("operator"):
            raise Unfit(f"the callers of `{function.name}` are not known")
        family, calls = self._family(function)
        if any(isinstance(other, ir.Instantiation) for other in family):
            raise Unfit(f"`{function.name}` is explicitly instantiated")
        jumps = [each for each in self.program.under(function) if isinstance(each, ir.Jump) and each.value]
        values = [j.value for j in jumps if j.value and self.program.enclosing(j, ir.Function) is function]
        if is_auto(function.result) and len(values) > 1:
            raise Unfit(f"the result of `{function.name or 'a lambda'}` is deduced from several values")
        return Reach([call for call, _ in calls], [*values], [*family])

    def _family(self, function: ir.Function) -> tuple[list[ir.Function | ir.Instantiation], list[_Called]]:
        """All declarations of a function, and all calls of it."""
        if function not in self._families:
            self._families[function] = self._find_family(function)
        return self._families[function]

    def _find_family(self, function: ir.Function) -> tuple[list[ir.Function | ir.Instantiation], list[_Called]]:
        program, name = self.program, function.name
        if isinstance(written := program.parent.get(function), ir.Lambda):
            holder = program.parent[written]
            if isinstance(holder, ir.Variable) and is_auto(holder.type):
                return [], [call for use in program.local_uses(holder) for call in self._calls(use, function)]
            if re.match(r"\[\s*\]", program.text(function)):
                raise Unfit("a lambda that may become a function pointer would change its signature")
            return [], []
        self._require_own(function)
        if name.startswith("operator"):
            return [], []
        record = self.types.record_around(function)
        mentions = program.mentions(name, self._files(function, record))
        family = [
            each if isinstance(each, ir.Function) else program.parent[each]
            for each in mentions
            if isinstance(each, ir.Function) or isinstance(program.parent.get(each), ir.Instantiation)
        ]
        members = [each for each in family if isinstance(each, ir.Function | ir.Instantiation)]
        members = [each for each in members if self._is_same(function, each)]
        if record and record.name == name:
            return members, []
        uses = [each for each in mentions if isinstance(each, ir.Name | ir.Member) and self._may_mean(each, members)]
        calls = [call for use in uses for call in self._calls(use, function)]
        if not calls:
            raise Unfit(f"nothing in the tree calls `{name}`, so its callers would not see a new signature")
        if not any(isinstance(each, ir.Function) and each.lower_body for each in members):
            raise Unfit(f"`{name}` takes it in 32 bits, and is not defined in the tree")
        return members, calls

    def _files(self, function: ir.Function, record: ir.Record | None) -> list[Unit]:
        program, name = self.program, function.name
        near = program.files_with(name, program.unit(record or function))
        if record or function.static or is_private(program.home[function]):
            return near
        every = program.files_with(name, program.unit(function), linked=True)
        chunks = (chunk for unit in every for chunk in unit.chunks_by_name.get(name, ()))
        return every if any(chunk.kind == "declaration" for chunk in chunks) else near

    def _is_same(self, function: ir.Function, other: ir.Function | ir.Instantiation) -> bool:
        if other is function:
            return True
        if isinstance(other, ir.Function):
            if self.types.record_around(other) is not self.types.record_around(function):
                if self.types.record_around(function) and _VIRTUAL.search(self._head(other)):
                    raise Unfit(f"`{function.name}` may override a virtual function")
                return False
            if is_private(self.program.home[other]) and self.program.unit(other) is not self.program.unit(function):
                return False
            self._require_own(other)
        if len(other.parameters) != len(function.parameters):
            return False
        if self._is_instance(function) and self._is_instance(other):
            return True  # each is compared with their template
        is_instance = self._is_instance(function) or self._is_instance(other)
        template = other if self._is_instance(function) else function
        pairs = zip(template.parameters, _shape(function), _shape(other), strict=True)
        if any(ours != theirs and not (is_instance and self._is_generic(p)) for p, ours, theirs in pairs):
            raise Unfit(f"`{function.name}` is overloaded")
        return True

    def _is_instance(self, function: ir.Function | ir.Instantiation) -> bool:
        if isinstance(function, ir.Instantiation) or function.specialization is not None:
            return True
        return _SPECIALIZES.match(self.program.text(function)) is not None

    def _is_generic(self, parameter: ir.Variable) -> bool:
        type_ = self.types.of(parameter)
        while isinstance(type_, Pointer):
            type_ = type_.element
        return is_open(type_)

    def _may_mean(self, use: Item, family: list[ir.Function | ir.Instantiation]) -> bool:
        meanings = self.types.meanings(use)
        is_declaration = isinstance(self.program.parent.get(use), ir.Instantiation)
        return not is_declaration and (not meanings or any(meaning in family for meaning in meanings))

    def _head(self, function: ir.Function) -> str:
        """With the bodies of the macros in it."""
        unit = self.program.unit(function)
        head = self.program.masked(unit)[function.lo : function.body.lo if function.body else function.hi]
        macros = filter(None, (unit.macro(word, function.lo) for word in WORD.findall(head)))
        return " ".join([head, *(token for macro in macros for token in macro.body)])

    def _require_own(self, function: ir.Function) -> None:
        """The other side of an interface may be out of sight."""
        program, name = self.program, function.name
        unit, record = program.unit(function), self.types.record_around(function)
        if function.kind == "kernel" and (unit.path.endswith(".cl") or "__kernel" in self._head(function)):
            raise Unfit(f"`{name}` is an OpenCL kernel, whose host sets each argument by its size")
        if _EXPORTED.search(self._head(function)) or self._in_c_block(function):
            raise Unfit(f"`{name}` is exported, so code outside the tree may rely on its signature")
        if function.lower_body is None and function.kind == "host" and self._is_public(function):
            raise Unfit(f"`{name}` is declared in a public header")
        unseen_base = record and any(not isinstance(self.types.of(base), ir.Record) for base in record.bases)
        if _VIRTUAL.search(self._head(function)) or (unseen_base and record and name != record.name):
            raise Unfit(f"`{name}` may be a virtual function")

    def _is_public(self, item: Item) -> bool:
        return _PUBLIC_HEADER.search(self.program.index.project.relative(self.program.unit(item).path)) is not None

    def _in_c_block(self, item: Item) -> bool:
        text = self.program.masked(self.program.unit(item))
        blocks = _C_BLOCK.finditer(text, 0, item.lo)
        return any(item.lo < (after_closing(text, block.end() - 1, len(text)) or len(text)) for block in blocks)

    def _calls(self, use: Item, function: ir.Function) -> Iterator[_Called]:
        """Raises Unfit unless this mention of a function only ever calls it."""
        by = self.program.parent.get(use)
        if isinstance(by, ir.Call | ir.Launch) and use is (by.callee if isinstance(by, ir.Call) else by.kernel):
            yield by, by.arguments
        elif isinstance(by, ir.Unary) and by.op in "&*":
            yield from self._calls(by, function)
        elif isinstance(by, ir.Variable) and name_of(by.type.base) == "auto" and self.program.parent.get(by):
            for again in self.program.local_uses(by):
                yield from self._calls(again, function)
        elif isinstance(by, ir.Cast) and name_of(by.type.base) == "void":
            yield from self._calls(by, function)
        elif isinstance(by, ir.Call) and _INSPECTS_KERNEL.fullmatch(name_of(by.callee)):
            return
        elif by and (launch := self.types.launched(by)) and launch[0] is use:
            yield by, launch[1]
        else:
            raise Unfit(f"`{function.name or 'a lambda'}` is used through a pointer, or its arguments are packed")

    def _field(self, variable: ir.Variable, record: ir.Record) -> Reach:
        program, reach = self.program, Reach()
        for braces in self._require_free_layout(record, set()):
            reach.sources += [item for item in braces.items if field_for(record, braces, item) is variable]
        for use in program.mentions(variable.name, program.files_with(variable.name, program.unit(record))):
            if isinstance(use, ir.Name | ir.Member):
                meanings, by = self.types.meanings(use), program.parent[use]
                is_unsure = not meanings and (isinstance(use, ir.Name) or not self._has_known_owner(use))
                if variable in meanings or (is_unsure and not (isinstance(by, ir.Call) and by.callee is use)):
                    reach.reads.append(use)
        return reach

    def _has_known_owner(self, member: ir.Member) -> bool:
        owner = self.types.of(member.owner)
        return not is_open(owner.element if isinstance(owner, Pointer) else owner)

    def _require_free_layout(self, record: ir.Record, seen: set[Item]) -> list[ir.Braces]:
        """Nothing may depend on its size or its bytes. Gives the lists that initialise one."""
        program, name, found = self.program, record.name, []
        seen.add(record)
        if not name.isidentifier() or _FIXED_LAYOUT.search(program.text(record)):
            raise Unfit(f"the layout of `{name if name.isidentifier() else 'its struct'}` is spelled out")
        units = program.files_with(name, program.unit(record))
        if self._in_c_block(record) or self._is_public(record) or any(unit.path.endswith(".cl") for unit in units):
            raise Unfit(f"`{name}` is shared with code that is built apart")
        for use in program.mentions(name, units):
            by = program.parent.get(use)
            holder = program.parent.get(by) if isinstance(by, ir.TypeName) else by
            outer = program.parent.get(holder) if isinstance(holder, ir.Variable) else holder
            if isinstance(outer, ir.Record) and outer not in seen and isinstance(use, ir.Name):
                self._require_free_layout(outer, seen)
            if isinstance(outer, ir.Function):
                if _EXPORTED.search(self._head(outer)) or self._in_c_block(outer):
                    raise Unfit(f"`{name}` goes to `{outer.name}`, which is exported")
            elif isinstance(holder, ir.Alias | ir.Unpack):
                raise Unfit(f"`{name}` also goes by another name")
            if isinstance(by, ir.TypeName) and (by.dims or (isinstance(holder, ir.Cast) and by.pointers)):
                raise Unfit(f"memory is laid out as `{name}`")
            if isinstance(holder, ir.Variable) and not self._keeps_its_bytes(holder):
                raise Unfit(f"the bytes of a `{name}` are read as another type")
            value = holder.value if isinstance(holder, ir.Variable) else getattr(holder, "operand", None)
            found += [value] if isinstance(value, ir.Braces) else []
        return found

    def _keeps_its_bytes(self, variable: ir.Variable) -> bool:
        for use in self.program.uses[variable]:
            by = self.program.parent[use]
            by = self.program.parent[by] if isinstance(by, ir.Unary) and by.op == "&" else by
            if isinstance(by, ir.Unpack) or (isinstance(by, ir.Cast) and name_of(by.type.base) != "void"):
                return False
        return True

    def _declared_with(self, alias: ir.Alias) -> Iterator[Item]:
        program = self.program
        if self._is_public(alias) or self._in_c_block(alias) or program.rivals[alias]:
            raise Unfit(f"other builds may rely on `{alias.name}`")
        uses: list[Item]
        if program.enclosing(alias, ir.Function):
            uses = [*program.local_uses(alias)]
        else:
            uses = program.mentions(alias.name, program.files_with(alias.name, program.unit(alias)))
        for use in uses:
            meanings = self.types.meanings(use)
            if not isinstance(use, ir.Name) or (meanings and alias not in meanings):
                continue
            by = program.parent[use]
            holder = program.parent[by] if isinstance(by, ir.TypeName) else by
            is_plain = isinstance(holder, ir.Variable | ir.Function | ir.Alias) or self.types.cast_type(holder)
            if meanings != [alias] or not is_plain or (isinstance(by, ir.TypeName) and (by.pointers or by.dims)):
                raise Unfit(f"`{alias.name}` is also the type of data")
            yield holder


_Called = tuple[Item, tuple[ir.Node, ...]]  # a call or a launch, and the function's own arguments
