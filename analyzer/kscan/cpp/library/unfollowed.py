"""What is assumed of a call whose body is not evaluated."""

from __future__ import annotations

from kscan.cpp.ir import dump
from kscan.cpp.ir import nodes as ir
from kscan.cpp.library import algorithms, sums, wrappers
from kscan.cpp.machine import convert, cpp_types, fresh
from kscan.cpp.machine.cpp_types import RecordType
from kscan.cpp.machine.cpp_values import Argument, Routine, Routines, Scope
from kscan.cpp.machine.machine import Machine
from kscan.cpp.objects import access
from kscan.cpp.resolve import names, overloads
from kscan.cpp.run import following, launches
from kscan.symbolic import arithmetic, hazards, induction, inputs, types
from kscan.symbolic.integers import INT64, UINT64, IntType
from kscan.symbolic.observations import Use
from kscan.symbolic.paths import Path
from kscan.symbolic.types import Type
from kscan.symbolic.values import Cell, Int, Object, Pointer, Real, Reference, Tensor, Unknown, Value, shape_of


def skip(m: Machine, routine: Routine, args: list[Argument]) -> None:
    """The body of a known function is not evaluated, so what it may write through is no longer known."""
    if m.launch is None and isinstance(routine.this, Object) and not _is_const_method(routine):
        induction.forget(m, Cell(routine.this))
    for parameter, argument in zip(routine.function.parameters, args, strict=False):
        writable = not parameter.type.constant and (parameter.type.reference or parameter.type.pointers)
        if isinstance(argument.value, Int) and argument.value.type.bits == 32 and not writable:
            _note_widening(m, routine, parameter, argument)
        if writable and (parameter.type.reference or not isinstance(argument.value, Int)):
            _fill_in(m, argument.cell or Cell(argument.value), argument.node)


def _fill_in(m: Machine, cell: Cell, node: ir.Node) -> None:
    """Code that is not evaluated writes to the cell. A placeholder in it is no guide to the result."""
    if m.launch is None and isinstance(old := cell.value, Int) and old.type.bits >= 32 and old.term.constant in (0, -1):
        m.write(cell, inputs.may_be_size(m, inputs.integer(m, dump.text(node).lstrip("&"), old.type, "opaque")))
    else:
        induction.forget(m, cell)


def _is_const_method(routine: Routine) -> bool:
    function = routine.function
    head = routine.scope.unit.code[function.lo : function.hi].partition("{")[0]
    return "const" in head.rpartition(")")[2]


def _note_widening(m: Machine, routine: Routine, parameter: ir.Variable, argument: Argument) -> None:
    """A 64-bit parameter shows that its author expects a large value."""
    products = [
        taint for taint in getattr(argument.value, "taints", ()) if taint.hazard.kind == "product" and taint.covered
    ]
    if products and m.launch is None:
        with m.within(routine.scope):
            type_ = m.resolve_type(parameter.type)
        if isinstance(type_, IntType) and type_.bits == 64:
            hazards.record(m, products, Use("call", m.site(argument.node), m.path, None, routine.function.name))


def _hand_over(m: Machine, name: str, args: list[Argument], node: ir.Node, callee: Value | None) -> tuple[Int, ...]:
    """The integers that a function, or the object that it makes, gets to index a buffer with."""
    values = [argument.value for argument in args]
    held = callee.indexes_with if isinstance(callee, Unknown) else ()
    if m.launch is None or not (held or any(isinstance(value, Pointer) and not value.buffer.local for value in values)):
        return ()
    numbers = (*held, *(value for value in values if isinstance(value, Int)))
    hazards.hand_over(m, numbers, node, name or (callee.name if isinstance(callee, Unknown) else ""))
    return numbers


def _deduced_result(m: Machine, routine: Routine, scope: Scope) -> Type:
    if routine.function.result is None or m.lookup_depth:  # a `decltype` may call the function itself
        return types.AUTO
    m.lookup_depth += 1
    with m.within(scope):
        type_ = m.resolve_type(routine.function.result)
    m.lookup_depth -= 1
    return type_


def opaque_result(m: Machine, routine: Routine, scope: Scope) -> Value:
    """Its type is known all the same, and so are those of its fields."""
    type_, name = _deduced_result(m, routine, scope), f"{routine.function.name}()"
    return fresh.value(m, type_, name, "opaque") if isinstance(type_, (IntType, RecordType)) else Unknown("")


