"""Look names up through scopes, structs and the project, and resolve types."""

from __future__ import annotations

from kscan.arith import integers, terms
from kscan.arith.integers import BOOL, INT32, IntType
from kscan.evaluate import convert, inputs, types
from kscan.evaluate.machine import Machine
from kscan.evaluate.observations import Site
from kscan.evaluate.types import ArrayType, LibraryType, PointerType, RealType, RecordType, Type, UnknownType
from kscan.evaluate.values import Cell, Int, Object, Routine, Routines, Scope, Unknown, Value
from kscan.ir import dump
from kscan.ir import nodes as ir
from kscan.project.units import Definition, is_default_size

Meaning = Cell | Type | Value
Arguments = tuple[Type | Value, ...]
_DEEPEST = 40  # typedefs and templates that refer to each other
_LONGEST_LOCAL_ARRAY = 1 << 16
_KEYWORDS: dict[str, Type] = {"auto": types.AUTO, "void": types.VOID, "float": types.FLOAT, "double": types.DOUBLE}
_LIBRARY_NAMESPACES = frozenset({"std", "thrust", "cub", "hipcub"})


def file_scope(definition: Definition) -> Scope:
    return Scope(None, definition.unit, definition.chunk.scope)


def resolve_type(m: Machine, node: ir.TypeName) -> Type:
    found: Meaning | None
    if node.of_expression:
        found = type_of(m.evaluate(node.base))
    else:
        found = lookup(m, node.base, want_type=True) if isinstance(node.base, ir.Name) else None
    if not isinstance(found, Type) or (isinstance(found, UnknownType) and m.task.known_types):
        spelling = dump.text(node.base)
        found = m.task.known_types.get(spelling) or (found if isinstance(found, Type) else UnknownType(spelling))
    if node.pointers and isinstance(found, RecordType) and not found.size:
        _measure(m, found)
    for _ in range(node.pointers):
        found = PointerType(found)
    for dim in node.dims:
        length = m.evaluate(dim)
        if isinstance(length, Int) and m.launch is not None and not length.term.varying:
            m.assume(terms.at_most(length.term, terms.const(_LONGEST_LOCAL_ARRAY)), "usual")
        found = ArrayType(found, length.term if isinstance(length, Int) else None)
    return found


def _measure(m: Machine, record: RecordType) -> None:
    record.size = 2  # while its fields are resolved, one of which may point to it
    if not inputs.is_settings(record):
        outer, m.scope = m.scope, _record_scope(record, None)
        fields = [member for member in record.node.members if isinstance(member, ir.Variable) and not member.static]
        record.size = max(sum(types.size_of(resolve_type(m, member.type)) for member in fields), 1)
        m.scope = outer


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
        return _library_member(m, found, "value") or Unknown("")
    if isinstance(found, Cell):
        return found.value or Unknown("")
    if found is None and isinstance(node, ir.TypeName) and not (name.parts[-1].isupper() and len(name.parts[-1]) > 3):
        return resolve_type(m, node)
    return found or undeclared(m, name)


def template_arguments(m: Machine, nodes: tuple[ir.Node, ...] | None) -> Arguments:
    return tuple([template_argument(m, node) for node in nodes]) if nodes else ()


def bind_template(m: Machine, parameters: tuple[ir.TemplateParameter, ...], arguments: Arguments, scope: Scope) -> None:
    """Bind the parameters that `scope` lacks: to the arguments, to their defaults, or to something open."""
    outer, m.scope = m.scope, scope
    for position, parameter in enumerate(parameters):
        if parameter.name in scope.names and position >= len(arguments):
            continue
        given = arguments[position] if position < len(arguments) else None
        if given is None and parameter.default is not None:
            given = template_argument(m, parameter.default)
        if parameter.type is None:
            unknown = UnknownType(given.name if isinstance(given, Unknown) else parameter.name)
            scope.names[parameter.name] = given if isinstance(given, Type) else unknown
            continue
        type_ = resolve_type(m, parameter.type)
        if isinstance(given, UnknownType):
            given = Unknown(given.name, undeclared="::" in given.name)
        if given is None or isinstance(given, Type):
            given = inputs.integer(m, parameter.name, type_ if isinstance(type_, IntType) else types.ENUM, "setting")
        target = Site(
            scope.unit,
            ir.Variable(parameter.lo, parameter.hi, parameter.name, parameter.type),
            scope.function,
            "parameter",
        )
        m.scope = outer
        scope.names[parameter.name] = Cell(convert.convert(m, given, type_, parameter, target), type_, target)
        m.scope = scope
    m.scope = outer


