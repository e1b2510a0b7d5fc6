"""Reuse what a host helper did for the same arguments, as each branch of a dispatch calls it again.

A summary is the helper's result and the checks that it made. Only a call that leaves nothing else behind gets one:
it runs no code of the scanned file, launches nothing, and changes none of its arguments.
"""

from __future__ import annotations

from collections.abc import Callable

from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine import convert
from kscan.cpp.machine.cpp_values import Argument, Routine, Scope
from kscan.cpp.machine.frames import Summary
from kscan.cpp.machine.machine import Machine
from kscan.symbolic import hazards
from kscan.symbolic.types import Type
from kscan.symbolic.values import (
    Cell,
    Int,
    Items,
    Object,
    Pack,
    Pointer,
    Real,
    Reference,
    Sizes,
    Tensor,
    Unknown,
    Value,
)

_FEWEST_STEPS = 8  # a shorter call costs less than its key


class _Key:
    """Equal for arguments that a callee cannot tell apart."""

    def __init__(self, m: Machine, routine: Routine, template: list[Cell | Type], args: list[Argument]) -> None:
        self._scanned = m.scanned
        self.is_usable = True
        self.parts: list[object] = [routine.scope.record, m.foreign_depth, m.loop_depth > 0]
        for meaning in template:
            if isinstance(meaning, Cell):
                self._add(meaning.value)
            else:
                self.parts.append(meaning)
        for value in (routine.this, *[argument.value for argument in args]):
            self._add(value)

    def _add(self, value: Value | None, depth: int = 0) -> None:
        parts = self.parts
        if isinstance(value, (Int, Pointer)):
            parts += (value.term, value.type) if isinstance(value, Int) else (value.buffer, value.offset, value.element)
            parts += value.taints
            # The uses of the file's own hazards have to be recorded on each path.
            self.is_usable &= not any(taint.hazard.site.unit is self._scanned for taint in value.taints)
        elif isinstance(value, Tensor):
            parts += value, value.shape.value, value.buffer.element
        elif isinstance(value, Sizes):
            parts += value.shape, value.start, value.stop, value.stride_unit, value.buffer
        elif isinstance(value, Real):
            parts += value.type, value.ratio
        elif isinstance(value, (Object, Items, Pack, Reference)):
            self.is_usable &= depth <= hazards.DEEPEST_CONTENT
            if self.is_usable:
                self._add_members(value, depth + 1)
        else:
            parts.append(None if isinstance(value, Unknown) and not (value.name or value.is_used) else value)

    def _add_members(self, value: Object | Items | Pack | Reference, depth: int) -> None:
        if isinstance(value, (Pack, Reference)):
            for inner in value.values if isinstance(value, Pack) else (value.cell.value,):
                self._add(inner, depth)
            return
        for name, cell in (value.fields if isinstance(value, Object) else value.cells).items():
            self.parts += name, cell.position
            self._add(cell.value, depth)
        if isinstance(value, Items):
            self._add(value.length.value, depth)
            self.parts.append(None if value.cells else value.make)
        else:
            self.parts.append(id(value.unset))  # its copies share the fields that are yet to be read


def _replay(m: Machine, summary: Summary) -> Value:
    m.relied_on += summary.relied_on
    for fact in summary.facts:
        m.path = fact.restated(m.path, fact.condition)
    m.alive = summary.returns
    return convert.copied(summary.result)


def _constant(m: Machine, function: ir.Function, run: Callable[[], Value]) -> Value:
    """A `constexpr` function with no arguments has one value, on the host and in every launch."""
    if function in m.memo.constants:
        return m.memo.constants[function]
    result = run()
    if function.result and function.result.constant and isinstance(result, Int) and not result.taints:
        m.memo.constants[function] = result
    return result


def call(m: Machine, routine: Routine, scope: Scope, args: list[Argument], run: Callable[[], Value]) -> Value:
    """`run` evaluates the call, if no summary stands for it."""
    function = routine.function
    if m.quiet or m.is_whole or scope.unit is m.scanned or not function.name:
        return run()
    if not (args or routine.this or function.template):
        return _constant(m, function, run)
    if m.launch is not None:
        return run()
    known, template = m.memo.summaries.get(function), list(scope.names.values())
    key = None if known is None else _Key(m, routine, template, args)
    summary = known.get(tuple(key.parts)) if known and key and key.is_usable else None
    if summary and all(m.path.decides(condition) is holds for condition, holds in summary.relied_on):
        return _replay(m, summary)
    path, steps, relied, effects = m.path, m.steps, len(m.relied_on), m.effects
    result = run()
    if m.effects != effects or m.steps - steps < _FEWEST_STEPS or not m.path.is_within(path):
        return result
    known = m.memo.summaries.setdefault(function, {})
    makes_a_tensor = any(isinstance(inner, Tensor) for inner in hazards.contents(result))
    if key and key.is_usable and not makes_a_tensor and key.parts == _Key(m, routine, template, args).parts:
        outside = [pair for pair in dict.fromkeys(m.relied_on[relied:]) if path.decides(pair[0]) is pair[1]]
        known[tuple(key.parts)] = Summary(args, convert.copied(result), m.path.since(path), outside, m.alive)
    return result