def typed(m: Machine, routine: Routine, args: list[Argument], result: Value, node: ir.Node) -> Value:
    type_ = following.result_type(m, routine)
    if routine.function.template and isinstance(result, Unknown):
        deduced = _deduced_result(m, routine, overloads.deduce(m, routine, args))
        if isinstance(deduced, RecordType):
            return Object(deduced, result.name)
        type_ = deduced if isinstance(deduced, IntType) else type_
    if isinstance(type_, IntType) and isinstance(result, Unknown) and result.sized:  # the same at each call
        result.as_int = result.as_int or inputs.integer(m, result.name, type_, "external", result.derived_from)
        return result.as_int
    if isinstance(type_, IntType) and isinstance(result, Unknown):
        return inputs.may_be_size(m, inputs.integer(m, result.name, type_, "opaque", result.derived_from))
    return convert.convert(m, result, type_, node)


def _take_results(m: Machine, args: list[Argument], node: ir.Node) -> None:
    """A function with no declaration may take by reference a variable that still holds placeholders."""
    is_statement = m.frame is not None and m.frame.statement is node
    for argument in args:
        cell, value = argument.cell, argument.value
        if isinstance(argument.node, ir.Unary) and isinstance(value, (Object, Reference)):
            cell = value.cell if isinstance(value, Reference) else Cell(value)
        elif cell is None or not _is_a_local_variable(cell):
            continue
        numbers = [inner.term.constant for inner in hazards.contents(cell.value) if isinstance(inner, Int)]
        if not numbers or not set(numbers) <= ({0, 1, -1} if is_statement or cell.value is not value else {0}):
            continue
        if isinstance(cell.value, Object) and cell.value.type == cpp_types.DIM3:
            m.write(cell, Object(cpp_types.DIM3, dump.text(argument.node).lstrip("&")))
        else:
            _fill_in(m, cell, argument.node)


def _is_a_local_variable(cell: Cell) -> bool:
    variable = cell.declared.node if cell.declared and cell.declared.role == "local" else None
    return isinstance(variable, ir.Variable) and not (variable.type.constant or variable.static)


def declared_only(m: Machine, callee: Routines, args: list[Argument], node: ir.Node) -> Value:
    declared = overloads.declaration(callee, len(args))
    if declared is None:
        result = call(m, callee.name, args, node)
        _take_results(m, args, node)
        return result
    result = _of_its_owner(m, declared.this, callee.name, args, call(m, callee.name, args, node))
    skip(m, declared, args)
    return typed(m, declared, args, result, node)


def _of_its_owner(m: Machine, owner: Value | None, name: str, args: list[Argument], result: Value) -> Value:
    """Each object has sizes of its own. `result` stands for the accessor and its arguments."""
    if not (isinstance(owner, (Unknown, Object)) and isinstance(result, Unknown) and result.sized):
        return result
    numbers = ", ".join(dump.text(argument.node) for argument in args)
    known = owner.results if isinstance(owner, Unknown) else owner.unset  # which a struct's copies share
    return known.setdefault(f"{name}#{id(result)}", Unknown(f"{owner.name}.{name}({numbers})".lstrip("."), sized=True))


def _namespace(name: str, node: ir.Node) -> str:
    """The outermost one that a call names, or else the function's own name."""
    callee = node.callee if isinstance(node, ir.Call) else None
    return callee.parts[0] if isinstance(callee, ir.Name) else name


def _subscripts_a_view(m: Machine, name: str, args: list[Argument], node: ir.Node) -> bool:
    """As `view(i)` and `view.at(i)` do, on an object of a class that was not read."""
    callee = node.callee if isinstance(node, ir.Call) else None
    is_variable = not name and isinstance(callee, ir.Name) and names.local(m, callee.parts[0]) is not None
    is_method = isinstance(callee, ir.Member) and m.models.is_a("element_accessors", name)
    return (is_variable or is_method or name == "operator[]") and not any(
        isinstance(argument.value, (Pointer, Real)) for argument in args
    )


