"""Tensors of one call mostly agree, though few hosts check it.

They surely do along an axis that the code reads from only one of them, or under one name. Where it reads both, equal
sizes are still the best guess: they meet any tie that the code leaves unsaid.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import chain
from operator import or_
from typing import NamedTuple

from kscan.judge.examples.axes import Names, equations, is_a_parameter, named_axis, symbol_behind
from kscan.judge.examples.footprint import Footprint, Tensor
from kscan.solve.point import Point
from kscan.solve.repair import Repairer
from kscan.symbolic import terms
from kscan.symbolic.terms import GROWING, Symbol, Term

_ROLE = re.compile(r"^_?(grad|d|new|(in|out)(put)?_)_?|_?(grad|real|imag|tensor|ptr)$|^_|_$")
_INPUT_OR_OUTPUT = re.compile(r"out(put)?|in(put)?|result|self|[xyo]")
_PER_ROW = re.compile(r"(?i)(^|_)(ids?|labels?|targets?|positions?|lens|lengths|mask)(_|$)")
_OUTPUT = re.compile(r"(?i)(^|_)(out|output|result|dst)(_|$)")


def _stem(tensor: Tensor) -> str:
    """The same for a tensor and its gradient, and for an input and its output."""
    stem = _ROLE.sub("", tensor.name.lower()) or tensor.name
    return "" if _INPUT_OR_OUTPUT.fullmatch(stem) else stem


def _may_match(model: Tensor, tensor: Tensor) -> bool:
    return len(tensor.dims) == len(model.dims) or (not tensor.has_its_rank and len(tensor.dims) < len(model.dims))


def _models(tensors: list[Tensor]) -> Iterator[tuple[Tensor, Tensor]]:
    """Each tensor, after the one that it most likely resembles among those of which more is read."""
    for number, tensor in enumerate(tensors):
        earlier = [other for other in tensors[:number] if other.measured and _may_match(other, tensor)]
        namesakes = [other for other in earlier if _stem(other) == _stem(tensor)]
        # The axes of matrices and of a model's parameters say too little by their place.
        batched = [other for other in earlier if len(other.dims) > 2 and not is_a_parameter(other.name)]
        if len(tensor.dims) > 2 and not is_a_parameter(tensor.name):
            namesakes += batched
        if namesakes and not tensor.is_flat:
            yield namesakes[0], tensor


def classes(conditions: Sequence[Term], point: Point) -> dict[Symbol, list[Symbol]]:
    """For each size that the conditions make equal to others, all of them."""
    found: dict[Symbol, list[Symbol]] = {}
    for equation in (condition for condition in conditions if condition.op == "=="):
        a, b = (symbol_behind(side, point) for side in equation.args)
        if a and b and a.kind in GROWING and b.kind in GROWING and b not in found.get(a, ()) and a is not b:
            merged = [*found.get(a, [a]), *found.get(b, [b])]
            found |= dict.fromkeys(merged, merged)
    return found


class Likeness(NamedTuple):
    point: Point  # a small input that meets all of them
    sure: list[Term]
    guessed: list[Term]


def _equations(
    footprint: Footprint, model: Tensor, tensor: Tensor, names: Names, checked: int
) -> Iterator[tuple[Term, bool]]:
    """Each with whether it is sure."""
    rank = len(model.dims)
    pairs = [(a, b) for a, b in zip(tensor.shape.dims, model.dims, strict=False) if isinstance(a, Symbol)]
    if not tensor.has_its_rank and any(dim.mask & footprint.at_work & ~footprint.measured for dim in tensor.dims):
        yield terms.equal(tensor.shape.rank, terms.const(rank)), True  # its strides depend on that
        yield terms.equal(model.shape.rank, terms.const(rank)), True
        read = footprint.read | sum(dim.mask for dim, _ in pairs)
    else:
        read = footprint.read
    for axis, (ours, theirs) in enumerate(pairs):
        is_read = ours.mask & read and (theirs.mask & footprint.read or read != footprint.read)
        if not is_read or (axis == rank - 1 and ours in tensor.dims and not ours.mask & footprint.at_work):
            continue
        is_own = ours.mask & checked or (ours in tensor.measured and theirs in model.measured)
        if not is_own or not {*names.get(ours, ())}.isdisjoint(names.get(theirs, ())):
            yield terms.equal(theirs, ours), True
        elif not ours.mask & checked and len({named_axis(ours, names), named_axis(theirs, names)} - {None}) < 2:
            yield terms.equal(theirs, ours), False


def _of_companions(tensors: list[Tensor], names: Names, checked: int) -> Iterator[Term]:
    """An output, labels and the like have an entry for each row of a matrix, or each token of each sequence."""
    matrices = (t for t in tensors if len(t.dims) == 2 and t.measured and not is_a_parameter(t.name))
    model = next((t for t in matrices if not _PER_ROW.search(t.name) and not _OUTPUT.search(t.name)), None)
    for tensor in tensors:
        if model is None or tensor.shape.numel.mask & checked:
            continue
        if tensor.is_flat and _PER_ROW.search(tensor.name):
            yield terms.equal(model.dims[0], tensor.shape.numel)
        elif _PER_ROW.search(tensor.name) or (len(tensor.dims) == 2 and _OUTPUT.search(tensor.name)):
            for axis, (ours, theirs) in enumerate(zip(tensor.dims, model.dims, strict=False)):
                kind = named_axis(theirs, names)
                if ours in tensor.measured and (not axis or (kind and kind.grows)):
                    yield terms.equal(theirs, ours)


def assumed(footprint: Footprint, checks: Sequence[Term], names: Names, small: Point) -> Likeness:
    """As far as the checks allow."""
    sides = (side for equation in equations(checks) for side in equation.args)
    checked = reduce(or_, (size.mask for side in sides if (size := symbol_behind(side, small))), 0)
    tensors = sorted(footprint.tensors.values(), key=lambda t: -sum(bool(d.mask & footprint.measured) for d in t.dims))
    repairer, kept = Repairer(footprint.seen, extreme=True), dict[Term, bool]()
    ranks = sum(tensor.shape.rank.mask for tensor in tensors if tensor.has_its_rank)
    pairs = (_equations(footprint, model, tensor, names, checked) for model, tensor in _models(tensors))
    companions = ((equation, False) for equation in _of_companions(tensors, names, checked))
    for equation, is_sure in chain(*pairs, companions):
        point = small if small.value(equation) else repairer.repair(small, [equation, *kept, *checks], -1, ranks, 8)
        if point and equation.mask:
            small, kept[equation] = point, is_sure or kept.get(equation, False)
    return Likeness(small, [e for e in kept if kept[e]], [e for e in kept if not kept[e]])
