"""The meanings that models give to functions, apart from those about tensors."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from kscan.cpp.ir import dump
from kscan.cpp.ir import nodes as ir
from kscan.cpp.library import copies, counted_calls, extremes, folds, groups, integer_functions
from kscan.cpp.machine import convert
from kscan.cpp.machine.cpp_values import Argument, Place, Routine
from kscan.cpp.machine.machine import Machine
from kscan.cpp.objects import access, lists, tensors
from kscan.cpp.resolve import constants, library_types, templates
from kscan.cpp.run import launches
from kscan.symbolic import hazards, induction, inputs, terms, types
from kscan.symbolic.grids import AXES
from kscan.symbolic.integers import BOOL, INT32, INT64, UINT32, UINT64, UNRESOLVED, IntType
from kscan.symbolic.merge import guessed
from kscan.symbolic.values import Buffer, Cell, Int, Items, Object, Pointer, Real, Reference, Sizes, Unknown, Value

Handler = Callable[[Machine, ir.Call], Place | None]
_THREAD_QUERIES = {"local_id": "threadIdx", "group_id": "blockIdx", "local_size": "blockDim", "group_count": "gridDim"}


def modelled(m: Machine, callee: ir.Name) -> Handler | None:
    name, tables = callee.parts[-1], m.tables
    if name in tables.guards:
        return partial(_guard, position=tables.guards[name], certain=not m.models.is_a("debug_checks", name))
    if name in tables.launchers:
        return partial(launches.wrapped, model=tables.launchers[name])
    meaning = m.models.meaning(callee.parts)
    if meaning == "ignore":
        return lambda m, node: None
    if (
        meaning
        and (meaning not in ("min", "max", "abs") or not m.models.is_a("tensor_namespaces", callee.parts[0]))
        and (meaning not in ("min", "max") or not _is_limit(callee))
    ):
        return lambda m, node: apply(m, meaning, access.arguments(m, node.arguments), node)
    if tables.members.get(name) in ("numel", "size", "stride") and m.models.is_a("tensor_namespaces", callee.parts[0]):
        return lambda m, node: tensors.function(m, tables.members[name], access.arguments(m, node.arguments), node)
    if callee.parts[1:] and _is_limit(callee) and name in ("min", "max", "lowest"):
        return lambda m, node: m.evaluate(callee)
    if (counts := m.models.counted_call(callee.parts)) and m.lookup(callee) is None:
        return partial(counted_calls.call, name=name, model=counts)
    dispatched = m.models.dispatcher(name)
    return partial(_dispatch, alternatives=dispatched) if dispatched else None


def _is_limit(callee: ir.Name) -> bool:
    return len(callee.parts) > 1 and callee.arguments[-2] is not None


def _guard(m: Machine, node: ir.Call, position: int, certain: bool) -> None:
    if position < len(node.arguments):
        m.assume(inputs.truth(m, m.evaluate(node.arguments[position])), certain=certain)


def _dispatch(m: Machine, node: ir.Call, alternatives: dict[str, list[str]]) -> Value:
    """Call the lambda of a dispatch macro, once for each choice of the types that it defines."""
    options = []
    body = next((argument for argument in node.arguments if isinstance(argument, ir.Lambda)), None)
    for name, spellings in alternatives.items():
        for spelling in spellings:
            with m.within(m.scope.inner()):
                m.scope.names[name] = library_types.builtin_type(m, spelling) or types.ANY_DTYPE
                last = m.evaluate(body or node.arguments[-1]) if node.arguments else None
            options += [last] if isinstance(last, Routine) else []
    first = _picks_int(m, node.arguments[0]) if len(options) == 2 else None
    return m.one_of(options, lambda option: m.call(option, [], node), first) if options else Unknown("")


def _picks_int(m: Machine, selector: ir.Node) -> terms.Term | None:
    """When `fits ? kInt : kLong` gives the narrow type. A tensor's dtype has no such condition."""
    place = m.locate(selector) if isinstance(selector, ir.Name) else None
    if isinstance(place, Cell) and place.declared and isinstance(place.declared.node, ir.Variable):
        selector = place.declared.node.value or selector
    if not isinstance(selector, ir.Choice) or not isinstance(selector.then, ir.Name):
        return None
    condition = inputs.truth(m, m.evaluate(selector.condition))
    return condition if m.models.is_a("narrow_dtypes", selector.then.parts[-1]) else terms.negate(condition)


