"""From C++ element types to torch's."""

from __future__ import annotations

import re
from typing import NamedTuple

_BY_NAME = {
    "float32": "float|float32_t|fp32",
    "float64": "double",
    "float16": "half|__half|Half|fp16|float16_t|_Float16",
    "bfloat16": "(__)?(nv|hip)_bfloat16|BFloat16|bf16|bfloat16_t",
    "int64": "u?int64_t|size_t|ptrdiff_t|(unsigned |u)?long( long)?( int)?",
    "int32": "u?int32_t|u?int|unsigned( int)?",
    "int16": "u?int16_t|(unsigned |u)?short",
    "int8": "int8_t|(signed )?char",
    "uint8": r"uint8_t|(unsigned |u)char|__nv_fp8\w*|Float8\w*",
    "bool": "bool",
}
_BUILTIN_CODES = {
    "f": "float",
    "d": "double",
    "b": "bool",
    **dict.fromkeys("ca", "char"),
    "h": "uint8_t",
    **dict.fromkeys("st", "short"),
    **dict.fromkeys("ij", "int"),
    **dict.fromkeys("lmxy", "long"),
}


class Element(NamedTuple):
    dtype: str
    lanes: int = 1  # 4 for float4
    fill: str | None = None


def element_named(text: str) -> Element | None:
    name = " ".join(word for word in re.sub(r"\w*::", "", text).split() if word not in ("const", "volatile"))
    for dtype, pattern in _BY_NAME.items():
        if name == dtype or re.fullmatch(pattern, name):
            return Element(dtype)
        if vector := re.fullmatch(f"(?:{pattern})(?P<count>[2348])", name):
            return Element(dtype, int(vector["count"]))
    return None


def buffers_in(object_file: bytes) -> dict[int, Element | None]:
    """What each pointer input points to, from the symbols that kscan_entry.h leaves. None is `void`."""
    symbols = re.findall(rb"_ZN5kscan9buffer_ofILi(\d+)ELm(\d+)E(\w+?)EEvv\0", object_file)
    return {int(index): _element_mangled(code.decode(), int(size)) for index, size, code in symbols}


def _element_mangled(code: str, size: int) -> Element | None:
    if code == "v":
        return None
    if code.startswith("P"):
        return Element("int64", fill="&")
    name, rest = _BUILTIN_CODES.get(code, ""), code.removeprefix("N")
    while part := re.match(r"\d+", rest):
        end = part.end() + int(part.group())
        name, rest = rest[part.end() : end], rest[end:]
    return element_named(name) or opaque(size)


def opaque(size: int) -> Element:
    """Bytes that are a modest, finite number in whatever floating-point type they are read as."""
    if size % 4 == 0:
        return Element("float32", size // 4, "any")
    return Element("bfloat16", size // 2) if size % 2 == 0 else Element("uint8", size)