def lookup(m: Machine, name: ir.Name, want_type: bool = False) -> Meaning | None:
    parts = name.parts
    if len(parts) == 1:
        return _unqualified(m, parts[0], name.arguments[0], want_type)
    owner: Meaning | None = None
    for position, (part, listed) in enumerate(zip(parts, name.arguments, strict=True)):
        last = position == len(parts) - 1
        if isinstance(owner, RecordType):
            owner = member_of_type(m, owner, part, template_arguments(m, listed), _this(m, owner))
        elif isinstance(owner, LibraryType) and owner.kind != "enum":
            owner = _library_member(m, owner, part)
        elif isinstance(owner, IntType | RealType) and part == "type":
            continue
        elif isinstance(owner, UnknownType):
            return None
        elif position == 0:
            owner = _in_scopes(m, part, listed) or _global(m, (), part, listed, True)
        else:
            owner = _global(m, parts[:position], part, listed, want_type or not last)
    return owner


def _this(m: Machine, record: RecordType) -> Value | None:
    scope: Scope | None = m.scope
    while scope is not None and scope.this is None:
        scope = scope.parent
    return scope.this if scope and scope.record and record in (scope.record, *scope.record.bases) else None


def _in_scopes(m: Machine, word: str, listed: tuple[ir.Node, ...] | None) -> Meaning | None:
    scope: Scope | None = m.scope
    while scope is not None:
        found: Meaning | None = scope.names.get(word)
        if found is None and scope.record is not None:
            if word == "this":
                return scope.this
            found = member_of_type(m, scope.record, word, template_arguments(m, listed), scope.this)
        if found is not None:
            return found
        scope = scope.parent
    return None


def _unqualified(m: Machine, word: str, listed: tuple[ir.Node, ...] | None, want_type: bool) -> Meaning | None:
    found = _in_scopes(m, word, listed)
    if found is not None and (not want_type or isinstance(found, Type)):
        return found
    if m.launch is not None and word in m.launch.builtins:
        return m.launch.builtins[word]
    return _global(m, (), word, listed, want_type)


def builtin_type(m: Machine, word: str) -> Type | None:
    found = _KEYWORDS.get(word) or integers.from_keywords(word) or types.REALS.get(word)
    if found is None and word in m.tables.types and m.tables.types[word] != word:
        return integers.from_keywords(m.tables.types[word])
    return found


def _global(
    m: Machine, qualifier: tuple[str, ...], word: str, listed: tuple[ir.Node, ...] | None, want_type: bool
) -> Meaning | None:
    scope = m.scope
    key = (scope.unit, scope.namespace, qualifier, word, want_type)
    if listed is None and key in m.memo:
        known: Meaning | None = m.memo[key]
        return known
    if m.repeats["lookups"] > _DEEPEST:
        return None
    m.repeats["lookups"] += 1
    try:
        found = _find_global(m, qualifier, word, template_arguments(m, listed), want_type)
    finally:
        m.repeats["lookups"] -= 1
    if listed is None:
        m.memo[key] = found
    return found


def _find_global(
    m: Machine, qualifier: tuple[str, ...], word: str, arguments: Arguments, want_type: bool
) -> Meaning | None:
    if keyword := _KEYWORDS.get(word) or integers.from_keywords(word):
        return keyword
    if literal := integers.parse_literal(m.tables.constants.get(word, "")):
        return Int(terms.const(literal[0]), literal[1])
    if modelled := _modelled_type(m, qualifier, word, arguments):
        return modelled
    if _LIBRARY_NAMESPACES.intersection(qualifier):
        return None
    found = definitions(m, qualifier, word, want_type)
    for definition in found:
        matters = definition.unit is m.task.unit or isinstance(definition.node, ir.Variable)
        m.depends_on_target |= matters and definition.unit.depends_on_target(definition.chunk)
    if not found:
        return None
    if not isinstance(found[0].node, ir.Function | ir.Instantiation):
        return _declared(m, [(item.node, file_scope(item)) for item in found], arguments)
    functions = [(item, item.node) for item in found if isinstance(item.node, ir.Function)]
    return Routines(word, tuple(Routine(node, file_scope(item), item, arguments) for item, node in functions))


def definitions(m: Machine, qualifier: tuple[str, ...], word: str, want_type: bool = False) -> list[Definition]:
    """The declarations that a name may refer to, likeliest first."""
    unit, namespace = m.scope.unit, m.scope.namespace

    def usable(found: list[Definition]) -> list[Definition]:
        if want_type:
            return [item for item in found if isinstance(item.node, ir.Record | ir.Alias | ir.Template)]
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

    return sorted(found, key=distance)


