"""The functions of `triton.language`, which are also the methods of its tensors."""

from __future__ import annotations

import ast
from functools import reduce

from msgspec.structs import replace

from kscan.python.device import integers, memory
from kscan.python.host import library
from kscan.python.machine import convert, dtypes
from kscan.python.machine.machine import Machine
from kscan.python.machine.values import FLOAT, NONE, Arguments, Dtype, Float, Free, Number, Row, Window, exact
from kscan.python.source.module import dotted
from kscan.symbolic import arithmetic, hazards, terms
from kscan.symbolic.integers import BOOL
from kscan.symbolic.merge import merge
from kscan.symbolic.values import Pointer, Value


def _position(m: Machine, name: str, args: Arguments, node: ast.expr) -> Value | None:
    if name in ("program_id", "num_programs"):
        axis = convert.number(m, args.get(0, "axis") or exact(0)).term
        return Number(terms.pick(axis, tuple(m.programs[name == "program_id"])), origin=m.place(node))
    if name != "arange":
        return None
    start, end = (convert.number(m, args.get(at, key) or exact(0)).term for at, key in enumerate(("start", "end")))
    integers.limit_tile(m, count := terms.sub(end, start))
    lane = terms.below(terms.binary("min", count, terms.const(convert.LARGEST_TILE)))
    return Number(terms.add(start, lane), origin=m.place(node), tile=(count,))


def _memory(m: Machine, name: str, args: Arguments, node: ast.expr) -> Value | None:
    target = args.get(0, "pointer", "base", "ptr") or NONE
    if name in ("load", "store") and isinstance(args.get(1), Row) and not isinstance(target, Number):
        return memory.content(m, memory.touch(m, memory.described(m, target, args.get(1)), None, node), node)
    if name == "load":
        return memory.content(m, memory.touch(m, target, args.get(1, "mask"), node), node)
    if name == "store" or name.startswith("atomic_"):
        address = memory.touch(m, target, None if name == "atomic_cas" else args.get(2, "mask"), node)
        return NONE if name == "store" else memory.content(m, address, node)
    if name.startswith(
        ("buffer_", "global_load", "async_copy_global")
    ):  # Gluon's, with the tile first if they store it
        first = int(name != "buffer_load" and not name.startswith("buffer_atomic"))
        address = memory.pointer(m, args.get(first, "ptr", "pointer") or NONE)
        for offset in memory.offsets(m, args.get(first + 1, "offsets")) if name.startswith("buffer_") else ():
            address = arithmetic.advance(address, offset.as_int())
        mask = args.get(first + 1 + name.startswith("buffer_"), "mask")
        return memory.content(m, memory.touch(m, address, mask, node), node)
    if name.startswith("load_"):  # from shared memory
        return memory.content(m, memory.pointer(m, Free("shared")), node)
    if name == "make_block_ptr":
        return memory.window(m, target, args.get(1, "shape"), args.get(2, "strides"), args.get(3, "offsets"))
    if name.endswith("make_tensor_descriptor"):
        return memory.window(m, target, args.get(1, "shape"), args.get(2, "strides"), None)
    if name == "advance" and isinstance(block := convert.present(m, target), Window):
        return memory.moved(m, block, args.get(1, "offsets"), node)
    return None


def _cast(m: Machine, value: Value, dtype: Value | None, node: ast.expr) -> Value:
    code, value = convert.dtype(m, dtype), convert.present(m, value)
    if isinstance(dtype, Pointer):  # `tl.pointer_type`
        return memory.retyped(memory.pointer(m, value), memory.dtype_of(dtype))
    if code is None or isinstance(value, Pointer):
        return value
    if dtypes.is_real(code) or (isinstance(value, Float) and code.op != "const"):
        return FLOAT
    if isinstance(value, Float):
        value = Number(convert.loaded(m, "a rounded number"), data=True)
        m.seen.external |= value.term.mask
    operand = node
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        position = {"cast": 0, "full": 1}.get(node.func.attr)
        operand = node.args[position] if position is not None and len(node.args) > 1 else node.func.value
    return integers.cast(m, convert.number(m, value), code, m.place(node), m.place(operand))


def _where(m: Machine, condition: Value, a: Value, b: Value) -> Value:
    a, b = convert.present(m, a), convert.present(m, b)
    if isinstance(a, Float) or isinstance(b, Float):
        return FLOAT
    if isinstance(a, Pointer) or isinstance(b, Pointer):
        return merge(convert.truth(m, condition), memory.pointer(m, a), memory.pointer(m, b)) or a
    return integers.select(m, convert.truth(m, condition), convert.number(m, a), convert.number(m, b))


