"""Cooperative groups: a thread's place in its block and grid, under other names."""

from __future__ import annotations

from kscan.cpp.machine.cpp_types import LibraryType
from kscan.cpp.machine.machine import Machine
from kscan.symbolic import terms
from kscan.symbolic.integers import UINT32, UINT64
from kscan.symbolic.observations import Launch
from kscan.symbolic.terms import Term
from kscan.symbolic.values import Int, Object, Value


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


def method(m: Machine, launch: Launch, owner: Value, name: str) -> Value | None:
    """None if this is no group, or the method says nothing of positions."""
    if not isinstance(owner, Object) or not isinstance(owner.type, LibraryType):
        return None
    meaning = m.tables.groups.get(owner.type.kind, {}).get(name)
    if meaning is None or meaning in launch.builtins:
        return launch.builtins.get(meaning or "")
    (rank, size), type_ = _flat(launch, "threadIdx", "blockDim"), UINT32
    answers = {}
    if owner.type.kind == "grid_group":
        block, blocks = _flat(launch, "blockIdx", "gridDim")
        rank, size = terms.add(terms.mul(block, size), rank), terms.mul(blocks, size)
        type_ = UINT32 if m.index.platform == "rocm" else UINT64
        answers = {"block_rank": block, "blocks": blocks}
    answers |= {"thread_rank": rank, "threads": size}
    return Int(answers[meaning], type_) if meaning in answers else None
