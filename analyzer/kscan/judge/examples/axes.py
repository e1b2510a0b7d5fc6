"""What each size of an input stands for, and how large it is in practice.

This goes by the names that the code gives a size, or else by its place in a tensor or in the kernel's offsets. It only
chooses among valid examples and orders the report, so a wrong guess costs no finding.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Container, Iterable
from dataclasses import dataclass
from functools import lru_cache

from kscan.judge.examples.footprint import Footprint, Tensor
from kscan.solve.point import Point
from kscan.symbolic import terms
from kscan.symbolic.observations import Observations
from kscan.symbolic.terms import Symbol, Term

Names = dict[Symbol, list[str]]


@dataclass(frozen=True, eq=False)
class Axis:
    least: int
    typical: int
    large: int  # still an everyday value
    largest: int  # that anyone runs
    grows: bool = False  # with the data, where the others are fixed by the model


ELEMENTS = Axis(1, 1 << 24, 1 << 33, 1 << 36, grows=True)
ROWS = Axis(1, 1 << 12, 1 << 22, 1 << 27, grows=True)
INDEX = Axis(1, 1 << 10, 1 << 20, 1 << 27, grows=True)  # that is loaded from a tensor
BATCH = Axis(1, 8, 1 << 10, 1 << 18, grows=True)
SEQUENCE = Axis(64, 1 << 10, 1 << 17, 1 << 20, grows=True)
POINTS = Axis(64, 1 << 12, 1 << 20, 1 << 24, grows=True)  # of one sample
SIDE = Axis(16, 256, 1 << 11, 1 << 13, grows=True)
WIDTH = Axis(64, 1 << 12, 1 << 14, 7 << 13)
STRIDE = Axis(64, 1 << 12, 1 << 14, 1 << 30)  # of an array
VOCABULARY = Axis(1000, 1 << 17, 1 << 18, 1 << 19)
CLASSES = Axis(16, 1000, 1 << 17, 1 << 19)
CHANNELS = Axis(4, 128, 1 << 10, 1 << 13)
HEADS = Axis(2, 32, 128, 256)
HEAD_SIZE = Axis(64, 128, 256, 512)
DEPTH = Axis(8, 64, 256, 1 << 10)
NEIGHBOURS = Axis(1, 32, 128, 1 << 10)
FEW = Axis(1, 4, 16, 64)
FILTER = Axis(1, 3, 7, 64)
POOLED = Axis(1, 7, 14, 64)
WINDOW = Axis(1, 1, 4, 64)  # strides, padding and the like
COORDINATES = Axis(3, 3, 16, 256)
OUTER = Axis(1, 1, 1 << 6, 1 << 16, grows=True)  # around a matrix, and mostly unused
WEIGHTS = Axis(1, 1 << 24, 1 << 29, 1 << 33)
# Where nothing says what a size is, an example that needs it to be large is not an everyday one.
UNKNOWN = Axis(1, 64, 64, 1 << 16)
UNKNOWN_COUNT = Axis(1, 1 << 12, 1 << 20, 1 << 32, grows=True)

_BY_NAME = (
    (r"group_?size|block_?size|chunk_?size|tile_?size|page_?size", HEAD_SIZE),
    (r"_per_(\w+_)?(block|page|chunk|tile|warp|thread|group)$|^threads$|block_?threads?$", HEAD_SIZE),
    (r"^(start|begin|first)(_|$)|_(start|begin)$", WINDOW),
    (r"pooled|aligned_[hw]", POOLED),
    (r"vocab", VOCABULARY),
    (r"^k_?[hwtd]$|^ksize|(kernel|filter|patch|window)_?(size|len\w*|[hwdtxy]|width|height)?(\[\d])?$", FILTER),
    (r"^pad(_?[a-z]|\[\d])?$|padding|dilat|stride(_?[hwdtxy]$|\[)|^[dps][hwtd]$|^(up|down)_?[xy]?$", WINDOW),
    (
        r"groups?(_?count)?$|radius|ratio|factor|step$|^axis(_?id\w*)?$|offset$|(type|mode|method)$|^(\w+_)?(device|rank)_id",
        WINDOW,
    ),
    (r"stride|pitch|^ld_?[a-z]?$", STRIDE),
    (r"(size|dim|bytes)_per_(\w+_)?token$|^(axis|reduce|reduction)_?(size|len\w*|dim)$", WIDTH),
    (r"tokens?(_per_\w+)?$", ROWS),
    (r"split|level|layers|beam_?(size|width)|num_?beams|top_?k|degree|order$|world_?size|ranks|^deg$", FEW),
    (r"head_?(dim|size)|d_?head|(size|dim)_per_head|^h_?d(im)?$|rot\w*dim|^d_?(qk|kv|v|k)$|^(qk|k|v)_?dim$", HEAD_SIZE),
    (r"head|expert|^nh(_|$)|^h_(q|k|kv)$", HEADS),
    (r"class|categor|cluster", CLASSES),
    (r"each|sampled|n_?samples?$|neighbo|per_(voxel|bin|pixel|ray|point)|d_?state|bins$|rank$", NEIGHBOURS),
    (r"chan|plane|^(\w+_)?c$|(^|_)c_?(in|out)$|^[io]c$|^input_size\[1", CHANNELS),
    (r"^([hw]|height|width)_|resolution|^res$|im(g|age)_?size", SIDE),
    (r"row_?(size|len|dim)|per_?row|feat\w*_(len|size)$|^d_?ff|ffn|dimension", WIDTH),
    (r"token|^(num_?|n_?)?rows?$|_rows$|outer|^griddim", ROWS),
    (r"numel|elem|total|^nthreads$|nnz|^(count|size|num|n?bytes)$", ELEMENTS),
    (r"^(num|n)_?(seq|sequence)s?$", BATCH),
    (r"seq|^(\w+_)?len(gth)?$|time|frame|steps$|signal|^[lts]$", SEQUENCE),
    (r"row|point|pts|edge|node|vert|face|box|roi|ray|quer|indices|particle|atom|gauss|voxel|pixel|sample|^p\d?$", ROWS),
    (r"batch|^(b|bs|bsz|mb)$|^input_size\[0", BATCH),
    (r"hidden|col|feat|embed|inner|inter(m|_|$)|model|normalized|dim_?(size)?$", WIDTH),
    (r"height|width|^(\w+_|[io]|[io]size)?[hw](_?(in|out)|\d)?$|^(in|out)put_size\[", SIDE),
    (r"^(nhw|n?dhw)$", ROWS),
    (r"^(hw|hxw)$|spatial_size|space_size", POINTS),
    (r"depth|_[xyz]$|^(n|dim|size)?[xyz]$", DEPTH),
)
_AROUND_A_LETTER = re.compile(r"^(?:size|prob|dim)_(?=[mnk]$)|(?<=^[mnk])_(?:size|dim)$")
_GEOMETRY = re.compile(r"(?i)xyz|point|pts|coor|vert(s|ex|ic)|rays?(_|$)|box|voxel|dirs")
# Tensors whose last axis is short, whatever the code calls it.
_LAST_BY_TENSOR = (
    (r"box|roi", Axis(4, 4, 8, 16)),
    (r"point|xyz|pts$|vert|coor|normal(s|$)|^p\d$|^pos$", COORDINATES),
    (r"idx|ind(ex|ic)|^ids|face|neighbo", NEIGHBOURS),
)
_PARAMETERS = re.compile(r"(?i)_?(grad_?|d)?(q?weights?|w|kernel|mat|bias|gamma|beta)_?")  # the model fixes their axes
_BY_RANK = {
    1: (ELEMENTS,),
    2: (ROWS, WIDTH),
    3: (BATCH, SEQUENCE, WIDTH),
    4: (BATCH, CHANNELS, SIDE, SIDE),
    5: (BATCH, CHANNELS, DEPTH, DEPTH, DEPTH),
}
_INNERMOST_FIRST = (WIDTH, ROWS)  # and then OUTER


@lru_cache(maxsize=4096)
def _word(name: str) -> str:
    if name.startswith("gridDim"):
        return "griddim"
    word = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", "_", name.removesuffix("()").rpartition(".")[2]).strip("_").lower()
    return _AROUND_A_LETTER.sub("", word)


@lru_cache(maxsize=4096)
def _by_name(name: str) -> Axis | None:
    return next((axis for pattern, axis in _BY_NAME if re.search(pattern, _word(name))), None)


def symbol_behind(term: Term, point: Point) -> Symbol | None:
    """The size of the input that a term is, such as the last extent for `x.size(-1)`."""
    while term.op in ("pick", "select", "estimate") and not term.varying:
        index, last = point.value(term.args[0]), len(term.args) - 1
        term = term.args[{"pick": min(max(index + 1, 1), last), "select": 1 if index else 2, "estimate": 0}[term.op]]
    return term if isinstance(term, Symbol) else None


def equations(conditions: Iterable[Term], either_way: bool = False) -> list[Term]:
    """Conditions share their parts, so a walk that forgot where it had been could take minutes."""
    pending, joints = list(conditions), ("and", "or", "not") if either_way else ("and", "or")
    visited = set(pending)
    for part in pending:
        fresh = [arg for arg in part.args if arg not in visited] if part.op in joints else ()
        visited.update(fresh)
        pending += fresh
    return [part for part in pending if part.op == "=="]


def names_at(seen: Observations, point: Point, conditions: Iterable[Term], mask: int) -> Names:
    """What the code calls the sizes of a mask, or those that the conditions make equal to them."""
    names: Names = defaultdict(list)
    for (term, name), path in seen.size_names.items():
        if term.mask & mask and (symbol := symbol_behind(term, point)):
            branch = path.last_branch().condition
            if branch.varying or point.value(branch):
                names[symbol].append(name)
    for equation in equations(conditions):
        a, b = (symbol_behind(side, point) for side in equation.args)
        if a and b and point.value(equation) and (known := names.get(a) or names.get(b)):
            names.setdefault(a, known)
            names.setdefault(b, known)
    return dict(names)


def _all_names(symbol: Symbol, names: Names) -> list[str]:
    own = [] if symbol.kind == "extent" or symbol.name.endswith("[i]") else [symbol.name]
    return [*own, *names.get(symbol, ())]


def named_axis(symbol: Symbol, names: Names) -> Axis | None:
    if symbol.kind == "loaded":
        return INDEX
    if symbol.kind == "total" and (owner := _by_owner(symbol.name.rpartition(".")[0])):
        return owner
    found = list(filter(None, map(_by_name, _all_names(symbol, names))))
    return next((axis for axis in found if axis in (VOCABULARY, HEAD_SIZE, HEADS)), found[0] if found else None)


def is_a_parameter(tensor: str) -> bool:
    return _PARAMETERS.fullmatch(tensor) is not None


def _by_owner(tensor: str) -> Axis | None:
    """For the element count of a tensor."""
    return (WIDTH if re.search("bias|gamma|beta", tensor) else WEIGHTS) if is_a_parameter(tensor) else None


def _by_letter(letter: str, letters: Container[str], known: Container[Axis]) -> Axis | None:
    """The same letter means one thing in a matrix product, another in an image and a third in a point cloud."""
    is_product = all(each in letters for each in "nk") and not any(axis in known for axis in (BATCH, SIDE, CHANNELS))
    if letter == "n":
        is_batch = BATCH not in known and (SIDE in known or SEQUENCE in known or "p1" in letters)
        if CHANNELS in known and BATCH not in known and not is_batch:
            return ROWS if NEIGHBOURS in known or "k" in letters else BATCH
        return BATCH if is_batch else ROWS if BATCH in known else WIDTH if is_product and "m" in letters else None
    if letter == "stride" and any(axis in known for axis in (WINDOW, FILTER, SIDE)):
        return WINDOW
    if letter == "e" and "h" in letters:
        return HEAD_SIZE
    if letter == "k":
        return WIDTH if is_product and ROWS not in known else NEIGHBOURS
    if (
        letter == "h"
        and not any(each in letters for each in ("w", "width"))
        and ("d" in letters or any(axis in known for axis in (SEQUENCE, HEAD_SIZE, CHANNELS)) or "m" in letters)
    ):
        return HEADS
    if letter.rstrip("12") == "d":
        return DEPTH if "w" in letters else HEAD_SIZE if "h" in letters or HEADS in known else None
    if letter == "m" and "e" in letters and "h" in letters:
        return HEAD_SIZE
    return ROWS if letter == "m" and (ROWS not in known or BATCH in known) else None


def _by_place(symbol: Symbol, tensor: Tensor, named: Axis | None, is_reversed: bool) -> Axis | None:
    position, rank = tensor.dims.index(symbol), len(tensor.dims)
    if tensor.is_flat:
        return _by_owner(tensor.name) or ELEMENTS
    if is_reversed:
        return _INNERMOST_FIRST[position] if position < len(_INNERMOST_FIRST) else OUTER
    if (rank == 2 and named is SIDE) or (rank > 1 and named is ELEMENTS):  # a matrix has no sides
        named = None
    if 0 < position == rank - 1 and named in (None, WIDTH, CHANNELS):
        short = (axis for pattern, axis in _LAST_BY_TENSOR if re.search(pattern, tensor.name.lower()))
        named = next(short, named)
    if is_a_parameter(tensor.name) and rank <= 2:
        return named if named in (VOCABULARY, CLASSES, FILTER, HEADS) else WIDTH
    if is_a_parameter(tensor.name):
        return named or (CHANNELS if position < 2 else FILTER)
    if position == 0 and rank > 1 and named is WIDTH:  # it counts them, as in `num_features`
        named = None
    return named or _BY_RANK.get(rank, (BATCH, *[DEPTH] * rank))[position]


def _in_company(axes: dict[Symbol, Axis], is_geometry: bool) -> dict[Symbol, Axis]:
    """Rows are fewer inside a batch. A batch with nothing else that grows counts rows, and one side is a width."""
    if list(axes.values()).count(SIDE) == 1:
        axes = {size: WIDTH if axis is SIDE else axis for size, axis in axes.items()}
    known, instead = list(axes.values()), {}
    if BATCH in known:
        instead[ROWS] = POINTS
        instead[BATCH] = ROWS if sum(axis.grows for axis in known) == 1 and DEPTH not in known else BATCH
    if [axis for axis in known if axis is not WINDOW] == [SEQUENCE]:  # a length with no width counts elements
        instead[SEQUENCE] = ELEMENTS
    elif [axis for axis in known if axis.grows] == [SEQUENCE]:  # and one with no batch counts all the rows
        instead[SEQUENCE] = ROWS
    if known.count(DEPTH) == 1 and SIDE not in known:
        instead[DEPTH] = HEAD_SIZE if HEADS in known else WIDTH
    if is_geometry or (NEIGHBOURS in known and not {SEQUENCE, HEADS} & {*known}):  # points have few features
        instead[WIDTH] = CHANNELS
    elif CHANNELS in known and not {SIDE, DEPTH, POINTS} & {*known} and (BATCH not in known or SEQUENCE in known):
        is_hidden = known.count(CHANNELS) > 1 or WIDTH in known or VOCABULARY in known or BATCH in known
        instead[CHANNELS] = WIDTH if is_hidden else CHANNELS
    elif (
        HEADS in known
        and HEAD_SIZE not in known
        and known.count(WIDTH) == 1
        and all(size.kind == "extent" for size in axes)
    ):
        instead[WIDTH] = HEAD_SIZE
    return {symbol: instead.get(axis, axis) for symbol, axis in axes.items()}


def _strides_and_divisors(term: Term) -> tuple[int, int]:
    """The sizes that a thread's number is multiplied by, of which the outermost is none, and those that divide."""
    strides = divisors = 0
    for part in terms.parts(term):
        divisors |= part.args[1].mask if part.op == "/" else 0
        for factor in part.args if part.op == "*" and part.varying else ():
            strides |= 0 if factor.varying else factor.mask
    return strides, divisors


