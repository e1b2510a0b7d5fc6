"""Note where a value may wrap, and follow it to where that does harm."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from functools import reduce
from typing import Literal

from kscan.symbolic import terms, types
from kscan.symbolic.integers import INT32, IntType
from kscan.symbolic.locations import Location, Span
from kscan.symbolic.observations import Hazard, HazardKind, Taint, Use
from kscan.symbolic.paths import Path
from kscan.symbolic.state import State
from kscan.symbolic.terms import Term
from kscan.symbolic.values import Int, Items, Object, Pack, Pointer, Reference, Value

DEEPEST_CONTENT = 3
_HOLDERS = frozenset({Object, Items, Pack, Reference})
_MOST_ACCESSES = 40
_HALF_BYTES = terms.const(2)


def suspect(
    m: State, kind: HazardKind, site: Location, term: Term, type_: IntType, operands: tuple[Int, ...]
) -> Hazard:
    hazard = Hazard(kind, site, term, type_, m.path, m.activation, operands)
    if not m.quiet:
        _keep(m, hazard)
        if not term.varying and kind in ("product", "narrowing"):
            # What follows is judged as if this had gone well: a finding is the first thing to go wrong.
            m.path = Path(m.path, terms.at_most(term, terms.const(type_.maximum)), "fits", hazard)
    return hazard


def operation(
    m: State,
    node: Span,
    value: Int,
    operands: tuple[Int, ...],
    kind: HazardKind = "operation",
    site: Location | None = None,
) -> Int:
    """Enter a value in the ledger that is no suspect. It carries on the operations that it is made of."""
    if m.quiet or not (m.in_scanned_file or (m.launch is not None and m.launch.audited)):
        return value
    hazard = Hazard(kind, site or m.site(node), value.term, value.type, m.path, m.activation, operands, minor=True)
    hazard.source = m.site(node) if kind == "narrowing" else None
    _keep(m, hazard)
    return Int(value.term, value.type, carried_on(hazard, value.taints), value.declared)


def _keep(m: State, hazard: Hazard) -> None:
    if hazard.site.unit is m.scanned or m.is_whole:
        m.seen.hazards.append(hazard)
    elif m.launch is not None and m.launch.audited:
        m.launch.hazards.append(hazard)


def carried_on(hazard: Hazard, taints: tuple[Taint, ...], inner: Container[Hazard] = ()) -> tuple[Taint, ...]:
    """The taints of a result, in which the hazard takes the place of minor ones and of `inner`."""
    kept = []
    for taint in taints:
        if taint.hazard.minor or taint.hazard in inner:
            taint.hazard.consumers.append((hazard, taint.covered))
        else:
            kept.append(taint)
    return (*kept, Taint(hazard))


def suspects(taints: tuple[Taint, ...]) -> list[Taint]:
    return [taint for taint in taints if not taint.hazard.minor]


def meet_64_bits(number: Int) -> None:
    """The author expects the number to pass 32 bits."""
    for taint in number.taints if number.type.bits == 32 else ():
        taint.hazard.meets_64_bits |= taint.covered


def record(m: State, taints: Iterable[Taint], use: Use) -> None:
    if not m.quiet:
        for taint in taints:
            taint.hazard.uses.append((use, taint))


def read(m: State, taints: Iterable[Taint]) -> None:
    if not m.quiet:
        for taint in taints:
            taint.hazard.reads.append(m.path)


def hand_over(m: State, numbers: Iterable[Int], node: Span, name: str) -> None:
    """Device code that is not read gets a buffer and these integers, which it may well multiply."""
    narrow = [number for number in numbers if number.type.bits != 64 and number.term.high > 1]
    product = reduce(terms.mul, (number.term for number in narrow), terms.ONE)
    if len(narrow) > 1 and product.high > INT32.maximum and not m.quiet:
        _handed_over(m, node, name, product, tuple(narrow))


def hand_over_unseen(m: State, node: Span, name: str) -> None:
    """Code that is not read makes an offset, as a library does that adds up device data, in some type."""
    _handed_over(m, node, name, terms.estimate(terms.ZERO), ())


def _handed_over(m: State, node: Span, name: str, term: Term, operands: tuple[Int, ...]) -> None:
    hazard = suspect(m, "handover", m.site(node), term, INT32, operands)
    record(m, [Taint(hazard, False)], Use("call", hazard.site, m.path, m.launch, name))


def scale(m: State, value: Value, node: Span) -> None:
    """A count becomes a real number, as the divisor of a mean does."""
    if isinstance(value, Int) and value.taints:
        read(m, value.taints)
        if not value.term.varying:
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
    is_first = launch is not None and not buffer.local and buffer not in launch.first_accesses
    if pointer.taints or sizing or is_first:
        use = Use(
            "address",
            m.site(node),
            m.path,
            launch,
            buffer.name,
            buffer,
            pointer.offset,
            types.element_size(buffer.element),
            not pointer.ambiguous,
            pointer.element.byte_size(),
        )
        record(m, pointer.taints, use)
        if launch and sizing and not m.quiet and not buffer.local:
            launch.accesses.append(use)
        if launch and is_first and not m.quiet:
            launch.first_accesses[buffer] = use


def contents(value: Value | None, depth: int = 0) -> list[Value]:
    """A value, and the values inside it."""
    if value is None:
        return []
    found = [value]
    for inner in _members(value) if depth < DEEPEST_CONTENT and type(value) in _HOLDERS else ():
        if type(inner) in _HOLDERS:
            found += contents(inner, depth + 1)
        elif inner is not None:
            found.append(inner)
    return found


def _members(value: Value) -> Sequence[Value | None]:
    if isinstance(value, (Object, Items)):
        return [cell.value for cell in (value.fields if isinstance(value, Object) else value.cells).values()]
    return value.values if isinstance(value, Pack) else [value.cell.value] if isinstance(value, Reference) else []


def escape(
    m: State, value: Value, kind: Literal["length", "launch", "argument", "stored", "call"], node: Span, name: str
) -> None:
    """A value leaves the code that is evaluated."""
    for inner in contents(value):
        if isinstance(inner, Pointer):
            access(m, inner, node)
        elif isinstance(inner, Int) and inner.taints:
            record(m, inner.taints, Use(kind, m.site(node), m.path, m.launch, name))