def apply(m: Machine, meaning: str, args: list[Argument], node: ir.Call) -> Place | None:
    values = [argument.value for argument in args]
    first = values[0] if values else Unknown("")
    match meaning:
        case "same":
            return values[-1] if isinstance(first, Unknown) and first.undeclared and values else first
        case "bit_pattern":  # of a magnitude, for an atomic maximum; never the number itself
            return first if isinstance(first, Real) and first.ratio is None else Unknown("")
        case "shuffle" | "masked_shuffle" if values:
            value = values[meaning == "masked_shuffle" and len(values) > 1]
            return guessed(value) if isinstance(value, Int) else value  # another lane's, under other guards
        case "assembly":
            for argument in args:
                if not isinstance(argument.value, Reference):
                    hazards.escape(m, argument.value, "call", argument.node, "asm")
                access.clobber(m, argument)
        case "fail":
            m.alive = False
        case "parsed_int" | "parsed_long":
            return inputs.integer(m, dump.text(node), INT32 if meaning == "parsed_int" else INT64, "external")
        case "flag":
            return Int(m.flag(""), BOOL)
        case "properties":
            return Unknown("properties")
        case "warp_size":
            return constants.named(m, constants.WARP_SIZE)
        case "device_memory":
            for argument in args:
                hazards.escape(m, argument.value, "length", argument.node, "")
                inputs.take_as_size(m, argument.value.term if isinstance(argument.value, Int) else terms.ZERO)
                access.clobber(m, argument, "external")
        case "device_copy" | "copy_to_symbol" | "host_copy" | "copy_range" if len(args) > 1:
            copies.copy(m, meaning, args, node)
        case "host_memory":
            return Pointer(Buffer("", local=True), types.AUTO)
        case "min" | "max":
            return extremes.extreme(m, meaning, args, node)
        case "abs":
            if isinstance(first, Int) and first.type is not UNRESOLVED:
                return first if first.term.low >= -1 else guessed(first)
            real = first if isinstance(first, Real) else Real()
            return Real(real.type, absolute_of=real)
        case "ceil" | "floor" | "round":
            return _rounded(meaning, first)
        case "sqrt":
            return _square_root(first)
        case "to_half" | "to_bfloat16" | "to_float":
            return convert.to_real(first, types.REALS[meaning.removeprefix("to_")])
        case "load" | "atomic" | "atomic_max":
            place = access.dereference(m, first, node)
            if meaning != "load" and isinstance(first, Pointer):
                first.buffer.written = True
                if len(args) > 1 and not first.buffer.local and isinstance(values[1], Int):
                    hazards.escape(m, values[1], "stored", args[1].node, first.buffer.name)
            if meaning == "atomic_max":
                extremes.note_maximum(m, values[1:], node)
            if meaning != "load" and isinstance(place, Cell):
                induction.forget(m, place)  # other threads change it too
            return access.read(m, place)
        case "cast" if args:
            return convert.convert(m, first, templates.explicit_type(m, node) or types.AUTO, args[0].node)
        case "checked_cast":
            return _checked_cast(m, first, node)
        case "counter":
            type_ = templates.explicit_type(m, node)
            number = inputs.as_int(m, first)
            return convert.convert(m, number, type_, args[0].node) if args and isinstance(type_, IntType) else number
        case "tuple":
            made = convert.list_of(m, values)
            made.cells = {position: a.cell or made.cells[position] for position, a in enumerate(args)}
            return made
        case "block_group" | "grid_group":
            return groups.group(meaning)
        case "int_vector" | "uint_vector":
            return convert.make_vector(m, args, INT32 if meaning == "int_vector" else UINT32)
        case "get":
            listed = node.callee.arguments[-1] if isinstance(node.callee, ir.Name) else None
            position = m.evaluate(listed[0]) if listed else None
            if isinstance(first, Items) and isinstance(position, Int):
                return lists.item(m, first, position.term)
            return Unknown("", like=first.like if isinstance(first, Unknown) else None)
        case "product" | "sum" if args:
            return folds.fold(m, meaning, args)
        case "accumulate" if args:
            return folds.accumulate(m, args, node)
        case "product_before" | "product_from" if isinstance(first, Int) and isinstance(values[-1], (Sizes, Items)):
            return lists.partial_product(m, meaning, values[-1], first.term)
        case "all_of" | "any_of" | "none_of" if isinstance(first, Reference) and len(args) == 3:
            # One element stands for all.
            holds = inputs.truth(m, m.call(values[2], [Argument(node, access.read(m, first.cell))], node))
            return Int(terms.negate(holds) if meaning == "none_of" else holds, BOOL)
        case "range":
            start, stop = [Int(terms.ZERO, INT32), first, *values[1:2]][-2:]
            return Object(types.AUTO, "", fields={"$start": Cell(start), "$stop": Cell(stop)})
        case "swap" if len(args) == 2 and args[0].cell and args[1].cell:
            m.write(args[0].cell, values[1])
            m.write(args[1].cell, first)
        case "global_id" | "global_size" | "local_id" | "group_id" | "local_size" | "group_count":
            return _work_item(m, meaning, first, node)
        case _ if meaning in integer_functions.MEANINGS:
            return integer_functions.apply(m, meaning, args, node)
        case _:
            return tensors.function(m, meaning, args, node)
    return None


