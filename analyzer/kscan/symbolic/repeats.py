"""Tell whether a call or a launch would only repeat an earlier one.

Dispatch on a dtype or a flag spells out the same launch many times. Terms are shared, so two launches
are the same if their arguments are the same objects, and so are the facts that bear on those.
"""

from __future__ import annotations

from kscan.symbolic import terms
from kscan.symbolic.observations import Taint
from kscan.symbolic.paths import Path
from kscan.symbolic.terms import Term
from kscan.symbolic.types import RealType, Type
from kscan.symbolic.values import Int, Items, Object, Pack, Pointer, Real, Reference, Tensor, Unknown, Value, shape_of

_DEEPEST_MEMBER = 4


class Fingerprint:
    def __init__(self) -> None:
        self.mask = 0  # of the symbols in the values
        self._parts: list[object] = []

    def add_terms(self, *parts: Term) -> None:
        self._parts += parts
        for part in parts:
            self.mask |= part.mask

    def add_type(self, type_: Type) -> None:
        self._parts.append(type_.bits if isinstance(type_, RealType) else type_)

    def add(self, value: Value | None, depth: int = 0) -> None:
        parts = self._parts
        if isinstance(value, Int):
            self.add_terms(value.term)
            parts.append(value.type)
            self._add_taints(value.taints)
        elif isinstance(value, Real):
            self.add_terms(*value.ratio or ())
        elif isinstance(value, Pointer):
            shape = value.buffer.shape
            self.add_terms(value.offset, shape.numel if shape else terms.ZERO)
            parts += value.element.byte_size(), value.buffer.local, value.ambiguous
            self._add_taints(value.taints)
        elif isinstance(value, Tensor):
            self.add_terms(shape_of(value).numel, *shape_of(value).dims)
            parts.append(value.index_type)
        elif isinstance(value, (Object, Items, Pack, Reference)) and depth < _DEEPEST_MEMBER:
            self._add_members(value, depth + 1)
        else:
            parts.append(None if isinstance(value, Unknown) and not (value.is_used or value.is_input) else value)

    def _add_taints(self, taints: tuple[Taint, ...]) -> None:
        # By position, since a macro's expansions are copies.
        self._parts += [(taint.hazard.site.node.lo, taint.hazard.term) for taint in taints]

    def _add_members(self, value: Object | Items | Pack | Reference, depth: int) -> None:
        if isinstance(value, (Pack, Reference)):
            for inner in value.values if isinstance(value, Pack) else (value.cell.value,):
                self.add(inner, depth)
            return
        for name, cell in (value.fields if isinstance(value, Object) else value.cells).items():
            self._parts.append(name)
            self.add(cell.value, depth)
        if isinstance(value, Items):
            self.add(value.length.value, depth)
        elif value.is_input:
            self._parts.append(id(value.unset))  # its copies share the fields that are yet to be read

    def on(self, path: Path, sizes: int) -> tuple[object, ...]:
        """With the facts that say something of the symbols in the values, or of those in `sizes`."""
        mask = (self.mask | sizes) & ~terms.ESTIMATED
        facts = [fact for fact in path.since() if fact.kind != "fits"]
        for fact in facts:
            mask |= fact.condition.mask if fact.condition.mask & sizes else 0
        return *self._parts, frozenset([fact.condition for fact in facts if fact.condition.mask & mask])
