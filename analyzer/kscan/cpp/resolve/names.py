"""Look names up through scopes, structs and the project, and resolve types."""

from __future__ import annotations

from kscan.cpp.index.units import Definition, is_default_size
from kscan.cpp.ir import dump
from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine import convert, inputs, types
from kscan.cpp.machine.machine import DEEPEST_LOOKUP, Machine
from kscan.cpp.machine.types import ArrayType, LibraryType, PointerType, RealType, RecordType, Type, UnknownType
from kscan.cpp.machine.values import Arguments, Cell, Int, Meaning, Routine, Routines, Scope, Unknown, Value
from kscan.cpp.resolve import library_types, records
from kscan.symbolic import integers, terms
from kscan.symbolic.integers import INT32, IntType
from kscan.symbolic.observations import Location

_LONGEST_LOCAL_ARRAY = 1 << 14
_LARGEST_TUNING = 256
_KEYWORDS = types.KEYWORDS | {"int": INT32, "bool": integers.BOOL, "unsigned int": integers.UINT32}
_LIBRARY_NAMESPACES = frozenset({"std", "thrust", "cub", "hipcub"})


def file_scope(definition: Definition) -> Scope:
    return Scope(None, definition.unit, definition.chunk.scope)


def resolve_type(m: Machine, node: ir.TypeName) -> Type:
    found: Meaning | None = None
    base = node.base
    if node.of_expression:
        found = type_of(m.evaluate(base))
    elif isinstance(base, ir.Name):
        found = _KEYWORDS.get(base.parts[0]) or lookup(m, base, want_type=True)
    if not isinstance(found, Type) or (m.task.known_types and isinstance(found, UnknownType)):
        spelling = dump.text(base)
        found = m.task.known_types.get(spelling) or (found if isinstance(found, Type) else UnknownType(spelling))
    if node.pointers and isinstance(found, RecordType) and not found.size:
        records.measure(m, found)
    for _ in range(node.pointers):
        found = PointerType(found)
    for dim in node.dims:
        length = m.evaluate(dim)
        if isinstance(length, Int) and m.launch is not None and not length.term.varying:
            m.assume(terms.at_most(length.term, terms.const(_LONGEST_LOCAL_ARRAY)), "usual")
        found = ArrayType(found, length.term if isinstance(length, Int) else None)
    return found


def type_of(value: Value) -> Type:
    found = getattr(value, "type", None)
    if isinstance(found, Type) and found is not types.AUTO:
        return found
    element = getattr(value, "element", None)
    return PointerType(element) if isinstance(element, Type) else types.AUTO


def template_argument(m: Machine, node: ir.Node) -> Type | Value:
    """The parser cannot tell a type from a constant, so the name decides."""
    if isinstance(node, ir.TypeName) and (node.pointers or node.dims or node.of_expression):
        return resolve_type(m, node)
    name = node.base if isinstance(node, ir.TypeName) else node
    if not isinstance(name, ir.Name):
        return m.evaluate(name)
    found = lookup(m, name)
    if isinstance(found, LibraryType) and found.kind == "is_same":
        return library_types.library_member(m, found, "value") or Unknown("")
    if isinstance(found, Cell):
        return found.value or Unknown("")
    if found is None and isinstance(node, ir.TypeName) and not (name.parts[-1].isupper() and len(name.parts[-1]) > 3):
        return resolve_type(m, node)
    return found or undeclared(m, name)


def template_arguments(m: Machine, nodes: tuple[ir.Node, ...] | None) -> Arguments:
    if not nodes:
        return ()
    m.step()  # template metaprograms are code too
    return tuple([template_argument(m, node) for node in nodes])


def bind_template(m: Machine, parameters: tuple[ir.TemplateParameter, ...], arguments: Arguments, scope: Scope) -> None:
    """Bind the parameters that `scope` lacks: to the arguments, to their defaults, or to something open."""
    outer, m.scope = m.scope, scope
    for position, parameter in enumerate(parameters):
        if parameter.name in scope.names and position >= len(arguments):
            continue
        bound = arguments[position] if position < len(arguments) else None
        if bound is None and parameter.default is not None:
            bound = template_argument(m, parameter.default)
        if parameter.type is None:
            unknown = UnknownType(bound.name if isinstance(bound, Unknown) else parameter.name)
            scope.names[parameter.name] = bound if isinstance(bound, Type) else unknown
            continue
        type_ = resolve_type(m, parameter.type)
        if isinstance(bound, UnknownType):
            bound = Unknown(bound.name, undeclared="::" in bound.name)
        if bound is None or isinstance(bound, Type):
            bound = inputs.integer(m, parameter.name, type_ if isinstance(type_, IntType) else types.ENUM, "setting")
        target = Location(
            scope.unit,
            ir.Variable(parameter.lo, parameter.hi, parameter.name, parameter.type),
            scope.function,
            "parameter",
        )
        m.scope = outer
        scope.names[parameter.name] = Cell(convert.convert(m, bound, type_, parameter, target), type_, target)
        m.scope = scope
    m.scope = outer