def call(m: Machine, name: str, args: list[Argument], node: ir.Node, callee: Value | None = None) -> Value:
    """Run the lambdas that it gets, note what escapes into it, and return something opaque."""
    wrappers.guess(m, name, args, node)
    counted = algorithms.count_through(m, name, args, node)
    in_device_library = m.models.is_a("device_libraries", _namespace(name, node))
    sums.note(m, name, args, node, in_device_library)
    indexes_with = _hand_over(m, name, args, node, callee)
    if m.launch is not None and _subscripts_a_view(m, name, args, node):
        for argument in args:
            hazards.record(m, getattr(argument.value, "taints", ()), Use("address", m.site(node), m.path, m.launch))
    derived_from = 0
    for argument in args if not m.models.is_a("blind_to_size", name) else ():
        derived_from |= inputs.size_mask(argument.value)
    # On the host, a size matters to us only if it travels with device data.
    on_device = (
        m.launch is not None
        or in_device_library
        or m.models.is_a("layout_makers", name)
        or m.models.is_a("launch_words", name)
        or any(isinstance(a.value, Routine) and a.value.function.kind != "host" for a in args)
        or any(isinstance(inner, (Pointer, Tensor, Object)) for a in args for inner in hazards.contents(a.value))
    )
    is_known = m.is_whole and (m.models.is_a("libraries", _namespace(name, node)) or m.models.is_a("checks", name))
    if m.is_whole and on_device and m.launch is None and not is_known:
        m.leave_out(f"{f'`{name}`' if name else 'a function'} gets device data, and was not read")
    for argument in args:
        if isinstance(argument.value, Routine):
            if argument.value is not counted:
                launches.run_unattached(m, argument.value, node)
        elif m.models.is_a("allocators", name):
            hazards.escape(m, argument.value, "length", argument.node, name)
            if isinstance(argument.value, Int):
                inputs.take_as_size(m, argument.value.term)
        elif on_device:
            hazards.escape(m, argument.value, "call", argument.node, name)
        access.clobber(m, argument)
    if derived_from and m.launch is None and m.models.is_a("checks", name):
        doubt = m.flag(name)
        doubt.derived_from = derived_from
        m.path = Path(m.path, doubt, "doubt")
    like = next((argument.value for argument in args if isinstance(argument.value, Tensor)), None)
    key = (name, callee, *(a.value.term if isinstance(a.value, Int) else a.value for a in args))
    has_object = bool(args) or (isinstance(node, ir.Call) and isinstance(node.callee, ir.Member))
    if m.launch is None and has_object and not derived_from and m.models.gives_a_size(name):
        spelling = dump.text(node.callee) if isinstance(node, ir.Call) and isinstance(node.callee, ir.Name) else name
        return m.memo.results.setdefault((spelling, key), Unknown(f"{spelling}()", sized=True))
    result = m.memo.results.setdefault(
        key, Unknown(f"{name}()", derived_from=derived_from, like=like, indexes_with=indexes_with)
    )
    if not on_device and isinstance(result, Unknown):
        numbers = (argument.value for argument in args if isinstance(argument.value, Int))
        result.taints = arithmetic.uncovered(tuple(t for number in numbers for t in hazards.suspects(number.taints)))
    return result


def method(m: Machine, owner: Value, name: str, args: list[Argument], node: ir.Call) -> Value:
    result = call(m, name, args, node)
    _take_results(m, args, node)
    resizes = args and m.tables.list_members.get(name) == "resize"
    if resizes and isinstance(owner, Unknown) and cpp_types.holds_device_memory(m.models, owner.type):
        hazards.escape(m, args[0].value, "length", args[0].node, name)
    if isinstance(owner, Pointer) and m.launch is None and m.tables.members.get(name) == "numel":
        # Only a tensor has such a method, whatever its class is called.
        pointee = m.memo.pointees.setdefault(owner.buffer, Unknown(owner.buffer.name))
        return Int(shape_of(inputs.as_tensor(m, pointee)).numel, INT64)
    if not isinstance(owner, (Unknown, Object)) or not isinstance(result, Unknown):
        return result
    like = owner.like if isinstance(owner, Unknown) else None
    if args and result.sized:
        return _of_its_owner(m, owner, name, args, result)
    if not args:
        result = Unknown("", sized=result.sized)
    result.name, result.like = f"{owner.name}.{name}()", like or result.like
    if args:
        return result
    if m.launch is None and result.sized and m.models.is_a("element_counts", name) and isinstance(owner, Unknown):
        result.as_int = inputs.integer(m, result.name, UINT64, "external")
    result.is_input = owner.is_input and m.tables.members.get(name) in ("numel", "size", "data")
    known = (
        owner.results.setdefault(name, result)
        if isinstance(owner, Unknown)
        else owner.unset.setdefault(name + "()", result)
    )
    return known
