"""An output has the shape of the input, even where no check says so."""

from __future__ import annotations

import re

from kscan.judge.examples.footprint import Footprint
from kscan.solve.point import Point
from kscan.solve.search import Search
from kscan.symbolic import shapes
from kscan.symbolic.terms import Term

_LIKE_THE_INPUT = re.compile(r"(?i)_?(?:grad_?|d)?(?:out(?:put)?|in(?:put)?|result|self|[xyo])_?")


def assumed(footprint: Footprint, search: Search, witness: Point) -> tuple[Point, list[Term]]:
    """For those of which the code reads only the strides: the witness with that shape, and the conditions."""
    alike = [tensor for tensor in footprint.tensors.values() if _LIKE_THE_INPUT.fullmatch(tensor.name)]
    model = next((tensor for tensor in alike if tensor.measured), None)
    conditions: list[Term] = []
    for tensor in alike if model else ():
        if model and not tensor.measured and not tensor.has_its_rank:
            same = shapes.same_shape(model.shape, tensor.shape)
            frozen = model.shape.rank.mask
            if point := search.repairer.repair(witness, [same, *conditions, *search.uniform], -1, frozen, attempts=16):
                witness, conditions = point, [*conditions, same]
    return witness, conditions
