"""Which sizes of a function's arguments go together, from how they differ between its recorded calls."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from kscan_validate.operator.cases import INTEGER, Case, Slot


def with_ties(cases: Sequence[Case]) -> Iterator[Case]:
    """In one call two sizes are often equal by chance. They seldom change together by chance."""
    for case in cases:
        alike = [other.sizes() for other in cases if _form(other) == _form(case)]
        by_values: dict[tuple[int, ...], list[Slot]] = defaultdict(list)
        for slot in case.sizes():
            by_values[tuple(sizes[slot] for sizes in alike)].append(slot)
        varying = {values: slots for values, slots in by_values.items() if len(set(values)) > 1}
        surplus = []
        for values, slots in by_values.items():
            shorter = tuple(value - 1 for value in values)
            is_telling = shorter in varying or (len(by_values.get(shorter, ())) > 1 and min(shorter) > 4)
            if is_telling and len(slots) == 1 and slots[0][0] != INTEGER:
                surplus += slots
                varying[shorter] = [*varying.get(shorter, by_values[shorter]), *slots]
                varying.pop(values, None)
        inputs = (replace(x, surplus=tuple(dim for name, dim in surplus if name == x.name)) for x in case.inputs)
        ties = (tuple(slots) for slots in varying.values() if len({owner for owner, _ in slots}) == len(slots) > 1)
        yield replace(case, inputs=tuple(inputs), ties=tuple(ties))


def _form(case: Case) -> object:
    return tuple(case.sizes())