def lookup(m: Machine, name: ir.Name, want_type: bool = False) -> Meaning | None:
    parts = name.parts
    if len(parts) == 1:
        word, listed = parts[0], name.arguments[0]
        found = _in_scopes(m, word, listed)
        if found is not None and (not want_type or isinstance(found, Type)):
            return found
        if m.launch is not None and word in m.launch.builtins:
            return m.launch.builtins[word]
        return _global(m, (), word, listed, want_type)
    owner: Meaning | None = None
    for position, (part, listed) in enumerate(zip(parts, name.arguments, strict=True)):
        last = position == len(parts) - 1
        if isinstance(owner, RecordType):
            owner = records.member_of_type(m, owner, part, template_arguments(m, listed), _this(m, owner))
        elif isinstance(owner, LibraryType) and owner.kind != "enum":
            owner = library_types.library_member(m, owner, part)
        elif isinstance(owner, (IntType, RealType)) and part == "type":
            continue
        elif isinstance(owner, UnknownType):
            return None
        elif position == 0:
            owner = _in_scopes(m, part, listed) or _global(m, (), part, listed, True)
        else:
            owner = _global(m, parts[:position], part, listed, want_type or not last)
    return owner


def local(m: Machine, name: str) -> Cell | None:
    scope: Scope | None = m.scope
    while scope is not None and name not in scope.names:
        scope = scope.parent
    found = scope.names[name] if scope else None
    return found if isinstance(found, Cell) else None


def _this(m: Machine, record: RecordType) -> Value | None:
    scope: Scope | None = m.scope
    while scope is not None and scope.this is None:
        scope = scope.parent
    return scope.this if scope and scope.record and record in (scope.record, *scope.record.bases) else None


def _in_scopes(m: Machine, word: str, listed: tuple[ir.Node, ...] | None) -> Meaning | None:
    scope: Scope | None = m.scope
    while scope is not None:
        if word in scope.names:
            return scope.names[word]
        if scope.record is not None:
            if word == "this":
                return scope.this
            if records.members_named(scope.record, word)[1]:
                found = records.member_of_type(m, scope.record, word, template_arguments(m, listed), scope.this)
                if found is not None:
                    return found
        scope = scope.parent
    return None


def _global(
    m: Machine, qualifier: tuple[str, ...], word: str, listed: tuple[ir.Node, ...] | None, want_type: bool
) -> Meaning | None:
    scope = m.scope
    key = (scope.unit, scope.namespace, qualifier, word, want_type)
    if listed is None and key in m.memo.globals:
        return m.memo.globals[key]
    if m.lookup_depth > DEEPEST_LOOKUP:
        return None
    m.lookup_depth += 1
    try:
        found = _find_global(m, qualifier, word, template_arguments(m, listed), want_type)
    finally:
        m.lookup_depth -= 1
    if listed is None:
        m.memo.globals[key] = found
    return found


def _find_global(
    m: Machine, qualifier: tuple[str, ...], word: str, arguments: Arguments, want_type: bool
) -> Meaning | None:
    if keyword := types.KEYWORDS.get(word) or integers.from_keywords(word):
        return keyword
    if literal := integers.parse_literal(m.tables.constants.get(word, "")):
        return Int(terms.const(literal[0]), literal[1])
    if modelled := library_types.modelled_type(m, qualifier, word, arguments):
        return modelled
    if "std" in qualifier or _LIBRARY_NAMESPACES.intersection(qualifier[:1]):
        return None
    found = definitions(m, qualifier, word, want_type)
    for definition in found:
        matters = definition.unit is m.task.unit or isinstance(definition.node, ir.Variable)
        if matters and definition.unit.depends_on_target(definition.chunk):
            m.varies_by_target.add((definition.unit, definition.chunk.start))
    if not found:
        return None
    if not isinstance(found[0].node, (ir.Function, ir.Instantiation)):
        return meaning_of(m, [(item.node, file_scope(item)) for item in found], arguments)
    functions = [(item, item.node) for item in found if isinstance(item.node, ir.Function)]
    return Routines(word, tuple(Routine(node, file_scope(item), item, arguments) for item, node in functions))