def _reduced(m: Machine, name: str, value: Number, args: Arguments) -> Value:
    if name.startswith("arg"):
        return Number(terms.below(value.tile[-1] if value.tile else m.guess(terms.const(64))))
    if name in ("max", "min"):
        result = replace(value, static=False, tile=())
        return Row((result, _reduced(m, "argmax", value, args))) if "return_indices" in args.keywords else result
    term = value.term
    if value.type is BOOL:  # a count of lanes
        term = terms.below(terms.add(value.tile[-1], terms.ONE) if value.tile else terms.const(2))
    type_ = value.type if value.type.bits == 32 else dtypes.I32
    return replace(value, term=m.guess(term), type=type_, tile=value.tile if name == "cumsum" else ())


def _arithmetic(m: Machine, name: str, args: Arguments, node: ast.expr) -> Value | None:
    given = [convert.present(m, value) for value in args.positional]
    if not given or name not in _OF_INTEGERS:
        return None
    if any(isinstance(value, Float) for value in given) and not name.startswith("arg"):
        return FLOAT
    first = convert.number(m, given[0])
    if name in ("min", "max", "sum", "cumsum", "argmax", "argmin"):
        return _reduced(m, name, first, args)
    if name == "abs":
        return replace(first, term=terms.binary("max", first.term, terms.sub(terms.ZERO, first.term)))
    second = convert.number(m, args.get(1, "y", "div") or exact(1))
    if first.static and second.static and name == "cdiv":
        return exact(terms.ceil_div(first.term, second.term))
    if name == "cdiv":
        rest = replace(second, term=terms.sub(second.term, terms.ONE))
        return integers.operate(m, "/", integers.operate(m, "+", first, rest, node), second, node)
    op = _OF_INTEGERS[name]
    return reduce(lambda a, b: integers.operate(m, op, a, convert.number(m, b), node), given[1:] or [second], first)


_OF_INTEGERS = {"minimum": "min", "maximum": "max", "add": "+", "sub": "-", "mul": "*"} | dict.fromkeys(
    ("min", "max", "sum", "cumsum", "argmax", "argmin", "abs", "cdiv"), ""
)


def unknown(m: Machine, args: Arguments, node: ast.expr) -> Value:
    """Whatever gets a pointer will use it, and may not take a wider number."""
    given = [*args.positional, *args.keywords.values()]
    if any(isinstance(value, Pointer) for value in given):
        numbers = [value.as_int() for value in given if isinstance(value, Number) and not value.static]
        hazards.hand_over(m, numbers, m.span(node), dotted(node))
        for number in numbers:
            hazards.escape(m, number, "call", m.span(node), dotted(node))
    for value in given:
        for inner in value.items if isinstance(value, Row) else (value,):
            if isinstance(inner, Pointer | Window):
                memory.touch(m, inner, None, node)
            elif isinstance(inner, Number):
                integers.pin(inner.taints)
    return FLOAT


def call(m: Machine, name: str, args: Arguments, node: ast.expr) -> Value:
    if result := _position(m, name, args, node) or _memory(m, name, args, node) or _arithmetic(m, name, args, node):
        return result
    first = args.get(0, "input", "value", "x") or NONE
    match name:
        case "to" | "cast":
            return _cast(m, first, args.get(1, "dtype"), node)
        case "zeros" | "full":
            value = exact(0) if name == "zeros" else args.get(1, "value") or exact(0)
            return _cast(m, value, args.get(1 + (name == "full"), "dtype"), node)
        case "zeros_like":
            return replace(first, term=terms.ZERO, taints=()) if isinstance(first, Number) else FLOAT
        case "where":
            return _where(m, args.get(0, "condition") or NONE, args.get(1, "x") or NONE, args.get(2, "y") or NONE)
        case "range" | "static_range":
            return library.range_of(m, args, static=name == "static_range")
        case "static_assert" | "assume":  # `device_assert` is left out of a normal build
            if (condition := convert.truth(m, first)) is not terms.FALSE and name == "static_assert":
                m.assume(condition)
            return NONE
        case "pointer_type":
            return memory.start_of("", convert.dtype(m, first) or convert.dtype(m, Free()) or terms.ZERO)
        case "swizzle2d":
            sizes = [convert.number(m, value) for value in args.positional[:4]]
            return Row(
                tuple(replace(i, term=terms.below(size.term)) for i, size in zip(sizes[:2], sizes[2:], strict=False))
            )
        case "constexpr":
            return first
        case "split":
            return Row((first, first))
    if m.models.is_a("keep_the_values", name):
        return replace(first, tile=()) if isinstance(first, Number) and first.tile and "of" not in name else first
    return unknown(m, args, node)


def dtype_of(value: Value) -> Value:
    """`x.dtype`, and `pointer.dtype.element_ty` alike."""
    if isinstance(value, Pointer):
        return Dtype(memory.dtype_of(value))
    if isinstance(value, Number) and value.type in dtypes.TYPES and not value.data:
        narrow = terms.const(dtypes.TYPES.index(value.type))
        return Dtype(terms.select(value.is_wide, dtypes.CODES["int64"], narrow))
    return Dtype(dtypes.CODES["float32"]) if isinstance(value, Float) else Free()
