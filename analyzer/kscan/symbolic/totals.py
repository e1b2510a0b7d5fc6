"""Tell an argument that counts all the elements from one that is the length of an axis, by how a kernel uses it."""

from __future__ import annotations

from kscan.symbolic import terms
from kscan.symbolic.integers import UINT32
from kscan.symbolic.observations import Launch
from kscan.symbolic.state import State


def mark(m: State, launch: Launch) -> None:
    """A 64-bit count alone decides how far some buffer is indexed, and no offset multiplies it by another size."""
    offsets = [use.offset for use in launch.accesses if use.offset and use.offset.varying]
    growing = sum(s.mask for s in m.seen.symbols if s.kind in terms.GROWING)
    alone = {offset.mask & growing for offset in offsets}
    wide = (s for s in m.seen.symbols_in(growing) if s.kind in ("scalar", "external") and s.high > UINT32.maximum)
    counts = [symbol for symbol in wide if symbol.mask in alone and "[" not in symbol.name]
    if not counts:
        return
    factors = 0
    for part in set().union(*map(terms.parts, offsets)):
        if part.op == "*" and _multiplies_two_sizes(part, growing):
            factors |= part.mask
    for symbol in counts:
        if not symbol.mask & factors:
            symbol.kind = "total"


def _multiplies_two_sizes(product: terms.Term, growing: int) -> bool:
    left, right = (side.mask & growing for side in product.args)
    return bool(left and right) and (left | right).bit_count() > 1
