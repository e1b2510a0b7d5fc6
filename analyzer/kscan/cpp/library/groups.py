"""Cooperative groups: a thread's place in its block and grid, under other names."""

from __future__ import annotations

from kscan.cpp.machine.cpp_types import LibraryType
from kscan.symbolic import terms
from kscan.symbolic.integers import UINT32, UINT64
from kscan.symbolic.observations import Launch
from kscan.symbolic.terms import Term
from kscan.symbolic.types import Type
from kscan.symbolic.values import Int, Object, Value

_BLOCK, _GRID = LibraryType("block_group"), LibraryType("grid_group")
_BUILTINS: dict[tuple[Type, str], str] = {
    (_BLOCK, "group_index"): "blockIdx",
    (_BLOCK, "thread_index"): "threadIdx",
    (_BLOCK, "group_dim"): "blockDim",
    (_BLOCK, "dim_threads"): "blockDim",
    (_GRID, "block_index"): "blockIdx",
    (_GRID, "group_dim"): "gridDim",
    (_GRID, "dim_blocks"): "gridDim",
}


def group(meaning: str) -> Object:
    return Object(LibraryType(meaning), "")


def _axes(launch: Launch, builtin: str) -> list[Term]:
    triple = launch.builtins[builtin]
    assert isinstance(triple, Object)
    return [cell.value.term for cell in triple.fields.values() if isinstance(cell.value, Int)]


def _flat(launch: Launch, index: str, shape: str) -> tuple[Term, Term]:
    """A position with x fastest, and the number of positions."""
    position, count = terms.ZERO, terms.ONE
    for number, size in zip(_axes(launch, index), _axes(launch, shape), strict=True):
        position, count = terms.add(position, terms.mul(number, count)), terms.mul(count, size)
    return position, count


def method(launch: Launch, owner: Value, name: str) -> Value | None:
    """None if this is no group, or the method says nothing of positions."""
    if not isinstance(owner, Object) or owner.type not in (_BLOCK, _GRID):
        return None
    if builtin := _BUILTINS.get((owner.type, name)):
        return launch.builtins[builtin]
    (rank, size), type_ = _flat(launch, "threadIdx", "blockDim"), UINT32
    answers = {}
    if owner.type == _GRID:
        block, blocks = _flat(launch, "blockIdx", "gridDim")
        rank, size, type_ = terms.add(terms.mul(block, size), rank), terms.mul(blocks, size), UINT64
        answers = {"block_rank": block, "num_blocks": blocks}
    answers |= {"thread_rank": rank, "size": size, "num_threads": size}
    return Int(answers[name], type_) if name in answers else None