def _modelled_type(m: Machine, qualifier: tuple[str, ...], word: str, arguments: Arguments) -> Type | None:
    if word not in m.models.types:
        return None
    home, kind = m.models.types[word]
    if home and not (qualifier and (qualifier[-1] in home or qualifier[0] in home)):
        if not m.models.is_a("library_namespaces", home[0]) and home[0] not in m.scope.namespace:
            return None
        # The project may have a type of its own by this name.
        if any(
            not m.models.is_a("library_namespaces", (*scope, "")[0])
            for scope in m.index.record_scopes(m.scope.unit, word)
        ):
            return None
    kind = m.tables.types.get(kind, kind)
    first, second, third = (*arguments, None, None, None)[:3]
    chosen: Type | Value | None = {"first": first, "second": second or types.VOID}.get(kind)
    if kind == "conditional":
        condition = first.term.constant if isinstance(first, Int) else None
        chosen = UnknownType(word) if condition is None else second if condition else third
    elif (
        kind in ("signed", "unsigned")
        and isinstance(first, IntType)
        and 8 <= first.bits <= 64
        and first is not types.ENUM
    ):
        chosen = integers.sized(first.bits, kind == "signed")
    if kind in ("first", "second", "conditional", "signed", "unsigned"):
        return chosen if isinstance(chosen, Type) else UnknownType(word)
    return types.ENUM if kind == "enum" else builtin_type(m, kind) or LibraryType(kind, arguments)


def _library_member(m: Machine, owner: LibraryType, word: str) -> Type | Value | None:
    first, second = (*owner.arguments, None, None)[:2]
    if owner.kind == "limits" and word in ("max", "min", "lowest") and isinstance(first, IntType):
        return Int(terms.const(first.maximum if word == "max" else first.minimum), first)
    if owner.kind == "limits" and word == "digits" and isinstance(first, RealType):
        return Int(terms.const({64: 53, 32: 24}.get(first.bits, 11)), INT32)
    if owner.kind == "is_same":
        known = all(isinstance(t, IntType | RealType) and types.spell(t) for t in (first, second))
        return Int(terms.const(first == second) if known else m.flag("", owner), BOOL)
    if owner.kind == "constant":
        return owner.arguments[-1] if owner.arguments else None
    return owner if word == "type" else None


def _declared(m: Machine, found: list[tuple[ir.Declaration, Scope]], arguments: Arguments) -> Meaning | None:
    node, scope = found[0]
    records = [(item, home) for item, home in found if isinstance(item, ir.Record)]
    if records:
        return instantiate(m, records, arguments)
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
        site = Site(scope.unit, node, scope.function, "field")
        if node.value is None or not (node.static or node.type.constant or isinstance(node.value, ir.Braces)):
            return Cell(inputs.fresh(m, type_, node.name, "opaque"), type_, site)
        value = node.value.items[0] if isinstance(node.value, ir.Braces) and len(node.value.items) == 1 else node.value
        return Cell(convert.convert(m, m.evaluate(value), type_, value, site), type_, site)
    finally:
        m.scope = outer


def _key(argument: Type | Value) -> object:
    return argument.term if isinstance(argument, Int) else argument


def matches(
    m: Machine,
    pattern: tuple[ir.Node, ...],
    arguments: Arguments,
    template: tuple[ir.TemplateParameter, ...],
    scope: Scope,
) -> bool:
    """Whether a specialisation is for these arguments. Binds its own parameters in `scope`."""
    free = {parameter.name for parameter in template}
    outer, m.scope = m.scope, scope
    try:
        for node, argument in zip(pattern, arguments, strict=False):
            name = node.base if isinstance(node, ir.TypeName) and not node.pointers else node
            if isinstance(name, ir.Name) and name.parts[0] in free and len(name.parts) == 1:
                scope.names[name.parts[0]] = argument if isinstance(argument, Type) else Cell(argument)
            elif _key(template_argument(m, node)) != _key(argument):
                return False
        return bool(arguments)
    finally:
        m.scope = outer


