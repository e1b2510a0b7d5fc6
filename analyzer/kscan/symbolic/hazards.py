"""Note where a value may wrap, and follow it to where that does harm."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

from kscan.symbolic import terms, types
from kscan.symbolic.integers import IntType
from kscan.symbolic.locations import Location, Span
from kscan.symbolic.observations import Hazard, HazardKind, Taint, Use
from kscan.symbolic.paths import Path
from kscan.symbolic.state import State
from kscan.symbolic.terms import Term
from kscan.symbolic.values import Int, Items, Object, Pack, Pointer, Reference, Value

_MOST_USES = 12
_MOST_ACCESSES = 40
_HALF_BYTES = terms.const(2)


def suspect(
    m: State, kind: HazardKind, site: Location, term: Term, type_: IntType, operands: tuple[Int, ...]
) -> Hazard:
    hazard = Hazard(kind, site, term, type_, m.path, m.activation, operands)
    if not m.quiet:
        if site.unit is m.scanned:
            m.seen.hazards.append(hazard)
        if not term.varying and kind in ("product", "narrowing"):
            # What follows is judged as if this had gone well: a finding is the first thing to go wrong.
            m.path = Path(m.path, terms.at_most(term, terms.const(type_.maximum)), "fits", hazard)
    return hazard


def record(m: State, taints: Iterable[Taint], use: Use) -> None:
    if m.quiet:
        return
    for taint in taints:
        uses = taint.hazard.uses
        if len(uses) < _MOST_USES or (use.kind == "address" and len(uses) < 2 * _MOST_USES):
            uses.append((use, taint))


def scale(m: State, value: Value, node: Span) -> None:
    """A count becomes a real number, as the divisor of a mean does."""
    if isinstance(value, Int) and value.taints and not value.term.varying:
        products = [taint for taint in value.taints if taint.hazard.kind == "product" and taint.covered]
        record(m, products, Use("scale", m.site(node), m.path, m.launch))


def allocate(m: State, sizes: Value, node: Span, count: Term) -> None:
    """These sizes make a tensor of `count` elements."""
    for inner in contents(sizes):
        if isinstance(inner, Int) and inner.taints:
            record(m, inner.taints, Use("length", m.site(node), m.path, m.launch, offset=terms.mul(count, _HALF_BYTES)))


def access(m: State, pointer: Pointer, node: Span) -> None:
    """A pointer is read or written through, or handed to code that will."""
    buffer, launch = pointer.buffer, m.launch
    sizing = launch is not None and len(launch.accesses) < _MOST_ACCESSES
    if pointer.taints or sizing:
        use = Use(
            "address",
            m.site(node),
            m.path,
            launch,
            buffer.name,
            buffer,
            pointer.offset,
            types.element_size(buffer.element),
        )
        record(m, pointer.taints, use)
        if launch and sizing and not m.quiet and not buffer.local:
            launch.accesses.append(use)


def contents(value: Value | None, depth: int = 0) -> list[Value]:
    """A value, and the values inside it."""
    if value is None or depth > 3:
        return []
    found = [value]
    if isinstance(value, (Object, Items)):
        for cell in (value.fields if isinstance(value, Object) else value.cells).values():
            found += contents(cell.value, depth + 1)
    elif isinstance(value, Pack):
        for inner in value.values:
            found += contents(inner, depth + 1)
    elif isinstance(value, Reference):
        found += contents(value.cell.value, depth + 1)
    return found


def escape(
    m: State, value: Value, kind: Literal["length", "launch", "argument", "stored", "call"], node: Span, name: str
) -> None:
    """A value leaves the code that is evaluated."""
    for inner in contents(value):
        if isinstance(inner, Pointer):
            access(m, inner, node)
        elif isinstance(inner, Int) and inner.taints:
            record(m, inner.taints, Use(kind, m.site(node), m.path, m.launch, name))