def definitions(m: Machine, qualifier: tuple[str, ...], word: str, want_type: bool = False) -> list[Definition]:
    """The declarations that a name may refer to, likeliest first."""
    key = (m.scope.unit, m.scope.namespace, m.entry_unit, qualifier, word, want_type)
    if key not in m.task.definitions:
        m.task.definitions[key] = _search(m, qualifier, word, want_type)
    return m.task.definitions[key]


def _search(m: Machine, qualifier: tuple[str, ...], word: str, want_type: bool) -> list[Definition]:
    unit, namespace = m.scope.unit, m.scope.namespace

    def usable(found: list[Definition]) -> list[Definition]:
        if want_type:
            return [item for item in found if isinstance(item.node, (ir.Record, ir.Alias, ir.Template))]
        return [
            item
            for item in found
            if not (
                isinstance(item.node, ir.Function)
                and item.node.qualifier
                and not qualifier
                and item.node.qualifier[-1][:1].isupper()
            )
        ]

    found = usable(m.index.visible(unit, word))
    for other in (m.entry_unit, m.task.unit):
        if not found and other is not unit:
            found = usable(m.index.visible(other, word))
    if qualifier and word != "type":
        inside = [
            item
            for item in found
            if qualifier[-1] in (*item.chunk.scope, *item.chunk.names, *getattr(item.node, "qualifier", ()))
        ]
        # A namespace may be an alias, or opened by a macro; but a type of another library is not ours.
        found = inside or ([] if want_type else found)

    def distance(item: Definition) -> tuple[bool, int]:
        shared = sum(a == b for a, b in zip(item.chunk.scope, namespace, strict=False))
        return item.unit is not unit, len([part for part in item.chunk.scope[shared:] if part])

    return sorted(found, key=distance) if len(found) > 1 else found


def meaning_of(m: Machine, found: list[tuple[ir.Declaration, Scope]], arguments: Arguments) -> Meaning | None:
    node, scope = found[0]
    structs = [(item, home) for item, home in found if isinstance(item, ir.Record)]
    if structs and all(method in structs[0][0].by_name for method in m.tables.names["tensor_methods"]):
        return types.TENSOR
    if structs:
        return records.instantiate(m, structs, arguments)
    if isinstance(node, ir.Variable):
        node, scope = next((pair for pair in found if getattr(pair[0], "value", None)), found[0])
    if isinstance(node, ir.Template):
        scope = scope.inner()
        bind_template(m, node.parameters, arguments, scope)
        node = node.declaration
    outer, m.scope = m.scope, scope
    try:
        if isinstance(node, ir.Alias):
            return resolve_type(m, node.type)
        if not isinstance(node, ir.Variable):
            return None
        type_ = resolve_type(m, node.type)
        site = Location(scope.unit, node, scope.function, "field")
        if node.value is None or not (node.static or node.type.constant or isinstance(node.value, ir.Braces)):
            return Cell(inputs.fresh(m, type_, node.name, "opaque"), type_, site)
        value = node.value.items[0] if isinstance(node.value, ir.Braces) and len(node.value.items) == 1 else node.value
        return Cell(convert.convert(m, m.evaluate(value), type_, value, site), type_, site)
    finally:
        m.scope = outer


def stub(m: Machine, name: str) -> Routine | None:
    """The function of this file's call graph that a dispatch stub leads to."""
    target = m.task.graph.aliases.get(name)
    if target is None or not isinstance(target.node, ir.Function):
        return None
    return Routine(target.node, file_scope(target), target, is_stub=True)


def undeclared(m: Machine, name: ir.Name) -> Value:
    """A name that nothing declares. In a kernel with no launch, a macro-like one is a size passed with -D."""
    word = name.parts[-1]
    on_its_own = m.launch is not None and m.launch.site is None
    key = (name.parts, on_its_own)
    if key not in m.memo.undeclared:
        macro = m.scope.unit.macro(word, name.lo)
        value: Value = Unknown("::".join(name.parts), undeclared=True)
        if on_its_own and len(name.parts) == 1 and word.isupper() and len(word) > 1:
            value = inputs.integer(m, word, INT32, "scalar")
            assert isinstance(value.term, terms.Symbol)
            if m.models.is_a("tuning_macros", word):
                value.term.usual = min(value.term.usual, _LARGEST_TUNING)
            # A literal's type grows with its value.
            value.term.high = terms.HUGE
            value.term.kind = "scalar"
            m.seen.defines[word] = value.term
        elif macro is not None and is_default_size(macro):
            value = Int(terms.const(int(macro.body[0])), INT32)
        m.memo.undeclared[key] = value
    return m.memo.undeclared[key]