def instantiate(m: Machine, records: list[tuple[ir.Record, Scope]], arguments: Arguments) -> RecordType:
    key = (records[0][0], records[0][1].record, *map(_key, arguments))
    if key in m.memo:
        known: RecordType = m.memo[key]
        return known
    node, home = next((pair for pair in records if pair[0].specialization is None), records[0])
    scope = home.inner()
    for special, special_home in records:
        trial = special_home.inner()
        if special.specialization is not None and matches(
            m, special.specialization, arguments, special.template, trial
        ):
            node, scope = special, trial
            break
    bind_template(m, node.template, arguments if node.specialization is None else (), scope)
    record = m.memo[key] = RecordType(node, scope, arguments)
    link_bases(m, record)
    return record


def link_bases(m: Machine, record: RecordType) -> None:
    outer, m.scope = m.scope, record.scope
    bases = [lookup(m, base, want_type=True) for base in record.node.bases if isinstance(base, ir.Name)]
    m.scope = outer
    direct = [base for base in bases if isinstance(base, RecordType) and base is not record]
    record.bases = tuple(dict.fromkeys(ancestor for base in direct for ancestor in (base, *base.bases)))[:_DEEPEST]


def members_named(record: RecordType, word: str) -> tuple[RecordType, list[ir.Declaration]]:
    for owner in (record, *record.bases):
        if found := owner.node.by_name.get(word):
            return owner, found
    return record, []


def member_of_type(
    m: Machine, record: RecordType, word: str, arguments: Arguments, this: Value | None
) -> Meaning | None:
    owner, found = members_named(record, word)
    if not found:
        return None
    if word == owner.node.name:
        return owner if not arguments else None
    first = found[0]
    if isinstance(first, ir.Variable) and not first.static:
        return field(m, this, owner, first) if isinstance(this, Object) else Unknown(word)
    if isinstance(first, ir.Function):
        return methods(owner, found, arguments, this)
    key = (owner, word, *map(_key, arguments))
    if key not in m.memo:
        m.memo[key] = None  # so that a member that refers to itself is unknown
        if m.repeats["lookups"] <= _DEEPEST:
            m.repeats["lookups"] += 1
            m.memo[key] = _declared(m, [(item, _record_scope(owner, None)) for item in found], arguments)
            m.repeats["lookups"] -= 1
    known: Meaning | None = m.memo[key]
    return known


def _record_scope(record: RecordType, this: Value | None) -> Scope:
    scope = record.scope.inner()
    scope.record, scope.this = record, this
    return scope


def methods(owner: RecordType, found: list[ir.Declaration], arguments: Arguments, this: Value | None) -> Routines:
    scope = _record_scope(owner, this)
    functions = [item for item in found if isinstance(item, ir.Function)]
    return Routines(
        ir.declared_name(found[0]), tuple(Routine(item, scope, None, arguments, this) for item in functions)
    )


def field(m: Machine, target: Object, owner: RecordType, node: ir.Variable) -> Cell:
    cell = target.fields.get(node.name)
    if cell is None:
        outer, m.scope = m.scope, _record_scope(owner, None)
        type_ = resolve_type(m, node.type)
        site = Site(owner.scope.unit, node, None, "field")
        if node.name not in target.unset:
            name = f"{target.name}.{node.name}".lstrip(".")
            default = m.evaluate(node.value) if node.value is not None and not target.given else None
            value = (
                default
                if isinstance(default, Int)
                else inputs.fresh(
                    m, type_, name, "field" if target.stranger else "scalar" if target.given else "opaque"
                )
            )
            target.unset[node.name] = (
                Int(value.term, type_, (), site) if isinstance(value, Int) and isinstance(type_, IntType) else value
            )
        m.scope = outer
        cell = target.fields[node.name] = Cell(convert.copied(target.unset[node.name]), type_, site)
    return cell


def undeclared(m: Machine, name: ir.Name) -> Value:
    """A name that nothing declares. In a kernel with no launch, a macro-like one is a size passed with -D."""
    word = name.parts[-1]
    on_its_own = m.launch is not None and m.launch.site is None
    key = (name.parts, on_its_own)
    if key not in m.memo:
        macro = m.scope.unit.macro(word, name.lo)
        value: Value = Unknown("::".join(name.parts), undeclared=True)
        if on_its_own and len(name.parts) == 1 and word.isupper() and len(word) > 1:
            value = inputs.integer(m, word, INT32, "scalar")
            assert isinstance(value.term, terms.Symbol)
            # A literal's type grows with its value.
            value.term.high = terms.HUGE
            value.term.kind = "scalar"
            m.seen.defines[word] = value.term
        elif macro is not None and is_default_size(macro):
            value = Int(terms.const(int(macro.body[0])), INT32)
        m.memo[key] = value
    found: Value = m.memo[key]
    return found