def _rounded(meaning: str, value: Value) -> Value:
    if not isinstance(value, Real):
        return value if isinstance(value, Int) else Real(types.FLOAT)
    if value.ratio is None:
        return Real(types.FLOAT, made_of=("+", (value, terms.const(meaning != "floor"))))
    whole = terms.binary("/", *value.ratio) if meaning == "floor" else terms.ceil_div(*value.ratio)
    return Real(types.FLOAT, (whole, terms.ONE))


def _square_root(value: Value) -> Real:
    """For the side of a square grid, the nearest power of two is a good enough guess."""
    whole = (
        value.term
        if isinstance(value, Int)
        else terms.binary("/", *value.ratio)
        if isinstance(value, Real) and value.ratio
        else None
    )
    if whole is None or whole.varying:
        return Real(value.type if isinstance(value, Real) else types.FLOAT)
    half_the_bits = terms.binary("/", terms.binary("bits", whole, terms.ZERO), terms.const(2))
    return Real(
        types.FLOAT, (terms.estimate(terms.binary("<<", terms.ONE, half_the_bits), 0, UINT32.maximum), terms.ONE)
    )


def _checked_cast(m: Machine, value: Value, node: ir.Call) -> Value:
    type_ = templates.explicit_type(m, node) or INT32
    if isinstance(type_, types.RealType):
        return convert.to_real(value, type_)
    number = inputs.as_int(m, value)
    # Of an unknown type nothing is sure, and neither of a function that is known only by its name.
    known = type_ if isinstance(type_, IntType) else INT32
    by_name = isinstance(node.callee, ir.Name) and m.models.fallback_call(node.callee.parts[-1]) is not None
    m.assume(terms.at_most(number.term, terms.const(known.maximum)), certain=known is type_ and not by_name)
    return Int(number.term, known, number.taints)


def _work_item(m: Machine, meaning: str, axis: Value, node: ir.Call) -> Value:
    if m.launch is None or not isinstance(axis, Int) or axis.term.constant not in (0, 1, 2):
        return Unknown("")
    builtins, name = m.launch.builtins, AXES[axis.term.low]

    def part(builtin: str) -> terms.Term:
        member = ir.Member(node.lo, node.hi, node, name)
        return inputs.as_int(m, access.read(m, access.member(m, builtins[builtin], member))).term

    if meaning in _THREAD_QUERIES:
        return Int(part(_THREAD_QUERIES[meaning]), UINT64)
    # The work size is one extent, however it is split into groups.
    key = (m.launch, name)
    if key not in m.memo.work_items:
        size = m.symbol(f"get_global_size({axis.term.low})", "scalar", 1, terms.HUGE, 1)
        size.usual = 16 * inputs.LARGEST_UNSEEN
        m.memo.work_items[key] = size, terms.below(size)
    return Int(m.memo.work_items[key][meaning == "global_id"], UINT64)
