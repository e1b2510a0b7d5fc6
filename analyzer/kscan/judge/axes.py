"""What each size of an input stands for, and how large it is in practice.

This goes by the names that the code gives a size, or else by its place in a tensor. It only chooses among valid
examples and orders the report, so a wrong guess costs no finding.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from kscan.solve.point import Point
from kscan.symbolic.observations import Observations
from kscan.symbolic.terms import Symbol, Term


class Axis(NamedTuple):
    least: int
    typical: int
    large: int  # still an everyday value
    largest: int  # that anyone runs
    grows: bool = False  # with the data, where the others are fixed by the model


ELEMENTS = Axis(1, 1 << 10, 1 << 33, 1 << 36, grows=True)
ROWS = Axis(1, 1 << 10, 1 << 22, 1 << 27, grows=True)
BATCH = Axis(1, 8, 1 << 12, 1 << 18, grows=True)
SEQUENCE = Axis(64, 1 << 12, 1 << 17, 1 << 20, grows=True)
WIDTH = Axis(64, 1 << 12, 1 << 14, 7 << 13)
VOCABULARY = Axis(1000, 1 << 17, 1 << 18, 1 << 19)
CLASSES = Axis(16, 1000, 1 << 17, 1 << 19)
CHANNELS = Axis(4, 256, 1 << 11, 1 << 13)
HEADS = Axis(2, 32, 128, 256)
HEAD_SIZE = Axis(64, 128, 256, 512)
SIDE = Axis(16, 256, 1 << 11, 1 << 13)
DEPTH = Axis(8, 64, 256, 1 << 10)
WINDOW = Axis(1, 1, 16, 64)  # kernel sizes, strides, padding and the like
UNKNOWN = Axis(1, 64, 1 << 12, 1 << 16)

_BY_NAME = (
    (
        r"pad|dilat|kernel|filter|pool|stride_?[hwdtxy]$|^[kdp][hwtd]$|group|radius|top_?k|ratio|factor|step$|level|^axis",
        WINDOW,
    ),
    (r"head_?(dim|size)|d_?head|size_per_head|dim_per_head|^hd$|rot\w*dim", HEAD_SIZE),
    (r"head|expert", HEADS),
    (r"vocab", VOCABULARY),
    (r"class", CLASSES),
    (r"each|sampled|per_(voxel|bin|pixel)", UNKNOWN),
    (r"^[hw]_", SIDE),
    (r"row_?(size|len|stride)|per_?row|^ld[a-z]?$", WIDTH),
    (r"numel|elem|total|^nthreads$|nnz|^(count|size|num)$", ELEMENTS),
    (r"seq|^(\w+_)?len(gth)?$|time|frame|^[lts]$", SEQUENCE),
    (r"token|row|point|pts|edge|node|vert|face|box|roi|ray|quer|indices|outer|^m$|^griddim", ROWS),
    (r"batch|^(b|bs|bsz|mb)$|^input_size\[0", BATCH),
    (r"chan|plane|^(\w+_)?c$|^input_size\[1", CHANNELS),
    (r"hidden|col|feat|embed|inner|model|normalized|dim$|^[dk]$", WIDTH),
    (r"height|width|^(\w+_|[io]|[io]size)?[hw]$|^(in|out)put_size\[", SIDE),
    (r"depth|_[xyz]$", DEPTH),
)
# Tensors whose last axis is short, whatever the code calls it.
_LAST_BY_TENSOR = (
    (r"box|roi", Axis(4, 4, 8, 16)),
    (r"point|xyz|pts$|vert|coor|face|normal(s|$)", Axis(3, 3, 16, 256)),
    (r"idx|ind(ex|ic)|^ids|offset|length|label|shapes|bias|gamma|beta|mean|rstd|scale", Axis(1, 1, 64, 1 << 12)),
)
_PARAMETERS = re.compile(r"(?i)(grad_?|d)?(weights?|bias|gamma|beta)_?")  # the model fixes all their axes
_BY_RANK = {
    1: (ELEMENTS,),
    2: (ROWS, WIDTH),
    3: (BATCH, SEQUENCE, WIDTH),
    4: (BATCH, CHANNELS, SIDE, SIDE),
    5: (BATCH, CHANNELS, DEPTH, DEPTH, DEPTH),
}


@lru_cache(maxsize=4096)
def _by_name(name: str) -> Axis | None:
    word = "griddim" if name.startswith("gridDim") else name.removesuffix("()").rpartition(".")[2].strip("_").lower()
    return next((axis for pattern, axis in _BY_NAME if re.search(pattern, word)), None)


def symbol_behind(term: Term, point: Point) -> Symbol | None:
    """The size of the input that a term is, such as the last extent for `x.size(-1)`."""
    while term.op in ("pick", "select", "estimate") and not term.varying:
        index, last = point.value(term.args[0]), len(term.args) - 1
        term = term.args[{"pick": min(max(index + 1, 1), last), "select": 1 if index else 2, "estimate": 0}[term.op]]
    return term if isinstance(term, Symbol) else None


def equations(condition: Term) -> list[Term]:
    if condition.op in ("and", "or"):
        return [*equations(condition.args[0]), *equations(condition.args[1])]
    return [condition] if condition.op == "==" else []


def names_at(seen: Observations, point: Point, conditions: Iterable[Term]) -> dict[Symbol, str]:
    """What the code calls the extents of its tensors, or those that the conditions make equal to them."""
    names: dict[Symbol, str] = {}
    for (term, name), path in seen.size_names.items():
        symbol = symbol_behind(term, point)
        if symbol and symbol in seen.shapes and symbol not in names:
            branch = path.last_branch().condition
            if branch.varying or point.value(branch):
                names[symbol] = name
    for equation in (equation for condition in conditions for equation in equations(condition)):
        a, b = (symbol_behind(side, point) for side in equation.args)
        if a and b and point.value(equation) and (name := names.get(a) or names.get(b) or ""):
            names.setdefault(a, name)
            names.setdefault(b, name)
    return names


def named_axis(symbol: Symbol, names: dict[Symbol, str]) -> Axis | None:
    if symbol.kind == "loaded":
        return ROWS  # of the table that it indexes
    return _by_name(names.get(symbol, "") if symbol.kind == "extent" else symbol.name)


def axes_of(seen: Observations, symbols: list[Symbol], point: Point, names: dict[Symbol, str]) -> dict[Symbol, Axis]:
    """Those whose names say what they are come first."""
    axes = {symbol: axis for symbol in symbols if (axis := named_axis(symbol, names))}
    for symbol in filter(seen.shapes.__contains__, symbols):
        tensor, shape, position = seen.shapes[symbol]
        rank = point.value(shape.rank)
        short = (axis for pattern, axis in _LAST_BY_TENSOR if re.search(pattern, tensor.lower()))
        if 0 < position == rank - 1 and (last := next(short, None)):
            axes[symbol] = last if axes.get(symbol, WIDTH) in (WIDTH, CHANNELS) else axes[symbol]
        elif _PARAMETERS.fullmatch(tensor) and rank <= 2:
            axes.setdefault(symbol, WIDTH if position else CLASSES)
        else:
            axes.setdefault(symbol, _BY_RANK.get(rank, (BATCH, *[DEPTH] * rank))[position])
    if BATCH in axes.values():
        axes = {symbol: SEQUENCE if axis is ROWS else axis for symbol, axis in axes.items()}
    others = sorted((symbol for symbol in symbols if symbol not in axes), key=point.value, reverse=True)
    for symbol in others:
        # `n` counts elements by itself, rows beside a width, and columns beside `m`.
        if any(axis.grows for axis in axes.values()):
            axes[symbol] = WIDTH if symbol.kind == "total" else UNKNOWN
        else:
            axes[symbol] = ELEMENTS if len(symbols) == 1 else ROWS
    return axes
