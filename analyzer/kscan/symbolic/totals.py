"""Tell what a number is by how a kernel uses it: a size, or even a count of all the elements."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from operator import or_

from kscan.symbolic import inputs, terms
from kscan.symbolic.integers import UINT32
from kscan.symbolic.observations import Launch
from kscan.symbolic.state import State
from kscan.symbolic.terms import Symbol, Term


def mark(m: State, launch: Launch) -> None:
    offsets = [use.offset for use in launch.accesses if use.offset and use.offset.varying]
    products = [part for part in set().union(*map(terms.parts, offsets)) if part.op == "*"]
    for product in sorted(products, key=lambda part: (part.mask, part.height)) if m.seen.results else ():
        for stride in product.args if product.varying else ():
            if not stride.varying:
                inputs.take_as_size(m, stride)
    growing = sum(s.mask for s in m.seen.symbols if s.kind in terms.GROWING)
    factors = reduce(or_, (part.mask for part in products if _multiplies_two_sizes(part, growing)), 0)
    for symbol in _counts(m, launch, {offset.mask & growing for offset in offsets}, growing):
        if not symbol.mask & factors:
            symbol.kind = "total"


def _counts(m: State, launch: Launch, indexed_by: set[int], growing: int) -> Iterator[Symbol]:
    """It alone decides how far a buffer is indexed, and has 64 bits; or it alone is shared out among the blocks."""
    shared_out = any(part.op == "/" for part in terms.parts(launch.grid[0]))
    for symbol in m.seen.symbols_in(growing):
        if symbol.kind in ("scalar", "external") and "[" not in symbol.name:
            is_wide = symbol.high > UINT32.maximum and symbol.mask in indexed_by and symbol is not launch.grid[0]
            if is_wide or (shared_out and reduce(or_, (size.mask for size in launch.grid)) & growing == symbol.mask):
                yield symbol


def _multiplies_two_sizes(product: Term, growing: int) -> bool:
    left, right = (side.mask & growing for side in product.args)
    return bool(left and right) and (left | right).bit_count() > 1