def _is_a_factor(size: Symbol, term: Term) -> bool:
    """Another size multiplies it, so it counts no elements."""
    products = (part.args for part in terms.parts(term) if part.op == "*" and part.mask & size.mask)
    return any(a.mask and b.mask and not a.mask & b.mask for a, b in products)


def axes_of(sizes: list[Symbol], names: Names, footprint: Footprint, term: Term) -> dict[Symbol, Axis]:
    """For the sizes around a faulty term. Those whose names say what they are come first."""
    words = {size: _word(next(iter(_all_names(size, names)), "")) for size in sizes}
    axes = {size: axis for size in sizes if (axis := named_axis(size, names))}
    letters, known = {*words.values()}, {*axes.values()}
    axes |= {size: axis for size in sizes if (axis := _by_letter(words[size], letters, known))}
    for tensor in footprint.tensors.values():
        is_reversed = bool(tensor.dims[0].mask & footprint.seen.innermost_first)
        places = {dim: _by_place(dim, tensor, axes.get(dim), is_reversed) for dim in tensor.dims if dim in words}
        axes |= {dim: axis for dim, axis in places.items() if axis}
    for owner in footprint.owners.values():
        by_rank = _BY_RANK.get(max(owner.extents, default=0) + 1, ()) if len(owner.extents) > 1 else ()
        axes |= {dim: by_rank[at] for at, dim in owner.extents.items() if by_rank and dim in words and dim not in axes}
    strides, divisors = _strides_and_divisors(term)
    scalars = (size for size in sizes if size.kind == "scalar" and axes.get(size, STRIDE) is STRIDE)
    axes |= {size: WINDOW for size in scalars if size.mask & divisors & ~strides}
    is_geometry = any(_GEOMETRY.search(buffer.name) for buffer in footprint.reaches)
    others = [size for size in sizes if size not in axes]
    for size in sorted(others, key=lambda size: bool(size.mask & strides)):
        growing = [axis for axis in axes.values() if axis.grows]
        is_a_count = size.kind == "total" or len(words[size]) == 1
        if size.kind == "total" or (len(sizes) == 1 and is_a_count):
            axes[size] = ROWS if is_geometry else ELEMENTS
        elif not growing or (growing == [BATCH] and words[size] not in ("d", "e", "k")):
            axes[size] = ROWS if is_a_count else UNKNOWN_COUNT
        else:
            is_the_width = WIDTH not in axes.values() and (len(sizes) == 2 or words[size] in ("d", "m", "n"))
            axes[size] = WIDTH if is_the_width else UNKNOWN
    axes = _in_company(axes, is_geometry)
    if any(axis in (WIDTH, CHANNELS, CLASSES, VOCABULARY) and size.mask & term.mask for size, axis in axes.items()):
        axes |= {size: ROWS for size in axes if axes[size] is ELEMENTS and _is_a_factor(size, term)}
    return axes
