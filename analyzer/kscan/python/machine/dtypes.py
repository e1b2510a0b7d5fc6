"""The dtypes of torch and Triton. A dtype is a term, so that code can choose one by a size, or check one."""

from __future__ import annotations

from kscan.symbolic import terms, types
from kscan.symbolic.integers import BOOL, IntType
from kscan.symbolic.terms import Term
from kscan.symbolic.types import Type

I32, U32 = IntType("tl.int32", 32, True), IntType("tl.uint32", 32, False)
I64, U64 = IntType("tl.int64", 64, True), IntType("tl.uint64", 64, False)
_FP8 = types.REALS["fp8"]
# In this order: one that nothing names is the first, and the wide integers are the last.
_DTYPES: dict[tuple[str, ...], Type] = {
    ("int32", "int"): I32,
    ("float16", "half"): types.HALF,
    ("bfloat16",): types.BFLOAT16,
    ("float32", "float"): types.FLOAT,
    ("float64", "double"): types.DOUBLE,
    ("float8_e4m3fn", "float8e4nv"): _FP8,
    ("float8_e4m3fnuz", "float8e4b8"): _FP8,
    ("float8_e5m2", "float8e5"): _FP8,
    ("bool", "int1"): BOOL,
    ("int8", "char"): IntType("tl.int8", 8, True),
    ("uint8", "byte"): IntType("tl.uint8", 8, False),
    ("int16", "short"): IntType("tl.int16", 16, True),
    ("uint16",): IntType("tl.uint16", 16, False),
    ("uint32",): U32,
    ("int64", "long"): I64,
    ("uint64",): U64,
}
TYPES = list(_DTYPES.values())
NAMES = [names[0] for names in _DTYPES]  # torch's
CODES = {name: terms.const(code) for code, names in enumerate(_DTYPES) for name in names}


def type_of(code: Term) -> Type:
    return types.AUTO if code.constant is None else TYPES[code.low]


def is_wide(code: Term) -> Term:
    if code.op == "select":
        return terms.select(code.args[0], is_wide(code.args[1]), is_wide(code.args[2]))
    return terms.at_most(CODES["int64"], code)


def is_real(code: Term) -> bool:
    return CODES["float16"].low <= code.low and code.high < CODES["bool"].low
