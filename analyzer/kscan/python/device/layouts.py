"""What the way a kernel indexes a tensor says of its shape, where the host does not say.

If every part of every offset goes through one of the tensor's strides, there is no axis beyond them: a list of lengths
whose `stride(0)` is passed is not a matrix. If some part goes through none, there is one more. And a row is about as
wide as the stretch of it that the kernel covers.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import reduce

from kscan.python.machine.machine import Machine
from kscan.python.machine.values import Memory
from kscan.symbolic import terms
from kscan.symbolic.observations import Launch
from kscan.symbolic.terms import Symbol, Term

_DEEPEST = 24
_PADDING = terms.const(4)  # a row may hold this many times what one kernel uses, as when q, k and v share it
Addend = tuple[Term, Term | None]  # with the stride among its factors


def addends(term: Term, strides: Mapping[Term, int], seen: set[Term], depth: int = _DEEPEST) -> Iterator[Addend]:
    if term in seen or term is terms.ZERO:
        return
    seen.add(term)
    factors = [factor for factor in terms.factors(term) if factor.op != "const"]
    stride = next((part for part in _products(term) if part in strides), None)
    sums = [f for f in factors if f.op in ("+", "-", "select") and not strides.keys().isdisjoint(terms.parts(f))]
    if stride is None and sums and depth:
        for part in sums[0].args[-2:]:
            yield from addends(part, strides, seen, depth - 1)
    else:
        yield term, stride


def _products(term: Term) -> Iterator[Term]:
    yield term
    for factor in term.args if term.op == "*" else ():
        yield from _products(factor)


def _most(term: Term, done: dict[Term, Term]) -> Term:
    """About the largest value over all lanes and programs."""
    if not term.varying:
        return term
    if term not in done:
        args = [_most(arg, done) for arg in term.args]
        if term.op in ("+", "*", "min", "max", "<<"):
            done[term] = terms.binary(term.op, *args)
        elif term.op == "/" and not term.args[1].varying:
            done[term] = terms.binary("/", *args)
        elif term.op == "estimate":
            done[term] = args[0]
        elif term.op == "select":
            done[term] = terms.binary("max", *args[1:])
        else:
            done[term] = terms.ONE if term.high <= 1 else args[-1 if term.op in ("%", "&") else 0]
    return done[term]


def _is_checked(launch: Launch, rank: Term) -> bool:
    facts = (fact for fact in launch.path.since() if fact.kind != "implied" and fact.condition.mask & rank.mask)
    return any(part.op == "==" and rank in part.args for fact in facts for part in terms.parts(fact.condition))


def _settle_rank(m: Machine, rank: Symbol, strides: Mapping[Term, int], parts: list[Addend]) -> None:
    axes = [strides[stride] for _, stride in parts if stride]
    if axes and min(axes) >= 0:
        is_whole = all(stride or term.op == "const" for term, stride in parts)
        m.ranks[rank] = rank.default = min(max(m.ranks[rank], max(axes) + 1 + (not is_whole)), rank.high)
        rank.usual = rank.default if is_whole else rank.high


def _depth(axis: int) -> int:
    return axis % (2 * terms.MAX_RANK)


def _row_widths(strides: Mapping[Term, int], parts: list[Addend]) -> Iterator[tuple[Term, Term]]:
    """Each stride, with the condition that the kernel covers a fair part of what it steps over."""
    done: dict[Term, Term] = {}
    for outer in dict.fromkeys(stride for _, stride in parts if stride):
        inner = (term for term, stride in parts if stride is None or _depth(strides[stride]) > _depth(strides[outer]))
        covered = reduce(terms.add, (_most(term, done) for term in inner), terms.ONE)
        yield outer, terms.at_most(outer, terms.mul(covered, _PADDING))


def infer(m: Machine, launch: Launch) -> None:
    offsets = defaultdict(list)
    for use in launch.accesses:
        if isinstance(use.buffer, Memory) and use.buffer.shape_seen and use.offset:
            offsets[use.buffer].append(use.offset)
    for buffer, used in offsets.items():
        assert buffer.shape_seen is not None
        strides, seen = m.strides[buffer.shape_seen], set[Term]()
        parts = [addend for offset in used for addend in addends(offset, strides, seen)] if strides else []
        if isinstance(rank := buffer.shape_seen.rank, Symbol) and not _is_checked(launch, rank):
            _settle_rank(m, rank, strides, parts)
        buffer.row_widths = dict(_row_widths(strides, parts))
