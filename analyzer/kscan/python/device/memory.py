"""Loads and stores, through pointers, block pointers and tensor descriptors."""

from __future__ import annotations

import ast

from msgspec.structs import replace

from kscan.python.device import integers
from kscan.python.host import sequences
from kscan.python.machine import convert, dtypes
from kscan.python.machine.machine import Machine
from kscan.python.machine.values import FLOAT, NONE, Either, Float, Free, Memory, Number, Row, Window
from kscan.symbolic import arithmetic, hazards, terms
from kscan.symbolic.integers import IntType
from kscan.symbolic.merge import merge, union
from kscan.symbolic.terms import Term
from kscan.symbolic.values import Cell, Int, Pointer, Shape, Value


def start_of(name: str, code: Term, shape: Shape | None = None) -> Pointer:
    element = dtypes.type_of(code)
    return Pointer(Memory(name, element, shape, dtype=code), element)


def pointer(m: Machine, value: Value) -> Pointer:
    match value := convert.present(m, value):
        case Pointer():
            return value
        case Window():
            return value.base
        case Either():
            joined = merge(value.condition, pointer(m, value.then), pointer(m, value.otherwise))
            assert isinstance(joined, Pointer)
            return joined
        case Free():
            cell = value.members.setdefault(Pointer, Cell(None))
            cell.value = cell.value or start_of(value.name, convert.dtype_of(m, convert.tensor(m, value)))
            return pointer(m, cell.value)
    start = pointer(m, Free())
    # What was taken for a number is a pointer plus an offset, which still has to be right.
    return arithmetic.advance(start, value.as_int()) if isinstance(value, Number) else start


def dtype_of(address: Pointer) -> Term:
    assert isinstance(address.buffer, Memory)
    return address.buffer.dtype


def retyped(address: Pointer, code: Term) -> Pointer:
    return replace(address, buffer=replace(address.buffer, dtype=code), element=dtypes.type_of(code))


def numbers(m: Machine, value: Value | None) -> tuple[Number, ...]:
    items = sequences.listed(m, value) if value else ()
    return tuple(convert.number(m, item) for item in (items if items is not None else (value or NONE,)))


def offsets(m: Machine, value: Value | None) -> tuple[Number, ...]:
    """Into a window. They must stay in 32 bits."""
    found = numbers(m, value)
    for offset in found:
        integers.pin(offset.taints)
    return found


def window(m: Machine, base: Value, sizes: Value | None, strides: Value | None, start: Value | None) -> Window:
    return Window(pointer(m, base), numbers(m, sizes), numbers(m, strides), offsets(m, start))


def moved(m: Machine, block: Window, steps: Value | None, node: ast.expr) -> Window:
    pairs = zip(block.offsets, offsets(m, steps), strict=False)
    return replace(block, offsets=tuple(integers.operate(m, "+", integers.at_run_time(a), b, node) for a, b in pairs))


def _corner(m: Machine, block: Window) -> Pointer:
    """A block that starts past the end of an axis touches nothing."""
    address = block.base
    for size, stride, offset in zip(block.sizes, block.strides, block.offsets, strict=False):
        if offset.term is not terms.ZERO:
            m.assume(terms.less(offset.term, size.term), "branch")
        distance = Int(terms.mul(offset.term, stride.term), dtypes.I64, union(offset.taints, stride.taints))
        address = arithmetic.advance(address, distance)
    return address


def _head(node: ast.expr | ast.stmt) -> ast.expr | ast.stmt:
    """Of a call that runs to several lines, only its first argument."""
    return node.args[0] if isinstance(node, ast.Call) and node.args and node.end_lineno != node.lineno else node


def touch(m: Machine, target: Value, mask: Value | None, node: ast.expr | ast.stmt) -> Pointer:
    target = convert.present(m, target)
    address = pointer(m, target)
    if isinstance(target, Float):  # the result of something that is not known
        hazards.hand_over_unseen(m, m.span(_head(node)), "")
    if not m.quiet:
        with m.aside():
            if mask is not None and (mask := convert.present(m, mask)) is not NONE:
                m.assume(convert.truth(m, mask), "branch")
            reached = _corner(m, target) if isinstance(target, Window) else address
            if m.alive:
                hazards.access(m, reached, m.span(_head(node)))
    return address


def _known_dtype(m: Machine, code: Term) -> Term:
    """A check on the host may have settled it."""
    options = (dtypes.CODES[name] for name in ("int32", "int64")) if code.op != "const" else ()
    return next((option for option in options if m.path.decides(terms.equal(code, option))), code)


def content(m: Machine, address: Pointer, node: ast.expr) -> Value:
    """Each load in the source has a value of its own, which is the same on every pass through a loop."""
    code = _known_dtype(m, dtype_of(address))
    if dtypes.is_real(code):
        return FLOAT
    key = (address.buffer, node, *(frame.call for frame in m.frames()))
    if key not in m.loads:
        type_, wide = dtypes.type_of(code), dtypes.is_wide(code)
        narrow = type_ if isinstance(type_, IntType) and type_.bits < 64 else dtypes.I32
        term = convert.loaded(m, f"{address.buffer.name}[i]")
        term.high = term.high if wide is not terms.FALSE else narrow.maximum
        m.loads[key] = Number(term, narrow, wide, origin=m.place(node), data=not isinstance(type_, IntType))
        address.buffer.loads[term] = m.loads[key]
    return m.loads[key]


def described(m: Machine, descriptor: Value, start: Value | None) -> Window:
    """A descriptor that the host made comes as a pointer."""
    block = descriptor if isinstance(descriptor, Window) else Window(pointer(m, descriptor), (), ())
    found = offsets(m, start or Row(()))
    if block.strides:
        return replace(block, offsets=found)
    taints = tuple(replace(taint, covered=False) for offset in found for taint in offset.taints)
    return replace(block, base=replace(block.base, taints=union(block.base.taints, taints)))
