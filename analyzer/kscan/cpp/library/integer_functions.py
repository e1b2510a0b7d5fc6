"""The meanings of library functions that compute one integer from others."""

from __future__ import annotations

from collections.abc import Callable

from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine import convert
from kscan.cpp.machine.cpp_values import Argument
from kscan.cpp.machine.machine import Machine
from kscan.cpp.objects import operators
from kscan.cpp.resolve import templates
from kscan.symbolic import arithmetic, inputs, shapes, terms
from kscan.symbolic.integers import INT32, INT64, IntType, common_type
from kscan.symbolic.merge import guessed
from kscan.symbolic.terms import Term
from kscan.symbolic.values import Int, Real, Tensor, Value

_TORCH_BLOCK = terms.const(1024)
_OF_TWO: dict[str, Callable[[Term, Term], Term]] = {
    "ceil_div": terms.ceil_div,
    "round_up": lambda a, b: terms.mul(terms.ceil_div(a, b), b),
    "round_down": lambda a, b: terms.mul(terms.binary("/", a, b), b),
}
_OTHERS = "bit_count block_count clamp leading_zeros multiply24 multiply_add24 power_of_two wrap_dim"
MEANINGS = frozenset((*_OF_TWO, *_OTHERS.split()))


def apply(m: Machine, meaning: str, args: list[Argument], node: ir.Call) -> Value | None:
    if not args or isinstance(args[0].value, (Real, Tensor)):
        return None
    numbers = [inputs.as_int(m, argument.value) for argument in args]
    explicit = _template_argument(m, node)
    if isinstance(explicit, IntType):
        numbers[0] = inputs.as_int(m, convert.convert(m, numbers[0], explicit, args[0].node))
    elif isinstance(explicit, Int):  # `round_up<128>(n)`
        numbers.append(explicit)
    a, taints = numbers[0], arithmetic.uncovered(numbers[0].taints)
    match meaning, numbers[1:]:
        case (("ceil_div" | "round_up" | "round_down"), [b]):
            return Int(_OF_TWO[meaning](a.term, b.term), common_type(a.type, b.type), taints)
        case "clamp", [low, high]:
            term = terms.binary("min", terms.binary("max", a.term, low.term), high.term)
            return Int(term, common_type(a.type, low.type), taints)
        case "multiply24", [b]:
            return operators.operate(m, "*", a, b, node)
        case "multiply_add24", [b, c]:
            return operators.operate(m, "+", operators.operate(m, "*", a, b, node), c, node)
        case "wrap_dim", [rank, *_]:
            m.assume(terms.less(a.term, rank.term), "implied")
            return Int(shapes.wrapped_axis(a.term, rank.term), INT64)
        case "block_count", rest:
            return _block_count(m, a, rest[0].term if rest else _TORCH_BLOCK, node)
        case "power_of_two", []:
            return Int(terms.power_of_two_above(a.term), a.type, taints)
        case "leading_zeros", []:
            return Int(terms.sub(terms.const(32), terms.binary("bits", a.term, terms.ZERO)), INT32, taints)
        case "bit_count", _:
            return Int(terms.estimate(terms.ONE, 0, 64), INT32)
    return guessed(Int(a.term, a.type, taints))  # it is not the function that the model describes


def _template_argument(m: Machine, node: ir.Call) -> object:
    listed = node.callee.arguments[-1] if isinstance(node.callee, ir.Name) else None
    return templates.template_argument(m, listed[0]) if listed else None


def _block_count(m: Machine, count: Int, threads: Term, node: ir.Call) -> Int:
    """As torch's `GET_BLOCKS`, which works in 64 bits and refuses a grid that does not fit an `int`."""
    blocks = terms.ceil_div(count.term, threads)
    is_torchs = isinstance(node.callee, ir.Name) and m.models.meaning(node.callee.parts) is not None
    m.assume(terms.at_most(blocks, terms.const(INT32.maximum)), certain=is_torchs)
    result = Int(blocks, INT32, arithmetic.uncovered(count.taints))
    return result if is_torchs else guessed(result)
