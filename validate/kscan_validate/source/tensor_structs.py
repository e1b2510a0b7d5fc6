"""Spell out a library's tensor struct as the fields that describe a contiguous tensor."""

from __future__ import annotations

import math
import re
from functools import cache
from pathlib import Path

import msgspec
from msgspec.structs import replace

from kscan.trace import Argument
from kscan_validate.source.dtypes import element_named
from kscan_validate.source.plan import ITEM_BYTES


class Layout(msgspec.Struct, frozen=True):
    data: str
    sizes: str
    strides: str
    dtype: str
    rank: int
    dtypes: dict[str, str]


@cache
def _layouts() -> dict[str, Layout]:
    return msgspec.toml.decode(Path(__file__).with_suffix(".toml").read_bytes(), type=dict[str, Layout])


def layout_of(declared: str) -> Layout | None:
    return next((_layouts()[word] for word in re.findall(r"\w+", declared) if word in _layouts()), None)


def as_struct(tensor: Argument, layout: Layout) -> tuple[Argument, str]:
    """The struct, and the library's name for its dtype. Tensors among its members get its type."""
    element = element_named(tensor.element)
    dtype = element.dtype if element and element.dtype in layout.dtypes else next(iter(layout.dtypes))
    sizes = (*(tensor.shape or ()), *[1] * layout.rank)[: layout.rank]
    strides = [ITEM_BYTES[dtype] * math.prod(sizes[:axis]) for axis in range(layout.rank)]

    def array(name: str, values: tuple[int, ...] | list[int]) -> Argument:
        items = (Argument(name=str(i), type="int64_t", kind="integer", value=value) for i, value in enumerate(values))
        return Argument(name=name, type="", kind="array", members=tuple(items))

    def typed(member: Argument) -> Argument:
        inner = tuple(map(typed, member.members))
        return replace(member, type=tensor.type) if member.kind == "tensor" else replace(member, members=inner)

    data = replace(tensor, name=layout.data, type="void*", kind="pointer", element=dtype, members=())
    fields = (data, array(layout.sizes, sizes), array(layout.strides, strides), *map(typed, tensor.members))
    return Argument(name=tensor.name, type="", kind="struct", members=fields), layout.dtypes[dtype]
